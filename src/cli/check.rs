//! `intaked check`

use std::path::Path;

use anyhow::Result;

use super::operator;
use super::terminal::{Exit, print};
use crate::config::Config;
use crate::handover;
use crate::ledger::Ledger;
use intaked_engine::Problems;
use intaked_engine::report::counted;
use intaked_engine::report::escape::shown_path;

pub(super) fn run(path: &Path) -> Result<Exit> {
    // The folders are checked even if a profile is broken.
    let config = Config::load_without_profiles(path).or_else(|_| Config::load(path))?;
    // Under sudo, what counts is what the service can read and write.
    operator::become_service_user(&config)?;
    let mut problems = Config::load(path).err().unwrap_or_default();
    problems.add(handover::inspect(&config.inbounds, &config.state_dir));
    if let Err(error) = Ledger::open_or_empty(&config.state_dir).and_then(|ledger| ledger.verify()) {
        problems.add(Problems::of_file(&config.state_dir, error));
    }
    problems.or(())?;
    print(format_args!("{} is good: {}\n", shown_path(path), counted(config.inbounds.len(), "inbound")))?;
    Ok(Exit::Good)
}
