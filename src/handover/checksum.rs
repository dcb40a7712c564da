//! Reads a partner's checksum file: as `sha256sum` writes it, in BSD's form, or bare.

use std::ffi::OsStr;
use std::io::{self, Read};

use crate::config::names;
use crate::profile::decode;

const MAX_BYTES: u64 = 1 << 20;

/// The hash that the checksum file gives for the file at `path`, in lower case.
pub fn read(checksum_file: impl Read, path: &OsStr) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    checksum_file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let text = decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
    let lines: Vec<_> = text.lines().filter_map(parse).collect();
    let own = String::from_utf8_lossy(names::split(path).1);
    let is_own = |name: &str| name.rsplit(['/', '\\']).next() == Some(&own);
    // A single hash is this file's, whatever it was called where the hash was taken.
    let line = lines.iter().find(|(_, name)| lines.len() == 1 || is_own(name));
    Ok(line.map(|(hash, _)| hash.to_ascii_lowercase()))
}

/// A line's hash and file name.
fn parse(line: &str) -> Option<(&str, &str)> {
    // A backslash in front says that the name has escapes.
    let line = line.trim().trim_start_matches('\\');
    let is_hash = |(hash, _): &(&str, &str)| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    let bsd = || {
        let (label, hash) = line.rsplit_once('=')?;
        Some((hash.trim(), label.split_once('(')?.1.trim_end().strip_suffix(')')?))
    };
    let (hash, name) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    Some((hash, name.trim_start_matches([' ', '*']))).filter(is_hash).or_else(|| bsd().filter(is_hash))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form() {
        let (own, other) = ("ab".repeat(32), "cd".repeat(32));
        let stated = |text: String| read(text.as_bytes(), "in/a b.csv".as_ref()).unwrap();
        for text in [
            format!("{own}  a b.csv\n"),
            format!("\u{feff}{}\r\n", own.to_uppercase()),
            format!("SHA256 (a b.csv) = {own}"),
            format!("{other} *b.csv\n{own} *out/a b.csv\n"),
        ] {
            assert_eq!(stated(text), Some(own.clone()));
        }
        assert_eq!(stated(format!("{other}  b.csv\n{own}  c.csv\n")), None);
        assert_eq!(stated("d41d8cd98f00b204e9800998ecf8427e  a b.csv".into()), None);
    }
}
