//! Checks one JSON document against its schema, and words the findings.

use std::collections::BTreeMap;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use jsonschema::json::{Array, JsonText, JsonTextNode, Node, Object};

use super::wording::{MAX_PATH_BYTES, Wording, shortened};
use crate::format::csv::Stop;
use crate::format::json::{self, ErrorSite, Exceeded, Meter, MeteredNode};
use crate::format::lines;
use crate::profile::Schema;
use crate::report::{Failure, FailureKind, Finding};

/// What is wrong with one document.
#[derive(Default)]
pub struct Findings {
    /// The first ones, with their lines counted from 0. Their messages lack the place.
    pub listed: Vec<Finding>,
    pub is_invalid: bool,
    /// There are more than were counted.
    pub is_undercounted: bool,
}

/// Lists at most `room` findings, and adds all to `counts`. The line of a failure counts from 0.
pub fn check(schema: &Schema, text: &str, room: usize, counts: &mut BTreeMap<String, u64>) -> Result<Findings, Stop> {
    let document = json::check_syntax_if_large(text)
        .and_then(|()| JsonText::parse(text.as_bytes()))
        .map_err(|error| malformed(&error, text))?;
    let meter = Meter::new(text, schema.cost);
    let root = MeteredNode::root(document.root(), &meter);
    let mut count = |schema_path: &str| match counts.get_mut(schema_path) {
        Some(count) => *count += 1,
        None => _ = counts.insert(schema_path.to_owned(), 1),
    };

    let mut found = Vec::new();
    let mut is_invalid = !schema.validator.is_valid(root);
    if is_invalid && meter.exceeded().is_none() {
        meter.track_sensitive();
        let mut errors = true_errors(schema.validator.iter_errors(root));
        for (site, error) in &errors {
            count(error.schema_path().as_str());
            if matches!(error.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. }) {
                meter.stop(Exceeded::Backtracking(site.span.start));
            }
        }
        errors.sort_by_key(|(site, _)| site.span.start);
        let wording = Wording { text, meter: &meter, schema };
        found.extend(errors.iter().take(room).map(|(site, error)| (site.span.start, wording.finding(error))));
    }
    if let Some(stop) = meter.exceeded().and_then(|exceeded| past_limit(exceeded, text)) {
        return Err(stop);
    }

    // The parser keeps the last of two equal keys, and counts them as one.
    if json::most_keys(text.as_bytes()) > distinct_keys(document.root()) {
        let most = found.len() + room;
        json::repeated_keys(text, &mut |pointer, offset| {
            is_invalid = true;
            count("/duplicateKey");
            if found.len() < most {
                let message = "this key is repeated in its object, and readers disagree on which value counts";
                let instance_path = shortened(pointer, MAX_PATH_BYTES);
                found.push((offset, Finding { instance_path, ..Finding::on_file("duplicateKey", message) }));
            }
        });
        found.sort_by_key(|(offset, _)| *offset);
        found.truncate(room);
    }

    let (mut counted_to, mut line) = (0, 0);
    let with_line = |(offset, finding)| {
        line += lines::count(&text.as_bytes()[std::mem::replace(&mut counted_to, offset)..offset]);
        Finding { line: Some(line), ..finding }
    };
    let listed = found.into_iter().map(with_line).collect();
    Ok(Findings { listed, is_invalid, is_undercounted: meter.exceeded().is_some() })
}

/// All errors up to the first that was made after the meter had stopped.
fn true_errors<'e>(errors: impl Iterator<Item = ValidationError<'e>>) -> Vec<(ErrorSite, ValidationError<'e>)> {
    let mut errors: Vec<_> = errors.map(|error| (ErrorSite::of(&error), error)).collect();
    if let Some(first_late) = errors.iter().position(|(site, _)| site.is_late) {
        errors.truncate(first_late + 1);
    }
    errors
}

/// The failure, where the verdict itself is unknown.
fn past_limit(exceeded: Exceeded, text: &str) -> Option<Stop> {
    let (message, offset) = match exceeded {
        Exceeded::Errors => return None,
        Exceeded::Steps => ("the JSON is nested so that checking it against this schema is past the limit of work", 0),
        Exceeded::Exponent(offset) => ("the number's exponent is past the limit of 400", offset),
        Exceeded::Backtracking(offset) => (
            "a pattern with look-around or a back-reference is past its limit on this value: \
             32 KiB of text in the document, or a million steps back",
            offset,
        ),
    };
    Some((Failure::new(FailureKind::Limit, message), lines::count(&text.as_bytes()[..offset]) as u32))
}

fn distinct_keys(node: JsonTextNode<'_>) -> usize {
    match (node.as_object(), node.as_array()) {
        (Some(object), _) => object.members().map(|(_, value)| 1 + distinct_keys(value)).sum(),
        (_, Some(array)) => array.elements().map(distinct_keys).sum(),
        _ => 0,
    }
}

fn malformed(error: &serde_json::Error, text: &str) -> Stop {
    let cause = json::cause(error);
    let malformed = |message: &str| Failure::new(FailureKind::Malformed, message);
    let failure = if cause.contains("recursion limit") {
        Failure::new(FailureKind::Limit, "the JSON reaches the limit of nesting, 128 deep")
    } else if error.is_eof() && matches!(text.trim(), "[" | "{") {
        malformed("the line only opens a value; in JSON Lines, each document is whole on one line")
    } else if error.is_eof() {
        malformed("the JSON ends in the middle of a value; it may be cut off")
    } else if cause == "trailing characters" && text.contains('\n') {
        malformed("more follows the JSON document; for one document a line, name the file *.jsonl")
    } else {
        malformed(&format!("this is not JSON: {cause} at column {}", error.column()))
    };
    (failure, error.line().saturating_sub(1) as u32)
}
