//! Checks the keys for several hosts, without ever quoting a password.

use std::net::IpAddr;
use std::time::Duration;

use intaked_engine::report::hex;
use sha2::{Digest, Sha256};
use tokio_postgres::config::{Host, SslMode};

use super::cluster::Cluster;
use super::loader::Loader;
use super::spec::{ConfigSpec, DurationSpec};

const DEFAULT_LEASE: Duration = Duration::from_secs(10);

impl Loader<'_> {
    pub fn cluster(&mut self, spec: &ConfigSpec) -> Option<Cluster> {
        let ConfigSpec { ledger, ledger_password_file, ledger_ca_file, lease, .. } = spec;
        let Some(url) = ledger else {
            let message = "this needs ledger, the URL of a PostgreSQL database";
            ledger_password_file.iter().chain(ledger_ca_file).for_each(|setting| self.refuse(setting, message));
            lease.iter().for_each(|setting| self.refuse(setting, message));
            return None;
        };
        let in_range = |&DurationSpec(lease): &DurationSpec| {
            let range = Duration::from_secs(1)..=Duration::from_hours(1);
            if range.contains(&lease) { Ok(lease) } else { Err("a lease lasts from 1s to 1h".into()) }
        };
        Some(Cluster {
            password_file: ledger_password_file.as_ref().map(|path| self.path(path)),
            ca_file: ledger_ca_file.as_ref().map(|path| self.path(path)),
            lease: lease.as_ref().and_then(|lease| self.parse(lease, in_range)).unwrap_or(DEFAULT_LEASE),
            database: self.parse(url, |url| parse_url(url, ledger_ca_file.is_some()))?,
        })
    }
}

/// No message quotes the URL, or the parser's complaint about it, as either could hold a password.
fn parse_url(url: &str, has_ca_file: bool) -> Result<tokio_postgres::Config, String> {
    // The library leaves the check of certificates to us, and we always check both the issuer and the name.
    let url = url.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
    let parsed = url.parse::<tokio_postgres::Config>().ok().filter(|database| {
        url.starts_with("postgres") && !database.get_hosts().is_empty() && database.get_dbname().is_some()
    });
    if url.to_lowercase().contains("password=")
        || parsed.as_ref().is_some_and(|database| database.get_password().is_some())
    {
        return Err("put the password into a file, and name that in ledger_password_file".into());
    }
    let mut database = parsed
        .ok_or("write the ledger as \"postgresql://USER@HOST/DATABASE\", and name certificates in ledger_ca_file")?;
    // The library's default would fall back to plain text, at the request of anyone on the way.
    if database.get_ssl_mode() == SslMode::Prefer {
        let is_local =
            database.get_hosts().iter().all(is_local) && database.get_hostaddrs().iter().all(IpAddr::is_loopback);
        database.ssl_mode(if is_local && !has_ca_file { SslMode::Disable } else { SslMode::Require });
    }
    Ok(database)
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse().as_ref().is_ok_and(IpAddr::is_loopback),
        Host::Unix(_) => true,
    }
}

/// A hash of an inbound's table and of its profiles' hashes. Comments, spaces and the order of keys don't count.
pub fn settings_hash<'a>(table: &toml::Value, profiles: impl Iterator<Item = &'a str>) -> String {
    let mut keys = serde_json::to_value(table).unwrap_or_default();
    keys.sort_all_objects();
    hex(&profiles.fold(Sha256::new_with_prefix(keys.to_string()), Sha256::chain_update).finalize())
}
