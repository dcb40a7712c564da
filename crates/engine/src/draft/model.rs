//! A draft as it is built up, and as it is printed.

use std::fmt::{self, Display};

use serde_json::{Map, Value};

use crate::format::encoding::Encoding;
use crate::profile::Profile;

/// The keys of a profile or a column, in the order in which they are printed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Keys(pub(super) Map<String, Value>);

impl Keys {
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

    /// A value of this column as a layout writes it. A whole number is bare if JSON keeps it exact.
    pub(super) fn literal(&self, text: &str) -> Value {
        text.parse::<i64>().ok().filter(|_| self.is_number()).map_or_else(|| text.into(), Value::from)
    }
}

impl From<Keys> for Value {
    fn from(keys: Keys) -> Self {
        Self::Object(keys.0)
    }
}

/// A proposed profile. It prints as JSON.
#[derive(Debug)]
pub struct Draft {
    pub(super) profile: Keys,
    /// What a person should check before using it.
    pub notes: Vec<String>,
}

impl Draft {
    pub(super) fn new(format: &str, language: Option<&str>, encoding: Option<Encoding>) -> Self {
        let profile = Keys::default().with("format", format).with("version", 1).with("sourceLanguage", language);
        Self { profile: profile.with("encoding", encoding.map(|encoding| encoding.to_string())), notes: Vec::new() }
    }

    pub(super) fn note(&mut self, line: usize, note: impl Display) {
        self.notes.push(at_line(line, note));
    }

    /// Nothing is printed that would not load.
    pub(super) fn compile(&self) -> Result<Profile, String> {
        Profile::from_text("draft", &self.to_string())
            .map_err(|problems| format!("no profile can say this: {problems}"))
    }
}

/// One column a line.
impl Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn spelled(value: &Value, indent: usize) -> String {
            let is_tall = |value: &Value| value.get(0).is_some_and(|first| first.get("name").is_some());
            let inner = |value| spelled(value, indent + 2);
            let (items, [open, close], tall): (Vec<_>, _, _) = match value {
                Value::Array(items) => (items.iter().map(inner).collect(), ["[", "]"], is_tall(value)),
                Value::Object(keys) => {
                    let members =
                        keys.iter().map(|(key, value)| format!("{}: {}", Value::from(key.as_str()), inner(value)));
                    (members.collect(), ["{ ", " }"], keys.values().any(is_tall))
                }
                scalar => return scalar.to_string(),
            };
            if !tall {
                return format!("{open}{}{close}", items.join(", "));
            }
            let margin = format!("\n{:indent$}", "");
            format!("{}{margin}  {}{margin}{}", open.trim(), items.join(&format!(",{margin}  ")), close.trim())
        }
        writeln!(f, "{}", spelled(&self.profile.clone().into(), 0))
    }
}

pub(super) fn at_line(line: usize, message: impl Display) -> String {
    format!("line {line}: {message}")
}
