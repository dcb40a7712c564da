//! Checks one JSON value with the jsonschema crate. Only values that the screen did not pass get here.

use std::collections::HashMap;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use jsonschema::json::{Array, JsonText, JsonTextNode, Node, Object};

use super::memory;
use super::wording::MessageWriter;
use crate::format::container::Control;
use crate::format::json::{self, ErrorSite, Exceeded, LARGE_BYTES, Meter, MeteredNode};
use crate::format::lines;
use crate::format::source::ReadError;
use crate::profile::schema::Schema;
use crate::report::escape::{MAX_PATH_BYTES, shortened};
use crate::report::{Failure, FailureKind, MAX_LISTED};
use crate::rules::fault::{Detail, Faults, Place, RuleBook, RuleId};

pub const REPEATED_KEY: &str = "this key is repeated in its object, and readers disagree on which value counts";

/// Why a value could not be checked.
pub enum ValueError {
    Syntax(serde_json::Error),
    Other(ReadError),
}

/// Which part of the file the checked text is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueRole {
    /// One record of many.
    Record,
    /// One item of a top-level array, wrapped in `[` and `]` so that the array's schema applies to it.
    WrappedItem,
    /// The whole file, whose memory has been reserved.
    File,
}

/// Checks values for one thread. A rule enters its rule book when a value first breaks that rule.
pub struct ValueChecker<'a> {
    schema: &'a Schema,
    hides_values: bool,
    control: Control<'a>,
    pub book: RuleBook,
    pub faults: Faults,
    rules: HashMap<String, RuleId>,
}

enum Violation<'e> {
    Schema(ValidationError<'e>),
    RepeatedKey(String),
}

impl<'a> ValueChecker<'a> {
    pub fn new(schema: &'a Schema, hides_values: bool, control: Control<'a>) -> Self {
        Self {
            schema,
            hides_values,
            control,
            book: RuleBook::default(),
            faults: Faults::default(),
            rules: HashMap::new(),
        }
    }

    fn rule(&mut self, schema_path: &str, keyword: &str, is_warning: bool) -> RuleId {
        if let Some(rule) = self.rules.get(schema_path) {
            return *rule;
        }
        let rule = self.book.add(schema_path.to_owned(), keyword.to_owned(), None, is_warning);
        self.rules.insert(schema_path.to_owned(), rule);
        rule
    }

    /// Adds the faults of the value `text`, which starts at `place`.
    pub fn check(&mut self, text: &str, role: ValueRole, mut place: Place) -> Result<(), ValueError> {
        let (schema, first_line) = (self.schema, place.line);
        let is_large = text.len() >= LARGE_BYTES && role != ValueRole::File;
        let reserved = is_large.then(|| memory::reserve(text.len() as u64, self.control)).transpose();
        let _reserved = reserved.map_err(|error| ValueError::Other(ReadError::new(error.into(), first_line)))?;
        let document = json::check_syntax_if_large(text)
            .and_then(|()| JsonText::parse(text.as_bytes()))
            .map_err(ValueError::Syntax)?;
        let meter = Meter::new(text, schema.cost);
        let mut violations = schema_violations(schema, MeteredNode::root(document.root(), &meter), &meter, role);
        if let Some((failure, offset)) = meter.exceeded().and_then(past_limit) {
            return Err(ValueError::Other(ReadError::new(
                failure,
                first_line + lines::count(&text.as_bytes()[..offset]) as u32,
            )));
        }

        // The parser keeps only the last of two equal keys, so the text has more keys than the parsed value.
        let mut repeats = 0;
        if json::max_key_count(text.as_bytes()) > distinct_keys(document.root()) {
            json::repeated_keys(text, &mut |pointer, offset| {
                repeats += 1;
                if repeats <= MAX_LISTED {
                    violations.push((offset, Violation::RepeatedKey(shortened(pointer, MAX_PATH_BYTES))));
                }
            });
        }
        violations.sort_by_key(|(offset, _)| *offset);
        let unlisted = (MAX_LISTED..repeats).map(|_| (text.len(), Violation::RepeatedKey(String::new())));

        let wording = MessageWriter { text, meter: &meter, schema, hides_values: self.hides_values };
        let mut counted_to = 0;
        let detail = |pointer: &str, message| {
            let pointer =
                pointer.get(if role == ValueRole::WrappedItem { "/0".len() } else { 0 }..).unwrap_or_default();
            Detail { pointer: shortened(pointer, MAX_PATH_BYTES), ..Detail::from(message) }
        };
        for (offset, violation) in violations.into_iter().chain(unlisted) {
            place.line += lines::count(&text.as_bytes()[counted_to..offset]) as u32;
            counted_to = offset;
            match violation {
                Violation::Schema(error) => {
                    let rule = self.rule(error.schema_path().as_str(), error.kind().keyword(), false);
                    self.faults.add(place, rule, || detail(error.instance_path().as_str(), wording.explain(&error)));
                }
                Violation::RepeatedKey(pointer) => {
                    let rule = self.rule("/duplicateKey", "duplicateKey", false);
                    self.faults.add(place, rule, || detail(&pointer, REPEATED_KEY.to_owned()));
                }
            }
        }
        if meter.exceeded().is_some() {
            let rule = self.rule("/findingCount", "findingCount", true);
            let place = Place { line: first_line, ..place };
            self.faults.add(place, rule, || "this document has too many findings to count them all".to_owned());
        }
        Ok(())
    }
}

/// The schema's errors, each with the offset of its value. The list ends with the first error that was found
/// after the meter had stopped.
fn schema_violations<'e>(
    schema: &'e Schema,
    root: MeteredNode<'e>,
    meter: &Meter<'_>,
    role: ValueRole,
) -> Vec<(usize, Violation<'e>)> {
    let mut violations = Vec::new();
    if schema.validator.is_valid(root) || meter.exceeded().is_some() {
        return violations;
    }
    meter.track_sensitive();
    for error in schema.validator.iter_errors(root) {
        let ErrorSite { span, is_after_stop } = ErrorSite::of(&error);
        if matches!(error.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. }) {
            meter.stop(Exceeded::Backtracking(span.start));
        }
        if role != ValueRole::WrappedItem || !error.instance_path().as_str().is_empty() {
            violations.push((span.start, Violation::Schema(error)));
        }
        if is_after_stop {
            break;
        }
    }
    violations
}

/// The failure and its offset, if the exceeded limit leaves it unknown whether the value is valid.
fn past_limit(exceeded: Exceeded) -> Option<(Failure, usize)> {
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
    Some((Failure::new(FailureKind::Limit, message), offset))
}

fn distinct_keys(node: JsonTextNode<'_>) -> usize {
    match (node.as_object(), node.as_array()) {
        (Some(object), _) => object.members().map(|(_, value)| 1 + distinct_keys(value)).sum(),
        (_, Some(array)) => array.elements().map(distinct_keys).sum(),
        _ => 0,
    }
}

/// The failure for a syntax error in the whole of `text`, which starts on `first_line` of its chunk.
pub fn malformed_text(error: &serde_json::Error, text: &str, first_line: u32) -> ReadError {
    let failure = if error.is_eof() && matches!(text.trim(), "[" | "{") {
        Failure::new(
            FailureKind::Malformed,
            "the line only opens a value; in JSON Lines, each document is whole on one line",
        )
    } else {
        malformed(error, error.column(), text.contains('\n'))
    };
    ReadError::new(failure, first_line + error.line().saturating_sub(1) as u32)
}

pub fn malformed(error: &serde_json::Error, column: usize, has_lines: bool) -> Failure {
    let cause = json::cause(error);
    let malformed = |message: &str| Failure::new(FailureKind::Malformed, message);
    if cause.contains("recursion limit") {
        Failure::new(FailureKind::Limit, "the JSON reaches the limit of nesting, 128 deep")
    } else if error.is_eof() {
        malformed("the JSON ends in the middle of a value; it may be cut off")
    } else if cause == "trailing characters" && has_lines {
        malformed("more follows the JSON document; for one document a line, name the file *.jsonl")
    } else {
        malformed(&format!("this is not JSON: {cause} at column {column}"))
    }
}
