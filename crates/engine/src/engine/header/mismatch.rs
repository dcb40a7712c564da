//! Says why no header matched, from the line and delimiter that come closest.

use std::collections::HashSet;

use super::positions::positions;
use crate::format::csv::DELIMITERS;
use crate::format::csv::window::{Candidate, Window};
use crate::profile::table::{CsvOptions, HeaderName};
use crate::report::escape::{listed, quoted};
use crate::report::{Failure, Finding, counted};
use crate::rules::masking::may_hold_several_values;

pub struct Expectation<'a> {
    pub names: &'a [HeaderName],
    /// Whether the profile states the header, so that its line, order and case count too.
    pub in_order: bool,
    pub options: &'a CsvOptions,
    /// A line that is no header is data, which may be sensitive.
    pub masks: bool,
}

pub fn other_delimiter(found: &str, own: &str) -> String {
    let name = |delimiter: &str| if delimiter == "\t" { "a tab".to_owned() } else { quoted(delimiter) };
    format!(
        "the file's delimiter is {}, not {}; save it with that, or state its delimiter in the profile",
        name(found),
        name(own)
    )
}

/// Lists the `extra` names in a header that also has all the `known` ones. A header that has lost
/// its line end has a whole row among them, with its sensitive values.
pub fn extra_names(extra: &[&String], known: usize, masks: bool) -> String {
    let may_hold_a_row = extra.len() + 1 >= known;
    let is_masked = |name: &str| masks && (may_hold_a_row || may_hold_several_values(name));
    listed(extra.iter().map(|name| if is_masked(name) { "***" } else { name }))
}

impl Expectation<'_> {
    pub fn explain(&self, window: &Window) -> Result<Finding, Failure> {
        let own = &self.options.dialect;
        let dialects: Vec<_> =
            [own.clone()].into_iter().chain(DELIMITERS.map(|other| own.with_delimiter(other))).collect();
        let scored =
            window.candidates(&dialects).map(|found| (positions(&found, self.names).iter().flatten().count(), found));
        let Some((score @ 1.., best)) = scored.reduce(|best, other| if other.0 > best.0 { other } else { best }) else {
            return self.no_header(window);
        };
        // A broken quote hides the names behind it.
        if let Some(failure) =
            window.first_failure(own).filter(|_| score < self.names.len() && best.dialect.delimiter != own.delimiter)
        {
            return Err(failure);
        }
        let mut causes = Vec::new();
        if self.options.delimiter_is_stated && best.dialect.delimiter != own.delimiter {
            causes.push(other_delimiter(&best.dialect.delimiter, &own.delimiter));
        }
        let line = window.first_line + best.line;
        if self.in_order
            && window.candidates(std::slice::from_ref(&best.dialect)).any(|above| {
                above.line <= best.line && (above.follows_text || above.line < best.line && !above.named().is_empty())
            })
        {
            let above = if window.announced_delimiter().is_some() { "a sep= line" } else { "other lines" };
            causes.push(format!(
                "the header is on line {line}, below {above}; remove what is above it, or state \"skipLines\": {}",
                line - 1
            ));
        }
        causes.extend(self.differences(&best));
        Ok(Finding::on_file("header", causes.join("; also, ")).at_line(line))
    }

    fn listed_names(&self) -> String {
        listed(self.names.iter().map(|name| &name.name))
    }

    fn no_header(&self, window: &Window) -> Result<Finding, Failure> {
        // Quotes around other names under another delimiter are no fault of quoting.
        let others = DELIMITERS.map(|other| self.options.dialect.with_delimiter(other));
        let is_split = || window.candidates(&others).any(|found| found.line == 0 && found.values.len() > 1);
        if let Some(failure) = window.first_failure(&self.options.dialect).filter(|_| !is_split()) {
            return Err(failure);
        }
        let first = window.text.lines().next().unwrap_or_default();
        let found = if self.masks { String::new() } else { format!(", but the file starts with {}", quoted(first)) };
        let message = format!(
            "the header is missing: expected {}{found}; for a file with none, state \"header\": false",
            self.listed_names()
        );
        Ok(Finding::on_file("header", message).at_line(window.first_line))
    }

    fn differences(&self, header: &Candidate) -> Vec<String> {
        let positions = positions(header, self.names);
        let taken: HashSet<_> = positions.iter().flatten().collect();
        let missing: Vec<_> = self
            .names
            .iter()
            .zip(&positions)
            .filter(|(name, place)| place.is_none() && !name.optional)
            .map(|(name, _)| &name.name)
            .collect();
        let others: Vec<_> = header
            .named()
            .iter()
            .enumerate()
            .filter(|(place, _)| !taken.contains(place))
            .map(|(_, name)| name)
            .collect();
        let shows_others = !others.is_empty() && (missing.is_empty() || !self.masks);
        let mut causes = Vec::new();
        match (missing.is_empty(), shows_others) {
            (false, true) => {
                causes.push(format!("the header lacks {}, and has {} instead", listed(missing), listed(others)))
            }
            (false, false) => causes.push(format!("the header lacks {}", listed(missing))),
            (true, true) if self.in_order => {
                let names = extra_names(&others, self.names.len(), self.masks);
                causes.push(format!("the header has {} too many: {names}", counted(others.len(), "column")))
            }
            (true, _) => {}
        }
        if self.in_order {
            let found = || {
                self.names.iter().zip(&positions).filter_map(|(name, place)| Some((name, &header.values[(*place)?])))
            };
            if let Some((HeaderName { name, .. }, spelled)) =
                found().find(|(name, spelled)| name.spellings().all(|own| own != *spelled))
            {
                let what =
                    if spelled.to_lowercase() == name.to_lowercase() { "letter case" } else { "spaces or accents" };
                causes.push(format!("the header differs in {what}: it has {} for {}", quoted(spelled), quoted(name)));
            }
            if !positions.iter().flatten().is_sorted() {
                causes.push(format!("the header's columns are in another order than {}", self.listed_names()));
            }
        }
        causes
    }
}
