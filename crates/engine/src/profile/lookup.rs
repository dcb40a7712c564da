//! Reads the allowed values of a `lookup` from its CSV file, once, with the profile.

use super::column::ValueFormat;
use super::document::Document;
use super::spec::LookupSpec;
use crate::format::csv::{DELIMITERS, Dialect, Tokenizer};
use crate::format::encoding::decode;
use crate::format::lines;
use crate::format::source::Ending;
use crate::rules::constraint::{AllowedValues, Constraint};

impl LookupSpec {
    pub fn load(&self, profile: &Document, value_format: ValueFormat<'_>) -> Result<Constraint, String> {
        self.read(profile, value_format).map_err(|cause| format!("{}: {cause}", self.file))
    }

    fn read(
        &self,
        profile: &Document,
        value_format: ValueFormat<'_>,
    ) -> Result<Constraint, Box<dyn std::error::Error>> {
        let text = decode(&profile.resources.read_named(&profile.beside(&self.file))?)?;
        let text = lines::without_ctrl_z(&text);
        let mut fields = Vec::new();
        for dialect in DELIMITERS.map(|delimiter| Dialect::default().with_delimiter(delimiter)) {
            let mut tokenizer = Tokenizer::new(text.as_bytes(), &dialect, &Ending::End);
            let header = tokenizer.next(&mut fields).map(|_| dialect.values(text, &fields)).unwrap_or_default();
            let Some(column) = header.iter().position(|name| name.to_lowercase() == self.column.to_lowercase()) else {
                continue;
            };
            let mut allowed = AllowedValues::default();
            allowed.noun = format!("in column {} of {}", self.column, self.file);
            while let Some(record) = tokenizer.next(&mut fields).map_err(|error| error.in_chunk_at(1))? {
                let at_line = |cause| format!("line {}: {cause}", record.line + 1);
                match dialect.values(text, &fields).as_slice() {
                    values if values.iter().all(String::is_empty) => {}
                    values if values.len() != header.len() => {
                        return Err(at_line("the row is not as wide as the header".into()).into());
                    }
                    values if values[column].is_empty() => {}
                    values => {
                        allowed.insert(&values[column], value_format.value(&values[column], true).map_err(at_line)?)
                    }
                }
            }
            return Ok(Constraint::OneOf(Box::new(allowed)));
        }
        Err(format!("its first line names no column '{}'", self.column).into())
    }
}
