//! Samples and layout definitions in, draft profiles out. A draft is for a person to approve:
//! whatever it could not carry over, or had to leave open, is named in its notes.

mod copybook;
mod dds;
mod infer;
mod layout;
mod rpg;
mod sql;
mod table_schema;

use std::fmt::{self, Display};
use std::path::Path;

use serde_json::{Map, Value};

pub use self::infer::infer;
use crate::format::encoding::Encoding;
use crate::format::fixed::Framing;
use crate::profile::{Profile, decode};
use crate::report::escape::listed;

/// The keys of a profile or a column, in the order in which they are printed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Keys(Map<String, Value>);

impl Keys {
    fn named(name: &str) -> Self {
        Self::default().with("name", name)
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.set(key, value);
        self
    }

    /// A value that is `None` is left out.
    fn set(&mut self, key: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => {}
            value => _ = self.0.insert(key.to_owned(), value),
        }
    }

    fn text(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    fn is_number(&self) -> bool {
        matches!(self.text("type"), "integer" | "decimal")
    }

    /// A value of this column as a layout writes it. A whole number is bare if JSON keeps it exact.
    fn literal(&self, text: &str) -> Value {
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
    profile: Keys,
    /// What a person should check before using it.
    pub notes: Vec<String>,
}

impl Draft {
    fn new(format: &str, language: Option<&str>, encoding: Option<Encoding>) -> Self {
        let profile = Keys::default().with("format", format).with("version", 1).with("sourceLanguage", language);
        Self { profile: profile.with("encoding", encoding.map(|encoding| encoding.to_string())), notes: Vec::new() }
    }

    fn note(&mut self, line: usize, note: impl Display) {
        self.notes.push(at_line(line, note));
    }

    /// Nothing is printed that would not load.
    fn compile(&self) -> Result<Profile, String> {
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

fn at_line(line: usize, message: impl Display) -> String {
    format!("line {line}: {message}")
}

/// The language of a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// A COBOL copybook.
    Copybook,
    /// The DDS of an IBM i physical file.
    Dds,
    /// A free-form RPG data structure.
    Rpg,
    /// `CREATE TABLE` statements.
    Sql,
    /// A Frictionless Table Schema or data package.
    TableSchema,
}

impl Language {
    fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "cpy" | "cob" | "cbl" | "cobol" | "copy" | "cpb" => Self::Copybook,
            "pf" | "dds" => Self::Dds,
            "rpgle" | "rpgleinc" | "rpginc" | "sqlrpgle" | "rpg" => Self::Rpg,
            "sql" | "ddl" => Self::Sql,
            "json" => Self::TableSchema,
            _ => return None,
        })
    }
}

/// What a layout cannot say about its data.
#[derive(Debug, Default)]
pub struct Import {
    /// By default, the one that the file's extension names.
    pub language: Option<Language>,
    /// The encoding of the data.
    pub encoding: Option<Encoding>,
    /// How the data's records are separated.
    pub framing: Option<Framing>,
    /// Which table, data structure, resource or 01 level.
    pub table: Option<String>,
    /// The field of a copybook that chooses among its REDEFINES.
    pub chosen_by: Option<String>,
    /// The group that each value of that field chooses.
    pub choices: Vec<(String, String)>,
}

impl Import {
    /// Drafts a profile from the layout at `path`.
    pub fn run(&self, path: &Path) -> Result<Draft, String> {
        let language =
            self.language.or_else(|| Language::of(path)).ok_or("its ending names no language; give one with --from")?;
        if self.framing.is_some() && matches!(language, Language::Sql | Language::TableSchema) {
            return Err("--framing goes with fixed-width layouts".into());
        }
        if self.chosen_by.is_some() && language != Language::Copybook {
            return Err("--chosen-by goes with copybooks".into());
        }
        let text = read(path)?;
        let draft = match language {
            Language::Copybook => copybook::import(&text, self),
            Language::Dds => dds::import(&text, path, self),
            Language::Rpg => rpg::import(&text, self),
            Language::Sql => sql::import(&text, self),
            Language::TableSchema => table_schema::import(&text, self),
        }?;
        draft.compile().map(|_| draft)
    }

    /// The one of several definitions that `--table` names.
    fn choose<T>(&self, noun: &str, mut found: Vec<(String, T)>) -> Result<T, String> {
        let names = listed(found.iter().map(|(name, _)| name));
        let is_named = |name: &str, wanted: &str| {
            name.eq_ignore_ascii_case(wanted)
                || name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(wanted))
        };
        let total = found.len();
        found.retain(|(name, _)| self.table.as_ref().is_none_or(|wanted| is_named(name, wanted)));
        match (found.pop(), found.is_empty()) {
            (Some((_, one)), true) => Ok(one),
            _ if total == 0 => Err(format!("it holds no {noun}")),
            _ => Err(format!("name one {noun} with --table: {names}")),
        }
    }
}

/// With one kind of line end.
fn read(path: &Path) -> Result<String, String> {
    let text = decode(&std::fs::read(path).map_err(|error| error.to_string())?)?;
    Ok(crate::format::lines::without_ctrl_z(&text).replace("\r\n", "\n").replace('\r', "\n"))
}
