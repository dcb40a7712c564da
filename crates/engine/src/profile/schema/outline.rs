//! Lists a schema's properties for its specification. Branches such as `anyOf` are not followed.

use serde_json::Value;

use crate::profile::specification::ColumnSpecification;

const MAX_DEPTH: usize = 6;
const MAX_PROPERTIES: usize = 500;

/// Each keyword that the outline shows, with the words before its value.
const KEYWORDS: [(&str, &str); 12] = [
    ("type", ""),
    ("format", "in the format "),
    ("const", "exactly "),
    ("enum", "one of "),
    ("minimum", "at least "),
    ("maximum", "at most "),
    ("exclusiveMinimum", "more than "),
    ("exclusiveMaximum", "less than "),
    ("minLength", "of length at least "),
    ("maxLength", "of length at most "),
    ("multipleOf", "a multiple of "),
    ("pattern", "matching the pattern "),
];

pub fn of_schema(root: &Value) -> Vec<ColumnSpecification> {
    let mut outline = Vec::new();
    add_properties(root, root, "", 0, &mut outline);
    outline
}

fn resolved<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)).unwrap_or(schema)
}

fn add_properties(schema: &Value, root: &Value, path: &str, depth: usize, outline: &mut Vec<ColumnSpecification>) {
    let schema = resolved(schema, root);
    if depth >= MAX_DEPTH {
        return;
    } else if let Some(items) = schema.get("items") {
        add_properties(items, root, &format!("{path}[]"), depth + 1, outline);
    }
    for (key, own) in schema["properties"].as_object().into_iter().flatten() {
        if outline.len() >= MAX_PROPERTIES {
            return;
        }
        let (name, property) =
            (if path.is_empty() { key.clone() } else { format!("{path}.{key}") }, resolved(own, root));
        let phrase = |(keyword, words): &(&str, &str)| Some(format!("{words}{}", spelled(property.get(keyword)?)));
        outline.push(ColumnSpecification {
            name: name.clone(),
            position: String::new(),
            is_required: schema["required"]
                .as_array()
                .is_some_and(|required| required.iter().any(|other| other == key)),
            expected: KEYWORDS.iter().filter_map(phrase).collect::<Vec<_>>().join(", "),
            description: own["description"].as_str().or(property["description"].as_str()).map(String::from),
        });
        add_properties(property, root, &name, depth + 1, outline);
    }
}

fn spelled(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(values) => values.iter().take(50).map(spelled).collect::<Vec<_>>().join(" or "),
        other => other.to_string(),
    }
}
