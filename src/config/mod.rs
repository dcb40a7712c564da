//! TOML in, checked settings out. Loading reads the config and every profile, and changes nothing.

mod cluster;
mod expect;
mod layout;
mod load;
mod load_cluster;
mod loader;
pub mod names;
mod paths;
mod series;
mod spec;
mod steps;
mod web;

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

pub use self::cluster::Cluster;
pub use self::expect::Expectation;
use self::names::{Glob, NameRules};
pub use self::paths::{Destination, Paths};
pub use self::series::Series;
pub use self::web::{Address, Web};
use crate::steps::Steps;
use intaked_engine::Profile;
use intaked_engine::report::Outcome;

/// The only folder under which the packaged service may write. Root owns it; see `cli::make_folders`.
pub const PACKAGE_ROOT: &str = "/srv/intaked";

/// The finding on a file that [`Inbound::route`] has no route for.
pub const NO_ROUTE: &str = "no route of the inbound matches the file's name, and it has no default profile";

/// The default of `settle` for a file that is known to be closed.
const SETTLE: Duration = Duration::from_secs(2);
/// The default of `settle` for a file that is empty, or that a writer may still have open.
const CAUTIOUS_SETTLE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Config {
    pub path: PathBuf,
    pub state_dir: PathBuf,
    /// `None` on a single host, whose ledger is a file in `state_dir`.
    pub cluster: Option<Cluster>,
    pub log: Log,
    pub metrics_address: Option<SocketAddr>,
    pub web: Option<Web>,
    pub inbounds: Vec<Arc<Inbound>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub level: LogLevel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Auto,
    Journald,
    Json,
    Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Duplicates {
    #[default]
    SameName,
    AnyName,
    Accept,
}

/// What becomes of a file whose missing final line end suggests that its upload broke off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Truncated {
    #[default]
    Quarantine,
    Accept,
}

#[derive(Clone, Debug)]
pub struct Inbound {
    pub name: String,
    pub paths: Paths,
    /// The first route that matches a file's name chooses its profile.
    pub routes: Vec<Route>,
    pub expectations: Vec<Expectation>,
    pub series: Vec<Series>,
    pub name_rules: NameRules,
    pub settle: Option<Duration>,
    pub rescan: Duration,
    pub stuck_after: Duration,
    pub resume_within: Duration,
    pub truncated: Truncated,
    pub recursive: bool,
    pub ordered: bool,
    pub duplicates: Duplicates,
    pub duplicate_window: Duration,
    pub max_size: u64,
    pub mode: Option<u32>,
    pub hooks: Hooks,
    /// The same on all hosts whose configs and profiles agree on this inbound.
    pub settings_hash: String,
}

#[derive(Clone, Debug)]
pub struct Route {
    /// `None` matches every file.
    pub glob: Option<Glob>,
    pub profile: Arc<Profile>,
    pub steps: Steps,
}

#[derive(Clone, Debug)]
pub struct Hooks {
    pub on_accepted: Option<Vec<String>>,
    pub on_quarantined: Option<Vec<String>>,
    pub on_missing: Option<Vec<String>>,
    pub timeout: Duration,
    /// The folder of the config file.
    pub working_dir: PathBuf,
}

impl Config {
    pub fn inbound(&self, name: &str) -> Option<&Arc<Inbound>> {
        self.inbounds.iter().find(|inbound| inbound.name == name)
    }
}

impl Inbound {
    /// An inbound whose name or folders have changed counts as a new one, because its work folder may differ.
    pub fn is_same(&self, other: &Self) -> bool {
        self.name == other.name && self.paths == other.paths
    }

    /// Whether a failing hook holds up later ones. Hooks that load a series must see it in its order.
    pub fn orders_hooks(&self) -> bool {
        self.ordered
            || self.series.iter().any(|series| series.number_in_name.is_some() || series.number_column.is_some())
    }

    /// Under `pgp`, a route also matches the name that the file has once it is decrypted.
    pub fn route(&self, path: &OsStr) -> Option<&Route> {
        self.routes.iter().find(|Route { glob, steps, .. }| {
            let matches =
                |glob: &Glob| glob.matches(path) || steps.pgp.is_some() && glob.matches(steps.content_path(path));
            glob.as_ref().is_none_or(matches)
        })
    }

    /// The first series that matches the file's name.
    pub fn series_of(&self, path: &OsStr) -> Option<&Series> {
        self.series.iter().find(|series| series.glob.matches(path))
    }

    /// How long a file must stay unchanged before it is claimed. A file is `doubtful` if it is empty, or if a
    /// writer could have it open without our seeing that.
    pub fn settle_time(&self, doubtful: bool) -> Duration {
        self.settle.unwrap_or(if doubtful { CAUTIOUS_SETTLE } else { SETTLE })
    }
}

impl Hooks {
    pub fn command(&self, outcome: Outcome) -> Option<&[String]> {
        if outcome == Outcome::Quarantined { self.on_quarantined.as_deref() } else { self.on_accepted.as_deref() }
    }
}

#[cfg(test)]
impl Config {
    /// A config with one inbound, `a`, whose table also has the TOML lines in `keys`. The inbound's folders
    /// don't exist, and it has no routes.
    pub fn for_test(keys: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("intaked.toml");
        let text = format!(
            "state = 's'\n[[inbound]]\nname = 'a'\npath = 'i'\naccepted = 'a'\nquarantine = 'q'\nprofile = 'p'\n{keys}"
        );
        std::fs::write(&path, text).unwrap();
        Self::load_without_profiles(&path).unwrap()
    }
}
