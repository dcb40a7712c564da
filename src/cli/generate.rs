//! `intaked generate`, for packagers.

use std::path::PathBuf;

use anyhow::Result;
use clap_complete::Shell;

use super::terminal::Exit;

/// Write man pages and shell completions
#[derive(clap::Args)]
pub struct GenerateCommand {
    /// The folder to write into
    dir: PathBuf,
}

impl GenerateCommand {
    pub(super) fn run(self, mut cli: clap::Command) -> Result<Exit> {
        std::fs::create_dir_all(&self.dir)?;
        clap_mangen::generate_to(cli.clone(), &self.dir)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut cli, "intaked", &self.dir)?;
        }
        Ok(Exit::Good)
    }
}
