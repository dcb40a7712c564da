//! Notices an optional column that the header has under a slightly different name. Where extra columns are
//! ignored, its values would otherwise go unread without a word.

use super::positions::untaken;
use crate::format::csv::window::{HeaderCandidate, fold_name};
use crate::profile::table::HeaderName;
use crate::report::escape::quoted;

/// In a shorter name, one more letter mostly makes another word, as in `plan` and `plant`.
const MIN_LETTERS_FOR_TYPO: usize = 6;

/// A warning for each of `names` that has no position, but resembles a name that no column has taken.
pub fn warnings(names: &[HeaderName], positions: &[Option<usize>], header: &HeaderCandidate) -> Vec<String> {
    let ignored: Vec<_> =
        untaken(header, positions).into_iter().map(|(_, value)| (value, BareName::of(value))).collect();
    let warning = |missing: &HeaderName| {
        let spellings: Vec<_> = missing.spellings().map(|spelling| BareName::of(spelling)).collect();
        let (value, _) = ignored.iter().find(|(_, name)| spellings.iter().any(|spelling| spelling.resembles(name)))?;
        Some(format!(
            "the column {} is ignored, and {} is read as empty; if they are the same, correct the header or add an alias",
            quoted(value),
            quoted(&missing.name)
        ))
    };
    names
        .iter()
        .zip(positions)
        .filter(|(_, position)| position.is_none())
        .filter_map(|(name, _)| warning(name))
        .collect()
}

/// A name without its letter case, spaces and punctuation.
pub struct BareName {
    letters: Vec<char>,
    /// Digits and signs that tell columns apart, as in `address2` and `margin %`.
    marks: String,
}

impl BareName {
    pub fn of(name: &str) -> Self {
        let folded = fold_name(name);
        Self {
            letters: folded.chars().filter(|c| c.is_alphabetic()).collect(),
            marks: folded.chars().filter(|c| c.is_numeric() || matches!(c, '%' | '#')).collect(),
        }
    }

    /// Whether the two are the same, but for a letter that is added, missing, or swapped with the next. A letter that
    /// is replaced mostly means another column, as in `amount_cr` and `amount_dr`.
    pub fn resembles(&self, other: &Self) -> bool {
        // An edit distance would take quadratic time and memory, and both names may come from the file.
        let (mut own, mut others) = (&self.letters[..], &other.letters[..]);
        while let ([a, own_rest @ ..], [b, others_rest @ ..]) = (own, others)
            && a == b
        {
            (own, others) = (own_rest, others_rest);
        }
        let is_typo = match (own, others) {
            ([a, b, own @ ..], [c, d, others @ ..]) if (a, b) == (d, c) && own == others => true,
            _ => own.get(1..) == Some(others) || others.get(1..) == Some(own),
        };
        !self.letters.is_empty()
            && self.marks == other.marks
            && (own == others || is_typo && self.letters.len() >= MIN_LETTERS_FOR_TYPO)
    }
}
