//! SQL `CREATE TABLE`, with what the rest of its script adds to the table.

mod check;
mod script;
mod types;

use std::collections::HashMap;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use self::script::{Clause, Script, Vendor};
use self::types::SqlType;
use super::model::{Draft, JsonObject};
use super::options::Import;

/// The first words of column options that a draft cannot express, and so names in a note. Words that are in
/// neither list only concern storage or syntax.
const NOTED_OPTIONS: [&str; 7] = ["DEFAULT", "REFERENCES", "IDENTITY", "AUTO_INCREMENT", "GENERATED", "COLLATE", "AS"];
const CARRIED_OPTIONS: [&str; 7] = ["NOT NULL", "NULL", "PRIMARY KEY", "UNIQUE", "CHECK", "CONSTRAINT", "COMMENT"];

pub fn import(text: &str, import: &Import) -> Result<Draft, String> {
    let vendor = Vendor::of(text);
    let script = Script::new(text, vendor);
    let mut table = TableBuilder {
        draft: Draft::new("csv", Some("SQL"), import.encoding),
        vendor,
        enums: script.statements().filter_map(enum_type).collect(),
        columns: Vec::new(),
        keys: Vec::new(),
    };
    let mut unreadable = script.unreadable_lines.clone();
    let mut tables = Vec::new();
    for statement in script.statements() {
        let starts_with_keyword =
            matches!(&statement.0[0].token, Token::Word(word) if word.keyword != Keyword::NoKeyword);
        match statement_table(statement, "CREATE").map(|(name, mut rest)| (name, rest.take_bracketed())) {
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
    let (name, items) = import.choose("table", tables).map_err(|why| match &unreadable {
        Some(note) => format!("{why}; {note}"),
        None => why,
    })?;

    table.add_items(&items.items());
    // Database dumps add keys in later statements, with ALTER TABLE or CREATE UNIQUE INDEX.
    let is_chosen_table = |other: &str| other.rsplit('.').zip(name.rsplit('.')).all(|(a, b)| a.eq_ignore_ascii_case(b));
    for statement in script.statements() {
        match statement_table(statement, "ALTER") {
            Some((altered, actions)) if is_chosen_table(&altered) => table.alter(actions),
            _ => table.add_unique_index(statement, is_chosen_table),
        }
    }
    table.draft.notes.extend(unreadable);
    Ok(table.finish())
}

/// The name of the table that a statement creates or alters, and what follows the name.
fn statement_table<'a>(mut statement: Clause<'a>, verb: &str) -> Option<(String, Clause<'a>)> {
    if !statement.take(verb) {
        return None;
    }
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
    if !statement.take("TABLE") {
        return None;
    }
    while statement.take_any(&["IF NOT EXISTS", "IF EXISTS", "ONLY"]) {}
    Some((statement.take_name()?, statement))
}

/// The name and the labels of PostgreSQL's `CREATE TYPE … AS ENUM`.
fn enum_type(mut statement: Clause<'_>) -> Option<(String, Clause<'_>)> {
    if !statement.take("CREATE TYPE") {
        return None;
    }
    let name = statement.take_name()?;
    if !statement.take("AS ENUM") {
        return None;
    }
    Some((type_name(&name), statement.take_bracketed()?))
}

fn type_name(qualified: &str) -> String {
    qualified.rsplit('.').next().unwrap_or_default().to_ascii_uppercase()
}

struct UniqueConstraint {
    names: Vec<String>,
    is_primary: bool,
    line: usize,
}

struct TableBuilder<'a> {
    draft: Draft,
    vendor: Vendor,
    enums: HashMap<String, Clause<'a>>,
    columns: Vec<JsonObject>,
    keys: Vec<UniqueConstraint>,
}

impl TableBuilder<'_> {
    fn finish(self) -> Draft {
        let Self { mut draft, columns, mut keys, vendor, .. } = self;
        keys.sort_by_key(|key| !key.is_primary);
        draft.profile.set("uniqueBy", keys.first().map(|key| key.names.clone()));
        for UniqueConstraint { names, line, .. } in keys.iter().filter(|key| key.names != keys[0].names) {
            draft.note(
                *line,
                format_args!("a profile has one uniqueBy, so UNIQUE ({}) is not carried over", names.join(", ")),
            );
        }
        if vendor == Vendor::Postgres && columns.iter().any(|column| column.text("type") == "boolean") {
            draft.notes.push("booleans are assumed to be t and f, as COPY writes them; see their format".to_owned());
        }
        draft.profile.set("columns", columns);
        draft
    }

    fn column(&mut self, name: &str) -> Option<&mut JsonObject> {
        self.columns.iter_mut().find(|column| column.text("name").eq_ignore_ascii_case(name))
    }

    fn set(&mut self, name: &str, key: &str, value: impl Into<serde_json::Value>) {
        if let Some(column) = self.column(name) {
            column.set(key, value);
        }
    }

    fn note_not_carried(&mut self, clause: Clause<'_>) {
        self.draft.note(clause.line(), format_args!("{clause} is not carried over"));
    }

    /// Adds all columns first, because an option or a constraint may name a column that is defined later.
    fn add_items(&mut self, items: &[Clause<'_>]) {
        let mut definitions = Vec::new();
        let mut constraints = Vec::new();
        for &item in items {
            if self.is_constraint(item) { constraints.push(item) } else { definitions.extend(self.add_column(item)) }
        }
        for (name, options) in definitions {
            self.add_options(&name, options);
        }
        for constraint in constraints {
            self.add_constraint(constraint);
        }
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
        if item.take_any(&["KEY", "INDEX", "FULLTEXT", "SPATIAL"]) {
            item.take_first_bracketed()
                .and_then(|mut list| list.take_name())
                .is_some_and(|name| self.column(&name).is_some())
        } else {
            item.take_any(&starts)
        }
    }

    /// Returns the column's name and its options.
    fn add_column<'c>(&mut self, definition: Clause<'c>) -> Option<(String, Clause<'c>)> {
        let mut rest = definition;
        let Some(name) = rest.take_name() else {
            self.note_not_carried(definition);
            return None;
        };
        let start = rest;
        while !rest.is_empty() && !starts_option(rest) {
            rest.skip();
        }
        let type_clause = rest.taken_since(start);
        let typed_column = self
            .sql_type(type_clause)
            .and_then(|sql_type| sql_type.add_rules_to(JsonObject::named(&name), self.vendor));
        if typed_column.is_none() && !type_clause.is_empty() {
            self.draft.note(
                definition.line(),
                format_args!("the type {type_clause} is not carried over, so {name} is any text"),
            );
        }
        self.columns.push(typed_column.unwrap_or_else(|| JsonObject::named(&name)));
        Some((name, rest))
    }

    /// Returns `None` for an array type.
    fn sql_type<'c>(&'c self, mut type_clause: Clause<'c>) -> Option<SqlType<'c>> {
        let has = |word: &str| type_clause.0.iter().any(|token| token.token.to_string().eq_ignore_ascii_case(word));
        let is_array = has("[") || has("ARRAY");
        let is_unsigned = has("UNSIGNED");
        let name = type_name(&type_clause.take_name().filter(|_| !is_array)?);
        let (name, arguments) = match self.enums.get(&name) {
            Some(labels) => ("ENUM".to_owned(), Some(*labels)),
            None => (name, type_clause.take_first_bracketed()),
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
                    self.note_not_carried(rest.taken_since(start));
                }
            } else if rest.take("COMMENT") {
                if let Some(Token::SingleQuotedString(text)) = rest.0.first().map(|token| &token.token) {
                    self.set(name, "description", text.as_str());
                }
            } else if rest.take("CONSTRAINT") {
                rest.skip();
            } else if rest.take_any(&NOTED_OPTIONS) {
                // These words can start an option, but here they continue the current one, as in `DEFAULT NULL`.
                while rest.take_any(&["NULL", "ALWAYS", "BY DEFAULT", "AS", "IDENTITY"]) {}
                while !rest.is_empty() && !starts_option(rest) {
                    rest.skip();
                }
                self.note_not_carried(rest.taken_since(start));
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
            self.note_not_carried(constraint);
        }
    }

    /// Adds a key on the columns in the next brackets. Returns false if the brackets hold anything but column names.
    fn add_listed_key(&mut self, rest: &mut Clause<'_>, is_primary: bool) -> bool {
        let line = rest.line();
        let items = rest.take_first_bracketed().map(Clause::items).unwrap_or_default();
        let column = |mut item: Clause<'_>| {
            item.take_name().filter(|name| self.column(name).is_some() && item.take_bracketed().is_none())
        };
        let names = items.into_iter().map(column).collect::<Option<Vec<_>>>().filter(|names| !names.is_empty());
        let Some(names) = names else { return false };
        self.add_key(names, is_primary, line);
        true
    }

    fn add_key(&mut self, mut names: Vec<String>, is_primary: bool, line: usize) {
        for name in &mut names {
            if let Some(column) = self.column(name) {
                column.set("required", is_primary.then_some(true));
                *name = column.text("name").to_owned();
            }
        }
        self.keys.push(UniqueConstraint { names, is_primary, line });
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
                        _ => self.note_not_carried(action),
                    }
                }
            } else if !rest.take_any(&["OWNER TO", "CHECK CONSTRAINT"]) {
                self.note_not_carried(action);
            }
        }
    }

    fn add_unique_index(&mut self, statement: Clause<'_>, is_chosen_table: impl Fn(&str) -> bool) {
        let mut rest = statement;
        if !rest.take("CREATE UNIQUE") {
            return;
        }
        while !rest.is_empty() && !rest.take_any(&["ON ONLY", "ON"]) {
            rest.skip();
        }
        let is_partial = (0..rest.0.len()).any(|at| Clause(&rest.0[at..]).starts_with("WHERE"));
        if rest.take_name().is_some_and(|table| is_chosen_table(&table))
            && (is_partial || !self.add_listed_key(&mut rest, false))
        {
            self.note_not_carried(statement);
        }
    }
}

fn starts_option(mut rest: Clause<'_>) -> bool {
    rest.take_any(&NOTED_OPTIONS) || rest.take_any(&CARRIED_OPTIONS)
}
