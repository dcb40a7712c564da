//! The keywords that we add to JSON Schema, or replace in it.

use std::sync::LazyLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::json::{Json, Node};
use jsonschema::paths::Location;
use jsonschema::{Keyword, PatternOptions, ValidationError, Validator};
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::format::json::{Metered, MeteredNode};

type Compiled<'a> = Result<Box<dyn for<'i> Keyword<'i, Metered>>, ValidationError<'a>>;

/// `"sensitive": true` masks a value, and all within it, in messages. It refuses nothing.
pub fn sensitive<'a>(_: &'a Map<String, Value>, value: &'a Value, _: Location) -> Compiled<'a> {
    Ok(Box::new(Sensitive(*value == true)))
}

struct Sensitive(bool);

impl<'i> Keyword<'i, Metered> for Sensitive {
    fn validate(&self, value: MeteredNode<'i>) -> Result<(), ValidationError<'i>> {
        self.is_valid(value);
        Ok(())
    }

    fn is_valid(&self, value: MeteredNode<'i>) -> bool {
        if self.0 {
            value.mark_sensitive();
        }
        true
    }
}

/// `pattern`, for a schema in which some pattern needs the backtracking engine. Matching is left
/// to the crate; this only stops it where it cannot finish.
pub fn bounded_pattern<'a>(_: &'a Map<String, Value>, source: &'a Value, _: Location) -> Compiled<'a> {
    let schema = json!({ "pattern": source });
    let linear = jsonschema::options_for::<Metered>().with_pattern_options(PatternOptions::regex()).build(&schema);
    let backtracks = linear.is_err();
    let validator = linear.or_else(|_| jsonschema::options_for::<Metered>().build(&schema))?;
    let complaint = format!("does not match \"{}\"", source.as_str().unwrap_or_default());
    let is_tried_once = source.as_str().is_some_and(looks_ahead_once);
    Ok(Box::new(BoundedPattern { validator, backtracks, is_tried_once, complaint }))
}

/// Whether all its look-aheads stand right after a `^`, as in `^(?!\s*$).+`. Each then reads the
/// value once. Any other may read the rest of it again from every position.
fn looks_ahead_once(source: &str) -> bool {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\A\^(\(\?[=!]([^()\\]|\\[^1-9k])*\))+([^()|\\]|\\[^1-9k])*\z").expect("the pattern is valid")
    });
    SHAPE.is_match(source)
}

struct BoundedPattern {
    validator: Validator<Metered>,
    backtracks: bool,
    is_tried_once: bool,
    complaint: String,
}

impl<'i> Keyword<'i, Metered> for BoundedPattern {
    fn validate(&self, value: MeteredNode<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) { Ok(()) } else { Err(ValidationError::custom(&self.complaint)) }
    }

    fn is_valid(&self, value: MeteredNode<'i>) -> bool {
        let Some(text) = value.as_string().filter(|_| self.backtracks) else { return self.validator.is_valid(value) };
        if self.is_tried_once || value.may_backtrack_over(text.len()) {
            // Validate a copy of the string, so that this trial error is not charged to the document's meter.
            let hit_limit = Metered::with_string_node(&mut Default::default(), &text, |copy| {
                let error = self.validator.validate(copy).err();
                error.map(|error| matches!(error.kind(), ValidationErrorKind::BacktrackLimitExceeded { .. }))
            });
            match hit_limit {
                None => return true,
                Some(false) => return false,
                Some(true) => {}
            }
        }
        value.give_up_on_pattern();
        false
    }
}
