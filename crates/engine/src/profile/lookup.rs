//! Reads the allowed values of a `lookup` from its CSV file, once, with the profile.

use super::column::Spelling;
use super::spec::LookupSpec;
use super::{Document, decode};
use crate::format::csv::{DELIMITERS, Dialect, Tokenizer};
use crate::format::lines;
use crate::format::source::Ending;
use crate::rules::constraint::{Allowed, Constraint};

/// The tokenizer counts in 32 bits.
const MAX_BYTES: u64 = 1 << 30;

impl LookupSpec {
    pub fn load(&self, profile: &Document, spelling: Spelling<'_>) -> Result<Constraint, String> {
        self.read(profile, spelling).map_err(|cause| format!("{}: {cause}", self.file))
    }

    fn read(&self, profile: &Document, spelling: Spelling<'_>) -> Result<Constraint, Box<dyn std::error::Error>> {
        let path = profile.beside(&self.file);
        let metadata = path.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err("a lookup must be a file of at most 1 GiB".into());
        }
        let text = decode(&std::fs::read(path)?)?;
        let text = lines::without_ctrl_z(&text);
        let mut fields = Vec::new();
        for dialect in DELIMITERS.map(|delimiter| Dialect::default().with_delimiter(delimiter)) {
            let mut tokenizer = Tokenizer::new(text.as_bytes(), &dialect, &Ending::End);
            let header = tokenizer.next(&mut fields).map(|_| dialect.values(text, &fields)).unwrap_or_default();
            let Some(column) = header.iter().position(|name| name.to_lowercase() == self.column.to_lowercase()) else {
                continue;
            };
            let mut allowed = Allowed::default();
            allowed.noun = format!("in column {} of {}", self.column, self.file);
            while let Some(record) =
                tokenizer.next(&mut fields).map_err(|(failure, line)| failure.at_line(u64::from(line) + 1))?
            {
                let at_line = |cause| format!("line {}: {cause}", record.line + 1);
                match dialect.values(text, &fields).as_slice() {
                    values if values.iter().all(String::is_empty) => {}
                    values if values.len() != header.len() => {
                        return Err(at_line("the row is not as wide as the header".into()).into());
                    }
                    values if values[column].is_empty() => {}
                    values => allowed.insert(&values[column], spelling.value(&values[column], true).map_err(at_line)?),
                }
            }
            return Ok(Constraint::Among(Box::new(allowed)));
        }
        Err(format!("its first line names no column '{}'", self.column).into())
    }
}
