//! `intaked run`

use std::path::Path;

use anyhow::Result;

use super::operator;
use super::terminal::Exit;
use crate::config::Config;
use crate::daemon::{self, RunMode, RunSummary};
use crate::telemetry;

/// Watch every inbound folder, and file what arrives
///
/// SIGTERM and SIGINT stop it; SIGHUP loads the config and profiles again. Exit 2: it cannot start.
#[derive(clap::Args)]
pub struct RunCommand {
    /// File what is there, then exit: 0 all accepted, 1 something quarantined or partial, 2 something
    /// could not be filed
    #[arg(long)]
    once: bool,
}

impl RunCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let config = Config::load(config)?;
        operator::become_service_user(&config)?;
        telemetry::init(config.log)?;
        // Only the location is logged, because a panic's message can quote a partner's data.
        std::panic::set_hook(Box::new(|panic| {
            let location = panic.location().map(ToString::to_string).unwrap_or_default();
            telemetry::Event::DaemonPanicked { location: &location }.emit();
            let _ = telemetry::flush();
        }));
        Ok(match daemon::run(config, if self.once { RunMode::Once } else { RunMode::Serve })? {
            RunSummary { has_unfiled: true, .. } if self.once => Exit::Failed,
            RunSummary { has_refused: true, .. } if self.once => Exit::Refused,
            _ => Exit::Good,
        })
    }
}
