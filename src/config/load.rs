//! Checks what a config means, and gathers all that is wrong with it.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use toml::Spanned;

use super::names::{Glob, Names, Template};
use super::spec::{ConfigSpec, DurationSpec, ExpectSpec, InboundSpec};
use super::{Config, Expectation, Hooks, Inbound, Paths, expect, with_timeout};
use intaked_engine::{Problems, Profile, decode};

const DEFAULT_STATE: &str = "/var/lib/intaked";

impl Config {
    pub fn load(path: &Path) -> Result<Self, Problems> {
        Self::read(path, true)
    }

    /// Without routes, and without a look at the folders: neither a broken profile nor a dead mount
    /// is a reason to keep an operator from the ledger.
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
            state: spec.state.as_ref().map_or(DEFAULT_STATE.into(), |state| loader.path(state)),
            log: spec.log,
            metrics: spec.metrics.listen,
            inbounds: spec.inbound.iter().map(|inbound| Arc::new(loader.inbound(inbound))).collect(),
        };
        if with_profiles {
            loader.check_folders(&spec, &config);
        }
        loader.problems.or(config)
    }
}

/// An absolute path without `..`, which follows links only where it must to get rid of one.
fn normalized(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut done, part| {
        if part != Component::ParentDir {
            return done.join(part);
        }
        done = resolved(&done);
        done.pop();
        done
    })
}

/// With the links followed in as much of it as exists.
fn resolved(path: &Path) -> PathBuf {
    let real = |start: &Path| {
        Some(start.canonicalize().ok()?.components().chain(path.strip_prefix(start).ok()?.components()).collect())
    };
    path.ancestors().find_map(real).unwrap_or_else(|| path.to_owned())
}

struct Loader<'a> {
    path: &'a Path,
    text: &'a str,
    folder: PathBuf,
    with_profiles: bool,
    /// Each is compiled once, however many inbounds use it.
    profiles: HashMap<(PathBuf, Option<PathBuf>), Option<Arc<Profile>>>,
    problems: Problems,
}

impl Loader<'_> {
    fn refuse<T>(&mut self, wrong: bool, place: &Spanned<T>, message: &str) {
        if wrong {
            self.problems.add(Problems::at(self.path, self.text, place.span().start, message));
        }
    }

    fn parse<S, T>(&mut self, place: &Spanned<S>, parse: impl FnOnce(&S) -> Result<T, String>) -> Option<T> {
        parse(place.get_ref()).map_err(|message| self.refuse(true, place, &message)).ok()
    }

    fn path(&self, path: &Spanned<PathBuf>) -> PathBuf {
        normalized(&self.folder.join(path.get_ref()))
    }

    fn profile(&mut self, profile: &Spanned<PathBuf>, metadata: Option<&Spanned<PathBuf>>) -> Option<Arc<Profile>> {
        let key = self.with_profiles.then(|| (self.path(profile), metadata.map(|metadata| self.path(metadata))))?;
        if let Err(error) = key.0.metadata() {
            self.refuse(true, profile, &format!("cannot read {}: {error}", key.0.display()));
            return None;
        }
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
        let is_fit = (1..=64).contains(&name.len()) && !name.contains(|c: char| c.is_control() || "/\\\"".contains(c));
        self.refuse(!is_fit, &spec.name, "a name has 1 to 64 bytes, and no slashes, quotes or control characters");
        self.refuse(
            spec.profile.is_none() && spec.route.is_empty(),
            &spec.name,
            "an inbound needs a profile or a route",
        );
        self.refuse(spec.profile.is_none() && spec.metadata.is_some(), &spec.name, "metadata goes beside a profile");

        let mut routes = Vec::new();
        for route in &spec.route {
            let glob = self.parse(&route.glob, |source| Glob::new(source));
            routes.extend(self.profile(&route.profile, route.metadata.as_ref()).map(|profile| (glob, profile)));
        }
        routes.extend(
            spec.profile
                .as_ref()
                .and_then(|profile| self.profile(profile, spec.metadata.as_ref()))
                .map(|profile| (None, profile)),
        );
        let writes_output = routes.iter().any(|(_, profile)| profile.output_format().is_some());
        self.refuse(
            writes_output && spec.originals.is_none(),
            &spec.name,
            "a profile of this inbound writes an output, so it needs originals: a folder for the delivered bytes",
        );

        let span = |span: Option<DurationSpec>, default_seconds| {
            span.map_or(Duration::from_secs(default_seconds), |span| span.0)
        };
        let rescan = spec.rescan.as_ref().and_then(|span| {
            self.parse(span, |span| if span.0.is_zero() { Err("rescan must be above 0".into()) } else { Ok(*span) })
        });
        let mode = |text: &String| u32::from_str_radix(text, 8).ok().filter(|mode| (0o400..=0o777).contains(mode));
        let command = |words: &Vec<String>| {
            if words.is_empty() { Err("a command needs a program".into()) } else { Ok(words.clone()) }
        };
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
            names: self.names(spec),
            settle: spec.settle.map(|span| span.0),
            rescan: span(rescan, 10),
            stuck_after: span(spec.stuck_after, 60 * 60),
            resume_within: span(spec.resume_within, 15 * 60),
            truncated: spec.truncated,
            recursive: spec.recursive,
            ordered: spec.ordered,
            duplicates: spec.duplicates,
            duplicate_window: span(spec.duplicate_window, 30 * 24 * 60 * 60),
            max_size: spec.max_size.map_or(100 << 30, |size| size.as_u64()),
            mode: spec.mode.as_ref().and_then(|text| {
                self.parse(text, |text| {
                    mode(text).ok_or("a mode is octal and lets its owner read, such as \"0640\"".into())
                })
            }),
            hooks: Hooks {
                on_accepted: spec.on_accepted.as_ref().and_then(|words| self.parse(words, command)),
                on_quarantined: spec.on_quarantined.as_ref().and_then(|words| self.parse(words, command)),
                timeout: span(spec.hook_timeout, 60),
                folder: self.folder.clone(),
            },
        }
    }

    fn names(&mut self, spec: &InboundSpec) -> Names {
        let marker = spec.marker.as_ref().and_then(|source| self.parse(source, |source| Template::new(source)));
        let checksum = |source: &String| match Template::new(source)? {
            template if template.is_one_name() => {
                Err("each file needs its own checksum file: write {name} into this".into())
            }
            template if Some(&template) == marker.as_ref() => {
                Err("a checksum file is a marker already; leave the marker out".into())
            }
            template => Ok(template),
        };
        let checksum = spec.checksum.as_ref().and_then(|source| self.parse(source, checksum));
        Names {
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
        let by = self.parse(&spec.by, |source| expect::cron(source));
        Some(Expectation { glob: glob?, by: by?, timezone: timezone?, within: spec.within.map(|span| span.0), except })
    }

    /// What we write must never be taken for a delivery, or lie within a partner's reach.
    fn check_folders(&mut self, spec: &ConfigSpec, config: &Config) {
        let mut links = HashMap::new();
        for inbound in config.inbounds.iter().cloned() {
            let resolve = move || inbound.paths.all().map(|path| (path.to_owned(), resolved(path))).collect::<Vec<_>>();
            links.extend(with_timeout(resolve).unwrap_or_default());
        }
        links.insert(config.state.clone(), resolved(&config.state));
        let real = |path: &PathBuf| links.get(path).unwrap_or(path).clone();
        let mut watched: HashMap<PathBuf, &Inbound> = HashMap::new();
        let (mut names, mut works) = (HashMap::new(), HashMap::new());
        for (spec, inbound) in spec.inbound.iter().zip(&config.inbounds) {
            self.refuse(names.insert(&inbound.name, ()).is_some(), &spec.name, "another inbound has this name");
            self.refuse(
                watched.insert(real(&inbound.paths.inbound), inbound).is_some(),
                &spec.path,
                "another inbound has this path",
            );
        }
        let holder = |path: &Path| path.ancestors().find_map(|folder| watched.get(folder));
        let within = |inbound: &Inbound| {
            format!("this lies within the path of the inbound '{}', where partners drop files", inbound.name)
        };
        if let Some(inbound) = holder(&real(&config.state)) {
            self.refuse(
                true,
                spec.state.as_ref().unwrap_or(&spec.inbound[0].path),
                &format!("the state: {}", within(inbound)),
            );
        }
        for spec in &spec.inbound {
            let mut taken = Vec::new();
            for place in [Some(&spec.accepted), Some(&spec.quarantine), spec.originals.as_ref(), spec.work.as_ref()]
                .into_iter()
                .flatten()
            {
                let path = real(&self.path(place));
                let is_work = spec.work.as_ref().is_some_and(|work| work.span() == place.span());
                // Scans pass over hidden folders.
                let is_hidden_work =
                    is_work && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                if let Some(inbound) = holder(&path).filter(|_| !is_hidden_work) {
                    self.refuse(true, place, &within(inbound));
                }
                self.refuse(
                    taken.contains(&path),
                    place,
                    "accepted, quarantine, originals and work must be different folders",
                );
                self.refuse(
                    is_work && works.insert(path.clone(), ()).is_some(),
                    place,
                    "another inbound has this work folder",
                );
                taken.push(path);
            }
            let path = real(&self.path(&spec.path));
            if let Some(outer) =
                path.ancestors().skip(1).filter_map(|folder| watched.get(folder)).find(|outer| outer.recursive)
            {
                self.refuse(true, &spec.path, &format!("{}, and that is recursive", within(outer)));
            }
        }
    }
}
