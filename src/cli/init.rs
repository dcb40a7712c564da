//! `intaked init`

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::terminal::{Exit, print};
use crate::config::Config;
use crate::handover;
use intaked_engine::report::escape::shown_path;

const CONFIG: &str = include_str!("../../config/intaked.toml");

/// Pairs each file's path in the new folder with its content, which is read from this repository at compile time.
macro_rules! embedded_files {
    ($($target:literal from $source:literal),* $(,)?) => {
        [$(($target, include_str!(concat!("../../", $source)))),*]
    };
}

const FILES: [(&str, &str); 9] = embedded_files![
    "profiles/delivery.csv-profile.json" from "config/profiles/delivery.csv-profile.json",
    "profiles/delivery.cobol-profile.json" from "config/profiles/delivery.cobol-profile.json",
    "profiles/delivery.schema.json" from "config/profiles/delivery.schema.json",
    "profiles/orders.cleansing.json" from "config/profiles/orders.cleansing.json",
    "samples/valid.csv" from "fixtures/csv/valid.csv",
    "samples/invalid.csv" from "fixtures/csv/invalid-values.csv",
    "samples/valid.dat" from "fixtures/fixed-width/valid.dat",
    "samples/valid.json" from "fixtures/json/valid.json",
    "samples/orders.csv" from "fixtures/cleansing/orders.csv",
];

/// Write a working config, profiles and sample files
///
/// It overwrites nothing.
#[derive(clap::Args)]
pub struct InitCommand {
    /// The folder to write into; it is made if it is missing
    dir: PathBuf,
}

impl InitCommand {
    pub(super) fn run(self) -> Result<Exit> {
        let config = CONFIG.replace("\"../var/", "\"var/");
        let files = FILES
            .into_iter()
            .chain([("intaked.toml", config.as_str())])
            .map(|(target, text)| (self.dir.join(target), text));
        for (path, _) in files.clone() {
            ensure!(path.symlink_metadata().is_err(), "{} exists already, so nothing was written", shown_path(&path));
        }
        for (path, text) in files {
            let written = std::fs::create_dir_all(path.with_file_name(""))
                .and_then(|()| File::create_new(&path)?.write_all(text.as_bytes()));
            written.with_context(|| format!("cannot write {}", shown_path(&path)))?;
        }
        Config::load(&self.dir.join("intaked.toml"))?
            .inbounds
            .iter()
            .try_for_each(|inbound| handover::make_folders(inbound))?;
        let dir = shown_path(&self.dir);
        let is_shell_safe = dir.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
        let dir = if is_shell_safe { dir } else { format!("'{}'", dir.replace('\'', r"'\''")) };
        print(format_args!(
            "Wrote intaked.toml, profiles and samples. Next:

  cd {dir}
  cp samples/valid.csv samples/invalid.csv var/acme/inbound/
  intaked run --once --config intaked.toml
  intaked history --config intaked.toml

Without --once it keeps watching, and serves its console at http://127.0.0.1:9848.
"
        ))?;
        Ok(Exit::Good)
    }
}
