//! `intaked generate`, for packagers.

use std::path::PathBuf;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Exit};

/// Write man pages and shell completions
#[derive(clap::Args)]
pub struct Generate {
    /// The folder to write into
    dir: PathBuf,
}

impl Generate {
    pub(super) fn run(self) -> Result<Exit> {
        std::fs::create_dir_all(&self.dir)?;
        clap_mangen::generate_to(Cli::command(), &self.dir)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut Cli::command(), "intaked", &self.dir)?;
        }
        Ok(Exit::Good)
    }
}
