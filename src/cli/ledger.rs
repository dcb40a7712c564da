//! `intaked ledger`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use intaked_engine::report::counted;
use intaked_engine::report::escape::{quoted, shown_path};

use super::operator;
use super::terminal::{Exit, print};
use crate::monitor::unfiled;
use crate::spool::InboundFolder;

#[derive(clap::Subcommand)]
pub enum LedgerCommand {
    /// Copy a SQLite ledger into the PostgreSQL database that the config names
    ///
    /// Stop the daemon first. The database must be empty. History, pending hooks, deadlines, series
    /// and users are all copied, or nothing is.
    Import {
        /// The ledger.sqlite3 in the state folder
        file: PathBuf,
    },
}

impl LedgerCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let Self::Import { file } = self;
        let (config, ledger) = operator::open_ledger(config)?;
        ensure!(ledger.is_shared(), "{} has no ledger key, which names the database", shown_path(&config.path));
        std::fs::File::open(&file).with_context(|| format!("cannot read {}", shown_path(&file)))?;
        for inbound in &config.inbounds {
            // A daemon that still has the old config holds the lock, and one with the new config a lease.
            let is_watched = InboundFolder::is_locked(&inbound.paths.inbound).unwrap_or(false)
                || unfiled::is_watched(inbound, &ledger)?;
            ensure!(!is_watched, "a daemon is watching the inbound {}; stop it first", quoted(&inbound.name));
        }
        print(format_args!("imported a ledger with {}\n", counted(ledger.import(&file)?, "delivery")))?;
        Ok(Exit::Good)
    }
}
