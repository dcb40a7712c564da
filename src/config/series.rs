//! A series: the deliveries that are judged together, by their numbers and their sizes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use regex::bytes::{Regex, RegexBuilder};

use super::names::Glob;

#[derive(Clone, Debug)]
pub struct Series {
    /// Its source identifies the series in the ledger.
    pub glob: Glob,
    pub number_in_name: Option<NamePattern>,
    pub number_column: Option<String>,
    /// The bounds on a delivery's records, in percent of the usual number.
    pub min_volume: Option<f64>,
    pub max_volume: Option<f64>,
}

/// Finds the number in a file's name.
#[derive(Clone, Debug)]
pub struct NamePattern(Regex);

impl NamePattern {
    /// Like a glob, the pattern ignores letter case.
    pub fn new(source: &str) -> Result<Self, String> {
        match RegexBuilder::new(source).case_insensitive(true).build() {
            Ok(regex) if regex.captures_len() == 2 => Ok(Self(regex)),
            Ok(_) => Err(r"the pattern needs exactly one group, around the number, as in '_(\d+)\.csv$'".into()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// As with a glob, the folders count only if the pattern has a slash.
    pub fn find<'p>(&self, path: &'p OsStr) -> Option<&'p str> {
        let name = if self.0.as_str().contains('/') { path.as_bytes() } else { super::names::split(path).1 };
        str::from_utf8(self.0.captures(name)?.get(1)?.as_bytes()).ok()
    }
}

impl Series {
    pub fn has_numbers(&self) -> bool {
        self.number_in_name.is_some() || self.number_column.is_some()
    }
}

pub fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim_end().parse::<f64>().ok());
    percent
        .filter(|percent| percent.is_finite() && *percent >= 0.0)
        .ok_or_else(|| "write a share such as \"50%\"".into())
}
