//! `intaked check`

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::operator;
use super::terminal::{Exit, print};
use crate::config::Config;
use crate::handover;
use crate::ledger::{Ledger, LedgerError, Owners};
use intaked_engine::Problems;
use intaked_engine::report::counted;
use intaked_engine::report::escape::shown_path;

pub(super) fn run(path: &Path) -> Result<Exit> {
    // The folders are checked even if a profile is broken.
    let config = Config::load_without_profiles(path).or_else(|_| Config::load(path))?;
    // Under sudo, what counts is what the service can read and write.
    operator::become_service_user(&config)?;
    let mut problems = Config::load(path).and_then(|config| try_steps(&config)).err().unwrap_or_default();
    let owners = read_owners(&config);
    problems.add(handover::inspect(&config, owners.as_ref().unwrap_or(&Owners::new())));
    if let Err(error) = owners {
        problems.add(Problems::of_file(if config.cluster.is_some() { path } else { &config.state_dir }, error));
    }
    problems.or(())?;
    print(format_args!("{} is good: {}\n", shown_path(path), counted(config.inbounds.len(), "inbound")))?;
    Ok(Exit::Good)
}

/// Also verifies the ledger. One of an earlier version is left alone, so that a config can be checked before an
/// upgrade.
fn read_owners(config: &Config) -> Result<Owners, LedgerError> {
    if Ledger::is_outdated(config) {
        return Ok(Owners::new());
    }
    Ledger::open_or_empty(config)?.verify_and_read_owners()
}

/// Tries each inbound's keys, and looks for the programs of its steps. A key near its end gets a warning.
fn try_steps(config: &Config) -> Result<(), Problems> {
    let (mut problems, mut tried) = (Problems::default(), Vec::new());
    for inbound in &config.inbounds {
        let mut refuse = |cause: String| {
            problems.add(Problems::of_file(&config.path, format!("inbound '{}': {cause}", inbound.name)))
        };
        for steps in inbound.routes.iter().map(|route| &route.steps) {
            for command in steps.prepare.iter().chain(&steps.verify).filter(|command| !is_runnable(&command.program)) {
                refuse(format!("there is no program {}", shown_path(&command.program)));
            }
            let Some(pgp) = steps.pgp.as_ref().filter(|pgp| !tried.iter().any(|other| Arc::ptr_eq(pgp, other))) else {
                continue;
            };
            tried.push(Arc::clone(pgp));
            for warning in pgp.inspect().map_err(|error| refuse(error.to_string())).unwrap_or_default() {
                let _ = writeln!(io::stderr(), "warning: inbound '{}': {warning}", inbound.name);
            }
        }
    }
    problems.or(())
}

fn is_runnable(program: &Path) -> bool {
    let is_executable =
        |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| is_executable(&folder.join(program)))
}
