//! The other tools, as `benches/peers/run` installs them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{daemon, orders};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers");

pub struct Peers(PathBuf);

fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The rules of a CSV profile, in a file of the form that qsv takes.
fn schema_beside(profile: &Path) -> PathBuf {
    let (rules, path): (Value, _) =
        (serde_json::from_slice(&fs::read(profile).unwrap()).unwrap(), profile.with_file_name("schema.json"));
    fs::write(&path, orders::schema(rules["columns"].as_array().unwrap()).to_string()).unwrap();
    path
}

impl Peers {
    pub fn installed() -> Option<Self> {
        std::env::var_os("INTAKED_PEERS").map(|folder| Self(folder.into()))
    }

    fn command(&self, name: &str) -> Command {
        let (program, script) = match name {
            "qsv" => return Command::new(self.0.join("qsv/bin/qsv")),
            "ajv" => ("node".into(), "ajv.cjs"),
            _ => (self.0.join("python/bin/python"), "frames.py"),
        };
        let mut command = Command::new(program);
        command.arg(Path::new(SCRIPTS).join(script)).arg(name).env("NODE_PATH", self.0.join("node_modules"));
        command
    }

    /// The time, without an interpreter's start-up, and the number of good rows where it tells.
    pub fn run(&self, name: &str, profile: &Path, file: &Path) -> (Duration, Option<u64>) {
        if name == "qsv" {
            let (schema, start) = (schema_beside(profile), Instant::now());
            let output = self.command(name).arg("validate").args([file, &schema]).output().unwrap();
            let (taken, good) = (start.elapsed(), fs::read_to_string(format!("{}.valid", file.display())));
            assert!(output.status.success() || good.is_ok(), "{}", String::from_utf8_lossy(&output.stderr));
            return (taken, good.ok().map(|rows| rows.lines().count() as u64 - 1));
        }
        let result: Value = serde_json::from_str(&printed(self.command(name).args([profile, file]))).unwrap();
        (Duration::from_secs_f64(result["seconds"].as_f64().unwrap()), result["good"].as_u64())
    }

    /// Files a second.
    pub fn shell_loop(&self, folder: &Path) -> f64 {
        const FILES: usize = 300;
        fs::create_dir(folder.join("uploads")).unwrap();
        (0..FILES).for_each(|id| fs::write(folder.join(format!("uploads/{id}.csv")), daemon::small_file(id)).unwrap());
        fs::write(folder.join("profile.json"), daemon::PROFILE).unwrap();
        schema_beside(&folder.join("profile.json"));
        let start = Instant::now();
        printed(
            Command::new("bash")
                .arg(Path::new(SCRIPTS).join("loop.sh"))
                .arg(self.0.join("qsv/bin/qsv"))
                .current_dir(folder),
        );
        let taken = start.elapsed();
        assert_eq!(folder.join("accepted").read_dir().unwrap().count(), 2 * FILES);
        FILES as f64 / taken.as_secs_f64()
    }

    pub fn versions(&self) -> String {
        let version = |name| {
            printed(self.command(name).arg("--version")).split(['-', '\n']).next().unwrap_or_default().to_owned()
        };
        ["polars", "duckdb", "ajv", "qsv"].map(version).join(", ")
    }
}
