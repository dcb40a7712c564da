//! The config file as people write it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;
use toml::Spanned;

use super::{Duplicates, Log, Truncated};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfigSpec {
    pub state: Option<Spanned<PathBuf>>,
    pub ledger: Option<Spanned<String>>,
    pub ledger_password_file: Option<Spanned<PathBuf>>,
    pub ledger_ca_file: Option<Spanned<PathBuf>>,
    pub lease: Option<Spanned<DurationSpec>>,
    #[serde(default)]
    pub log: Log,
    #[serde(default)]
    pub metrics: MetricsSpec,
    #[serde(default)]
    pub web: WebSpec,
    #[serde(default)]
    pub inbound: Vec<InboundSpec>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MetricsSpec {
    pub listen: Option<SocketAddr>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebSpec {
    pub listen: Option<Spanned<String>>,
    pub proxy_user_header: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InboundSpec {
    pub name: Spanned<String>,
    pub path: Spanned<PathBuf>,
    pub accepted: Spanned<PathBuf>,
    pub quarantine: Spanned<PathBuf>,
    pub originals: Option<Spanned<PathBuf>>,
    pub receipts: Option<Spanned<PathBuf>>,
    pub work: Option<Spanned<PathBuf>>,
    pub profile: Option<Spanned<PathBuf>>,
    pub metadata: Option<Spanned<PathBuf>>,
    #[serde(default)]
    pub route: Vec<RouteSpec>,
    #[serde(default)]
    pub expect: Vec<ExpectSpec>,
    #[serde(default)]
    pub series: Vec<Spanned<SeriesSpec>>,
    pub settle: Option<DurationSpec>,
    pub rescan: Option<Spanned<DurationSpec>>,
    pub stuck_after: Option<DurationSpec>,
    pub resume_within: Option<DurationSpec>,
    #[serde(default)]
    pub truncated: Truncated,
    #[serde(default)]
    pub ignore: Vec<Spanned<String>>,
    #[serde(default)]
    pub recursive: bool,
    #[serde(default)]
    pub ordered: bool,
    pub marker: Option<Spanned<String>>,
    pub checksum: Option<Spanned<String>>,
    #[serde(default)]
    pub duplicates: Duplicates,
    pub duplicate_window: Option<DurationSpec>,
    pub max_size: Option<ByteSize>,
    pub mode: Option<Spanned<String>>,
    pub on_accepted: Option<Spanned<Vec<String>>>,
    pub on_quarantined: Option<Spanned<Vec<String>>>,
    pub on_missing: Option<Spanned<Vec<String>>>,
    pub hook_timeout: Option<DurationSpec>,
    pub pgp: Option<Spanned<PgpSpec>>,
    pub prepare: Option<CommandSpec>,
    pub verify: Option<CommandSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteSpec {
    #[serde(rename = "match")]
    pub glob: Spanned<String>,
    pub profile: Spanned<PathBuf>,
    pub metadata: Option<Spanned<PathBuf>>,
    pub pgp: Option<Spanned<PgpSpec>>,
    pub prepare: Option<CommandSpec>,
    pub verify: Option<CommandSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PgpSpec {
    pub key: Option<OneOrMore>,
    pub passphrase_file: Option<PathBuf>,
    pub signed_by: Option<OneOrMore>,
    pub timeout: Option<DurationSpec>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a path, or a list of paths")]
pub enum OneOrMore {
    One(PathBuf),
    More(Vec<PathBuf>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandSpec {
    pub run: Spanned<Vec<String>>,
    pub refuse: Option<Spanned<Vec<u8>>>,
    pub timeout: Option<DurationSpec>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExpectSpec {
    #[serde(rename = "match")]
    pub glob: Option<Spanned<String>>,
    pub by: Spanned<String>,
    pub timezone: Option<Spanned<String>>,
    pub within: Option<DurationSpec>,
    /// Strings, or TOML's own dates.
    #[serde(default)]
    pub except: Vec<Spanned<toml::Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SeriesSpec {
    #[serde(rename = "match")]
    pub glob: Option<Spanned<String>>,
    #[serde(default)]
    pub number: NumberSpec,
    #[serde(default)]
    pub volume: VolumeSpec,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NumberSpec {
    pub name: Option<Spanned<String>>,
    pub column: Option<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VolumeSpec {
    pub min: Option<Spanned<String>>,
    pub max: Option<Spanned<String>>,
}

/// A length of time, such as `"500ms"` or `"30d"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct DurationSpec(pub Duration);

impl TryFrom<String> for DurationSpec {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The upper bound keeps a timestamp plus a duration from overflowing.
        let century = Duration::from_hours(100 * 366 * 24);
        let duration = humantime::parse_duration(&text).ok().filter(|duration| *duration <= century);
        duration
            .map(Self)
            .ok_or_else(|| format!("'{text}' is no length of time such as \"500ms\", \"2s\", \"12h\" or \"30d\""))
    }
}
