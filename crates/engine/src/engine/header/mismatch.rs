//! Says why no header matched, from the line and delimiter that come closest.

use super::positions::{positions, untaken};
use crate::format::csv::DELIMITERS;
use crate::format::csv::window::{HeaderCandidate, HeaderWindow};
use crate::profile::table::{CsvOptions, HeaderName};
use crate::report::escape::{listed, quoted};
use crate::report::{Failure, Finding, counted};
use crate::rules::masking::may_hold_several_values;

pub struct ExpectedHeader<'a> {
    pub names: &'a [HeaderName],
    /// Whether the profile states the header. Then the header's line, order and letter case must match too.
    pub in_order: bool,
    pub options: &'a CsvOptions,
    /// Whether the profile has sensitive columns. A line that is not the header is data, so messages must not quote it.
    pub has_sensitive: bool,
}

pub fn other_delimiter(found: &str, expected: &str) -> String {
    let name = |delimiter: &str| if delimiter == "\t" { "a tab".to_owned() } else { quoted(delimiter) };
    format!(
        "the file's delimiter is {}, not {}; save it with that, or state its delimiter in the profile",
        name(found),
        name(expected)
    )
}

/// Lists the `extra` names in a header that also has `known` expected names. If the header has lost its line
/// end, the extra names are really the first row, so they may be sensitive.
pub fn extra_names(extra: &[&String], known: usize, has_sensitive: bool) -> String {
    let may_hold_a_row = extra.len() + 1 >= known;
    let is_masked = |name: &str| has_sensitive && (may_hold_a_row || may_hold_several_values(name));
    listed(extra.iter().map(|name| if is_masked(name) { "***" } else { name }))
}

impl ExpectedHeader<'_> {
    pub fn explain(&self, window: &HeaderWindow) -> Result<Finding, Failure> {
        let expected = &self.options.dialect;
        let dialects: Vec<_> =
            [expected.clone()].into_iter().chain(DELIMITERS.map(|other| expected.with_delimiter(other))).collect();
        let scored = window
            .candidates(&dialects)
            .map(|candidate| (positions(&candidate, self.names).iter().flatten().count(), candidate));
        let Some((score @ 1.., best)) = scored.reduce(|best, other| if other.0 > best.0 { other } else { best }) else {
            return self.no_header(window);
        };
        // A broken quote hides the names behind it.
        if let Some(failure) = window
            .first_failure(expected)
            .filter(|_| score < self.names.len() && best.dialect.delimiter != expected.delimiter)
        {
            return Err(failure);
        }
        let mut causes = Vec::new();
        if self.options.delimiter_is_stated && best.dialect.delimiter != expected.delimiter {
            causes.push(other_delimiter(&best.dialect.delimiter, &expected.delimiter));
        }
        let line = window.first_line + best.line;
        if self.in_order
            && window.candidates(std::slice::from_ref(&best.dialect)).any(|above| {
                above.line <= best.line
                    && (above.follows_text || above.line < best.line && !above.unpadded_values().is_empty())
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

    fn no_header(&self, window: &HeaderWindow) -> Result<Finding, Failure> {
        // If another delimiter splits the first line cleanly, the names are wrong and not the quoting.
        let others = DELIMITERS.map(|other| self.options.dialect.with_delimiter(other));
        let is_split = || window.candidates(&others).any(|candidate| candidate.line == 0 && candidate.values.len() > 1);
        if let Some(failure) = window.first_failure(&self.options.dialect).filter(|_| !is_split()) {
            return Err(failure);
        }
        let first = window.text.lines().next().unwrap_or_default();
        let actual_start =
            if self.has_sensitive { String::new() } else { format!(", but the file starts with {}", quoted(first)) };
        let message = format!(
            "the header is missing: expected {}{actual_start}; for a file with none, state \"header\": false",
            self.listed_names()
        );
        Ok(Finding::on_file("header", message).at_line(window.first_line))
    }

    fn differences(&self, header: &HeaderCandidate) -> Vec<String> {
        let positions = positions(header, self.names);
        let missing: Vec<_> = self
            .names
            .iter()
            .zip(&positions)
            .filter(|(name, position)| position.is_none() && !name.optional)
            .map(|(name, _)| &name.name)
            .collect();
        let extra: Vec<_> = untaken(header, &positions).into_iter().map(|(_, name)| name).collect();
        let shows_extra = !extra.is_empty() && (missing.is_empty() || !self.has_sensitive);
        let mut causes = Vec::new();
        match (missing.is_empty(), shows_extra) {
            (false, true) => {
                causes.push(format!("the header lacks {}, and has {} instead", listed(missing), listed(extra)))
            }
            (false, false) => causes.push(format!("the header lacks {}", listed(missing))),
            (true, true) if self.in_order => {
                let names = extra_names(&extra, self.names.len(), self.has_sensitive);
                causes.push(format!("the header has {} too many: {names}", counted(extra.len(), "column")))
            }
            (true, _) => {}
        }
        if self.in_order {
            let matched = || {
                self.names
                    .iter()
                    .zip(&positions)
                    .filter_map(|(name, position)| Some((name, &header.values[(*position)?])))
            };
            if let Some((HeaderName { name, .. }, spelled)) =
                matched().find(|(name, spelled)| name.spellings().all(|spelling| spelling != *spelled))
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
