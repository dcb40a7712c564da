//! Recognises files that are not text, such as a workbook or a PDF, so that the sender gets one clear message.

use super::encoding::Encoding;
use crate::report::{Failure, FailureKind};

/// How much of a file's start [`check`] needs.
pub const LENGTH: u64 = 128;

pub const ZIP: &[u8] = b"PK\x03\x04";
/// The container of .xls files, and of workbooks with a password.
pub const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";

const PGP: &str = "encrypted or signed with PGP; send it plain, or set pgp on the inbound (which `validate` applies only with --inbound)";

const SIGNATURES: [(&[u8], &str); 6] = [
    (
        ZIP,
        "an Excel workbook (.xlsx) or another zip archive; export it as text, state \"format\": [\"csv\", \"excel\"] in the profile, or name an archive *.zip",
    ),
    (
        COMPOUND_FILE,
        "an Excel workbook (.xls) or another Office document; export it as text, or state \"format\": [\"csv\", \"excel\"] in the profile",
    ),
    (b"%PDF-", "a PDF document; send the data as text"),
    (b"\x1f\x8b\x08", "compressed with gzip; name it *.gz"),
    (b"-----BEGIN PGP MESSAGE", PGP),
    (b"-----BEGIN PGP SIGNED MESSAGE", PGP),
];

/// Whether `start` is a packet that an OpenPGP message opens with, by its tag and its version (RFC 9580).
fn is_binary_pgp(start: &[u8]) -> bool {
    let (tag, body) = match start {
        [first @ 0xc0..=0xff, ..192, body @ ..] | [first @ 0xc0..=0xff, ..224, _, body @ ..] => (first & 0x3f, body),
        [first @ 0x80..=0xbf, rest @ ..] => {
            let length_bytes = [1, 2, 4, 0][usize::from(first & 3)];
            (first >> 2 & 15, rest.get(length_bytes..).unwrap_or_default())
        }
        _ => return false,
    };
    // The tags are: 1 a key for the recipient, 3 a key from a passphrase, 4 a signature, 8 compressed data.
    matches!((tag, body), (1 | 4, [3 | 6, ..]) | (3, [4..=6, ..]) | (8, [1..=3, ..]))
}

/// Fails if the file is not delimited or fixed-width text or JSON. `start` is the file's beginning, without a
/// byte-order mark.
pub fn check(start: &[u8], encoding: Encoding) -> Result<(), Failure> {
    let refuse = |kind, what| Err(Failure::new(kind, format!("the file is {what}")).at_line(1));
    if let Some((_, what)) = SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)) {
        return refuse(FailureKind::Malformed, what);
    }
    if !encoding.is_utf16() && !encoding.is_ebcdic() && is_binary_pgp(start) {
        return refuse(FailureKind::Malformed, &PGP);
    }
    let markup = start.trim_ascii_start().to_ascii_lowercase();
    if ["<!doctype html", "<html", "<?xml", "<table"].iter().any(|tag| markup.starts_with(tag.as_bytes())) {
        return refuse(
            FailureKind::Malformed,
            &"an HTML page or XML document, such as a log-in or error page; send the data itself",
        );
    }
    let every_other_is_nul = |first: usize| {
        start.len() >= 8 && start.iter().take(16).enumerate().all(|(index, &byte)| (byte == 0) == (index % 2 == first))
    };
    if !encoding.is_utf16() && (every_other_is_nul(0) || every_other_is_nul(1)) {
        let what =
            "UTF-16 with no byte-order mark; save it as UTF-8, or state \"encoding\": \"UTF-16LE\" or \"UTF-16BE\"";
        return refuse(FailureKind::Encoding, &what);
    }
    Ok(())
}
