//! The settings for several hosts: where the shared ledger is, and how long a lease lasts.

use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::config::Host;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    /// It has no password.
    pub database: tokio_postgres::Config,
    pub password_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    /// How long a host may be silent before another takes its inbounds over.
    pub lease: Duration,
}

impl Cluster {
    /// How messages name the ledger, such as `db/intaked`.
    pub fn ledger_name(&self) -> String {
        let name = |host: &Host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        };
        let hosts: Vec<_> = self.database.get_hosts().iter().map(name).collect();
        format!("{}/{}", hosts.join(","), self.database.get_dbname().unwrap_or_default())
    }
}
