//! The pass over a JSON document, or over JSON Lines with one document a line.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::sync::atomic::{AtomicUsize, Ordering};

use jsonschema::json::{Array, JsonText, JsonTextNode, Node, Object};

use super::input::{Input, Taken};
use super::parallel::{self, Reader};
use super::{Job, Verdict, empty_file};
use crate::format::csv::Stop;
use crate::format::json::{self, MAX_DOCUMENT_BYTES};
use crate::format::source::{Chunk, Ending, Source, as_text};
use crate::format::{MAX_RECORD_BYTES, lines, record_too_long};
use crate::profile::{Format, Profile, Schema};
use crate::report::escape::cut;
use crate::report::{Failure, FailureKind, Finding, MAX_LISTED, Records, Report};

/// A schema can put a whole list of values or keys into a message.
const MAX_MESSAGE_BYTES: usize = 400;

pub fn check(
    profile: &Profile,
    schema: &Schema,
    format: Format,
    input: &mut Input<'_, impl Read + Seek + Send>,
    job: &Job<'_>,
    report: &mut Report,
) -> Result<Option<Verdict>, Failure> {
    let reader = JsonReader { schema, room: AtomicUsize::new(MAX_LISTED) };
    if format == Format::Jsonl {
        let mut line = 1;
        parallel::run(input.open(profile.encoding, Taken::Text)?.0, &reader, job.threads, |_, batch| {
            let result = batch.merge(report, line, true);
            reader.room.store(MAX_LISTED - report.findings.len(), Ordering::Relaxed);
            line += u64::from(batch.lines);
            result
        })?;
    } else {
        if input.size_within(MAX_DOCUMENT_BYTES)? > Some(MAX_DOCUMENT_BYTES) {
            return Err(too_large());
        }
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
}

#[derive(Default)]
struct Batch {
    records: Records,
    lines: u32,
    /// With their record; their lines count from 0, and their messages lack the place.
    findings: Vec<(u64, Finding)>,
    room: usize,
    counts: BTreeMap<String, u64>,
    stop: Option<Stop>,
}

impl Batch {
    fn count(&mut self, schema_path: &str) {
        match self.counts.get_mut(schema_path) {
            Some(count) => *count += 1,
            None => _ = self.counts.insert(schema_path.to_owned(), 1),
        }
    }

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
        let document = JsonText::parse(text.as_bytes()).map_err(|error| malformed(&error, text, batch.lines))?;
        let root = document.root();
        let mut found = Vec::new();
        let mut is_invalid = !self.schema.validator.is_valid(root);
        if is_invalid {
            let errors: Vec<_> = self.schema.validator.iter_errors(root).collect();
            errors.iter().for_each(|error| batch.count(error.schema_path().as_str()));
            if batch.room > 0 {
                let pointers: Vec<_> = errors.iter().map(|error| error.instance_path().as_str()).collect();
                let mut placed: Vec<_> = json::locate(text, &pointers).into_iter().zip(&errors).collect();
                placed.sort_by_key(|(offset, _)| *offset);
                found.extend(placed.into_iter().take(batch.room).map(|(offset, error)| (offset, finding(error))));
            }
        }
        // The parser keeps the last of two equal keys, and counts them as one.
        if json::most_keys(text.as_bytes()) > distinct_keys(root) {
            let listed = found.len() + batch.room;
            json::repeated_keys(text, &mut |pointer, offset| {
                let finding = || {
                    Finding::on_file(
                        "duplicateKey",
                        "this key is repeated in its object, and readers disagree on which value counts",
                    )
                };
                is_invalid = true;
                batch.count("/duplicateKey");
                if found.len() < listed {
                    found.push((offset, Finding { instance_path: pointer.to_owned(), ..finding() }));
                }
            });
            found.sort_by_key(|(offset, _)| *offset);
            found.truncate(batch.room);
        }
        batch.room -= found.len();
        let (mut counted_to, mut line) = (0, u64::from(batch.lines));
        for (offset, finding) in found {
            line += lines::count(&text.as_bytes()[std::mem::replace(&mut counted_to, offset)..offset]);
            batch.findings.push((batch.records.total, Finding { line: Some(line), ..finding }));
        }
        batch.records.total += 1;
        batch.records.invalid += u64::from(is_invalid);
        Ok(())
    }
}

fn distinct_keys(node: JsonTextNode<'_>) -> usize {
    match (node.as_object(), node.as_array()) {
        (Some(object), _) => object.members().map(|(_, value)| 1 + distinct_keys(value)).sum(),
        (_, Some(array)) => array.elements().map(distinct_keys).sum(),
        _ => 0,
    }
}

fn finding(error: &jsonschema::ValidationError<'_>) -> Finding {
    let value = match error.instance().as_ref() {
        serde_json::Value::Object(_) => "the object".to_owned(),
        serde_json::Value::Array(_) => "the array".to_owned(),
        scalar => cut(&scalar.to_string()).into_owned(),
    };
    let mut message = error.masked_with(value).to_string();
    if message.len() > MAX_MESSAGE_BYTES {
        message.replace_range(message.floor_char_boundary(MAX_MESSAGE_BYTES).., "…");
    }
    Finding {
        instance_path: error.instance_path().to_string(),
        schema_path: error.schema_path().to_string(),
        keyword: error.kind().keyword().to_owned(),
        message,
        line: None,
    }
}

fn malformed(error: &serde_json::Error, text: &str, first_line: u32) -> Stop {
    let cause = json::cause(error);
    let failure = if cause.contains("recursion limit") {
        Failure::new(FailureKind::Limit, "the JSON reaches the limit of nesting, 128 deep")
    } else if error.is_eof() && matches!(text.trim(), "[" | "{") {
        Failure::new(
            FailureKind::Malformed,
            "the line only opens a value; in JSON Lines, each document is whole on one line",
        )
    } else if error.is_eof() {
        Failure::new(FailureKind::Malformed, "the JSON ends in the middle of a value; it may be cut off")
    } else if cause == "trailing characters" && text.contains('\n') {
        Failure::new(
            FailureKind::Malformed,
            "more follows the JSON document; for one document a line, name the file *.jsonl",
        )
    } else {
        Failure::new(FailureKind::Malformed, format!("this is not JSON: {cause} at column {}", error.column()))
    };
    (failure, first_line + error.line().saturating_sub(1) as u32)
}
