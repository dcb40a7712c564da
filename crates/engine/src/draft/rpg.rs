//! Free-form RPG data structures: `dcl-ds` … `end-ds`.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::layout::{self, FieldFormat, count};
use super::model::{Draft, JsonObject, at_line};
use super::options::Import;
use crate::format::MAX_COLUMNS;
use crate::format::stored::Storage;

/// The words up to a semicolon, each with the arguments in its brackets.
#[derive(Debug)]
struct Statement {
    line: usize,
    words: Vec<(String, Vec<String>)>,
}

impl Statement {
    fn starts_with(&self, word: &str) -> bool {
        self.words.first().is_some_and(|(first, _)| first.eq_ignore_ascii_case(word))
    }

    fn name(&self) -> &str {
        self.words.get(1).map_or("", |(name, _)| name)
    }
}

fn statements(text: &str) -> Vec<Statement> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?mi)//.*|^\*\*free|^.{5}[ a-z]\*[^n].*|;|'[^'\n]*'|([\w*%#@$./-]+)(?:\s*\(((?:'[^'\n]*'|\([^()]*\)|[^'()])*)\))?").expect("the pattern is valid")
    });
    let mut statements = Vec::new();
    let mut words = Vec::new();
    let mut line = 1;
    let mut counted_to = 0;
    for found in WORD.captures_iter(text) {
        if let Some(word) = found.get(1) {
            if words.is_empty() {
                line += text[counted_to..word.start()].matches('\n').count();
                counted_to = word.start();
            }
            let arguments = found
                .get(2)
                .into_iter()
                .flat_map(|all| all.as_str().split(':'))
                .map(|one| one.trim().to_ascii_lowercase());
            words.push((word.as_str().to_owned(), arguments.collect()));
        } else if &found[0] == ";" {
            statements.push(Statement { line, words: std::mem::take(&mut words) });
        }
    }
    statements
}

/// The length of the prefix that a `varchar` stores its length in (0 for other types), and the field's format.
/// `None` if the type is unknown.
fn shape(type_name: &str, arguments: &[String]) -> Result<Option<(usize, FieldFormat)>, String> {
    let argument = |index: usize| arguments.get(index).map_or("", String::as_str);
    let number = |storage| {
        FieldFormat::number(
            storage,
            count(argument(0))?,
            arguments.get(1).map_or(Ok(0), |places| count(places))? as i64,
            true,
        )
    };
    let temporal = |type_name| {
        let (format, separator) = argument(0).split_at_checked(4).unwrap_or((argument(0), ""));
        let separator = match separator {
            "" => None,
            "&" => Some(" "),
            other => Some(other),
        };
        FieldFormat::temporal(type_name, format, separator)
    };
    let shape = match type_name {
        "char" => FieldFormat::text(count(argument(0))?),
        "varchar" => {
            let length = count(argument(0))?;
            return Ok(Some((if argument(1) == "4" || length > 65_535 { 4 } else { 2 }, FieldFormat::text(length))));
        }
        "packed" => number(Storage::Packed)?,
        "zoned" => number(Storage::Zoned)?,
        "bindec" => number(Storage::Binary)?,
        "int" | "uns" => {
            let length = match argument(0) {
                "3" => 1,
                "5" => 2,
                "10" => 4,
                "20" => 8,
                _ => return Err("an integer has 3, 5, 10 or 20 digits".into()),
            };
            FieldFormat { length, ..FieldFormat::number(Storage::Binary, 1, 0, type_name == "int")? }
        }
        "ind" => FieldFormat {
            length: 1,
            keys: JsonObject::default().with("type", "boolean").with("format", vec!["1", "0"]),
        },
        "date" | "time" => temporal(type_name)?,
        "timestamp" if matches!(argument(0), "" | "6") => FieldFormat::temporal("datetime", "", None)?,
        "float" => FieldFormat::unchecked(count(argument(0))?),
        "graph" | "ucs2" => FieldFormat::unchecked(2 * count(argument(0))?),
        _ => return Ok(None),
    };
    Ok(Some((0, shape)))
}

#[derive(Default)]
struct Structure {
    columns: Vec<JsonObject>,
    /// The fields so far by their name in lower case, for `like`.
    shapes: HashMap<String, (usize, FieldFormat)>,
    occupied: Vec<std::ops::Range<usize>>,
    end: usize,
    /// The formats that `ctl-opt` gives dates and times, by their type.
    formats: HashMap<String, Vec<String>>,
    notes: Vec<String>,
}

impl Structure {
    fn add(&mut self, statement: &Statement) -> Result<(), String> {
        let mut words = statement.words.iter().skip(usize::from(statement.starts_with("dcl-subf")));
        let name = words.next().map_or("", |(name, _)| name);
        let mut found = None;
        let mut start = self.end;
        let mut times = None;
        let mut overlays = false;
        for (word, arguments) in words {
            let word = word.to_ascii_lowercase();
            let first = arguments.first().map_or("", String::as_str);
            match word.as_str() {
                "pos" => start = count(first)?.checked_sub(1).ok_or("positions start at 1")?,
                "dim" => times = Some(count(first)?),
                "like" if arguments.len() == 1 => {
                    found = Some(
                        self.shapes
                            .get(first)
                            .cloned()
                            .ok_or_else(|| format!("{first} is not defined above in this file"))?,
                    )
                }
                "inz" | "ccsid" | "nullind" | "ascend" | "descend" => {
                    self.notes.push(at_line(statement.line, format_args!("{word} is not carried over")))
                }
                "overlay" | "samepos" => overlays = true,
                _ => {
                    let arguments = self.formats.get(&word).filter(|_| arguments.is_empty()).unwrap_or(arguments);
                    let unknown_type =
                        || format!("{word} cannot be laid out from this file, and would shift positions");
                    found = Some(shape(&word, arguments)?.ok_or_else(unknown_type)?);
                }
            }
        }
        let (prefix_length, shape) = found.ok_or_else(|| format!("{name} has no data type"))?;
        self.shapes.insert(name.to_ascii_lowercase(), (prefix_length, shape.clone()));
        let span = start..start + (prefix_length + shape.length) * times.unwrap_or(1);
        if overlays || self.occupied.iter().any(|other| other.start < span.end && span.start < other.end) {
            self.notes.push(at_line(
                statement.line,
                format_args!("{name} overlays other fields, and only the first definition is read"),
            ));
            return Ok(());
        }
        let note = if prefix_length > 0 {
            Some("varies in length: its count is a column of its own, and doesn't cut the text")
        } else {
            shape.is_unchecked().then_some("is a floating-point or double-byte field, and is left unchecked")
        };
        self.notes.extend(note.map(|note| at_line(statement.line, format_args!("{name} {note}"))));
        if self.columns.len() + times.unwrap_or(1) > MAX_COLUMNS {
            return Err("the record has more than the limit of 16,384 columns".into());
        }
        for number in 1..=times.unwrap_or(1) {
            let column = times.map_or(name.to_owned(), |_| format!("{name}_{number}"));
            if !name.eq_ignore_ascii_case("*n") {
                if prefix_length > 0 {
                    self.columns.push(
                        FieldFormat { length: prefix_length, ..FieldFormat::number(Storage::Binary, 1, 0, false)? }
                            .column(&format!("{column}_length"), start),
                    );
                }
                self.columns.push(shape.column(&column, start + prefix_length));
            }
            start += prefix_length + shape.length;
        }
        self.end = self.end.max(span.end);
        self.occupied.push(span);
        Ok(())
    }
}

pub fn import(text: &str, import: &Import) -> Result<Draft, String> {
    let all = statements(text);
    let starts = all.iter().enumerate().filter(|(_, statement)| statement.starts_with("dcl-ds"));
    let first = import
        .choose("data structure", starts.map(|(index, statement)| (statement.name().to_owned(), index)).collect())?;
    let head = &all[first];
    let mut structure = Structure::default();
    let mut length = None;
    for (word, arguments) in
        all.iter().filter(|statement| statement.starts_with("ctl-opt")).flat_map(|statement| &statement.words)
    {
        let type_name =
            [("datfmt", "date"), ("timfmt", "time")].into_iter().find(|(option, _)| word.eq_ignore_ascii_case(option));
        structure.formats.extend(type_name.map(|(_, type_name)| (type_name.to_owned(), arguments.clone())));
    }
    for standalone in all.iter().filter(|statement| statement.starts_with("dcl-s")) {
        let defined = standalone
            .words
            .get(2)
            .and_then(|(type_name, arguments)| shape(&type_name.to_ascii_lowercase(), arguments).ok()?);
        structure.shapes.extend(defined.map(|shape| (standalone.name().to_ascii_lowercase(), shape)));
    }
    for (word, arguments) in head.words.iter().skip(2) {
        match word.to_ascii_lowercase().as_str() {
            "qualified" | "template" | "inz" | "based" | "static" | "export" | "import" | "dim" => {}
            "len" => length = Some(count(&arguments.concat()).map_err(|why| at_line(head.line, why))?),
            other => {
                return Err(at_line(
                    head.line,
                    format_args!("{other} cannot be laid out from this file, and would shift positions"),
                ));
            }
        }
    }
    let last = all[first..]
        .iter()
        .position(|statement| statement.starts_with("end-ds"))
        .ok_or_else(|| at_line(head.line, "there is no end-ds"))?;
    for statement in all[first..][1..last].iter().filter(|statement| !statement.words.is_empty()) {
        let added = if statement.starts_with("dcl-ds") {
            Err("a nested data structure cannot be laid out".into())
        } else {
            structure.add(statement)
        };
        added.map_err(|why| at_line(statement.line, why))?;
    }
    let mut draft = layout::fixed_width("RPG", import, structure.columns.iter());
    draft.profile.set("recordLength", length.unwrap_or(structure.end));
    draft.profile.set("columns", structure.columns);
    draft.notes.append(&mut structure.notes);
    Ok(draft)
}
