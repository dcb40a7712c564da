//! The pass over JSON. JSON Lines and arrays are streamed on all cores; any other document is held whole.

mod array;
mod document;
mod lines;
mod memory;
mod pass;
mod wording;

use parking_lot::Mutex;

use self::array::ArrayPass;
use self::document::{ValueError, ValueRole, malformed_text};
use self::lines::LinesPass;
use self::pass::{JsonPass, too_large};
use super::collector::{Collector, RecordPath, SharedBudget};
use super::job::{Job, Verdict};
use crate::format::container::Control;
use crate::format::json::array::skip_space;
use crate::format::json::{self, MAX_DOCUMENT_BYTES};
use crate::format::parallel::{self, ChunkWork, Halt};
use crate::format::source::{Ending, ReadError, Source, as_text};
use crate::format::text::{ReadAs, TextFile};
use crate::format::{self, MAX_RECORD_BYTES};
use crate::profile::Format;
use crate::profile::schema::Schema;
use crate::report::escape::quoted;
use crate::report::{Failure, Finding, Report, counted};
use crate::rules::fault::Place;

/// How much of a document's start is searched for its array at first.
const FIRST_LOOKAHEAD_BYTES: usize = 4096;

/// Returns no verdict if a finding kept the records from being read.
pub fn check(
    schema: &Schema,
    format: Format,
    file: &mut TextFile<'_, '_>,
    job: &Job<'_>,
    report: &mut Report,
) -> Result<Option<Verdict>, Failure> {
    let size = file.container.known_size(&file.member);
    let can_measure = file.container.can_measure(&file.member);
    let check = JsonCheck {
        schema,
        hides_values: job.hides_values,
        control: job.control(),
        threads: job.threads,
        budget: SharedBudget::new(),
    };
    let mut source = file.open(ReadAs::Text)?.0;
    let has_content = if format == Format::Jsonl {
        check.run(source, &LinesPass(&check.pass(report, RecordPath::Under("records"), 1)))?;
        report.records.total > 0
    } else if let Some(pointer) = &schema.records {
        return check.records(source, pointer, report);
    } else if schema.screen.array.is_some()
        && let Some(opening) = take_opening(&mut source, "", FIRST_LOOKAHEAD_BYTES)
    {
        check.array(source, &opening, report)?;
        true
    } else if can_measure {
        drop(source);
        let size = file.container.measure(&file.member, MAX_DOCUMENT_BYTES)?;
        check.document(file.open(ReadAs::Text)?.0, size, report)?
    } else {
        check.document(source, size.unwrap_or(MAX_DOCUMENT_BYTES), report)?
    };
    if !has_content {
        report.add(Finding::empty_file("empty"));
    }
    Ok(has_content.then(|| verdict(report)))
}

fn verdict(report: &Report) -> Verdict {
    if report.valid { Verdict::Accept } else { Verdict::Refuse }
}

/// Consumes the document up to and including the opening bracket of the array at `pointer`, if that bracket is
/// within the first `lookahead` bytes.
fn take_opening(source: &mut Source<'_>, pointer: &str, lookahead: usize) -> Option<String> {
    let start = as_text(source.peek(lookahead).0, &Ending::More).0;
    let opening = start[..json::array::find(start.as_bytes(), pointer)?].to_owned();
    source.skip(opening.len());
    Some(opening)
}

struct JsonCheck<'a> {
    schema: &'a Schema,
    hides_values: bool,
    control: Control<'a>,
    threads: Option<usize>,
    budget: SharedBudget,
}

impl JsonCheck<'_> {
    fn pass<'p>(&'p self, report: &'p mut Report, path: RecordPath, first_line: u64) -> JsonPass<'p> {
        let collector = Mutex::new(Collector::new(report, &self.budget, path, first_line));
        JsonPass {
            schema: self.schema,
            hides_values: self.hides_values,
            control: self.control,
            budget: &self.budget,
            collector,
        }
    }

    fn run(&self, source: Source<'_>, work: &impl ChunkWork) -> Result<(), Failure> {
        if let Err(Halt::Failed(failure)) = parallel::run(source, work, self.threads) { Err(failure) } else { Ok(()) }
    }

    /// Each item of the array at `pointer` is a record.
    fn records(&self, mut source: Source<'_>, pointer: &str, report: &mut Report) -> Result<Option<Verdict>, Failure> {
        let lookaheads = [FIRST_LOOKAHEAD_BYTES, 1 << 20, MAX_RECORD_BYTES];
        let Some(opening) = lookaheads.into_iter().find_map(|lookahead| take_opening(&mut source, pointer, lookahead))
        else {
            report.add(explain_missing_array(&mut source, pointer)?);
            return Ok(None);
        };
        let pass = self.pass(report, RecordPath::Under("records"), 1 + format::lines::count(opening.as_bytes()));
        self.run(source, &ArrayPass::new(&pass, self.schema.screen.root, ValueRole::Record, &opening))?;
        Ok(Some(verdict(report)))
    }

    /// Streams a document that is one array. The whole array counts as one record, so the report is the same as
    /// [`JsonCheck::document`] would give.
    fn array(&self, mut source: Source<'_>, opening: &str, report: &mut Report) -> Result<(), Failure> {
        let rules = self.schema.screen.array.clone().unwrap_or_default();
        let line = 1 + format::lines::count(opening.as_bytes());
        let findings_before = report.finding_count;
        let pass = self.pass(report, RecordPath::Item, line);
        source.set_record_limit(MAX_DOCUMENT_BYTES as usize, too_large());
        let result = self.run(source, &ArrayPass::new(&pass, rules.item, ValueRole::WrappedItem, opening));
        result.inspect_err(|_| pass.collector.lock().discard())?;
        let least = *rules.count.start();
        let most = *rules.count.end();
        let items = report.records.total;
        for (keyword, words, limit, is_broken) in
            [("maxItems", "more", most, items > most), ("minItems", "less", least, items < least)]
        {
            if is_broken {
                let message = format!("the array has {words} than {}", counted(limit, "item"));
                report.add_first(Finding::on_file(keyword, message).at_line(line));
            }
        }
        report.records.total = 1;
        report.records.invalid = (report.finding_count > findings_before).into();
        Ok(())
    }

    /// Returns whether there is a document.
    fn document(&self, mut source: Source<'_>, size: u64, report: &mut Report) -> Result<bool, Failure> {
        if size > MAX_DOCUMENT_BYTES {
            return Err(too_large());
        }
        let _reserved = memory::reserve(size, self.control)?;
        let (bytes, ending) = source.peek(MAX_DOCUMENT_BYTES as usize);
        let text = match as_text(bytes, ending) {
            _ if matches!(ending, Ending::More) => return Err(too_large()),
            (text, Ending::Broken(failure)) => return Err(failure.at_line(1 + format::lines::count(text.as_bytes()))),
            (text, _) if text.trim_ascii().is_empty() => return Ok(false),
            (text, _) => text,
        };
        let pass = self.pass(report, RecordPath::Root, 1);
        let mut worker = pass.new_worker();
        pass.start_chunk(&mut worker);
        let end = worker.scanner.passes(self.schema.screen.root, text, skip_space(text.as_bytes(), 0));
        if end.is_none_or(|end| skip_space(text.as_bytes(), end) < text.len()) {
            match worker.checker.check(text, ValueRole::File, Place::default()) {
                Err(ValueError::Syntax(error)) => return Err(malformed_text(&error, text, 0).in_chunk_at(1)),
                Err(ValueError::Other(error)) => return Err(error.in_chunk_at(1)),
                Ok(()) => {}
            }
        }
        worker.total = 1;
        pass.merge(&mut worker, Ok(0)).map(|()| true)
    }
}

/// The finding on a document that has no array at `pointer`. Fails if the document is not JSON at all.
fn explain_missing_array(source: &mut Source<'_>, pointer: &str) -> Result<Finding, Failure> {
    let (bytes, ending) = source.peek(MAX_RECORD_BYTES);
    let is_whole = !matches!(ending, Ending::More);
    let (text, ending) = as_text(bytes, ending);
    match (json::check_syntax(text), ending) {
        (_, Ending::Broken(failure)) if is_whole => {
            Err(ReadError::new(failure, format::lines::count(text.as_bytes()) as u32).in_chunk_at(1))
        }
        _ if text.trim_ascii().is_empty() => Ok(Finding::empty_file("empty")),
        (Err(error), _) if is_whole || !error.is_eof() => Err(malformed_text(&error, text, 0).in_chunk_at(1)),
        _ => {
            let place = if pointer.is_empty() { "its top".to_owned() } else { quoted(pointer) };
            let within = if is_whole { "" } else { " within its first 16 MiB" };
            Ok(Finding::on_file("records", format!("the document has no array at {place}{within}")))
        }
    }
}
