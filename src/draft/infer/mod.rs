//! Drafts a profile from samples of a delimited file. It is cautious: it states nothing that
//! tomorrow's file is likely to break, and names what it cannot tell instead of guessing.

mod evidence;
mod layout;

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use self::evidence::{Evidence, decided, spell};
use self::layout::Layout;
use super::Draft;
use crate::engine::input::{Input, Taken};
use crate::engine::parallel::{self, Reader};
use crate::engine::window::{Window, fold};
use crate::engine::{self, Job};
use crate::format::archive::Archive;
use crate::format::csv::{Dialect, Stop, Tokenizer, is_blank};
use crate::format::encoding::Encoding;
use crate::format::source::Chunk;
use crate::report::escape::{quoted, shown_path};
use crate::report::{Failure, FailureKind, counted};

/// Returns whether the draft accepts its samples too. If not, a note says why.
pub fn infer(samples: &[PathBuf], encoding: Option<Encoding>) -> Result<(Draft, bool), String> {
    let mut layouts = Vec::<Layout>::new();
    let mut columns = Vec::new();
    for path in samples {
        let explain = |failure: Failure| {
            let advice = if failure.kind == FailureKind::Encoding { " (here: with --encoding)" } else { "" };
            format!("{}: {failure}{advice}", shown_path(path))
        };
        let (layout, evidence) = survey(path, encoding).map_err(explain)?;
        let first = layouts.first().unwrap_or(&layout);
        let position = |name: &String| first.names.iter().position(|known| fold(known) == fold(name));
        let positions = layout
            .names
            .iter()
            .map(position)
            .collect::<Option<Vec<_>>>()
            .filter(|found| found.len() == first.names.len());
        columns.resize_with(first.names.len(), Evidence::default);
        for (position, evidence) in positions
            .ok_or_else(|| format!("{} has other columns than the first sample", shown_path(path)))?
            .into_iter()
            .zip(&evidence)
        {
            columns[position].add(evidence);
        }
        layouts.push(layout);
    }
    let mut draft = write(&layouts, &columns, encoding).ok_or("there is no sample")?;

    let (profile, mut accepts) = (draft.compile()?, true);
    for path in samples {
        let report =
            engine::check(&profile, &mut File::open(path).map_err(|error| error.to_string())?, job(path)).report;
        if let Some(cause) = report.error.map(|error| error.message).or(report
            .findings
            .into_iter()
            .next()
            .map(|finding| finding.message))
        {
            draft.notes.push(format!("the draft refuses {}: {cause}", shown_path(path)));
            accepts = false;
        }
    }
    Ok((draft, accepts))
}

/// No draft has a rule that asks for today.
fn job(path: &Path) -> Job<'_> {
    Job::new(Some(path.as_os_str()), jiff::civil::Date::MAX)
}

fn write(layouts: &[Layout], evidence: &[Evidence], encoding: Option<Encoding>) -> Option<Draft> {
    let (mut draft, layout) = (Draft::new("csv", None, encoding), layouts.first()?);
    let delimiter = layout.dialect.delimiter.as_str();
    let is_shared = layouts.iter().all(|other| other.dialect.delimiter == delimiter);
    draft.profile.set("delimiter", (is_shared && delimiter != ",").then_some(delimiter));
    if layout.by_name {
        // Other title lines are skipped unasked, however many tomorrow's file has.
        draft.profile.set("skipLines", layout.has_wide_title.then_some(layout.titles));
        draft.notes.extend((layout.titles > 0).then(|| {
            format!("the header is on line {}, below {}", layout.titles + 1, counted(layout.titles, "title line"))
        }));
        draft.notes.extend(
            (!layout.is_evident)
                .then(|| "all values are text, so the first row is only presumed to be a header".to_owned()),
        );
    } else {
        draft.profile.set("header", false);
        draft.profile.set("skipLines", (layout.data_line > 0).then_some(layout.data_line));
        let cause = if layout.data_line > layout.titles {
            "the header has empty or repeated names, so it is skipped"
        } else {
            "there is no header"
        };
        draft.notes.push(format!("{cause}; check the columns' names"));
    }

    // One program wrote the file, so its columns mostly spell numbers alike, and one may settle another.
    let common = |all: Vec<usize>, own: Vec<usize>| all.into_iter().filter(|spelling| own.contains(spelling)).collect();
    let shared =
        evidence.iter().filter_map(Evidence::spellings).reduce(common).and_then(|spellings| decided(&spellings));
    shared.into_iter().for_each(|spelling| spell(spelling, &mut draft.profile));
    let mut columns = Vec::new();
    for (name, evidence) in layout.names.iter().zip(evidence) {
        let (column, doubt) = evidence.column(name, shared);
        draft
            .notes
            .extend(doubt.map(|doubt| format!("the column {} is ambiguous and stays text: {doubt}", quoted(name))));
        columns.push(column);
    }
    draft.profile.set("columns", columns);
    Some(draft)
}

/// Reads all of a sample.
fn survey(path: &Path, encoding: Option<Encoding>) -> Result<(Layout, Vec<Evidence>), Failure> {
    if !path.metadata()?.is_file() {
        return Err(Failure::new(FailureKind::Io, "a sample is read twice, so it must be a regular file"));
    }
    let mut file = File::open(path)?;
    let mut input = Input::new(&mut file, &job(path));
    input.prepare(Archive::split(path.as_os_str().as_bytes()).0)?;
    let (mut source, _) = input.open(encoding, Taken::Text)?;
    let window = Window::new(&mut source, 1);
    let empty = || Failure::new(FailureKind::Malformed, "it holds no rows to learn from");
    let layout = Layout::of(&window).ok_or_else(|| window.failure().unwrap_or_else(empty))?;
    source.skip(layout.data_start);
    let survey =
        Survey { dialect: &layout.dialect, columns: Mutex::new(vec![Evidence::default(); layout.names.len()]) };
    let mut line = layout.data_line + 1;
    parallel::run(source, &survey, None, |_, result| {
        line += u64::from(
            result.take().unwrap_or(Ok(0)).map_err(|(failure, within)| failure.at_line(line + u64::from(within)))?,
        );
        Ok::<_, Failure>(())
    })?;
    let columns = survey.columns.into_inner();
    Ok((layout, columns))
}

struct Survey<'a> {
    dialect: &'a Dialect,
    /// Each chunk starts from what the others have ruled out.
    columns: Mutex<Vec<Evidence>>,
}

impl Survey<'_> {
    fn read(&self, chunk: &Chunk) -> Result<u32, Stop> {
        let (text, ending) = chunk.text();
        let (mut tokenizer, mut fields) = (Tokenizer::new(text.as_bytes(), self.dialect, &ending), Vec::new());
        let mut columns = self.columns.lock().clone();
        while let Some(record) = tokenizer.next(&mut fields)? {
            let is_last = || {
                text[record.span.start..].trim_ascii().is_empty()
                    && !matches!(ending, crate::format::source::Ending::More)
            };
            if fields.len() >= columns.len() && (!is_blank(text, &fields) || columns.len() == 1 && !is_last()) {
                columns.iter_mut().zip(&fields).for_each(|(column, field)| column.see(field.text(text, true)));
            }
        }
        self.columns.lock().iter_mut().zip(&columns).for_each(|(all, own)| all.add(own));
        Ok(tokenizer.position().1)
    }
}

impl Reader for Survey<'_> {
    type Batch = Option<Result<u32, Stop>>;

    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        self.dialect.cut(bytes)
    }

    fn check(&self, chunk: &Chunk, batch: &mut Self::Batch) {
        *batch = Some(self.read(chunk));
    }
}
