//! The first lines of a CSV file, each of which may be tried as its header. The window's size
//! depends on the file alone, never on the size of a chunk.

use super::tokenizer::{Dialect, Field, Tokenizer, is_blank};
use crate::format::lines::{self, LineEnds};
use crate::format::source::{Ending, Source, as_text};
use crate::report::Failure;

/// How many lines may stand above a header, besides a `sep=` line.
const MAX_TITLE_LINES: usize = 100;

const WINDOW_LINES: usize = 128;
const WINDOW_BYTES: usize = 1 << 20;

pub struct HeaderWindow {
    pub text: String,
    ending: Ending,
    /// The line number in the file of the window's first line.
    pub first_line: u64,
}

/// A record that starts on some line of the window.
pub struct HeaderCandidate {
    pub dialect: Dialect,
    pub values: Vec<String>,
    /// The number of lines above it in the window.
    pub line: u64,
    /// The number of line ends that it takes.
    pub lines: u64,
    /// The offsets in the window of this record and of the next.
    pub start: usize,
    pub next: usize,
    pub has_line_end: bool,
    /// Whether a line above it could not be read as a record.
    pub follows_text: bool,
}

impl HeaderWindow {
    pub fn new(source: &mut Source<'_>, first_line: u64) -> Self {
        let (bytes, ending) = source.peek_lines(WINDOW_LINES, WINDOW_BYTES, LineEnds::ASCII);
        let (text, ending) = as_text(bytes, &ending);
        Self { text: text.to_owned(), ending, first_line }
    }

    /// The failure that cut the window short, if any.
    pub fn failure(&self) -> Option<Failure> {
        let Ending::Broken(failure) = &self.ending else { return None };
        Some(failure.clone().at_line(self.first_line + lines::count(self.text.as_bytes())))
    }

    /// The delimiter that a spreadsheet's `sep=;` line names.
    pub fn announced_delimiter(&self) -> Option<&str> {
        let (_, first) = lines::split(&self.text).next()?;
        first
            .trim_matches('"')
            .strip_prefix("sep=")?
            .get(..1)
            .filter(|mark| !mark.starts_with(|c: char| c.is_alphanumeric() || c == '"'))
    }

    /// Reads each line as a record under each dialect. A title need not be well-formed CSV, so the tokenizer
    /// restarts on every line.
    pub fn candidates<'a>(&'a self, dialects: &'a [Dialect]) -> impl Iterator<Item = HeaderCandidate> + 'a {
        let lines =
            lines::split(&self.text).take(MAX_TITLE_LINES + 1 + usize::from(self.announced_delimiter().is_some()));
        let tries = (0..)
            .zip(lines)
            .flat_map(move |(line, (start, _))| dialects.iter().map(move |dialect| (line, start, dialect)));
        let mut follows_text = false;
        tries.filter_map(move |(line, start, dialect)| {
            let (text, mut fields) = (&self.text[start..], Vec::new());
            let mut tokenizer = Tokenizer::new(text.as_bytes(), dialect, &self.ending);
            let record = tokenizer.next(&mut fields).inspect_err(|_| follows_text = true).ok()??;
            let (length, lines) = tokenizer.position();
            let values = dialect.values(text, &fields);
            Some(HeaderCandidate {
                dialect: dialect.clone(),
                values,
                line,
                lines: lines.into(),
                start,
                next: start + length,
                has_line_end: record.has_line_end,
                follows_text,
            })
        })
    }

    /// Why the first line is no record under `dialect`.
    pub fn first_failure(&self, dialect: &Dialect) -> Option<Failure> {
        let error = Tokenizer::new(self.text.as_bytes(), dialect, &self.ending).next(&mut Vec::new()).err()?;
        Some(error.in_chunk_at(self.first_line))
    }

    /// The fields of each record from `start` on that is not blank, as spans of the text from there.
    pub fn sample(&self, start: usize, dialect: &Dialect) -> Vec<Vec<Field>> {
        let text = &self.text[start..];
        let mut tokenizer = Tokenizer::new(text.as_bytes(), dialect, &self.ending);
        let next = || {
            let mut fields = Vec::new();
            tokenizer.next(&mut fields).ok()?.map(|_| fields)
        };
        std::iter::from_fn(next).filter(|fields| !is_blank(text, fields)).collect()
    }
}

/// Normalizes a name, so that spellings which differ only in letter case or Unicode form are equal. Spaces
/// around the name are dropped even within quotes, where a spreadsheet keeps them.
pub fn fold_name(name: &str) -> String {
    unicode_normalization::UnicodeNormalization::nfc(name.trim()).collect::<String>().to_lowercase()
}

impl HeaderCandidate {
    /// Its values up to the last that is not empty.
    pub fn unpadded_values(&self) -> &[String] {
        &self.values[..self.values.iter().rposition(|value| !value.is_empty()).map_or(0, |last| last + 1)]
    }
}
