//! A private GnuPG home that holds one inbound's keys, and nothing else.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use intaked_engine::report::escape::shown_path;
use jiff::Timestamp;

use super::process::{self, Finished, Limits, StepFault};

/// For all but decryption, which has the inbound's own timeout.
const KEY_TIMEOUT: Duration = Duration::from_mins(1);
const MAX_LISTING_BYTES: u64 = 16 << 20;

/// By default the agent stretches the passphrase anew for each file, which takes a hundred times as long as the
/// rest. That protects nothing here, as whoever can read this home can read the passphrase's file too. Its
/// secure memory must grow for several decryptions at once.
const AGENT_OPTIONS: &str = "s2k-count 65536\nauto-expand-secmem\n";

#[derive(Clone, Debug)]
pub struct KeyFiles {
    /// Our secret keys.
    pub secret: Vec<PathBuf>,
    pub passphrase: Option<PathBuf>,
    /// The public keys of those who may sign.
    pub signers: Vec<PathBuf>,
}

#[derive(Debug)]
pub struct Keyring {
    home: PathBuf,
    passphrase: Option<PathBuf>,
    /// It removes the home once its input closes, even if this process is killed. GnuPG's agent then ends too.
    janitor: Child,
    pub created: Instant,
    /// The fingerprints of primary keys, each with its file.
    pub secret: Vec<(String, PathBuf)>,
    pub signers: Vec<(String, PathBuf)>,
}

impl Drop for Keyring {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}

/// The lines of `--status-fd`, each as its words.
pub fn status_lines(finished: &Finished) -> Vec<Vec<String>> {
    let text = String::from_utf8_lossy(&finished.stderr);
    let lines = text.lines().filter_map(|line| line.strip_prefix("[GNUPG:] "));
    lines.map(|line| line.split(' ').map(String::from).collect()).collect()
}

fn key_fault(cause: String) -> io::Error {
    StepFault::error(format!("pgp: {cause}"), &[])
}

impl Keyring {
    pub fn create(files: &KeyFiles, stop: &AtomicBool) -> io::Result<Self> {
        let home =
            tempfile::Builder::new().prefix("intaked-pgp-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        let mut janitor = Command::new("/bin/sh");
        janitor.args(["-c", r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$0""#]).arg(home.path()).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let (passphrase, created) = (files.passphrase.clone(), Instant::now());
        let mut keyring =
            Self { home: home.keep(), passphrase, janitor, created, secret: Vec::new(), signers: Vec::new() };
        std::fs::write(keyring.home.join("gpg-agent.conf"), AGENT_OPTIONS)?;
        if let Some(path) = &files.passphrase {
            let text =
                std::fs::read(path).map_err(|error| key_fault(format!("cannot read {}: {error}", shown_path(path))))?;
            if text.split(|&byte| byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r")) {
                let cause = "has a Windows line end, which gpg would take for a part of the passphrase";
                return Err(key_fault(format!("{} {cause}; save it with LF", shown_path(path))));
            }
        }
        for path in &files.secret {
            keyring.secret.extend(keyring.import(path, true, stop)?);
        }
        for path in &files.signers {
            keyring.signers.extend(keyring.import(path, false, stop)?);
        }
        // The agent rewrites a key's file when it first unlocks the key, which no decryption must race with.
        keyring.try_keys(stop).map(|()| keyring)
    }

    /// A command that reads no options file and reaches no key server. Standard error has only status lines,
    /// as a message's text could otherwise pass for one.
    pub fn gpg(&self) -> Command {
        let mut command = Command::new("gpg");
        command.arg("--homedir").arg(&self.home).current_dir("/").env("LC_ALL", "C");
        command.args(["--no-options", "--batch", "--no-tty", "--disable-dirmngr", "--no-auto-key-retrieve"]);
        command.args(["--trust-model", "always", "--pinentry-mode", "loopback"]);
        command.args(["--status-fd", "2", "--log-file", "/dev/null"]);
        command.arg("--passphrase-file").arg(self.passphrase.as_deref().unwrap_or(Path::new("/dev/null")));
        command
    }

    fn run(
        &self,
        arguments: &[&str],
        input: Option<&File>,
        output: Option<&File>,
        stop: &AtomicBool,
    ) -> io::Result<Finished> {
        let limits = Limits { timeout: KEY_TIMEOUT, max_output_bytes: MAX_LISTING_BYTES, stop };
        process::run(self.gpg().args(arguments), input, output, limits)
    }

    fn import(&self, path: &Path, is_secret: bool, stop: &AtomicBool) -> io::Result<Vec<(String, PathBuf)>> {
        const SECRET_KEY_FLAG: u32 = 16;
        let file = File::open(path).map_err(|error| key_fault(format!("cannot read {}: {error}", shown_path(path))))?;
        let imported = status_lines(&self.run(&["--import"], Some(&file), None, stop)?);
        let fingerprint = |words: &Vec<String>| match &words[..] {
            [name, flags, fingerprint, ..] if name == "IMPORT_OK" => {
                let has_secret = flags.parse::<u32>().is_ok_and(|flags| flags & SECRET_KEY_FLAG != 0);
                (has_secret || !is_secret).then(|| (fingerprint.clone(), path.to_owned()))
            }
            _ => None,
        };
        let found: Vec<_> = imported.iter().filter_map(fingerprint).collect();
        if found.is_empty() {
            let kind = if is_secret { "secret" } else { "public" };
            return Err(key_fault(format!("gpg finds no {kind} key in {}", shown_path(path))));
        }
        Ok(found)
    }

    /// Fails unless the keys are still there, and the passphrase unlocks each of ours.
    pub fn try_keys(&self, stop: &AtomicBool) -> io::Result<()> {
        if !self.home.join("pubring.kbx").exists() {
            return Err(key_fault("the keyring has been removed, and will be made anew".to_owned()));
        }
        for (fingerprint, path) in &self.secret {
            // Exporting a key needs its passphrase, works even if it has expired, and here leads nowhere.
            let finished = self.run(&["--export-secret-keys", fingerprint], None, None, stop)?;
            if !finished.status.is_some_and(|status| status.success()) {
                let advice = "check passphrase_file, whose first line is the passphrase";
                return Err(key_fault(format!("the secret key in {} cannot be unlocked; {advice}", shown_path(path))));
            }
        }
        Ok(())
    }

    /// When the last part of a key that has this `capability` expires: `e` to encrypt, `s` to sign. It is
    /// `Timestamp::MIN` if none has it, or all are revoked.
    pub fn usable_until(&self, fingerprint: &str, capability: char, stop: &AtomicBool) -> io::Result<Timestamp> {
        let listing = tempfile::tempfile()?;
        self.run(&["--with-colons", "--list-keys", fingerprint], None, Some(&listing), stop)?;
        let (mut primary, mut last) = (Timestamp::MIN, Timestamp::MIN);
        for line in io::read_to_string(listing).unwrap_or_default().lines() {
            let fields: Vec<_> = line.split(':').collect();
            let [kind @ ("pub" | "sub"), validity, _, _, _, _, expires, _, _, _, _, capabilities, ..] = fields[..]
            else {
                continue;
            };
            let expires = expires.parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
            let end = if validity == "r" { Timestamp::MIN } else { expires.unwrap_or(Timestamp::MAX) };
            if kind == "pub" {
                primary = end;
            }
            if capabilities.contains(capability) {
                last = last.max(end.min(primary));
            }
        }
        Ok(last)
    }
}
