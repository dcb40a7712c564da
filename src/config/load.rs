//! Turns the parsed config into checked settings, and collects every problem rather than stopping at the first.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use toml::Spanned;

use super::load_cluster::settings_hash;
use super::loader::{Loader, normalized, problem_at, resolved};
use super::names::{Glob, NameRules, Template};
use super::series::{NamePattern, Series, parse_percent};
use super::spec::{ConfigSpec, DurationSpec, ExpectSpec, InboundSpec, SeriesSpec, WebSpec};
use super::web::{Address, Web};
use super::{Config, Expectation, Hooks, Inbound, Paths, Route, expect};
use crate::steps::Steps;
use intaked_engine::{Problems, Profile, decode};

const DEFAULT_STATE: &str = "/var/lib/intaked";

impl Config {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        Self::read(path, true)
    }

    /// Loads no profiles, which leaves the routes empty, and does not check the folders. A broken profile or
    /// a dead mount must not keep an operator from reading the ledger.
    pub fn load_without_profiles(path: &Path) -> Result<Self, Problems> {
        Self::read(path, false)
    }

    fn read(path: &Path, with_profiles: bool) -> Result<Self, Problems> {
        let unreadable = |error| {
            Problems::of_file(
                path,
                format_args!("{error}; name the config with --config, or write one with `intaked init`"),
            )
        };
        let text = decode(&std::fs::read(path).map_err(unreadable)?).map_err(|why| Problems::of_file(path, why))?;
        let syntax = |error: toml::de::Error| {
            problem_at(path, &text, error.span().map_or(0, |span| span.start), error.message())
        };
        let spec: ConfigSpec = toml::from_str(&text).map_err(syntax)?;
        // Only several hosts compare their settings.
        let document =
            spec.ledger.as_ref().map(|_| toml::from_str::<toml::Table>(&text)).transpose().map_err(syntax)?;
        let table_of = |index: usize| document.as_ref()?.get("inbound")?.get(index);
        let folder = resolved(&std::path::absolute(path).map_err(unreadable)?.with_file_name(""));
        let mut loader = Loader {
            path,
            text: &text,
            folder,
            with_profiles,
            profiles: HashMap::new(),
            problems: Problems::default(),
        };
        let config = Self {
            path: path.to_owned(),
            state_dir: spec.state.as_ref().map_or(DEFAULT_STATE.into(), |state| loader.path(state)),
            cluster: loader.cluster(&spec),
            log: spec.log,
            metrics_address: spec.metrics.listen,
            web: loader.web(&spec.web),
            inbounds: spec
                .inbound
                .iter()
                .enumerate()
                .map(|(index, inbound)| Arc::new(loader.inbound(inbound, table_of(index))))
                .collect(),
        };
        if with_profiles {
            loader.check_folders(&spec, &config);
        }
        loader.problems.or(config)
    }
}

impl Loader<'_> {
    fn profile(&mut self, profile: &Spanned<PathBuf>, metadata: Option<&Spanned<PathBuf>>) -> Option<Arc<Profile>> {
        if !self.with_profiles {
            return None;
        }
        let profile_path = self.path(profile);
        if let Err(error) = profile_path.metadata() {
            self.refuse(profile, &format!("cannot read {}: {error}", profile_path.display()));
            return None;
        }
        let key = (profile_path, metadata.map(|metadata| self.path(metadata)));
        let load = |(path, metadata): &(PathBuf, Option<PathBuf>)| {
            Profile::load_with_metadata(path, metadata.as_deref())
                .map(Arc::new)
                .map_err(|problems| self.problems.add(problems))
                .ok()
        };
        self.profiles.entry(key).or_insert_with_key(load).clone()
    }

    fn inbound(&mut self, spec: &InboundSpec, table: Option<&toml::Value>) -> Inbound {
        let name = spec.name.get_ref();
        let is_valid_name =
            (1..=64).contains(&name.len()) && !name.contains(|c: char| c.is_control() || "/\\\"".contains(c));
        self.refuse_if(
            !is_valid_name,
            &spec.name,
            "a name has 1 to 64 bytes, and no slashes, quotes or control characters",
        );
        self.refuse_if(
            spec.profile.is_none() && spec.route.is_empty(),
            &spec.name,
            "an inbound needs a profile or a route",
        );
        self.refuse_if(spec.profile.is_none() && spec.metadata.is_some(), &spec.name, "metadata goes beside a profile");

        let routes = self.routes(spec);
        let writes_output = routes.iter().any(|route| route.profile.output_format().is_some());
        self.refuse_if(
            writes_output && spec.originals.is_none(),
            &spec.name,
            "a profile of this inbound writes an output, so it needs originals: a folder for the delivered bytes",
        );
        self.refuse_if(
            routes.iter().any(|route| route.steps.change_bytes()) && spec.originals.is_none() && !writes_output,
            &spec.name,
            "with pgp or prepare, an inbound needs originals: a folder for the delivered bytes",
        );

        let duration_or = |duration: Option<DurationSpec>, default_seconds| {
            duration.map_or(Duration::from_secs(default_seconds), |duration| duration.0)
        };
        let above_zero = |duration: &DurationSpec| {
            if duration.0.is_zero() { Err("rescan must be above 0".into()) } else { Ok(*duration) }
        };
        let rescan = spec.rescan.as_ref().and_then(|rescan| self.parse(rescan, above_zero));
        let mode = |text: &String| u32::from_str_radix(text, 8).ok().filter(|mode| (0o400..=0o777).contains(mode));
        Inbound {
            name: name.clone(),
            paths: Paths {
                inbound: self.path(&spec.path),
                accepted: self.path(&spec.accepted),
                quarantine: self.path(&spec.quarantine),
                originals: spec.originals.as_ref().map(|path| self.path(path)),
                receipts: spec.receipts.as_ref().map(|path| self.path(path)),
                work: spec.work.as_ref().map(|path| self.path(path)),
            },
            settings_hash: table
                .map(|table| settings_hash(table, routes.iter().map(|route| route.profile.files_sha256())))
                .unwrap_or_default(),
            series: self.all_series(spec, &routes),
            routes,
            expectations: spec.expect.iter().filter_map(|expect| self.expectation(expect)).collect(),
            name_rules: self.name_rules(spec),
            settle: spec.settle.map(|duration| duration.0),
            rescan: duration_or(rescan, 10),
            stuck_after: duration_or(spec.stuck_after, 60 * 60),
            resume_within: duration_or(spec.resume_within, 15 * 60),
            truncated: spec.truncated,
            recursive: spec.recursive,
            ordered: spec.ordered,
            duplicates: spec.duplicates,
            duplicate_window: duration_or(spec.duplicate_window, 30 * 24 * 60 * 60),
            max_size: spec.max_size.map_or(100 << 30, |size| size.as_u64()),
            mode: spec.mode.as_ref().and_then(|text| {
                self.parse(text, |text| {
                    mode(text).ok_or("a mode is octal and lets its owner read, such as \"0640\"".into())
                })
            }),
            hooks: self.hooks(spec),
        }
    }

    fn routes(&mut self, spec: &InboundSpec) -> Vec<Route> {
        let mut routes = Vec::new();
        let inherited = self.steps(&spec.pgp, &spec.prepare, &spec.verify, Steps::default());
        for route in &spec.route {
            let steps = self.steps(&route.pgp, &route.prepare, &route.verify, inherited.clone());
            let glob = self.parse(&route.glob, |source| Glob::new(source));
            if let Some(profile) = self.profile(&route.profile, route.metadata.as_ref()) {
                routes.push(Route { glob, profile, steps });
            }
        }
        if let Some(default) = &spec.profile
            && let Some(profile) = self.profile(default, spec.metadata.as_ref())
        {
            routes.push(Route { glob: None, profile, steps: inherited });
        }
        routes
    }

    fn hooks(&mut self, spec: &InboundSpec) -> Hooks {
        let command = |words: &Vec<String>| {
            if words.is_empty() { Err("a command needs a program".into()) } else { Ok(words.clone()) }
        };
        if let Some(words) = &spec.on_missing {
            self.refuse_if(spec.expect.is_empty(), words, "on_missing needs an [[inbound.expect]] that sets deadlines");
        }
        Hooks {
            on_accepted: spec.on_accepted.as_ref().and_then(|words| self.parse(words, command)),
            on_quarantined: spec.on_quarantined.as_ref().and_then(|words| self.parse(words, command)),
            on_missing: spec.on_missing.as_ref().and_then(|words| self.parse(words, command)),
            timeout: spec.hook_timeout.map_or(Duration::from_secs(60), |duration| duration.0),
            working_dir: self.folder.clone(),
        }
    }

    fn name_rules(&mut self, spec: &InboundSpec) -> NameRules {
        let marker = spec.marker.as_ref().and_then(|source| self.parse(source, |source| Template::new(source)));
        let checksum = |source: &String| match Template::new(source)? {
            template if template.is_fixed_name() => {
                Err("each file needs its own checksum file: write {name} into this".into())
            }
            template if Some(&template) == marker.as_ref() => {
                Err("a checksum file is a marker already; leave the marker out".into())
            }
            template => Ok(template),
        };
        let checksum = spec.checksum.as_ref().and_then(|source| self.parse(source, checksum));
        NameRules {
            ignore: spec.ignore.iter().filter_map(|source| self.parse(source, |source| Glob::new(source))).collect(),
            marker,
            checksum,
        }
    }

    fn glob_or_all(&mut self, source: &Option<Spanned<String>>) -> Option<Glob> {
        source.as_ref().map_or_else(|| Glob::new("*").ok(), |source| self.parse(source, |source| Glob::new(source)))
    }

    fn all_series(&mut self, spec: &InboundSpec, routes: &[Route]) -> Vec<Series> {
        let mut all: Vec<Series> = Vec::new();
        for setting in &spec.series {
            let Some(series) = self.series(setting, routes) else { continue };
            let is_repeated = all.iter().any(|other| other.glob.source() == series.glob.source());
            self.refuse_if(is_repeated, setting, "another series has this match");
            all.push(series);
        }
        all
    }

    fn series(&mut self, setting: &Spanned<SeriesSpec>, routes: &[Route]) -> Option<Series> {
        let SeriesSpec { glob, number, volume } = setting.get_ref();
        let is_empty = [&number.name, &number.column, &volume.min, &volume.max].iter().all(|key| key.is_none());
        self.refuse_if(is_empty, setting, "a series needs a number, a volume or both");
        if let Some(column) = number.column.as_ref().filter(|_| !routes.is_empty()) {
            let is_known = routes.iter().any(|route| route.profile.has_column(column.get_ref()));
            let message = "no profile of this inbound has this column; with record types, write it as \"type.column\"";
            self.refuse_if(!is_known, column, message);
        }
        let mut percent = |text: &Option<Spanned<String>>| self.parse(text.as_ref()?, |text| parse_percent(text));
        let (min_volume, max_volume) = (percent(&volume.min), percent(&volume.max));
        let excludes_usual = min_volume.is_some_and(|min| min > 100.0) || max_volume.is_some_and(|max| max < 100.0);
        self.refuse_if(excludes_usual, setting, "volume must allow the usual number of records, which is 100%");
        Some(Series {
            number_in_name: number
                .name
                .as_ref()
                .and_then(|source| self.parse(source, |source| NamePattern::new(source))),
            number_column: number.column.as_ref().map(|column| column.get_ref().clone()),
            min_volume,
            max_volume,
            glob: self.glob_or_all(glob)?,
        })
    }

    fn expectation(&mut self, spec: &ExpectSpec) -> Option<Expectation> {
        let date = |value: &toml::Value| {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            text.parse().map_err(|_| "write a day as \"2027-12-24\"".to_owned())
        };
        let except = spec.except.iter().filter_map(|value| self.parse(value, date)).collect();
        let zone = |name: &String| {
            TimeZone::get(name).map_err(|error| format!("this is no time zone such as \"Europe/Berlin\": {error}"))
        };
        let timezone = spec.timezone.as_ref().map_or_else(|| Some(TimeZone::system()), |name| self.parse(name, zone));
        let glob = self.glob_or_all(&spec.glob);
        let by = self.parse(&spec.by, |source| expect::parse_cron(source));
        Some(Expectation {
            glob: glob?,
            by: by?,
            timezone: timezone?,
            within: spec.within.map(|duration| duration.0),
            except,
        })
    }
}

impl Loader<'_> {
    fn web(&mut self, WebSpec { listen, proxy_user_header }: &WebSpec) -> Option<Web> {
        let folder = self.folder.clone();
        let address = |text: &String| match text.strip_prefix("unix:") {
            Some(path) if !path.is_empty() => Ok(Address::Unix(normalized(&folder.join(path)))),
            _ => text.parse().map(Address::Tcp).map_err(|_| {
                "write an address such as \"127.0.0.1:9848\", or a socket such as \"unix:/run/intaked/web.sock\"".into()
            }),
        };
        let listen = self.parse(listen.as_ref()?, address)?;
        if let Some(header) = proxy_user_header {
            let message = "proxy_user_header needs a Unix socket, as anyone who reaches a port could name any user";
            self.refuse_if(matches!(listen, Address::Tcp(_)), header, message);
            let is_name = axum::http::HeaderName::try_from(header.get_ref()).is_ok();
            self.refuse_if(!is_name, header, "this is no name of a header, such as \"Remote-User\"");
        }
        Some(Web { listen, proxy_user_header: proxy_user_header.as_ref().map(|header| header.get_ref().clone()) })
    }
}
