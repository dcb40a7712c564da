//! SQL `CREATE TABLE`, with what the rest of its script adds to the table.

mod check;
mod script;
mod types;

use std::collections::HashMap;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use self::script::{Clause, Database, Script};
use self::types::SqlType;
use super::model::{Draft, Keys};
use super::options::Import;

/// How each option of a column starts that a note may be about. Any other word is storage or syntax.
const NOTED_OPTIONS: [&str; 7] = ["DEFAULT", "REFERENCES", "IDENTITY", "AUTO_INCREMENT", "GENERATED", "COLLATE", "AS"];
const CARRIED_OPTIONS: [&str; 7] = ["NOT NULL", "NULL", "PRIMARY KEY", "UNIQUE", "CHECK", "CONSTRAINT", "COMMENT"];

pub fn import(text: &str, import: &Import) -> Result<Draft, String> {
    let database = Database::of(text);
    let script = Script::new(text, database);
    let mut table = Table {
        draft: Draft::new("csv", Some("SQL"), import.encoding),
        database,
        enums: script.statements().filter_map(enum_type).collect(),
        columns: Vec::new(),
        keys: Vec::new(),
    };
    let mut unreadable = script.unreadable_lines.clone();
    let mut tables = Vec::new();
    for statement in script.statements() {
        let starts_with_keyword =
            matches!(&statement.0[0].token, Token::Word(word) if word.keyword != Keyword::NoKeyword);
        match subject(statement, "CREATE").map(|(name, mut rest)| (name, rest.take_bracketed())) {
            Some((name, Some(items))) if !items.is_empty() => tables.push((name.clone(), (name, items))),
            None if starts_with_keyword && statement.has_balanced_brackets() => {}
            _ => unreadable.push(statement.line()),
        }
    }
    unreadable.sort_unstable();
    unreadable.dedup();
    let unreadable = unreadable.iter().take(20).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let unreadable =
        (!unreadable.is_empty()).then(|| format!("line {unreadable}: a statement cannot be read, and is passed over"));
    let (name, items) = import
        .choose("table", tables)
        .map_err(|why| unreadable.iter().fold(why, |why, note| format!("{why}; {note}")))?;

    table.add_items(&items.items());
    // Dumps add their keys afterwards.
    let is_ours = |other: &str| other.rsplit('.').zip(name.rsplit('.')).all(|(a, b)| a.eq_ignore_ascii_case(b));
    for statement in script.statements() {
        match subject(statement, "ALTER") {
            Some((altered, actions)) if is_ours(&altered) => table.alter(actions),
            _ => table.add_unique_index(statement, is_ours),
        }
    }
    table.draft.notes.extend(unreadable);
    Ok(table.finish())
}

/// The name of the table that a statement creates or alters, and what follows the name.
fn subject<'a>(mut statement: Clause<'a>, verb: &str) -> Option<(String, Clause<'a>)> {
    statement.take(verb).then_some(())?;
    while statement.take_any(&[
        "OR REPLACE",
        "GLOBAL",
        "LOCAL",
        "TEMPORARY",
        "TEMP",
        "UNLOGGED",
        "EXTERNAL",
        "TRANSIENT",
        "FOREIGN",
        "MULTISET",
        "SET",
    ]) {}
    statement.take("TABLE").then_some(())?;
    while statement.take_any(&["IF NOT EXISTS", "IF EXISTS", "ONLY"]) {}
    Some((statement.take_name()?, statement))
}

/// The name and the labels of PostgreSQL's `CREATE TYPE … AS ENUM`.
fn enum_type(mut statement: Clause<'_>) -> Option<(String, Clause<'_>)> {
    let name = statement.take("CREATE TYPE").then(|| statement.take_name())??;
    Some((type_name(&name), statement.take("AS ENUM").then(|| statement.take_bracketed())??))
}

fn type_name(qualified: &str) -> String {
    qualified.rsplit('.').next().unwrap_or_default().to_ascii_uppercase()
}

struct Key {
    names: Vec<String>,
    is_primary: bool,
    line: usize,
}

struct Table<'a> {
    draft: Draft,
    database: Database,
    enums: HashMap<String, Clause<'a>>,
    columns: Vec<Keys>,
    keys: Vec<Key>,
}

impl Table<'_> {
    fn finish(self) -> Draft {
        let Self { mut draft, columns, mut keys, database, .. } = self;
        keys.sort_by_key(|key| !key.is_primary);
        draft.profile.set("uniqueBy", keys.first().map(|key| key.names.clone()));
        for Key { names, line, .. } in keys.iter().filter(|key| key.names != keys[0].names) {
            draft.note(
                *line,
                format_args!("a profile has one uniqueBy, so UNIQUE ({}) is not carried over", names.join(", ")),
            );
        }
        if database == Database::Postgres && columns.iter().any(|column| column.text("type") == "boolean") {
            draft.notes.push("booleans are assumed to be t and f, as COPY writes them; see their format".to_owned());
        }
        draft.profile.set("columns", columns);
        draft
    }

    fn column(&mut self, name: &str) -> Option<&mut Keys> {
        self.columns.iter_mut().find(|column| column.text("name").eq_ignore_ascii_case(name))
    }

    fn set(&mut self, name: &str, key: &str, value: impl Into<serde_json::Value>) {
        if let Some(column) = self.column(name) {
            column.set(key, value);
        }
    }

    fn not_carried(&mut self, clause: Clause<'_>) {
        self.draft.note(clause.line(), format_args!("{clause} is not carried over"));
    }

    /// Columns first, as an option or a constraint may name a later one.
    fn add_items(&mut self, items: &[Clause<'_>]) {
        let (mut definitions, mut constraints) = (Vec::new(), Vec::new());
        for &item in items {
            if self.is_constraint(item) { constraints.push(item) } else { definitions.extend(self.add_column(item)) }
        }
        definitions.into_iter().for_each(|(name, options)| self.add_options(&name, options));
        constraints.into_iter().for_each(|constraint| self.add_constraint(constraint));
    }

    fn is_constraint(&mut self, mut item: Clause<'_>) -> bool {
        let starts = [
            "CONSTRAINT",
            "PRIMARY KEY",
            "UNIQUE",
            "FOREIGN KEY",
            "CHECK",
            "DEFAULT",
            "EXCLUDE",
            "LIKE",
            "PERIOD FOR",
            "SUPPLEMENTAL LOG",
        ];
        // `KEY name (column)` is an index, and `key varchar(8)` a column.
        let is_index = item.take_any(&["KEY", "INDEX", "FULLTEXT", "SPATIAL"]).then(|| {
            item.take_first_bracketed()
                .and_then(|mut list| list.take_name())
                .is_some_and(|name| self.column(&name).is_some())
        });
        is_index.unwrap_or_else(|| item.take_any(&starts))
    }

    /// Returns the column's name and its options.
    fn add_column<'c>(&mut self, definition: Clause<'c>) -> Option<(String, Clause<'c>)> {
        let mut rest = definition;
        let Some(name) = rest.take_name() else {
            self.not_carried(definition);
            return None;
        };
        let start = rest;
        while !rest.is_empty() && !starts_option(rest) {
            rest.skip();
        }
        let spelled = rest.taken_since(start);
        let described =
            self.sql_type(spelled).and_then(|sql_type| sql_type.describe(Keys::named(&name), self.database));
        if described.is_none() && !spelled.is_empty() {
            self.draft
                .note(definition.line(), format_args!("the type {spelled} is not carried over, so {name} is any text"));
        }
        self.columns.push(described.unwrap_or_else(|| Keys::named(&name)));
        Some((name, rest))
    }

    /// `None` for an array.
    fn sql_type<'c>(&'c self, mut spelled: Clause<'c>) -> Option<SqlType<'c>> {
        let has = |word: &str| spelled.0.iter().any(|token| token.token.to_string().eq_ignore_ascii_case(word));
        let (is_array, is_unsigned) = (has("[") || has("ARRAY"), has("UNSIGNED"));
        let name = type_name(&spelled.take_name().filter(|_| !is_array)?);
        let (name, arguments) = match self.enums.get(&name) {
            Some(labels) => ("ENUM".to_owned(), Some(*labels)),
            None => (name, spelled.take_first_bracketed()),
        };
        Some(SqlType { name, arguments: arguments.map(Clause::items).unwrap_or_default(), is_unsigned })
    }

    fn add_options(&mut self, name: &str, mut rest: Clause<'_>) {
        while !rest.is_empty() {
            let start = rest;
            if rest.take("NOT NULL") {
                self.set(name, "required", true);
            } else if rest.take_any(&["PRIMARY KEY", "UNIQUE"]) {
                self.add_key(vec![name.to_owned()], start.starts_with("PRIMARY"), start.line());
            } else if rest.take("CHECK") {
                if !rest.take_first_bracketed().is_some_and(|condition| self.add_check(condition)) {
                    self.not_carried(rest.taken_since(start));
                }
            } else if rest.take("COMMENT") {
                if let Some(Token::SingleQuotedString(text)) = rest.0.first().map(|token| &token.token) {
                    self.set(name, "description", text.as_str());
                }
            } else if rest.take("CONSTRAINT") {
                rest.skip();
            } else if rest.take_any(&NOTED_OPTIONS) {
                // These words start options too, but here they belong to this one.
                while rest.take_any(&["NULL", "ALWAYS", "BY DEFAULT", "AS", "IDENTITY"]) {}
                while !rest.is_empty() && !starts_option(rest) {
                    rest.skip();
                }
                self.not_carried(rest.taken_since(start));
            } else {
                rest.skip();
            }
        }
    }

    fn add_constraint(&mut self, constraint: Clause<'_>) {
        let mut rest = constraint;
        if rest.take("CONSTRAINT") {
            rest.skip();
        }
        let is_primary = rest.starts_with("PRIMARY");
        let is_carried = if rest.take_any(&["PRIMARY KEY", "UNIQUE"]) {
            self.add_listed_key(&mut rest, is_primary)
        } else {
            rest.take("CHECK") && rest.take_first_bracketed().is_some_and(|condition| self.add_check(condition))
        };
        if !is_carried {
            self.not_carried(constraint);
        }
    }

    /// Returns whether the brackets that follow list nothing but columns.
    fn add_listed_key(&mut self, rest: &mut Clause<'_>, is_primary: bool) -> bool {
        let (line, items) = (rest.line(), rest.take_first_bracketed().map(Clause::items).unwrap_or_default());
        let column = |mut item: Clause<'_>| {
            item.take_name().filter(|name| self.column(name).is_some() && item.take_bracketed().is_none())
        };
        let names = items.into_iter().map(column).collect::<Option<Vec<_>>>().filter(|names| !names.is_empty());
        names.map(|names| self.add_key(names, is_primary, line)).is_some()
    }

    fn add_key(&mut self, mut names: Vec<String>, is_primary: bool, line: usize) {
        for name in &mut names {
            if let Some(column) = self.column(name) {
                column.set("required", is_primary.then_some(true));
                *name = column.text("name").to_owned();
            }
        }
        self.keys.push(Key { names, is_primary, line });
    }

    fn alter(&mut self, actions: Clause<'_>) {
        for action in actions.items() {
            let mut rest = action;
            rest.take_any(&["WITH CHECK", "WITH NOCHECK"]);
            if rest.take_any(&["ADD COLUMN IF NOT EXISTS", "ADD COLUMN", "ADD"]) {
                self.add_items(&rest.take_bracketed().unwrap_or(rest).items());
            } else if rest.take_any(&["MODIFY COLUMN", "MODIFY", "ALTER COLUMN"]) {
                for mut item in rest.take_bracketed().unwrap_or(rest).items() {
                    match item.take_name() {
                        Some(name) if item.take_any(&["NOT NULL", "SET NOT NULL"]) => self.set(&name, "required", true),
                        Some(name) if item.starts_with("CONSTRAINT") => self.add_options(&name, item),
                        _ => self.not_carried(action),
                    }
                }
            } else if !rest.take_any(&["OWNER TO", "CHECK CONSTRAINT"]) {
                self.not_carried(action);
            }
        }
    }

    fn add_unique_index(&mut self, statement: Clause<'_>, is_ours: impl Fn(&str) -> bool) {
        let mut rest = statement;
        if !rest.take("CREATE UNIQUE") {
            return;
        }
        while !rest.is_empty() && !rest.take_any(&["ON ONLY", "ON"]) {
            rest.skip();
        }
        let is_partial = (0..rest.0.len()).any(|at| Clause(&rest.0[at..]).starts_with("WHERE"));
        if rest.take_name().is_some_and(|table| is_ours(&table))
            && (is_partial || !self.add_listed_key(&mut rest, false))
        {
            self.not_carried(statement);
        }
    }
}

fn starts_option(mut rest: Clause<'_>) -> bool {
    rest.take_any(&NOTED_OPTIONS) || rest.take_any(&CARRIED_OPTIONS)
}
