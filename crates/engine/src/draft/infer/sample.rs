//! Reads one sample to its end.

use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::Mutex;

use super::evidence::Evidence;
use super::layout::Layout;
use crate::format::archive::Archive;
use crate::format::container::{Container, Control, Input};
use crate::format::csv::window::Window;
use crate::format::csv::{Dialect, Tokenizer, is_blank};
use crate::format::encoding::Encoding;
use crate::format::footer::{self, Lines, Reach};
use crate::format::lines;
use crate::format::parallel::{self, ChunkWork, Halt, Stage, Turn};
use crate::format::source::{Chunk, Ending, ReadError};
use crate::format::text::{CHUNK_BYTES, ReadAs, TextFile};
use crate::report::{Failure, FailureKind};

pub struct Sample {
    pub layout: Layout,
    pub columns: Vec<Evidence>,
    pub footer: Option<SampleFooter>,
}

pub struct SampleFooter {
    /// Those that aren't blank.
    pub lines: usize,
    /// A pattern for the words that it starts with, if it starts with any.
    pub start: Option<String>,
}

impl Sample {
    pub fn read(path: &Path, encoding: Option<Encoding>) -> Result<Self, Failure> {
        if !path.metadata()?.is_file() {
            return Err(Failure::new(FailureKind::Io, "a sample is read twice, so it must be a regular file"));
        }
        let mut file = File::open(path)?;
        let container = &mut Container::new(Input::Seekable(&mut file), None, u64::MAX, Control::default());
        let member = container.only_member(Archive::split(path.as_os_str().as_bytes()).0)?;
        let (stated_encoding, utf8_signs) = (encoding, Default::default());
        let mut text = TextFile { container, member, stated_encoding, chunk_bytes: CHUNK_BYTES, utf8_signs };
        let (mut source, _) = text.open(ReadAs::Text)?;
        let window = Window::new(&mut source, 1);
        if is_json(&window.text) {
            let message = "it is JSON, and infer reads only delimited text; for JSON, a JSON Schema is the profile";
            return Err(Failure::new(FailureKind::Malformed, message));
        }
        let empty = || Failure::new(FailureKind::Malformed, "it holds no rows to learn from");
        let layout = Layout::of(&window).ok_or_else(|| window.failure().unwrap_or_else(empty))?;
        source.skip(layout.data_start);
        let width = layout.names.len();
        let survey = Survey {
            dialect: &layout.dialect,
            width,
            columns: Mutex::new(vec![Evidence::default(); width]),
            footer: Mutex::default(),
            line: Mutex::new(layout.data_line + 1),
        };
        if let Err(Halt::Failed(failure)) = parallel::run(source, &survey, None) {
            return Err(failure);
        }
        let Survey { columns, footer, .. } = survey;
        Ok(Self { columns: columns.into_inner(), footer: footer.into_inner(), layout })
    }
}

/// `start` may end anywhere.
fn is_json(start: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(start).into_iter::<serde::de::IgnoredAny>();
    start.trim_start().starts_with(['{', '[']) && values.all(|value| value.err().is_none_or(|error| error.is_eof()))
}

struct Survey<'a> {
    dialect: &'a Dialect,
    width: usize,
    /// Each chunk starts from what the others have ruled out.
    columns: Mutex<Vec<Evidence>>,
    footer: Mutex<Option<SampleFooter>>,
    /// The number of the next chunk's first line.
    line: Mutex<u64>,
}

impl Survey<'_> {
    fn read(&self, chunk: &Chunk) -> Result<u32, ReadError> {
        let (mut text, ending) = chunk.text();
        if matches!(ending, Ending::End) && self.width > 1 {
            text = self.without_footer(text);
        }
        let (mut tokenizer, mut fields) = (Tokenizer::new(text.as_bytes(), self.dialect, &ending), Vec::new());
        let mut columns = self.columns.lock().clone();
        while let Some(record) = tokenizer.next(&mut fields)? {
            let is_last = || text[record.span.start..].trim_ascii().is_empty() && !matches!(ending, Ending::More);
            if fields.len() >= columns.len() && (!is_blank(text, &fields) || columns.len() == 1 && !is_last()) {
                columns.iter_mut().zip(&fields).for_each(|(column, field)| column.see(field.text(text, true)));
            }
        }
        self.columns.lock().iter_mut().zip(&columns).for_each(|(all, own)| all.add(own));
        Ok(tokenizer.position().1)
    }

    fn without_footer<'t>(&self, text: &'t str) -> &'t str {
        let is_record = |line: Range<usize>| {
            let cells = self.dialect.cells(&text[line.clone()]).unwrap_or_default();
            cells.get(self.width..).is_some_and(|padding| padding.iter().all(|cell| cell.text.is_empty()))
                && !footer::is_padded_note(self.dialect, text[line].as_bytes())
        };
        let Some(start) = footer::unstated_start(self.dialect, text.as_bytes(), &is_record) else { return text };
        let mut lines = lines::split(&text[start..])
            .map(|(_, line)| line)
            .filter(|line| !self.dialect.is_blank(line.as_bytes()))
            .peekable();
        *self.footer.lock() =
            Some(SampleFooter { start: lines.peek().and_then(|line| self.start_pattern(line)), lines: lines.count() });
        &text[..start]
    }

    /// The first words, up to any date or figure that tomorrow's file will have changed.
    fn start_pattern(&self, line: &str) -> Option<String> {
        let (line, delimiter) = (line.trim_start_matches('"'), &self.dialect.delimiter);
        let first = line.find(char::is_alphanumeric)?;
        let length = line[first..].find(|c: char| !c.is_alphabetic() && c != ' ').unwrap_or(line.len() - first);
        let words: Vec<_> = line[first..][..length].split(' ').take(4).collect();
        let start = regex::escape(format!("{}{}", &line[..first], words.join(" ")).trim_end());
        // Without the empty cells after it, `Total` would also fit a firm of that name.
        let unquoted = line.replace('"', "");
        let end = if footer::is_total_row(self.dialect, unquoted.as_bytes()) {
            let mut cells = unquoted.split(delimiter).skip_while(|cell| cell.trim().is_empty());
            let label = cells.next().unwrap_or_default();
            let gaps = cells.take_while(|cell| cell.trim().is_empty()).count();
            let delimiter = regex::escape(delimiter);
            let figures = if label.contains(|c: char| c == '(' || c.is_numeric()) {
                format!("[ (][^{delimiter}]*")
            } else {
                "[\": ]*".into()
            };
            format!("{figures}{delimiter}{}", format!("\"*{delimiter}").repeat(gaps))
        } else {
            String::new()
        };
        (length > 0).then(|| start + &end)
    }
}

impl ChunkWork for Survey<'_> {
    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        self.dialect.cut(Reach::UNSTATED.cuttable(self.dialect, bytes))
    }

    fn worker(&self) -> impl FnMut(&Chunk, &Turn<'_>) -> Result<(), Halt> {
        |chunk, turn| {
            let lines = self.read(chunk);
            turn.wait(Stage::Merge)?;
            let mut line = self.line.lock();
            *line += u64::from(lines.map_err(|error| error.in_chunk_at(*line))?);
            Ok(())
        }
    }
}
