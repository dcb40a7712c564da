//! Reads one sample to its end.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::Mutex;

use super::evidence::{Evidence, is_number};
use super::layout::CsvLayout;
use super::totals_pattern::totals_pattern;
use crate::format::archive::Archive;
use crate::format::container::{Container, Control, Input, Member};
use crate::format::csv::window::HeaderWindow;
use crate::format::csv::{Dialect, Tokenizer, is_blank};
use crate::format::encoding::Encoding;
use crate::format::footer::{self, FooterLimit, LineFormat};
use crate::format::lines;
use crate::format::parallel::{self, ChunkWork, Halt, Stage, Turn};
use crate::format::source::{Chunk, Ending, ReadError, Source};
use crate::format::text::{CHUNK_BYTES, ReadAs, TextFile};
use crate::format::workbook::{self, Workbook};
use crate::report::escape::listed;
use crate::report::{Failure, FailureKind};

pub struct Sample {
    pub layout: CsvLayout,
    pub columns: Vec<Evidence>,
    pub footer: Option<SampleFooter>,
    /// Whether the last row seems to be a row of totals without a label.
    pub has_bare_totals: bool,
    pub sheet: Option<SampleSheet>,
}

pub struct SampleSheet {
    pub name: String,
    /// The other visible sheets with values, unless this one was asked for.
    pub others: Vec<String>,
}

pub struct SampleFooter {
    /// The number of its lines that aren't blank.
    pub lines: usize,
    /// A pattern for the footer's first words, if the footer starts with words.
    pub start: Option<String>,
}

impl Sample {
    pub fn read(path: &Path, encoding: Option<Encoding>, sheet: Option<&str>) -> Result<Self, Failure> {
        if !path.metadata()?.is_file() {
            return Err(Failure::new(FailureKind::Io, "a sample is read twice, so it must be a regular file"));
        }
        let mut file = File::open(path)?;
        let container = &mut Container::new(Input::Seekable(&mut file), None, u64::MAX, Control::default());
        let member = container.only_member(Archive::split(path.as_os_str().as_bytes()).0)?;
        let start = container.peek(&member, workbook::SIGNATURE_BYTES)?;
        if workbook::has_signature(&start) && matches!(member, Member::Whole) {
            return Self::read_workbook(&mut workbook::open(container, &start)?, sheet);
        }
        let stated_encoding = encoding;
        let utf8_evidence = Default::default();
        let mut text = TextFile { container, member, stated_encoding, chunk_bytes: CHUNK_BYTES, utf8_evidence };
        Self::read_text(text.open(ReadAs::Text)?.0, CsvLayout::of)
    }

    /// Without a `wanted` name, it takes the visible sheet that has the most columns.
    fn read_workbook(book: &mut Workbook<'_>, wanted: Option<&str>) -> Result<Self, Failure> {
        let sheets = book.sheets().to_vec();
        let mut filled = Vec::new();
        for (index, sheet) in sheets.iter().enumerate().filter(|(_, sheet)| sheet.has_cells) {
            if wanted.map_or(sheet.is_visible, |name| sheet.name.to_lowercase() == name.to_lowercase()) {
                filled.extend(book.survey(index, Control::default())?.map(|extent| (index, extent)));
            }
        }
        let Some(&(index, extent)) = filled.iter().min_by_key(|(_, extent)| Reverse(extent.filled)) else {
            let names = listed(sheets.iter().map(|sheet| &sheet.name));
            return Err(Failure::new(
                FailureKind::Malformed,
                format!("name a sheet that has values with --sheet: {names}"),
            ));
        };
        let source = book.read_sheet(index, extent, CHUNK_BYTES, Control::default())?;
        let sample = Self::read_text(source, |window| CsvLayout::with_dialect(window, Dialect::of_sheet(None)))?;
        let others = filled.iter().filter(|(other, _)| *other != index).map(|(other, _)| sheets[*other].name.clone());
        Ok(Self { sheet: Some(SampleSheet { name: sheets[index].name.clone(), others: others.collect() }), ..sample })
    }

    fn read_text(mut source: Source<'_>, layout: impl Fn(&HeaderWindow) -> Option<CsvLayout>) -> Result<Self, Failure> {
        let window = HeaderWindow::new(&mut source, 1);
        let layout = layout(&window);
        if layout.as_ref().is_none_or(|layout| !layout.dialect.is_sheet) && is_json(&window.text) {
            let message =
                "it is JSON, and infer reads only delimited text and workbooks; for JSON, a JSON Schema is the profile";
            return Err(Failure::new(FailureKind::Malformed, message));
        }
        let empty = || Failure::new(FailureKind::Malformed, "it holds no rows to learn from");
        let layout = layout.ok_or_else(|| window.failure().unwrap_or_else(empty))?;
        source.skip(layout.data_start);
        let width = layout.names.len();
        let survey = SamplePass {
            dialect: &layout.dialect,
            width,
            columns: Mutex::new(vec![Evidence::default(); width]),
            footer: Mutex::default(),
            has_bare_totals: Mutex::default(),
            line: Mutex::new(layout.data_line + 1),
        };
        if let Err(Halt::Failed(failure)) = parallel::run(source, &survey, None) {
            return Err(failure);
        }
        let SamplePass { columns, footer, has_bare_totals, .. } = survey;
        Ok(Self {
            columns: columns.into_inner(),
            footer: footer.into_inner(),
            has_bare_totals: has_bare_totals.into_inner(),
            layout,
            sheet: None,
        })
    }
}

/// `start` is the beginning of a file, and may end in the middle of a value.
fn is_json(start: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(start).into_iter::<serde::de::IgnoredAny>();
    start.trim_start().starts_with(['{', '[']) && values.all(|value| value.err().is_none_or(|error| error.is_eof()))
}

/// A workbook's number or date as a text that can mean nothing else. As text, `1.234` could be a thousand.
fn unmistakable(cell: &str) -> Cow<'_, str> {
    match (cell.split_once(' '), cell.split_once('.')) {
        (Some((date, _hidden_time)), _) => date.into(),
        (_, Some((whole, _))) if !cell.contains(':') => format!("{whole}.50000").into(),
        _ => cell.into(),
    }
}

struct SamplePass<'a> {
    dialect: &'a Dialect,
    width: usize,
    /// Each chunk starts from a copy of this, so it does not retry guesses that other chunks have ruled out.
    columns: Mutex<Vec<Evidence>>,
    footer: Mutex<Option<SampleFooter>>,
    has_bare_totals: Mutex<bool>,
    /// The number of the next chunk's first line.
    line: Mutex<u64>,
}

impl SamplePass<'_> {
    fn read(&self, chunk: &Chunk) -> Result<u32, ReadError> {
        let (mut text, ending) = chunk.text();
        if matches!(ending, Ending::End) && self.width > 1 {
            text = self.without_bare_totals(self.without_footer(text));
        }
        let mut tokenizer = Tokenizer::new(text.as_bytes(), self.dialect, &ending);
        let mut fields = Vec::new();
        let mut columns = self.columns.lock().clone();
        while let Some(record) = tokenizer.next(&mut fields)? {
            let is_last = || text[record.span.start..].trim_ascii().is_empty() && !matches!(ending, Ending::More);
            if fields.len() >= columns.len() && (!is_blank(text, &fields) || columns.len() == 1 && !is_last()) {
                for (column, field) in columns.iter_mut().zip(&fields) {
                    match field.text(text, true) {
                        value if !self.dialect.is_sheet => column.observe(value),
                        value if field.quoted => column.observe(value.trim_matches(' ')),
                        value => column.observe(&unmistakable(value)),
                    }
                }
            }
        }
        self.columns.lock().iter_mut().zip(&columns).for_each(|(all, in_chunk)| all.add(in_chunk));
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

    /// Learning from a row of totals would make columns optional, and the draft would then take it for a record.
    /// Without a label, such a row has only numbers, and an empty first cell where the rows above have none.
    fn without_bare_totals<'t>(&self, text: &'t str) -> &'t str {
        let lines = FooterLimit::UNSTATED.last_lines(self.dialect, text.as_bytes()).0;
        let cells = |line: &Range<usize>| self.dialect.cells(&text[line.clone()]).unwrap_or_default();
        let starts_empty = |line| cells(line).first().is_some_and(|cell| cell.text.is_empty());
        match &lines[..] {
            [last, above @ ..]
                if above.len() >= 2
                    && starts_empty(last)
                    && !above.iter().any(starts_empty)
                    && cells(last).iter().all(|cell| cell.text.is_empty() || is_number(&cell.text)) =>
            {
                *self.has_bare_totals.lock() = true;
                &text[..last.start]
            }
            _ => text,
        }
    }

    /// A pattern for the line's first words, up to any date or figure, which would differ in the next file.
    fn start_pattern(&self, line: &str) -> Option<String> {
        let unquoted = line.replace('"', "");
        if footer::is_total_row(self.dialect, unquoted.as_bytes()) {
            return Some(totals_pattern(&unquoted, &self.dialect.delimiter));
        }
        let line = line.trim_start_matches('"');
        let first = line.find(char::is_alphanumeric)?;
        let length = line[first..].find(|c: char| !c.is_alphabetic() && c != ' ').unwrap_or(line.len() - first);
        let words: Vec<_> = line[first..][..length].split(' ').take(4).collect();
        (length > 0).then(|| regex::escape(format!("{}{}", &line[..first], words.join(" ")).trim_end()))
    }
}

impl ChunkWork for SamplePass<'_> {
    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        self.dialect.cut(FooterLimit::UNSTATED.cuttable(self.dialect, bytes))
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
