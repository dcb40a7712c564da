//! The docs' commands, configs, profiles and examples are run.

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// Runs `script` in `folder`, with the binary under test as `intaked`.
pub fn shell(script: &str, folder: &Path) -> Ran {
    let binaries = Path::new(env!("CARGO_BIN_EXE_intaked")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    run(Command::new("sh").args(["-c", script]).current_dir(folder).env("PATH", path).env_remove("INTAKED_CONFIG"))
}
