//! Finds the properties that a schema marks as sensitive, without a document.
//!
//! The `sensitive` keyword marks a value only when validation reaches it. Validation does not reach it in a
//! branch that is never tried, under `items` when the value is not an array, or after the meter has stopped.

use serde_json::Value;

/// Keywords whose schemas apply to the same value, or to its items or members.
const NESTING_KEYWORDS: [&str; 9] =
    ["allOf", "anyOf", "oneOf", "then", "else", "items", "prefixItems", "contains", "additionalProperties"];

/// The names among the `properties` of `schema` whose own schema has the mark.
pub fn marked_keys<'a>(schema: &'a Value, root: &'a Value) -> impl Iterator<Item = &'a String> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.filter(|(_, property)| is_marked(property, root)).map(|(name, _)| name)
}

fn is_marked(schema: &Value, root: &Value) -> bool {
    let mut pending = vec![schema];
    let mut followed = std::collections::HashSet::new();
    while let Some(schema) = pending.pop() {
        if schema["sensitive"] == true {
            return true;
        }
        let target = schema["$ref"].as_str().filter(|target| followed.insert(*target));
        pending.extend(target.and_then(|target| root.pointer(target.strip_prefix('#')?)));
        pending.extend(
            NESTING_KEYWORDS
                .iter()
                .filter_map(|keyword| schema.get(keyword))
                .chain(schema.as_array().into_iter().flatten()),
        );
    }
    false
}
