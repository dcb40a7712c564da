//! Frictionless Table Schemas, alone or within a data package or resource.

use serde_json::Value;

use super::model::{Draft, JsonObject};
use super::options::Import;
use crate::format::{json, lines};
use crate::report::escape::segment;

/// The draft being built, with the schema's text so that notes can give line numbers.
struct Importer<'a> {
    text: &'a str,
    draft: Draft,
}

impl Importer<'_> {
    fn note(&mut self, pointer: &str, note: impl std::fmt::Display) {
        let offset = json::locate(self.text, pointer);
        self.draft.note(1 + lines::count(&self.text.as_bytes()[..offset]) as usize, note);
    }

    fn note_not_carried(&mut self, pointer: &str, key: &str) {
        self.note(&format!("{pointer}/{}", segment(key)), format_args!("{key} is not carried over"));
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// A name or a list of them, as a list.
fn names(value: &Value) -> Value {
    if value.is_string() { vec![value.clone()].into() } else { value.clone() }
}

/// Leaves out the empty string, which a profile always treats as missing.
fn missing_values(listed: &Value) -> Option<Vec<Value>> {
    let texts = listed.as_array()?.iter().map(|value| value.get("value").unwrap_or(value));
    Some(texts.filter(|text| *text != "").cloned().collect::<Vec<_>>()).filter(|texts| !texts.is_empty())
}

pub fn import(text: &str, import: &Import) -> Result<Draft, String> {
    let root: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let resource = match root["resources"].as_array() {
        Some(resources)
            if import.table.is_none() && resources.iter().any(|one| one["schema"]["foreignKeys"][0].is_object()) =>
        {
            return set(text, &root, resources, import);
        }
        Some(resources) => {
            let named = |(index, resource): (usize, &Value)| {
                (resource["name"].as_str().unwrap_or_default().to_owned(), format!("/resources/{index}"))
            };
            import.choose("resource", resources.iter().enumerate().map(named).collect())?
        }
        None => String::new(),
    };
    table(text, &root, &resource, import)
}

/// A data package whose resources refer to one another.
fn set(text: &str, root: &Value, resources: &[Value], import: &Import) -> Result<Draft, String> {
    let file_name = |resource: &Value| {
        let path = resource["path"].as_str().and_then(|path| path.rsplit('/').next());
        globset::escape(
            &path.map_or_else(|| format!("{}.csv", resource["name"].as_str().unwrap_or_default()), String::from),
        )
    };
    let mut draft = Draft::new("set", Some("Table Schema"), None);
    let (mut members, mut references) = (Vec::new(), Vec::new());
    let unread = || JsonObject::default().with("format", "any");
    for (index, resource) in resources.iter().enumerate() {
        let mut profile = unread();
        if resource.get("schema").is_some() {
            let member = table(text, root, &format!("/resources/{index}"), import)?;
            draft.notes.extend(member.notes.into_iter().filter(|note| !note.contains("foreignKeys")));
            profile = member.profile;
            profile.0.retain(|key, _| key != "version" && key != "sourceLanguage");
        }
        members.push(JsonObject::default().with("match", file_name(resource)).with("profile", profile));
        for key in resource["schema"]["foreignKeys"].as_array().into_iter().flatten() {
            let target = match key["reference"]["resource"].as_str() {
                None | Some("" | "self") => resource,
                Some(name) => (resources.iter().find(|other| other["name"] == name))
                    .ok_or_else(|| format!("a foreign key refers to the resource '{name}', which it lacks"))?,
            };
            let reference =
                JsonObject::default().with("from", file_name(resource)).with("columns", names(&key["fields"]));
            references.push(reference.with("to", file_name(target)).with("keys", names(&key["reference"]["fields"])));
        }
    }
    members
        .push(JsonObject::default().with("match", "datapackage.json").with("profile", unread()).with("optional", true));
    draft.profile.set("members", members);
    draft.profile.set("references", references);
    Ok(draft)
}

/// `resource` is the pointer to the resource, or empty for a file that holds one resource or schema.
fn table(text: &str, root: &Value, resource: &str, import: &Import) -> Result<Draft, String> {
    let pointer = if root.get("fields").is_some() { String::new() } else { format!("{resource}/schema") };
    let resource_value = root.pointer(resource).unwrap_or(root);
    let schema = root.pointer(&pointer).unwrap_or(&Value::Null);
    let fields = schema["fields"].as_array().ok_or("it holds no Table Schema: there are no fields")?;
    let encoding = import.encoding.or_else(|| resource_value["encoding"].as_str()?.parse().ok());
    let mut importer = Importer { text, draft: Draft::new("csv", Some("Table Schema"), encoding) };
    for (key, value) in members(&resource_value["dialect"]) {
        match key {
            "delimiter" => importer.draft.profile.set(key, value.clone()),
            "header" if *value == false => importer.draft.profile.set(key, false),
            _ => importer.note_not_carried(&format!("{resource}/dialect"), key),
        }
    }

    let mut unique = schema.get("primaryKey").map(names);
    let mut columns = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let pointer = format!("{pointer}/fields/{index}");
        let field_key = names(&field["name"]);
        let mut column = column(field, &pointer, &mut importer);
        if schema
            .get("primaryKey")
            .map(names)
            .is_some_and(|key| key.as_array().is_some_and(|key| key.contains(&field["name"])))
        {
            column.set("required", true);
        }
        if field["constraints"]["unique"] == true && *unique.get_or_insert(field_key.clone()) != field_key {
            importer.note(
                &format!("{pointer}/constraints/unique"),
                "a profile has one uniqueBy, so this unique is not carried over",
            );
        }
        columns.push(column);
    }
    for (key, value) in members(schema) {
        match key {
            "missingValues" => importer.draft.profile.set(key, missing_values(value)),
            "fields" | "primaryKey" | "$schema" | "name" | "title" | "description" => {}
            _ => importer.note_not_carried(&pointer, key),
        }
    }
    importer.draft.profile.set("uniqueBy", unique);
    importer.draft.profile.set("columns", columns);
    Ok(importer.draft)
}

fn column(field: &Value, pointer: &str, importer: &mut Importer<'_>) -> JsonObject {
    let mut column = JsonObject::default().with("name", field["name"].clone());
    let type_name = field["type"].as_str().unwrap_or("string");
    let format = field["format"].as_str().unwrap_or("default");
    match (type_name, format) {
        ("string", "email" | "uuid") => column.set("type", format),
        ("string" | "any", "default") => {}
        ("integer" | "boolean" | "date" | "time" | "datetime", "default") => column.set("type", type_name),
        ("number", "default") => column.set("type", "decimal"),
        ("year", _) => column.set("type", "integer"),
        ("yearmonth", _) => column = column.with("type", "date").with("format", "yyyy-MM"),
        ("date" | "time" | "datetime", _) if let Some(pattern) = java_pattern(format) => {
            column = column.with("type", type_name).with("format", pattern)
        }
        _ => importer.note(
            pointer,
            format_args!(
                "the type {type_name} with the format {format} is not carried over, so {} is any text",
                field["name"]
            ),
        ),
    }
    let word = |key: &str| field[key].as_array().filter(|words| words.len() == 1).map(|words| words[0].clone());
    let words = word("trueValues").zip(word("falseValues")).filter(|_| type_name == "boolean");
    column.set("format", words.clone().map(|(yes, no)| vec![yes, no]));
    for (key, value) in members(field) {
        match key {
            "decimalChar" => column.set("decimalSeparator", Some(value.clone()).filter(|point| point != ".")),
            "groupChar" => column.set("groupSeparator", Some(value.clone()).filter(|group| group != "")),
            "missingValues" => column.set(key, missing_values(value)),
            "trueValues" | "falseValues" if words.is_some() => {}
            "name" | "type" | "format" | "constraints" | "title" | "description" | "example" | "rdfType" => {}
            _ => importer.note_not_carried(pointer, key),
        }
    }
    let has_order = column.is_number() || matches!(column.text("type"), "date" | "time" | "datetime");
    for (key, value) in members(&field["constraints"]) {
        match key {
            "required" => column.set(key, (*value == true).then_some(true)),
            "minLength" | "maxLength" | "pattern" | "enum" => column.set(key, value.clone()),
            "minimum" | "maximum" if has_order => column.set(key, value.clone()),
            "unique" => {}
            _ => importer.note_not_carried(&format!("{pointer}/constraints"), key),
        }
    }
    column
}

/// Translates a `strptime` pattern into a Java-style one. `strptime` reads a number with or without its leading
/// zero, so a number between separators becomes a field of one letter.
fn java_pattern(format: &str) -> Option<String> {
    const FIELDS: [(char, &str); 15] = [
        ('Y', "yyyy"),
        ('y', "yy"),
        ('m', "MM"),
        ('d', "dd"),
        ('j', "DDD"),
        ('H', "HH"),
        ('I', "hh"),
        ('M', "mm"),
        ('S', "ss"),
        ('f', "SSSSSS"),
        ('b', "MMM"),
        ('B', "MMMM"),
        ('a', "EEE"),
        ('p', "a"),
        ('z', "XXX"),
    ];
    let format = format.strip_prefix("fmt:").unwrap_or(format);
    let mut pattern = String::new();
    let mut chars = format.chars().peekable();
    while let Some(c) = chars.next() {
        if c == '%' {
            let letter = chars.next()?;
            let (_, field) = FIELDS.iter().find(|(known, _)| *known == letter)?;
            let has_separators_around = chars.peek() != Some(&'%') && !pattern.ends_with(char::is_alphabetic);
            pattern.push_str(if has_separators_around && "mdHI".contains(letter) { &field[..1] } else { field });
        } else if c.is_ascii_alphabetic() || "[]".contains(c) {
            // Extend the quoted literal that the pattern ends with, or open a new one.
            if pattern.ends_with('\'') {
                pattern.pop();
            } else {
                pattern.push('\'');
            }
            pattern.extend([c, '\'']);
        } else {
            pattern.push(c);
        }
    }
    format.contains('%').then_some(pattern)
}
