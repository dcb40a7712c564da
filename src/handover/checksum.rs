//! Reads a partner's checksum file, as `sha256sum`, BSD, `certutil` or PowerShell writes it.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::sync::LazyLock;

use regex::Regex;

use crate::config::names;
use intaked_engine::decode;

const MAX_BYTES: u64 = 1 << 20;

/// The hash that the checksum file gives for the file at `path`, in lower case.
pub fn read(checksum_file: impl Read, path: &OsStr) -> io::Result<Option<String>> {
    let mut bytes = Vec::new();
    checksum_file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    let text = decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let hashes: Vec<_> = lines.iter().enumerate().filter_map(|(index, line)| Some((index, parse(line)?))).collect();
    let expected = String::from_utf8_lossy(names::split(path).1);
    let is_expected_name = |name: &str| name.rsplit(['/', '\\']).next() == Some(&expected);
    let line = |index: Option<usize>| index.and_then(|index| lines.get(index)).copied().unwrap_or_default();
    let is_named = |index: usize, name: &str| {
        let name_on_previous_line = || {
            line(index.checked_sub(1))
                .strip_suffix(':')?
                .split_once(" of ")
                .map(|(_, name)| name.trim_start_matches("file "))
        };
        let name_on_next_line = || line(Some(index + 1)).strip_prefix("Path")?.split_once(": ").map(|(_, name)| name);
        if name.is_empty() {
            name_on_previous_line().or_else(name_on_next_line).is_some_and(is_expected_name)
        } else {
            is_expected_name(name)
        }
    };
    // If the checksum file holds only one hash, that hash applies whatever file name stands beside it.
    let found = hashes.iter().find(|(index, (_, name))| hashes.len() == 1 || is_named(*index, name));
    Ok(found.map(|(_, (hash, _))| hash.to_ascii_lowercase().replace(' ', "")))
}

/// A line's hash, and the file name if it has one.
fn parse(line: &str) -> Option<(&str, &str)> {
    static FORMS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            // The output of `sha256sum`, where a leading backslash means that the name has escapes, and the
            // table, list and CSV forms of PowerShell's `Get-FileHash`.
            r#"^(?:\\|"?SHA256"?[\s,;]+"?|Hash\s*:\s*)?(?<hash>[[:xdigit:]]{64})(?:"?[\s,;]+[*"]?(?<name>.*?))?"?$"#,
            r"\((?<name>.*)\)\s*=\s*(?<hash>[[:xdigit:]]{64})$",
            r"^(?<hash>[[:xdigit:]]{2}(?: [[:xdigit:]]{2}){31})$",
        ]
        .map(|form| Regex::new(form).expect("the pattern is valid"))
    });
    let found = FORMS.iter().find_map(|form| form.captures(line))?;
    Some((found.name("hash")?.as_str(), found.name("name").map_or("", |name| name.as_str())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form() {
        let hash = "ab".repeat(32);
        let other = "cd".repeat(32);
        let stated = |text: String| read(text.as_bytes(), "in/a b.csv".as_ref()).unwrap();
        for text in [
            format!("{hash}  a b.csv\n"),
            format!("\u{feff}{}\r\n", hash.to_uppercase()),
            format!("SHA256 (a b.csv) = {hash}"),
            format!("Algorithm Hash Path\n--- --- ---\nSHA256   {other}   C:\\b.csv\nSHA256   {hash}   C:\\a b.csv\n"),
            format!(
                "Algorithm : SHA256\nHash      : {other}\nPath : C:\\b.csv\n\nHash : {hash}\nPath      : C:\\a b.csv"
            ),
            format!(
                "\"Algorithm\",\"Hash\",\"Path\"\n\"SHA256\",\"{other}\",\"b\"\n\"SHA256\",\"{hash}\",\"C:\\a b.csv\""
            ),
            format!(
                "SHA256 hash of b.csv:\n{other}\nSHA256 hash of file a b.csv:\n{}\nCertUtil: done",
                "ab ".repeat(32)
            ),
            format!("{other} *b.csv\n{hash} *out/a b.csv\n"),
        ] {
            assert_eq!(stated(text), Some(hash.clone()));
        }
        assert_eq!(stated(format!("{other}  b.csv\n{hash}  c.csv\n")), None);
        assert_eq!(stated("d41d8cd98f00b204e9800998ecf8427e  a b.csv".into()), None);
    }
}
