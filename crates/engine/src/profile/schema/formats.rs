//! JSON Schema's `format`. By the standard, an unknown format passes every value, so a typo would silently turn
//! a check off.

use jsonschema::Draft;
use serde_json::json;

use crate::profile::problem::nearest;

const LATEST: Draft = Draft::Draft202012;

/// OpenAPI's formats that say how a program stores or shows a value.
const ANNOTATIONS: &str = "int8 int16 int32 int64 uint uint8 uint16 uint32 uint64 int float double double-int decimal \
    decimal128 byte binary base64url char password html commonmark media-range";

/// Whether `name` is a format that only a later draft defines. Fails if no draft defines it.
pub fn is_newer_than(draft: Draft, name: &str) -> Result<bool, String> {
    let options = jsonschema::options();
    if options.is_known_format(LATEST, name) {
        return Ok(!options.is_known_format(draft, name));
    } else if ANNOTATIONS.split(' ').any(|known| known == name) {
        return Ok(false);
    }
    let known = options.known_formats(LATEST);
    let advice = match nearest(name, known.iter().map(AsRef::as_ref)) {
        Some(near) => format!("did you mean \"{near}\"?"),
        None => "use a pattern, or remove it".to_owned(),
    };
    Err(format!("there is no format \"{name}\", so nothing would be checked; {advice}"))
}

/// The latest draft's check of a format.
pub fn check(name: &str) -> impl Fn(&str) -> bool + Send + Sync + use<> {
    let validator =
        jsonschema::options().with_draft(LATEST).should_validate_formats(true).build(&json!({ "format": name })).ok();
    move |text| validator.as_ref().is_some_and(|validator| validator.is_valid(&text.into()))
}
