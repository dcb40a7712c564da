//! Decrypts a file, and judges its signature. The judgement rests on gpg's status lines (its `doc/DETAILS`),
//! because its exit code says neither that a file was encrypted, nor that it was signed, nor by whom.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use intaked_engine::report::Content;
use intaked_engine::report::escape::{printable, shown_path};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::keyring::{KeyFiles, Keyring, status_lines};
use super::pgp_bounds::has_bytes_outside;
use super::process::{self, Limits, StepFault};
use super::verdict::Refusal;

/// A keyring is made anew after this, so that no cleaner of temporary files can take a part of it away.
const KEYRING_LIFETIME: Duration = Duration::from_hours(1);

const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Debug)]
pub struct Pgp {
    files: KeyFiles,
    pub timeout: Duration,
    /// Made when it is first needed.
    keyring: Mutex<Option<Arc<Keyring>>>,
}

/// The id that stands for a recipient whom the sender has hidden.
const HIDDEN_KEY: &str = "0000000000000000";

pub struct Opened {
    pub content: Content,
    /// The signer's fingerprint, if a signature is asked for.
    pub signer: Result<Option<String>, Refusal>,
}

struct Status(Vec<Vec<String>>);

impl Status {
    fn all(&self, name: &str) -> impl Iterator<Item = &[String]> {
        self.0.iter().filter(move |words| words[0] == name).map(|words| &words[1..])
    }

    fn has(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    fn key_ids(&self, name: &str) -> impl Iterator<Item = &str> {
        self.all(name).filter_map(|words| words.first()).map(String::as_str)
    }

    fn shown_key_ids(&self, name: &str) -> String {
        let ids: Vec<_> = self.key_ids(name).take(5).map(printable).collect();
        ids.join(", ")
    }
}

impl Pgp {
    pub fn new(files: KeyFiles, timeout: Duration) -> Self {
        Self { files, timeout, keyring: Mutex::default() }
    }

    pub fn decrypts(&self) -> bool {
        !self.files.secret.is_empty()
    }

    pub fn verifies(&self) -> bool {
        !self.files.signers.is_empty()
    }

    fn keyring(&self, stop: &AtomicBool) -> io::Result<Arc<Keyring>> {
        let mut slot = self.keyring.lock();
        match &*slot {
            Some(keyring) if keyring.created.elapsed() < KEYRING_LIFETIME => Ok(Arc::clone(keyring)),
            _ => Ok(Arc::clone(slot.insert(Arc::new(Keyring::create(&self.files, stop)?)))),
        }
    }

    /// Writes the message's plaintext to `plain`, which is worthless if it is refused as unreadable. Returns
    /// `None` if the plaintext is past the limit.
    pub fn open(&self, message: &File, plain: &File, limits: Limits<'_>) -> io::Result<Option<Opened>> {
        let keyring = self.keyring(limits.stop)?;
        let (mut has_tried_keys, mut skips_hidden) = (false, false);
        loop {
            let mut gpg = keyring.gpg();
            gpg.args(skips_hidden.then_some("--skip-hidden-recipients"));
            gpg.args(keyring.signers.is_empty().then_some("--skip-verify")).arg("--decrypt");
            plain.set_len(0)?;
            let finished = process::run(&mut gpg, Some(message), Some(plain), limits)?;
            let Some(exit) = finished.status else { return Ok(None) };
            let status = Status(status_lines(&finished));
            if exit.code().is_none() {
                return Err(StepFault::error(format!("pgp: gpg ended with {exit}"), &[]));
            }
            // gpg tries our keys on a hidden recipient, and ends with an error if that is somebody else.
            let others: HashSet<_> = status.key_ids("NO_SECKEY").collect();
            let names_us = status.key_ids("ENC_TO").any(|id| id != HIDDEN_KEY && !others.contains(id));
            if !exit.success() && !skips_hidden && names_us && others.contains(HIDDEN_KEY) {
                skips_hidden = true;
                continue;
            }
            let mut signer = judge(&status, exit.success() && finished.stderr_lines.is_none(), &keyring);
            if signer.is_ok() && has_bytes_outside(message)? {
                signer =
                    Err(Refusal::unreadable("the file has data before or after its PGP message, which would be lost"));
            }
            if signer.is_ok() || status.has("DECRYPTION_KEY") || has_tried_keys {
                return Ok(Some(Opened { content: finished.output, signer }));
            }
            // A fault of gpg's agent looks like a damaged message. So the file is blamed only if it fails
            // again, once our own side has been shown to work.
            keyring.try_keys(limits.stop).inspect_err(|_| *self.keyring.lock() = None)?;
            has_tried_keys = true;
        }
    }

    /// Tries every key, and returns a warning for each that has expired or soon will, and for each secret that is not
    /// kept secret.
    pub fn inspect(&self) -> io::Result<Vec<String>> {
        let stop = &AtomicBool::new(false);
        let keyring = self.keyring(stop)?;
        let (now, mut warnings) = (Timestamp::now(), Vec::new());
        for (keys, capability, verb) in [(&keyring.secret, 'e', "encrypt to"), (&keyring.signers, 's', "sign with")] {
            for (fingerprint, path) in keys {
                let state = match keyring.usable_until(fingerprint, capability, stop)? {
                    end if end == Timestamp::MIN => format!("is revoked, or has no part to {verb}"),
                    end if end <= now => format!("expired on {}", end.strftime("%F")),
                    end if end.duration_since(now) <= EXPIRY_NOTICE => format!("expires on {}", end.strftime("%F")),
                    _ => continue,
                };
                warnings.push(format!("the key {fingerprint} in {} {state}", shown_path(path)));
            }
        }
        for path in self.files.secret.iter().chain(&self.files.passphrase) {
            let others_may =
                |path: &Path, bit: u32| path.metadata().is_ok_and(|file| file.permissions().mode() & bit != 0);
            if others_may(path, 0o004) && path.ancestors().skip(1).all(|folder| others_may(folder, 0o001)) {
                warnings.push(format!("every user can read {}", shown_path(path)));
            }
        }
        Ok(warnings)
    }
}

/// `is_clean` says that gpg has met no error at all.
fn judge(status: &Status, is_clean: bool, keyring: &Keyring) -> Result<Option<String>, Refusal> {
    const DAMAGED: &str = "the PGP message is damaged or cut off; send it again";
    let wants_encryption = !keyring.secret.is_empty();
    let is_encrypted = status.has("BEGIN_DECRYPTION") || status.has("ENC_TO");
    let is_pgp = is_encrypted || status.has("PLAINTEXT") || status.has("NEWSIG");
    let is_damaged = ["DECRYPTION_FAILED", "BADMDC", "BADARMOR", "NODATA", "UNEXPECTED", "ERROR"]
        .iter()
        .any(|name| status.has(name));
    let unreadable = match (is_encrypted, wants_encryption) {
        (false, false) if !is_pgp => {
            return Err(Refusal::Signature("the file is not signed, as it is no PGP message".into()));
        }
        (false, true) if !is_pgp => {
            Some("the file is no PGP message, or is damaged at its start; encrypt it to our key".into())
        }
        (false, true) => Some("the PGP message is not encrypted; encrypt it to our key".into()),
        (true, false) => Some("the PGP message is encrypted, and this inbound takes files that are only signed".into()),
        (true, true) if !status.has("ENC_TO") => {
            Some("the PGP message is encrypted with a password; encrypt it to our key".into())
        }
        (true, true)
            if status.all("NO_SECKEY").count() == status.all("ENC_TO").count() && !status.has("DECRYPTION_KEY") =>
        {
            Some(format!(
                "the PGP message is encrypted for another key ({}); encrypt it to ours",
                status.shown_key_ids("ENC_TO")
            ))
        }
        (true, true) if !status.has("DECRYPTION_KEY") || !status.has("DECRYPTION_OKAY") => Some(DAMAGED.into()),
        _ if is_damaged || status.all("PLAINTEXT").count() > 1 => Some(DAMAGED.into()),
        _ => None,
    };
    if let Some(message) = unreadable {
        return Err(Refusal::unreadable(message));
    }
    let signer =
        if keyring.signers.is_empty() { None } else { Some(find_signer(status, keyring).map_err(Refusal::Signature)?) };
    // A second signature, by a key that we lack or that has expired, is the only error that does no harm.
    let has_other_signature = status.all("NEWSIG").count() > 1;
    match status.key_ids("ENC_TO").filter(|id| *id == HIDDEN_KEY).count() {
        _ if is_clean || has_other_signature => Ok(signer),
        2.. => Err(Refusal::unreadable(
            "the PGP message hides several recipients, so gpg cannot tell whether it is whole; name our key openly",
        )),
        _ => Err(Refusal::unreadable(DAMAGED)),
    }
}

/// The fingerprint of the primary key of an allowed signer, or else why there is none.
fn find_signer(status: &Status, keyring: &Keyring) -> Result<String, String> {
    // gpg also prints VALIDSIG for an expired or revoked key. Only GOODSIG says that the key is in order.
    let good_signer = |signature: &[Vec<String>]| {
        signature.iter().find(|words| words[0] == "GOODSIG")?;
        let primary = signature.iter().find(|words| words[0] == "VALIDSIG")?.last()?;
        keyring.signers.iter().any(|(fingerprint, _)| fingerprint == primary).then(|| primary.clone())
    };
    let signer = status.0.split(|words| words[0] == "NEWSIG").find_map(good_signer);
    let causes = [
        ("BADSIG", "does not match the file, which has been changed since"),
        ("REVKEYSIG", "is by a key that has been revoked"),
        ("EXPKEYSIG", "is by a key that has expired"),
        ("EXPSIG", "has expired"),
        ("NO_PUBKEY", "is by a key that is not among signed_by"),
        ("GOODSIG", "is by a key that is not among signed_by"),
        ("ERRSIG", "cannot be verified, as its algorithm is too weak or unknown"),
    ];
    match (signer, causes.iter().find(|(name, _)| status.has(name))) {
        (Some(signer), _) if !status.has("BADSIG") => Ok(signer),
        (_, Some((name, cause))) => Err(format!("the signature {cause} ({})", status.shown_key_ids(name))),
        (_, None) => Err("the PGP message is not signed".to_owned()),
    }
}
