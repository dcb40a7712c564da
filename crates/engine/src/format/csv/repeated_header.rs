//! Recognises a header that is repeated further down, where files were joined. In columns of text, such a row
//! would pass for data.

use super::tokenizer::Field;
use super::window::fold_name;

#[derive(Debug, Default)]
pub struct HeaderNames {
    pub folded: Vec<String>,
    /// A bit for each byte that a name starts with, ignoring case. Most rows are ruled out by their first bytes alone.
    initials: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    InOrder,
    /// The rows below it have their values in other columns.
    Reordered,
}

/// The bit for the first byte of `text`. All bytes beyond ASCII share one bit, including a byte-order mark's.
fn initial(text: &str) -> u128 {
    1 << text.bytes().next().map_or(0, |byte| byte.to_ascii_lowercase().min(127))
}

/// The name in a header's field. After a byte-order mark the tokenizer does not recognise quotes, so they are
/// stripped here.
pub fn name(field: &str) -> &str {
    field.strip_prefix('\u{feff}').map_or(field, |rest| rest.trim_matches('"'))
}

impl HeaderNames {
    pub fn new(names: &[String]) -> Self {
        // In a file of one column, a value may well equal the column's name, so repeats are not looked for.
        let names = if names.len() > 1 { names } else { &[] };
        let initials = names.iter().fold(initial("\u{feff}"), |initials, name| initials | initial(name));
        Self { folded: names.iter().map(|name| fold_name(name)).collect(), initials }
    }

    #[inline(always)]
    pub fn repeat_in(&self, text: &str, fields: &[Field]) -> Option<Repeat> {
        let values = fields
            .get(..self.folded.len())
            .filter(|fields| !fields.is_empty())?
            .iter()
            .map(|field| field.text(text, true));
        values.clone().all(|value| self.initials & initial(value) != 0).then(|| self.compare(values))?
    }

    #[cold]
    fn compare<'a>(&self, values: impl Iterator<Item = &'a str>) -> Option<Repeat> {
        let known = |value| Some(fold_name(name(value))).filter(|folded| self.folded.contains(folded));
        let mut found = values.map(known).collect::<Option<Vec<_>>>()?;
        let mut expected = self.folded.clone();
        if found == expected {
            return Some(Repeat::InOrder);
        }
        found.sort();
        expected.sort();
        (found == expected).then_some(Repeat::Reordered)
    }
}
