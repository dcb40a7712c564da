//! Knows a header again further down, where files were joined. Its row would pass for data in
//! columns of text.

use super::tokenizer::Field;
use super::window::fold;

#[derive(Debug, Default)]
pub struct HeaderNames {
    folded: Vec<String>,
    /// A bit for each byte that a name starts with, in either case. It clears most rows at a glance.
    initials: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    InOrder,
    /// The rows below it have their values in other columns.
    Reordered,
}

/// All that is not ASCII shares one bit, and so does a byte-order mark.
fn initial(text: &str) -> u128 {
    1 << text.bytes().next().map_or(0, |byte| byte.to_ascii_lowercase().min(127))
}

/// The name in a field. After a byte-order mark, its quotes were not read as quotes.
pub fn name(field: &str) -> &str {
    field.strip_prefix('\u{feff}').map_or(field, |rest| rest.trim_matches('"'))
}

impl HeaderNames {
    pub fn new(names: &[String]) -> Self {
        // One value alone may well equal its column's name.
        let names = if names.len() > 1 { names } else { &[] };
        let initials = names.iter().fold(initial("\u{feff}"), |initials, name| initials | initial(name));
        Self { folded: names.iter().map(|name| fold(name)).collect(), initials }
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
        let known = |value| Some(fold(name(value))).filter(|folded| self.folded.contains(folded));
        let (mut found, mut own) = (values.map(known).collect::<Option<Vec<_>>>()?, self.folded.clone());
        if found == own {
            return Some(Repeat::InOrder);
        }
        found.sort();
        own.sort();
        (found == own).then_some(Repeat::Reordered)
    }
}
