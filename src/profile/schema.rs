//! JSON Schemas as profiles. Formats are asserted, and `$ref` reaches files but never the network.

use std::fmt;
use std::path::PathBuf;

use jsonschema::json::JsonText;
use jsonschema::{Retrieve, Uri, Validator};
use serde_json::Value;
use url::Url;

use super::problem::{Problems, nearest};
use super::{Document, Format};

const FORMATS: [&str; 4] = ["csv", "fixed-width", "json", "jsonl"];

/// Keys that show a file to be meant as one of our own profiles.
const PROFILE_KEYS: [&str; 7] = ["columns", "records", "header", "delimiter", "recordLength", "schema", "fields"];

/// A schema needs one of these at its top to refuse anything.
const ASSERTING_KEYS: [&str; 24] = [
    "type",
    "properties",
    "required",
    "items",
    "prefixItems",
    "$ref",
    "$dynamicRef",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "enum",
    "const",
    "additionalProperties",
    "patternProperties",
    "propertyNames",
    "dependentRequired",
    "dependentSchemas",
    "dependencies",
    "contains",
    "minItems",
    "minProperties",
    "pattern",
];

pub struct Schema {
    pub validator: Validator<JsonText>,
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Schema")
    }
}

/// Whether `value` is a JSON Schema with no profile around it. A schema ignores the keys that it
/// doesn't know, so a mistyped profile would pass for one that accepts everything: that is an `Err`.
pub fn is_bare(value: &Value) -> Result<bool, String> {
    let has = |keys: &[&str]| keys.iter().any(|key| value.get(key).is_some());
    let format = value.get("format").map(|format| format.as_str().unwrap_or_default());
    let declared = value.get("$schema").and_then(Value::as_str).is_some_and(|draft| draft.contains("json-schema.org"));
    let is_schema_format = |format| jsonschema::options().is_known_format(jsonschema::Draft::Draft202012, format);
    match format {
        Some(format) if format.parse::<Format>().is_ok() => Ok(false),
        Some(format) if has(&PROFILE_KEYS) || !is_schema_format(format) => {
            let near = nearest(format, FORMATS).map(|near| format!("; did you mean \"{near}\"?"));
            Err(format!("the format is one of {}{}", FORMATS.join(", "), near.unwrap_or_default()))
        }
        None if has(&["fields"]) => {
            Err("this looks like a Table Schema; `intaked profile import` makes a profile of it".into())
        }
        None if has(&PROFILE_KEYS) => Err(format!("a profile needs a \"format\": one of {}", FORMATS.join(", "))),
        _ if value.is_boolean() || has(&ASSERTING_KEYS) || format.is_some() || declared && !has(&["version"]) => {
            Ok(true)
        }
        _ => Err("this is no profile, as it has no \"format\", and as a JSON Schema it would accept everything".into()),
    }
}

impl Schema {
    /// The `schema` of a JSON or JSON Lines profile.
    pub fn of_profile(schema: Option<&Value>, profile: &Document) -> Result<Box<Self>, Problems> {
        match schema {
            None => Err(profile.problem("/format", "a JSON profile needs a schema: an object, or the path of one")),
            Some(Value::String(path)) => {
                let document = Document::read(&profile.beside(path))?;
                let schema = document.parse()?;
                match is_bare(&schema) {
                    Ok(true) => Self::new(&schema, &document, ""),
                    _ => {
                        Err(profile
                            .problem("/schema", "this file is no JSON Schema, or one that would accept everything"))
                    }
                }
            }
            Some(schema) => Self::new(schema, profile, "/schema"),
        }
    }

    /// `schema` stands at `pointer` in `document`.
    pub fn new(schema: &Value, document: &Document, pointer: &str) -> Result<Box<Self>, Problems> {
        let path = std::path::absolute(&document.path).map_err(|error| Problems::of_file(&document.path, error))?;
        let base = Url::from_file_path(&path).map_err(|()| Problems::of_file(&path, "this path makes no URL"))?;
        let id = schema.get("$id").and_then(Value::as_str).and_then(|id| base.join(id).ok());
        let validator = jsonschema::options_for::<JsonText>()
            .should_validate_formats(true)
            .with_base_uri(base.as_str())
            .with_retriever(Beside { base: base.clone(), id })
            .build(schema);
        match validator {
            Ok(validator) => Ok(Box::new(Self { validator })),
            Err(error) => Err(document.problem(
                &format!("{pointer}{}", error.instance_path()),
                &format!("this is no valid JSON Schema: {error}"),
            )),
        }
    }
}

/// Finds the files that `$ref` names.
struct Beside {
    base: Url,
    /// A schema that calls itself `https://example.org/order.json` means the file beside it by `address.json`.
    id: Option<Url>,
}

impl Beside {
    fn path(&self, uri: &str) -> Option<PathBuf> {
        let url = Url::parse(uri).ok()?;
        let beside = self.id.as_ref().and_then(|id| self.base.join(&id.make_relative(&url)?).ok());
        beside.unwrap_or(url).to_file_path().ok()
    }
}

impl Retrieve for Beside {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let path = self.path(uri.as_str()).filter(|_| uri.scheme().as_str() == "file" || self.id.is_some());
        let path = path
            .filter(|path| path.is_file())
            .ok_or("there is no such file beside the schema, and $ref never reaches the network")?;
        Document::read(&path).and_then(|document| document.parse()).map_err(|problems| problems.summary().into())
    }
}
