//! The pass over a JSON document, or over JSON Lines with one document a line.

mod document;
mod memory;
mod wording;

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::input::{Input, Taken};
use super::parallel::{self, Reader};
use super::{Job, Verdict, empty_file};
use crate::format::csv::Stop;
use crate::format::json::{LARGE_BYTES, MAX_DOCUMENT_BYTES};
use crate::format::source::{Chunk, Ending, Source, as_text};
use crate::format::{MAX_RECORD_BYTES, lines, record_too_long};
use crate::profile::{Format, Profile, Schema};
use crate::report::escape::cut;
use crate::report::{Failure, FailureKind, Finding, MAX_LISTED, Records, Report};

pub fn check(
    profile: &Profile,
    schema: &Schema,
    format: Format,
    input: &mut Input<'_, impl Read + Seek + Send>,
    job: &Job<'_>,
    report: &mut Report,
) -> Result<Option<Verdict>, Failure> {
    let reader = JsonReader { schema, room: AtomicUsize::new(MAX_LISTED), cancel: job.cancel };
    if format == Format::Jsonl {
        let mut line = 1;
        parallel::run(input.open(profile.encoding, Taken::Text)?.0, &reader, job.threads, |_, batch| {
            let result = batch.merge(report, line, true);
            reader.room.store(MAX_LISTED - report.findings.len(), Ordering::Relaxed);
            line += u64::from(batch.lines);
            result
        })?;
    } else {
        let size = input.size_within(MAX_DOCUMENT_BYTES)?.unwrap_or(MAX_DOCUMENT_BYTES);
        if size > MAX_DOCUMENT_BYTES {
            return Err(too_large());
        }
        let _reserved = memory::reserve(size, job.cancel)?;
        reader.document(input.open(profile.encoding, Taken::Text)?.0)?.merge(report, 1, false)?;
    }
    if report.records.total == 0 {
        report.add(empty_file("empty"));
        return Ok(None);
    }
    Ok(Some(if report.valid { Verdict::Accept } else { Verdict::Refuse }))
}

fn too_large() -> Failure {
    Failure::new(FailureKind::Limit, "the JSON document is larger than the limit of 1 GiB; send JSON Lines instead")
}

struct JsonReader<'a> {
    schema: &'a Schema,
    /// How many more findings the report lists.
    room: AtomicUsize,
    cancel: Option<&'a AtomicBool>,
}

#[derive(Default)]
struct Batch {
    records: Records,
    lines: u32,
    /// With their record; their lines count from 0, and their messages lack the place.
    findings: Vec<(u64, Finding)>,
    room: usize,
    counts: BTreeMap<String, u64>,
    /// The lines of the documents that have more findings than were counted.
    undercounted: Vec<u32>,
    stop: Option<Stop>,
}

impl Batch {
    fn merge(&mut self, report: &mut Report, first_line: u64, in_lines: bool) -> Result<(), Failure> {
        for (record, mut finding) in self.findings.drain(..) {
            let line = first_line + finding.line.unwrap_or(0);
            let place = if finding.instance_path.is_empty() {
                String::new()
            } else {
                format!(", at {}", cut(&finding.instance_path))
            };
            (finding.line, finding.message) = (Some(line), format!("line {line}{place}: {}", finding.message));
            if in_lines {
                finding.instance_path.insert_str(0, &format!("/records/{}", report.records.total + record));
            }
            report.list(finding);
        }
        for line in self.undercounted.drain(..) {
            let message = "this document has too many findings to count them all";
            report.add_warning(Finding::on_file("findingCount", message).at_line(first_line + u64::from(line)));
        }
        std::mem::take(&mut self.counts).into_iter().for_each(|(path, count)| report.count(&path, count));
        let Records { total, invalid, skipped } = std::mem::take(&mut self.records);
        report.records.total += total;
        report.records.invalid += invalid;
        report.records.skipped += skipped;
        self.stop.take().map_or(Ok(()), |(failure, line)| Err(failure.at_line(first_line + u64::from(line))))
    }
}

impl Reader for JsonReader<'_> {
    type Batch = Batch;

    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        lines::cut(bytes)
    }

    fn check(&self, chunk: &Chunk, batch: &mut Batch) {
        let (text, ending) = chunk.text();
        (batch.lines, batch.room) = (0, self.room.load(Ordering::Relaxed));
        let read = || {
            for (start, line) in lines::split(text) {
                if line.len() > MAX_RECORD_BYTES {
                    return Err((record_too_long(""), batch.lines));
                } else if matches!(ending, Ending::Broken(_)) && start + line.len() == text.len() {
                    break;
                } else if line.trim_ascii().is_empty() {
                    batch.records.skipped += 1;
                } else {
                    let reserved = (line.len() >= LARGE_BYTES).then(|| memory::reserve(line.len() as u64, self.cancel));
                    let _reserved = reserved.transpose().map_err(|error| (error.into(), batch.lines))?;
                    self.value(line, batch)?;
                }
                batch.lines += 1;
            }
            if let Ending::Broken(failure) = ending { Err((failure, batch.lines)) } else { Ok(()) }
        };
        batch.stop = { read }().err();
    }
}

impl JsonReader<'_> {
    fn document(&self, mut source: Source<'_>) -> Result<Batch, Failure> {
        let (bytes, ending) = source.peek(MAX_DOCUMENT_BYTES as usize);
        let mut batch = Batch { room: MAX_LISTED, ..Batch::default() };
        match as_text(bytes, ending) {
            _ if matches!(ending, Ending::More) => return Err(too_large()),
            (text, Ending::Broken(failure)) => return Err(failure.at_line(1 + lines::count(text.as_bytes()))),
            (text, _) if text.trim_ascii().is_empty() => {}
            (text, _) => batch.stop = self.value(text, &mut batch).err(),
        }
        Ok(batch)
    }

    /// Checks one document, which starts on the batch's current line.
    fn value(&self, text: &str, batch: &mut Batch) -> Result<(), Stop> {
        let first_line = batch.lines;
        let found = document::check(self.schema, text, batch.room, &mut batch.counts)
            .map_err(|(failure, line)| (failure, first_line + line))?;
        batch.room -= found.listed.len();
        for finding in found.listed {
            let line = finding.line.map(|line| line + u64::from(first_line));
            batch.findings.push((batch.records.total, Finding { line, ..finding }));
        }
        batch.undercounted.extend(found.is_undercounted.then_some(first_line));
        batch.records.total += 1;
        batch.records.invalid += u64::from(found.is_invalid);
        Ok(())
    }
}
