//! A draft as it is built up, and as it is printed.

use std::fmt::{self, Display};

use serde_json::{Map, Value};

use crate::format::encoding::Encoding;
use crate::profile::Profile;

/// A profile or a column as JSON. Its members are printed in the order in which they were set.
#[derive(Clone, Debug, Default)]
pub(crate) struct JsonObject(pub(super) Map<String, Value>);

impl JsonObject {
    pub(super) fn named(name: &str) -> Self {
        Self::default().with("name", name)
    }

    pub(super) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.set(key, value);
        self
    }

    /// A value that is `None` is left out.
    pub(super) fn set(&mut self, key: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => {}
            value => _ = self.0.insert(key.to_owned(), value),
        }
    }

    pub(super) fn text(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    pub(super) fn is_number(&self) -> bool {
        matches!(self.text("type"), "integer" | "decimal")
    }

    /// Turns a value that a layout gives for this column into JSON. In a numeric column, a whole number that
    /// fits 64 bits becomes a JSON number; everything else becomes a string.
    pub(super) fn literal(&self, text: &str) -> Value {
        text.parse::<i64>().ok().filter(|_| self.is_number()).map_or_else(|| text.into(), Value::from)
    }
}

impl From<JsonObject> for Value {
    fn from(keys: JsonObject) -> Self {
        Self::Object(keys.0)
    }
}

/// A proposed profile. It prints as JSON.
#[derive(Debug)]
pub struct Draft {
    pub(super) profile: JsonObject,
    /// What a person should check before using the draft.
    pub notes: Vec<String>,
}

impl Draft {
    pub(super) fn new(format: &str, language: Option<&str>, encoding: Option<Encoding>) -> Self {
        let profile = JsonObject::default().with("format", format).with("version", 1).with("sourceLanguage", language);
        Self { profile: profile.with("encoding", encoding.map(|encoding| encoding.to_string())), notes: Vec::new() }
    }

    pub(super) fn note(&mut self, line: usize, note: impl Display) {
        self.notes.push(at_line(line, note));
    }

    /// Compiles the draft, so that no draft is printed that would fail to load.
    pub(super) fn compile(&self) -> Result<Profile, String> {
        Profile::from_text("draft", &self.to_string())
            .map_err(|problems| format!("no profile can say this: {problems}"))
    }
}

/// Prints JSON with one column on each line.
impl Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn to_json(value: &Value, indent: usize) -> String {
            let is_list_of_named = |value: &Value| {
                ["name", "match", "to"].iter().any(|key| value[0].get(key).is_some() && value[0].get("rule").is_none())
            };
            let inner = |value| to_json(value, indent + 2);
            let (items, [open, close], is_multiline): (Vec<_>, _, _) = match value {
                Value::Array(items) => (items.iter().map(inner).collect(), ["[", "]"], is_list_of_named(value)),
                Value::Object(keys) => {
                    let members =
                        keys.iter().map(|(key, value)| format!("{}: {}", Value::from(key.as_str()), inner(value)));
                    (
                        members.collect(),
                        ["{ ", " }"],
                        keys.values().any(is_list_of_named) || value["profile"].get("columns").is_some(),
                    )
                }
                scalar => return scalar.to_string(),
            };
            if !is_multiline {
                return format!("{open}{}{close}", items.join(", "));
            }
            let margin = format!("\n{:indent$}", "");
            format!("{}{margin}  {}{margin}{}", open.trim(), items.join(&format!(",{margin}  ")), close.trim())
        }
        writeln!(f, "{}", to_json(&self.profile.clone().into(), 0))
    }
}

pub(super) fn at_line(line: usize, message: impl Display) -> String {
    format!("line {line}: {message}")
}
