//! Writes the messages for findings on a JSON document.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::Value;

use crate::format::json::{ErrorSite, Meter};
use crate::profile::schema::Schema;
use crate::report::escape::{cut, shortened};
use crate::rules::masking::may_hold_several_values;

/// A schema can put a whole list of values or keys into a message.
const MAX_MESSAGE_BYTES: usize = 400;

pub struct MessageWriter<'a> {
    pub text: &'a str,
    pub meter: &'a Meter<'a>,
    pub schema: &'a Schema,
    pub hides_values: bool,
}

impl MessageWriter<'_> {
    pub fn explain(&self, error: &ValidationError<'_>) -> String {
        shortened(&self.message(error), MAX_MESSAGE_BYTES)
    }

    fn message(&self, error: &ValidationError<'_>) -> String {
        use ValidationErrorKind as Kind;
        let span = ErrorSite::of(error).span;
        let literal = &self.text[span.clone()];
        let is_sensitive = self.is_sensitive(error, span.start);
        let value = self.shown(literal, is_sensitive);
        match error.kind() {
            Kind::AdditionalProperties { .. } | Kind::UnevaluatedProperties { .. } | Kind::PropertyNames { .. }
                if is_sensitive =>
            {
                "the object has a key that is not allowed".to_owned()
            }
            Kind::AdditionalItems { limit } => format!("{value} has items past the {limit} that the schema lists"),
            Kind::Custom { message, .. } => format!("{value} {message}"),
            Kind::AnyOf { context } | Kind::OneOfNotValid { context }
                if let Some((index, cause)) = nearest_branch(error, context) =>
            {
                let within =
                    cause.instance_path().as_str().strip_prefix(error.instance_path().as_str()).unwrap_or_default();
                let place = if within.is_empty() { String::new() } else { format!("at {}, ", cut(within)) };
                let keyword = error.kind().keyword();
                let rule = cause.kind().keyword();
                format!(
                    "{value} fits no branch of {keyword}; the nearest is {keyword}/{index}, where {place}{} ({rule})",
                    self.message(cause)
                )
            }
            Kind::Type { .. } | Kind::Enum { .. } if literal == "null" && self.schema.facts.has_nullable => {
                let hint = "nullable is OpenAPI's and is ignored here; to allow null, list \"null\" under type";
                format!("{}; {hint}", error.masked_with(value))
            }
            _ => error.masked_with(value).to_string(),
        }
    }

    fn is_sensitive(&self, error: &ValidationError<'_>, offset: usize) -> bool {
        let is_marked =
            |key: &str| self.schema.facts.sensitive_keys.contains(&key.replace("~1", "/").replace("~0", "~"));
        // If the meter stopped validation, some `sensitive` keywords were never reached, so any value may be sensitive.
        let may_be_marked = self.meter.exceeded().is_some() || error.instance_path().as_str().split('/').any(is_marked);
        self.hides_values || self.meter.is_sensitive(offset) || self.schema.facts.has_sensitive && may_be_marked
    }

    fn shown(&self, literal: &str, is_sensitive: bool) -> String {
        if literal.starts_with(['{', '[']) {
            return if literal.starts_with('{') { "the object" } else { "the array" }.to_owned();
        }
        let value: Value = serde_json::from_str(literal).unwrap_or_default();
        // A record that was encoded twice is one string, with its sensitive values inside.
        if is_sensitive || self.schema.facts.has_sensitive && may_hold_several_values(value.as_str().unwrap_or(literal))
        {
            return "\"***\"".to_owned();
        }
        cut(&value.to_string()).into_owned()
    }
}

/// The branch of an `anyOf` or `oneOf` that the sender most likely meant, and its first error.
fn nearest_branch<'e>(
    error: &ValidationError<'_>,
    branches: &'e [Vec<ValidationError<'static>>],
) -> Option<(usize, &'e ValidationError<'static>)> {
    let depth = |error: &ValidationError<'_>| error.instance_path().as_str().matches('/').count();
    let distance = |errors: &[ValidationError<'_>]| {
        let has = |steps: usize, keywords: &[&str]| {
            errors.iter().any(|branch_error| {
                depth(branch_error) == depth(error) + steps && keywords.contains(&branch_error.kind().keyword())
            })
        };
        // A constant in a property is how a schema tells its branches apart.
        (has(0, &["type"]), has(1, &["const"]), has(1, &["enum"]), has(0, &["required"]), errors.len())
    };
    // Errors that were found after the meter had stopped may be false.
    let is_reliable = |errors: &[ValidationError<'_>]| {
        errors.iter().all(|error| error.instance().is_u64() && !ErrorSite::of(error).is_after_stop)
    };
    let (index, errors) = branches
        .iter()
        .enumerate()
        .filter(|(_, errors)| is_reliable(errors))
        .min_by_key(|(_, errors)| distance(errors))?;
    Some((index, errors.first()?))
}
