//! Turns the parsed config into checked settings, and collects every problem rather than stopping at the first.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use toml::Spanned;

use super::names::{Glob, NameRules, Template};
use super::spec::{ConfigSpec, DurationSpec, ExpectSpec, InboundSpec};
use super::{Config, Expectation, Hooks, Inbound, Paths, Route, expect, with_timeout};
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
            Problems::at(path, &text, error.span().map_or(0, |span| span.start), error.message())
        };
        let spec: ConfigSpec = toml::from_str(&text).map_err(syntax)?;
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
            log: spec.log,
            metrics_address: spec.metrics.listen,
            inbounds: spec.inbound.iter().map(|inbound| Arc::new(loader.inbound(inbound))).collect(),
        };
        if with_profiles {
            loader.check_folders(&spec, &config);
        }
        loader.problems.or(config)
    }
}

/// Removes every `..` from an absolute path. Symbolic links are resolved only in front of a `..`, where they
/// change its meaning.
fn normalized(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            clean = resolved(&clean);
            clean.pop();
        } else {
            clean.push(part);
        }
    }
    clean
}

/// Resolves the symbolic links in the part of `path` that exists, and keeps the rest as it is.
fn resolved(path: &Path) -> PathBuf {
    let real_path = |start: &Path| {
        Some(start.canonicalize().ok()?.components().chain(path.strip_prefix(start).ok()?.components()).collect())
    };
    path.ancestors().find_map(real_path).unwrap_or_else(|| path.to_owned())
}

struct Loader<'a> {
    path: &'a Path,
    text: &'a str,
    folder: PathBuf,
    with_profiles: bool,
    /// Profiles by their path and metadata path, so that each is compiled once however many inbounds use it.
    /// `None` stands for a profile that failed to load.
    profiles: HashMap<(PathBuf, Option<PathBuf>), Option<Arc<Profile>>>,
    problems: Problems,
}

impl Loader<'_> {
    fn refuse<T>(&mut self, setting: &Spanned<T>, message: &str) {
        self.problems.add(Problems::at(self.path, self.text, setting.span().start, message));
    }

    fn refuse_if<T>(&mut self, is_wrong: bool, setting: &Spanned<T>, message: &str) {
        if is_wrong {
            self.refuse(setting, message);
        }
    }

    fn parse<S, T>(&mut self, setting: &Spanned<S>, parse: impl FnOnce(&S) -> Result<T, String>) -> Option<T> {
        parse(setting.get_ref()).map_err(|message| self.refuse(setting, &message)).ok()
    }

    fn path(&self, path: &Spanned<PathBuf>) -> PathBuf {
        normalized(&self.folder.join(path.get_ref()))
    }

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

    fn inbound(&mut self, spec: &InboundSpec) -> Inbound {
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
                work: spec.work.as_ref().map(|path| self.path(path)),
            },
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
        for route in &spec.route {
            let glob = self.parse(&route.glob, |source| Glob::new(source));
            if let Some(profile) = self.profile(&route.profile, route.metadata.as_ref()) {
                routes.push(Route { glob, profile });
            }
        }
        if let Some(default) = &spec.profile
            && let Some(profile) = self.profile(default, spec.metadata.as_ref())
        {
            routes.push(Route { glob: None, profile });
        }
        routes
    }

    fn hooks(&mut self, spec: &InboundSpec) -> Hooks {
        let command = |words: &Vec<String>| {
            if words.is_empty() { Err("a command needs a program".into()) } else { Ok(words.clone()) }
        };
        Hooks {
            on_accepted: spec.on_accepted.as_ref().and_then(|words| self.parse(words, command)),
            on_quarantined: spec.on_quarantined.as_ref().and_then(|words| self.parse(words, command)),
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
        let glob = spec
            .glob
            .as_ref()
            .map_or_else(|| Glob::new("*").ok(), |source| self.parse(source, |source| Glob::new(source)));
        let by = self.parse(&spec.by, |source| expect::parse_cron(source));
        Some(Expectation {
            glob: glob?,
            by: by?,
            timezone: timezone?,
            within: spec.within.map(|duration| duration.0),
            except,
        })
    }

    /// Refuses a layout in which the daemon's own files could be taken for deliveries, or be reached by a partner.
    fn check_folders(&mut self, spec: &ConfigSpec, config: &Config) {
        let mut real_paths = HashMap::new();
        for inbound in config.inbounds.iter().cloned() {
            let resolve = move || inbound.paths.all().map(|path| (path.to_owned(), resolved(path))).collect::<Vec<_>>();
            real_paths.extend(with_timeout(resolve).unwrap_or_default());
        }
        real_paths.insert(config.state_dir.clone(), resolved(&config.state_dir));
        let real_path = |path: &PathBuf| real_paths.get(path).unwrap_or(path).clone();
        let mut watched: HashMap<PathBuf, &Inbound> = HashMap::new();
        let mut names = HashSet::new();
        let mut work_folders = HashSet::new();
        for (spec, inbound) in spec.inbound.iter().zip(&config.inbounds) {
            self.refuse_if(!names.insert(&inbound.name), &spec.name, "another inbound has this name");
            self.refuse_if(
                watched.insert(real_path(&inbound.paths.inbound), inbound).is_some(),
                &spec.path,
                "another inbound has this path",
            );
        }
        let enclosing_inbound = |path: &Path| path.ancestors().find_map(|folder| watched.get(folder));
        let lies_within = |inbound: &Inbound| {
            format!("this lies within the path of the inbound '{}', where partners drop files", inbound.name)
        };
        if let Some(inbound) = enclosing_inbound(&real_path(&config.state_dir)) {
            self.refuse(
                spec.state.as_ref().unwrap_or(&spec.inbound[0].path),
                &format!("the state: {}", lies_within(inbound)),
            );
        }
        for spec in &spec.inbound {
            let mut own_folders = Vec::new();
            for setting in [Some(&spec.accepted), Some(&spec.quarantine), spec.originals.as_ref(), spec.work.as_ref()]
                .into_iter()
                .flatten()
            {
                let path = real_path(&self.path(setting));
                let is_work = spec.work.as_ref().is_some_and(|work| work.span() == setting.span());
                // Scans skip hidden folders, so a hidden work folder may lie inside an inbound.
                let is_hidden_work =
                    is_work && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                if let Some(inbound) = enclosing_inbound(&path).filter(|_| !is_hidden_work) {
                    self.refuse(setting, &lies_within(inbound));
                }
                self.refuse_if(
                    own_folders.contains(&path),
                    setting,
                    "accepted, quarantine, originals and work must be different folders",
                );
                self.refuse_if(
                    is_work && !work_folders.insert(path.clone()),
                    setting,
                    "another inbound has this work folder",
                );
                own_folders.push(path);
            }
            let path = real_path(&self.path(&spec.path));
            if let Some(outer) =
                path.ancestors().skip(1).filter_map(|folder| watched.get(folder)).find(|outer| outer.recursive)
            {
                self.refuse(&spec.path, &format!("{}, and that is recursive", lies_within(outer)));
            }
        }
    }
}
