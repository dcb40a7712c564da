//! The DDS of IBM i physical files, with the files that their `REF` and `REFFLD` name.

use std::path::Path;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::layout::{self, FieldFormat, count};
use super::model::{Draft, JsonObject, at_line};
use super::options::{Import, read};
use crate::format::stored::Storage;

/// Limits a chain of references, so that files which refer to each other cannot loop for ever.
const MAX_REFERENCES: usize = 8;

/// Keywords that the draft carries over.
const CARRIED: [&str; 17] = [
    "REF", "REFFLD", "UNIQUE", "TEXT", "VALUES", "RANGE", "COMP", "CMP", "DATFMT", "DATSEP", "TIMFMT", "TIMSEP",
    "FLTPCN", "VARLEN", "FIFO", "LIFO", "FCFO",
];

/// A line that names something, with the keywords of the lines that follow it.
#[derive(Clone, Debug, Default)]
struct Definition {
    number: usize,
    /// `R` for the record, `K` for a key, a space for a field, and nothing above the record.
    name_type: String,
    name: String,
    is_reference: bool,
    length: String,
    data_type: String,
    places: String,
    keywords: Vec<Keyword>,
}

#[derive(Clone, Debug)]
struct Keyword {
    line: usize,
    name: String,
    arguments: Vec<String>,
}

impl Definition {
    fn arguments(&self, name: &str) -> Option<&[String]> {
        self.keywords.iter().find(|keyword| keyword.name == name).map(|keyword| &*keyword.arguments)
    }

    fn argument(&self, name: &str) -> Option<&str> {
        self.arguments(name)?.first().map(String::as_str)
    }
}

fn lines(text: &str) -> Vec<Definition> {
    static KEYWORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\w+)(?:\(((?:'[^']*'|[^')])*)\))?").expect("the pattern is valid"));
    static ARGUMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:'[^']*')+|\S+").expect("the pattern is valid"));
    let mut lines = vec![Definition::default()];
    let mut continued = String::new();
    for (number, line) in (1..).zip(text.lines()) {
        let columns = |from: usize, to: usize| line.chars().skip(from - 1).take(to + 1 - from).collect::<String>();
        let word = |from, to| columns(from, to).trim().to_ascii_uppercase();
        if columns(7, 7) == "*" || line.trim_start().starts_with("//") {
            continue;
        }
        if !word(19, 28).is_empty() {
            let length = word(30, 34);
            let data_type = word(35, 35);
            let places = word(36, 37);
            lines.push(Definition {
                number,
                name_type: columns(17, 17).to_ascii_uppercase(),
                name: word(19, 28),
                is_reference: word(29, 29) == "R",
                length,
                data_type,
                places,
                keywords: Vec::new(),
            });
        }
        continued.push_str(columns(45, 80).trim_end());
        if continued.ends_with(['+', '-']) {
            continued.pop();
            continue;
        }
        let unquoted = |text: &str| {
            text.strip_prefix('\'')
                .and_then(|text| text.strip_suffix('\''))
                .map_or_else(|| text.to_ascii_uppercase(), |text| text.replace("''", "'"))
        };
        let keywords = KEYWORD.captures_iter(&continued).map(|found| Keyword {
            line: number,
            name: found[1].to_ascii_uppercase(),
            arguments: ARGUMENT
                .find_iter(found.get(2).map_or("", |list| list.as_str()))
                .map(|one| unquoted(one.as_str()))
                .collect(),
        });
        if let Some(last) = lines.last_mut() {
            last.keywords.extend(keywords);
        }
        continued.clear();
    }
    lines
}

/// Reads the DDS source for the file `[LIBRARY/]NAME` from the folder of `path`.
fn read_referenced(path: &Path, name: &str) -> Result<Vec<Definition>, String> {
    let name = name.rsplit('/').next().unwrap_or(name);
    let folder = std::path::absolute(path)
        .and_then(|path| path.with_file_name("").read_dir())
        .map_err(|error| error.to_string())?;
    // The source's file name may continue with a dash and a description.
    let is_named = |other: &Path| {
        other
            .file_stem()
            .and_then(|stem| stem.to_str()?.split('-').next())
            .is_some_and(|stem| stem.eq_ignore_ascii_case(name))
    };
    let is_dds = |other: &Path| {
        other.extension().is_none() || super::options::Language::of(other) == Some(super::options::Language::Dds)
    };
    let found = folder.flatten().map(|entry| entry.path()).filter(|other| is_named(other) && is_dds(other)).min();
    let found =
        found.ok_or_else(|| format!("it refers to {name}, whose source must lie beside this one as {name}.PF"))?;
    Ok(lines(&read(&found)?))
}

/// The field at `index`, with the attributes that it inherits from the field that it refers to.
fn resolve(definitions: &[Definition], index: usize, path: &Path, depth: usize) -> Result<Definition, String> {
    let mut field = definitions[index].clone();
    if !field.is_reference {
        return Ok(field);
    }
    let arguments = field.arguments("REFFLD").unwrap_or_default();
    let name = arguments.first().map_or(field.name.as_str(), |name| name.rsplit('/').next().unwrap_or(name));
    let file = arguments.get(1).map(String::as_str).or(definitions[0].argument("REF")).filter(|file| *file != "*SRC");
    let others = file.map_or_else(|| Ok(definitions[..index].to_vec()), |file| read_referenced(path, file))?;
    let found =
        others.iter().position(|other| other.name_type == " " && other.name == name).filter(|_| depth < MAX_REFERENCES);
    let found = found
        .ok_or_else(|| format!("the field {name} that it refers to is not in {}", file.unwrap_or("this source")))?;
    let base = resolve(&others, found, path, depth + 1)?;
    let inherit = |own: &mut String, base: &str| {
        let changed = own
            .strip_prefix(['+', '-'])
            .and_then(|_| base.parse::<i64>().ok()?.checked_add(own.replace(' ', "").parse().ok()?));
        if let Some(number) = changed {
            *own = number.to_string();
        } else if own.is_empty() {
            *own = base.to_owned();
        }
    };
    inherit(&mut field.length, &base.length);
    inherit(&mut field.places, &base.places);
    inherit(&mut field.data_type, &base.data_type);
    field.keywords.extend(base.keywords.into_iter().filter(|keyword| CARRIED.contains(&keyword.name.as_str())));
    Ok(field)
}

fn shape(field: &Definition) -> Result<FieldFormat, String> {
    let length = || count(&field.length);
    let number = |storage| {
        FieldFormat::number(
            storage,
            length()?,
            if field.places.is_empty() { 0 } else { count(&field.places)? as i64 },
            true,
        )
    };
    let temporal = |type_name, format, separator| {
        FieldFormat::temporal(type_name, field.argument(format).unwrap_or_default(), field.argument(separator))
    };
    let mut shape = match field.data_type.as_str() {
        "" if field.places.is_empty() => FieldFormat::text(length()?),
        "A" | "O" | "E" | "J" => FieldFormat::text(length()?),
        "" | "P" => number(Storage::Packed)?,
        "S" => number(Storage::Zoned)?,
        "B" => number(Storage::Binary)?,
        "L" => temporal("date", "DATFMT", "DATSEP")?,
        "T" => temporal("time", "TIMFMT", "TIMSEP")?,
        "Z" => temporal("datetime", "", "")?,
        "F" => FieldFormat::unchecked(if field.argument("FLTPCN") == Some("*DOUBLE") { 8 } else { 4 }),
        "H" | "5" => FieldFormat::unchecked(length()?),
        "G" => FieldFormat::unchecked(2 * length()?),
        other => return Err(format!("the data type {other} is not known")),
    };
    let keys = &mut shape.keys;
    let literals = |keys: &JsonObject, name| {
        field.arguments(name).map(|values| values.iter().map(|value| keys.literal(value.trim())).collect::<Vec<_>>())
    };
    keys.set("enum", literals(keys, "VALUES"));
    match (literals(keys, "RANGE").as_deref(), literals(keys, "COMP").or(literals(keys, "CMP")).as_deref()) {
        (Some([from, to]), _) if keys.is_number() => {
            *keys = keys.clone().with("minimum", from.clone()).with("maximum", to.clone())
        }
        (_, Some([test, value])) if test == "EQ" => keys.set("const", value.clone()),
        (_, Some([test, value])) if keys.is_number() && (test == "GE" || test == "NL") => {
            keys.set("minimum", value.clone())
        }
        (_, Some([test, value])) if keys.is_number() && (test == "LE" || test == "NG") => {
            keys.set("maximum", value.clone())
        }
        _ => {}
    }
    Ok(shape)
}

pub fn import(text: &str, path: &Path, import: &Import) -> Result<Draft, String> {
    let definitions = lines(text);
    let mut columns = Vec::new();
    let mut start = 0;
    let mut notes = Vec::new();
    let mut dropped = IndexMap::<_, Vec<_>>::new();
    for (index, line) in definitions.iter().enumerate() {
        for keyword in line.keywords.iter().filter(|keyword| !CARRIED.contains(&keyword.name.as_str())) {
            if matches!(keyword.name.as_str(), "FORMAT" | "PFILE" | "JFILE") {
                return Err(at_line(
                    keyword.line,
                    format!("{} takes its fields from another file; import that one", keyword.name),
                ));
            }
            dropped.entry(&keyword.name).or_default().push(keyword.line.to_string());
        }
        if line.name_type != " " {
            continue;
        }
        let (shape, field) = resolve(&definitions, index, path, 0)
            .and_then(|field| Ok((shape(&field)?, field)))
            .map_err(|why| at_line(line.number, why))?;
        let is_bounded = ["minimum", "maximum", "const"].iter().any(|key| shape.keys.0.contains_key(*key));
        for (applies, note) in [
            (shape.is_unchecked(), "is a floating-point, binary or double-byte field, and is left unchecked"),
            (
                field.arguments("VARLEN").is_some(),
                "is VARLEN: its two bytes of length are a column of their own, and don't cut the text",
            ),
            (
                !is_bounded && ["RANGE", "COMP", "CMP"].iter().any(|name| field.arguments(name).is_some()),
                "has a RANGE or COMP that is not carried over",
            ),
        ] {
            notes.extend(applies.then(|| at_line(line.number, format_args!("{} {note}", field.name))));
        }
        if field.arguments("VARLEN").is_some() {
            columns.push(
                FieldFormat::number(Storage::Binary, 4, 0, false)?.column(&format!("{}_LENGTH", field.name), start),
            );
            start += 2;
        }
        columns.push(shape.column(&field.name, start).with("description", field.argument("TEXT")));
        start += shape.length;
    }
    if columns.is_empty() {
        return Err("it defines no field; DDS has names from column 19 on".into());
    }
    let mut draft = layout::fixed_width("DDS", import, columns.iter());
    let keys: Vec<_> = definitions.iter().filter(|line| line.name_type == "K").collect();
    match keys.first() {
        Some(_) if definitions[0].arguments("UNIQUE").is_some() => {
            draft.profile.set("uniqueBy", keys.iter().map(|key| key.name.clone()).collect::<Vec<_>>())
        }
        Some(first) => {
            notes.push(at_line(first.number, "the key is not UNIQUE, so it may repeat and gives no uniqueBy"))
        }
        None => {}
    }
    draft.profile.set("recordLength", start);
    draft.profile.set("columns", columns);
    draft.notes.append(&mut notes);
    draft
        .notes
        .extend(dropped.iter().map(|(name, lines)| format!("line {}: {name} is not carried over", lines.join(", "))));
    Ok(draft)
}
