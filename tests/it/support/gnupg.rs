//! A partner's GnuPG, with a home of its own.

use std::fs;
use std::process::Command;

use super::{Site, run};

pub struct Gnupg(tempfile::TempDir);

impl Gnupg {
    /// Of our key.
    pub const PASSPHRASE: &str = "open-sesame-4711";

    /// An inbound's step for the files that [`Gnupg::for_site`] writes.
    pub const STEP: &str = "pgp = { key = 'ours.asc', passphrase_file = 'passphrase', signed_by = ['bank.asc'] }";

    /// Makes the Curve25519 keys `ours` and `bank`, and gives the site its half of each.
    pub fn for_site(site: &Site) -> Self {
        let gnupg = Self(tempfile::tempdir().unwrap());
        // Or the passphrase would be stretched for a tenth of a second at each use.
        fs::write(gnupg.0.path().join("gpg-agent.conf"), "s2k-count 65536\n").unwrap();
        for name in ["ours", "bank"] {
            gnupg.run(&format!("--quick-generate-key <{name}> future-default default never"), "");
        }
        site.write("ours.asc", gnupg.run("--armor --export-secret-keys <ours>", ""));
        site.write("bank.asc", gnupg.run("--armor --export <bank>", ""));
        site.write("passphrase", format!("{}\n", Self::PASSPHRASE));
        gnupg
    }

    /// What gpg prints for this input. A name in angle brackets stands for that user's address.
    #[track_caller]
    pub fn run(&self, arguments: &str, input: impl AsRef<[u8]>) -> Vec<u8> {
        let path = self.0.path().join("input");
        fs::write(&path, input).unwrap();
        let mut command = Command::new("gpg");
        command.arg("--homedir").arg(self.0.path()).stdin(fs::File::open(path).unwrap());
        command.args(["--batch", "--trust-model", "always", "--pinentry-mode", "loopback"]);
        command.args(["--passphrase", Self::PASSPHRASE]);
        let output = command.args(arguments.replace('<', "").replace('>', "@example.org").split_whitespace()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// As the bank sends it.
    pub fn seal(&self, text: impl AsRef<[u8]>) -> Vec<u8> {
        self.run("--encrypt --recipient <ours> --sign --local-user <bank>", text)
    }

    pub fn fingerprint(&self, name: &str) -> String {
        let listing = String::from_utf8(self.run(&format!("--with-colons --list-keys <{name}>"), "")).unwrap();
        listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':').to_owned()
    }

    pub fn revoke(&self, name: &str) {
        let certificate = self.0.path().join(format!("openpgp-revocs.d/{}.rev", self.fingerprint(name)));
        self.run("--import", fs::read_to_string(certificate).unwrap().replace(":-----BEGIN", "-----BEGIN"));
    }
}

impl Drop for Gnupg {
    fn drop(&mut self) {
        run(Command::new("gpgconf").arg("--homedir").arg(self.0.path()).args(["--kill", "all"]));
    }
}
