//! `intaked profile`

use anyhow::Result;

use super::{Exit, print};
use crate::profile::Profile;

#[derive(clap::Subcommand)]
pub enum ProfileCommand {
    /// Print the JSON Schema of profiles, for editors
    Schema,
}

impl ProfileCommand {
    pub(super) fn run(self) -> Result<Exit> {
        print(format_args!("{:#}\n", Profile::json_schema())).map(|()| Exit::Good)
    }
}
