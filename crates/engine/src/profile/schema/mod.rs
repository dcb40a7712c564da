//! JSON Schemas as profiles. Formats are asserted, and `$ref` reaches files but never the network.

mod formats;
mod keywords;
mod outline;
pub mod screen;
mod sensitive;

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use jsonschema::{Draft, PatternOptions, Retrieve, Uri, Validator};
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use self::screen::{FallbackValidators, JsonScreen};
use super::document::Document;
use super::formats::Format;
use super::problem::{Problems, nearest};
use super::specification::ColumnSpecification;
use crate::format::json::{Metered, SchemaCost};
use crate::report::escape::segment;

const FORMATS: [&str; 7] = ["csv", "fixed-width", "json", "jsonl", "excel", "set", "any"];

/// Keys that show a file to be meant as one of our own profiles.
const PROFILE_KEYS: [&str; 8] =
    ["columns", "records", "members", "header", "delimiter", "recordLength", "schema", "fields"];

/// A schema needs one of these at its top to refuse anything.
const ASSERTING_KEYS: &str = "$ref $dynamicRef $recursiveRef allOf anyOf oneOf not if type enum const \
    properties required additionalProperties patternProperties propertyNames unevaluatedProperties minProperties \
    maxProperties dependentRequired dependentSchemas dependencies items prefixItems unevaluatedItems contains minItems \
    maxItems uniqueItems pattern minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf";

pub struct Schema {
    pub validator: Validator<Metered>,
    pub screen: JsonScreen,
    pub cost: SchemaCost,
    pub facts: SchemaFacts,
    pub source: Value,
    /// The pointer to the array whose items the schema is for, if it is not for the whole document.
    pub records: Option<String>,
}

/// Facts about a schema and the files that it refers to, which the compiled validator does not expose.
#[derive(Default)]
pub struct SchemaFacts {
    bytes: usize,
    /// The formats that it uses and that only a later draft defines.
    newer_formats: BTreeSet<String>,
    pub has_sensitive: bool,
    /// The names of the properties that it marks as sensitive, wherever it does.
    pub sensitive_keys: HashSet<String>,
    /// Whether it has OpenAPI's `"nullable": true`, which means nothing in JSON Schema.
    pub has_nullable: bool,
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Schema")
    }
}

/// Whether `value` is a JSON Schema with no profile around it. A schema ignores unknown keys, so a mistyped
/// profile would pass for a schema that accepts everything. That case is an error.
pub fn is_bare(value: &Value) -> Result<bool, String> {
    let has = |keys: &[&str]| keys.iter().any(|key| value.get(key).is_some());
    let format = value.get("format").map(|format| format.as_str().unwrap_or_default());
    let declared = value.get("$schema").and_then(Value::as_str).is_some_and(|draft| draft.contains("json-schema.org"));
    let is_schema_format = |format| jsonschema::options().is_known_format(Draft::Draft202012, format);
    let asserts = ASSERTING_KEYS.split(' ').any(|key| value.get(key).is_some());
    match format {
        _ if value["format"].is_array() => Ok(false),
        Some(format) if format.parse::<Format>().is_ok() => Ok(false),
        Some(format) if has(&PROFILE_KEYS) || !is_schema_format(format) => {
            let near = nearest(format, FORMATS).map(|near| format!("; did you mean \"{near}\"?"));
            Err(format!("the format is one of {}{}", FORMATS.join(", "), near.unwrap_or_default()))
        }
        None if has(&["fields"]) => {
            Err("this looks like a Table Schema; `intaked profile import` makes a profile of it".into())
        }
        None if has(&PROFILE_KEYS) => Err(format!("a profile needs a \"format\": one of {}", FORMATS.join(", "))),
        _ if value.is_boolean() || asserts || format.is_some() || declared && !has(&["version"]) => Ok(true),
        _ => Err("this is no profile, as it has no \"format\", and as a JSON Schema it would accept everything".into()),
    }
}

impl Schema {
    /// The `schema` of a JSON or JSON Lines profile.
    pub fn of_profile(schema: Option<&Value>, profile: &Document) -> Result<Box<Self>, Problems> {
        match schema {
            None => Err(profile.problem("/format", "a JSON profile needs a schema: an object, or the path of one")),
            Some(Value::String(path)) => {
                let document = profile.read_beside(path)?;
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
        let resolver = RefResolver { base: base.clone(), id, profile: document.clone(), read: Arc::default() };
        let build = |newer_formats: &BTreeSet<String>| {
            let options = || {
                resolver.read.lock().clear();
                let options = jsonschema::options_for::<Metered>()
                    .should_validate_formats(true)
                    .with_base_uri(base.as_str())
                    .with_retriever(resolver.clone())
                    .with_keyword("sensitive", keywords::sensitive);
                newer_formats.iter().fold(options, |options, name| options.with_format(name, formats::check(name)))
            };
            let linear = options().with_pattern_options(PatternOptions::regex()).build(schema);
            let backtracks = linear.is_err();
            let built = linear.or_else(|_| options().with_keyword("pattern", keywords::bounded_pattern).build(schema));
            built.map(|validator| (validator, backtracks)).map_err(|error| {
                let pointer = format!("{pointer}{}", error.instance_path());
                document.problem(&pointer, &format!("this is no valid JSON Schema: {error}"))
            })
        };
        let (mut validator, backtracks) = build(&BTreeSet::new())?;
        let draft = validator.draft();
        let mut facts = SchemaFacts::default();
        let mut problems = facts.inspect(schema, document, pointer, draft);
        for (document, schema) in &*resolver.read.lock() {
            problems.add(facts.inspect(schema, document, "", draft));
        }
        if !facts.newer_formats.is_empty() {
            validator = build(&facts.newer_formats)?.0;
        }
        let cost = SchemaCost { bytes: facts.bytes, backtracks };
        let screen =
            JsonScreen::new(schema, FallbackValidators { draft, newer_formats: facts.newer_formats.clone(), cost });
        problems.or(Box::new(Self { validator, screen, cost, facts, source: schema.clone(), records: None }))
    }

    pub fn outline(&self) -> Vec<ColumnSpecification> {
        outline::of_schema(&self.source)
    }
}

impl SchemaFacts {
    /// Gathers the facts from one of the schema's files, and reports keywords that would not work as intended.
    fn inspect(&mut self, root: &Value, document: &Document, pointer: &str, draft: Draft) -> Problems {
        self.bytes += document.text.len();
        let draft = draft.detect(root);
        let mut problems = Problems::default();
        each_subschema(root, pointer, &mut |schema, pointer| {
            let mut refuse = |key, message: &str| problems.add(document.problem(&format!("{pointer}/{key}"), message));
            self.has_sensitive |= schema["sensitive"] == true;
            self.has_nullable |= schema["nullable"] == true;
            self.sensitive_keys.extend(sensitive::marked_keys(schema, root).cloned());
            if schema.get("sensitive").is_some_and(|flag| !flag.is_boolean() && !flag.is_object()) {
                refuse("sensitive", "sensitive is true or false");
            } else if schema["sensitive"] == true && schema["$ref"].is_string() && draft <= Draft::Draft7 {
                refuse(
                    "sensitive",
                    "this draft ignores every key beside $ref; put sensitive where $ref leads, or use allOf",
                );
            }
            match schema["format"].as_str().map(|name| (name, formats::is_newer_than(draft, name))) {
                Some((name, Ok(true))) => _ = self.newer_formats.insert(name.to_owned()),
                Some((_, Err(message))) => refuse("format", &message),
                _ => {}
            }
        });
        problems
    }
}

/// Calls `visit` with each object in `schema` that may be a schema, and with its pointer.
fn each_subschema(schema: &Value, pointer: &str, visit: &mut impl FnMut(&Value, &str)) {
    const HOLD_DATA: [&str; 5] = ["const", "default", "enum", "example", "examples"];
    const HOLD_NAMES: [&str; 6] =
        ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];
    let Some(keywords) = schema.as_object() else { return };
    visit(schema, pointer);
    let holds_schemas = |keyword: &str| !HOLD_DATA.contains(&keyword) && !keyword.starts_with("x-");
    for (keyword, value) in keywords.iter().filter(|(keyword, _)| holds_schemas(keyword)) {
        let pointer = format!("{pointer}/{}", segment(keyword));
        let children: Vec<_> = match value {
            Value::Array(list) => list.iter().enumerate().map(|(index, child)| (format!("/{index}"), child)).collect(),
            Value::Object(named) if HOLD_NAMES.contains(&keyword.as_str()) => {
                named.iter().map(|(name, child)| (format!("/{}", segment(name)), child)).collect()
            }
            _ => vec![(String::new(), value)],
        };
        for (step, child) in children {
            each_subschema(child, &format!("{pointer}{step}"), visit);
        }
    }
}

/// Finds the files that `$ref` names.
#[derive(Clone)]
struct RefResolver {
    base: Url,
    /// The schema's `$id`. If that is `https://example.org/order.json`, a `$ref` to `address.json` still means
    /// the file in the schema's folder.
    id: Option<Url>,
    profile: Document,
    /// Each file that was read, and its schema.
    read: Arc<Mutex<Vec<(Document, Value)>>>,
}

impl RefResolver {
    fn path(&self, uri: &str) -> Option<PathBuf> {
        let url = Url::parse(uri).ok()?;
        let beside = self.id.as_ref().and_then(|id| self.base.join(&id.make_relative(&url)?).ok());
        beside.unwrap_or(url).to_file_path().ok()
    }
}

impl Retrieve for RefResolver {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        let path = self.path(uri.as_str()).filter(|_| uri.scheme().as_str() == "file" || self.id.is_some());
        let (path, bytes) = path
            .and_then(|path| self.profile.resources.read_named(&path).ok().map(|bytes| (path, bytes)))
            .ok_or("there is no such file beside the schema, and $ref never reaches the network")?;
        let document = Document::new(&path, &bytes, &self.profile.resources).map_err(|problems| problems.summary())?;
        let schema: Value = document.parse().map_err(|problems| problems.summary())?;
        self.read.lock().push((document, schema.clone()));
        Ok(schema)
    }
}
