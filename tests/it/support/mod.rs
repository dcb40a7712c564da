//! What the tests share.

mod client;
mod gnupg;
mod mounts;
mod postgres;
mod site;
mod webdriver;

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::client::{Client, PASSWORD};
pub use self::gnupg::Gnupg;
pub use self::mounts::{FlakyDisk, Mount, bindfs};
pub use self::postgres::{DATABASE_PASSWORD, Postgres};
pub use self::site::{Daemon, Site};
pub use self::webdriver::Browser;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// A number that chooses a longer or another run of a seeded test.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .flat_map(|entry| {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                files_under(&entry.path())
            } else {
                vec![entry.path()]
            }
        })
        .collect()
}

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fixture(path: &str) -> Vec<u8> {
    fs::read(project("fixtures").join(path)).unwrap()
}

pub fn shipped_profile(name: &str) -> Value {
    read_json(project("config/profiles").join(name))
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(&path).unwrap()).unwrap_or_else(|error| panic!("{:?}: {error}", path.as_ref()))
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    base16ct::lower::encode_string(&Sha256::digest(bytes))
}

pub fn intaked() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_intaked"));
    command.env_remove("INTAKED_CONFIG").env_remove("NOTIFY_SOCKET").env_remove("SUDO_USER");
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{self:?}");
        self
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { code: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5) + start.elapsed() / 50);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_says(text: impl ToString, phrase: &str) {
    let text = text.to_string();
    assert!(text.contains(phrase), "{phrase:?} is not in {text}");
}

/// A port on loopback that was free a moment ago.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The whole answer of a server on loopback, with its status line.
pub fn get(port: u16, path: &str) -> Option<String> {
    let (mut stream, mut answer) = (std::net::TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    stream.read_to_string(&mut answer).ok().map(|_| answer)
}

/// A file that `delivery.csv-profile.json` accepts, and that differs for each `id`.
pub fn good_csv(id: impl std::fmt::Display) -> String {
    format!("deliveryId;quantity;email\nDEL-{id};3;ops@example.org\n")
}

pub fn bad_csv(id: impl std::fmt::Display) -> String {
    good_csv(id).replace(";3;", ";three;")
}

/// What `validate` made of one file.
#[derive(Debug)]
pub struct Checked {
    pub report: Value,
    pub output: Option<String>,
    pub rejected: Vec<Value>,
}

impl Checked {
    /// Each finding as `instancePath keyword`, then the error as `malformed error, line 3`.
    pub fn faults(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let findings = self.report["findings"].as_array().unwrap().iter();
        let findings = findings.map(|finding| {
            format!("{} {}", text(&finding["instancePath"]), text(&finding["keyword"])).trim().to_owned()
        });
        let error = self.report.get("error").map(|error| match error["line"].as_u64() {
            Some(line) => format!("{} error, line {line}", text(&error["kind"])),
            None => format!("{} error", text(&error["kind"])),
        });
        findings.chain(error).collect()
    }

    pub fn messages(&self) -> String {
        let all = ["findings", "warnings"]
            .into_iter()
            .flat_map(|key| self.report[key].as_array().unwrap())
            .chain(self.report.get("error"));
        all.map(|one| one["message"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn has(&self, faults: &[&str]) -> &Self {
        assert_eq!(self.faults(), faults, "{}", self.messages());
        self
    }

    #[track_caller]
    pub fn says(&self, phrase: &str) -> &Self {
        assert_says(self.messages(), phrase);
        self
    }

    /// Of a JSON Lines output.
    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        self.output
            .as_ref()
            .unwrap_or_else(|| panic!("{}", self.messages()))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

pub fn check(profile: &Value, data: impl AsRef<[u8]>) -> Checked {
    check_as(profile, "data", data, None)
}

/// With an output in JSON Lines.
pub fn convert(profile: &Value, data: impl AsRef<[u8]>) -> Checked {
    check_as(profile, "data", data, Some("out.jsonl"))
}

/// Also holds the exit code and the hash against the report, for every test that comes through here.
#[track_caller]
pub fn check_as(profile: &Value, name: &str, data: impl AsRef<[u8]>, output: Option<&str>) -> Checked {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("profile.json"), profile.to_string()).unwrap();
    fs::write(folder.path().join(name), &data).unwrap();
    let mut command = intaked();
    command.current_dir(&folder).args(["validate", "--profile", "profile.json", "--report", "json", name]);
    command.args(output.iter().flat_map(|output| ["--output", output, "--rejected", "rejected"]));
    let ran = run(&mut command);
    let report = ran.json();
    assert_eq!(report["status"], ["VALID", "INVALID", "ERROR"][ran.code as usize]);
    if report["error"]["kind"] != "profile" {
        assert_eq!(report["file"]["sha256"], sha256(data));
    }
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).ok();
    let rejected =
        read("rejected").unwrap_or_default().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    Checked { report, output: output.and_then(read), rejected }
}

/// `base` with the keys of `more`.
pub fn with(base: &Value, more: Value) -> Value {
    let mut merged = base.clone();
    merged.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    merged
}

pub fn csv(columns: Value) -> Value {
    json!({ "format": "csv", "version": 1, "columns": columns })
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// A zip archive of these files, stored as they are.
pub fn zip(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in files {
        archive.start_file(name.as_ref(), options).unwrap();
        archive.write_all(bytes.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
