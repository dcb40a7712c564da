//! COBOL copybooks.

mod parse;
mod picture;

use std::collections::HashMap;

use indexmap::IndexSet;
use serde_json::Value;

use self::parse::{Copybook, DataItem, Word};
use self::picture::CommaRole;
use super::layout::{self, FieldFormat};
use super::model::{Draft, JsonObject, at_line};
use super::options::Import;
use crate::format::fixed::Framing;
use crate::format::{MAX_COLUMNS, MAX_RECORD_BYTES};
use crate::report::escape::listed;

/// An elementary item with its position in the record.
struct PlacedField<'a> {
    item: &'a DataItem,
    /// The names of the enclosing groups, the outermost first.
    groups: Vec<&'a str>,
    /// Its index in each enclosing OCCURS, as a suffix such as `-2-1`.
    subscripts: String,
    start: usize,
    shape: FieldFormat,
}

/// The fields of a record under one choice among its REDEFINES.
#[derive(Default)]
struct RecordLayout<'a> {
    /// The redefinition to use in place of the first definition of its area.
    chosen: Option<&'a DataItem>,
    is_ebcdic: bool,
    fields: Vec<PlacedField<'a>>,
    /// Where the last item ends, FILLER included.
    end: usize,
    /// An OCCURS DEPENDING ON that has been laid out. Nothing may follow it.
    varying: Option<&'a DataItem>,
    notes: IndexSet<String>,
}

pub fn import(text: &str, import: &Import) -> Result<Draft, String> {
    let Copybook { mut top, renames, states_decimal_comma } = parse::parse(text)?;
    if import.table.is_some() || top.is_empty() {
        top = vec![import.choose("01 level", top.into_iter().map(|item| (item.name.clone(), item)).collect())?];
    }
    // The records of a file all start at its first byte.
    let first = top[0].name.clone();
    for item in top.iter_mut().skip(1).filter(|item| item.level == 1) {
        item.redefines = Some(first.clone());
    }
    let mut root = DataItem { children: top, ..DataItem::default() };
    let framing = import.framing.unwrap_or_default();
    let point_note = decide_decimal_point(&mut root, states_decimal_comma);

    let default_layout = RecordLayout::of(&root, None, import)?;
    let types = import
        .chosen_by
        .as_ref()
        .map(|selector| record_types(&root, &default_layout, &selector.to_ascii_uppercase(), import))
        .transpose()?;
    let mut layouts: Vec<_> = types.iter().flatten().map(|(_, layout, columns)| (layout, columns.clone())).collect();
    if layouts.is_empty() {
        layouts.push((&default_layout, default_layout.columns()));
    }
    let mut draft = layout::fixed_width("COBOL", import, layouts.iter().flat_map(|(_, columns)| columns));
    let length = size(&root)?;
    let is_variable = framing.has_descriptors();
    // Lines lose the blanks at their end, and records with a descriptor word end where their data does.
    let ends_blank =
        |layout: &RecordLayout<'_>| layout.fields.last().is_none_or(|last| last.start + last.shape.length < length);
    let may_be_short = |layout: &RecordLayout<'_>| match framing {
        Framing::Fixed => false,
        Framing::Lines => ends_blank(layout) && !import.encoding.is_some_and(|encoding| encoding.is_ebcdic()),
        _ => layout.varying.is_some() || types.is_none() && has_redefines(&root),
    };
    draft.notes.extend(point_note);
    if let Some(native) = find(&root, &|item| item.usage.as_deref() == Some("COMP-5")) {
        let assumed = if default_layout.is_ebcdic {
            "big-endian, as on a mainframe"
        } else {
            "little-endian, as on Intel machines"
        };
        draft.note(
            native.line,
            format_args!("COMP-5 has its machine's byte order, and is assumed to be {assumed}; see byteOrder"),
        );
    }
    draft.profile.set("recordLength", length);
    draft.profile.set("shortRecords", layouts.iter().any(|(layout, _)| may_be_short(layout)).then_some("pad"));
    draft.notes.extend(layouts.iter().flat_map(|(layout, _)| &layout.notes).cloned().collect::<IndexSet<_>>());
    for item in &renames {
        draft.note(item.line, format_args!("RENAMES is not carried over, so there is no column {}", item.name));
    }
    let record = |(name, layout, columns): &(String, RecordLayout<'_>, Vec<JsonObject>)| {
        JsonObject::named(name)
            .with("recordLength", (is_variable && layout.end != length).then_some(layout.end))
            .with("columns", columns.clone())
    };
    match &types {
        Some(types) => draft.profile.set("records", types.iter().map(record).collect::<Vec<_>>()),
        None => draft.profile.set("columns", default_layout.columns()),
    }
    Ok(draft)
}

/// Decides whether the pictures use a decimal comma. Returns a note if that had to be assumed.
fn decide_decimal_point(root: &mut DataItem, is_stated: bool) -> Option<String> {
    fn mark(item: &mut DataItem) {
        item.has_decimal_comma = true;
        item.children.iter_mut().for_each(mark);
    }
    let item_with_comma =
        |wanted| find(root, &|item| item.picture.as_deref().and_then(picture::comma_role) == Some(wanted));
    let note = |item: &DataItem, role: &str| {
        let picture = item.picture.as_deref().unwrap_or_default();
        at_line(
            item.line,
            format_args!(
                "the comma in {picture} is assumed to {role}; see DECIMAL-POINT in the program, and decimalSeparator"
            ),
        )
    };
    let (has_decimal_comma, note) =
        match (item_with_comma(CommaRole::StartsDecimals), item_with_comma(CommaRole::MayDoEither)) {
            _ if is_stated => (true, None),
            _ if item_with_comma(CommaRole::PrecedesPoint).is_some() => (false, None),
            (Some(item), _) => (true, Some(note(item, "start the decimals"))),
            (None, ambiguous) => (false, ambiguous.map(|item| note(item, "group thousands"))),
        };
    if has_decimal_comma {
        mark(root);
    }
    note
}

fn has_redefines(item: &DataItem) -> bool {
    item.redefines.is_some() || item.children.iter().any(has_redefines)
}

/// Each item together with those that redefine it.
fn areas(group: &DataItem) -> impl Iterator<Item = &[DataItem]> {
    group.children.chunk_by(|_, next| next.redefines.is_some())
}

/// An item's size in bytes, with all its occurrences. An area is as long as its longest definition.
fn size(item: &DataItem) -> Result<usize, String> {
    let occurrence_size = match item.children.is_empty() {
        true => picture::shape(item).map_err(|why| at_line(item.line, why))?.length,
        false => areas(item).map(area_size).sum::<Result<_, _>>()?,
    };
    let total_size = occurrence_size
        .checked_mul(item.occurs.unwrap_or(1))
        .filter(|total_size| (1..=MAX_RECORD_BYTES).contains(total_size));
    total_size.ok_or_else(|| at_line(item.line, "this item is empty, or longer than the limit of 16 MiB"))
}

fn area_size(area: &[DataItem]) -> Result<usize, String> {
    area.iter().try_fold(0, |longest, item| Ok(size(item)?.max(longest)))
}

fn find<'a>(item: &'a DataItem, is_wanted: &impl Fn(&DataItem) -> bool) -> Option<&'a DataItem> {
    if is_wanted(item) { Some(item) } else { item.children.iter().find_map(|child| find(child, is_wanted)) }
}

impl<'a> RecordLayout<'a> {
    fn of(root: &'a DataItem, chosen: Option<&'a DataItem>, import: &Import) -> Result<Self, String> {
        size(root)?;
        let mut layout =
            Self { chosen, is_ebcdic: import.encoding.is_some_and(|encoding| encoding.is_ebcdic()), ..Self::default() };
        layout.place_item(root, 0, &[], "")?;
        Ok(layout)
    }

    fn note(&mut self, item: &DataItem, note: impl std::fmt::Display) {
        self.notes.insert(at_line(item.line, note));
    }

    fn place_item(
        &mut self,
        item: &'a DataItem,
        start: usize,
        groups: &[&'a str],
        subscripts: &str,
    ) -> Result<(), String> {
        if let Some(varying) = self.varying {
            return Err(at_line(
                varying.line,
                format!("OCCURS DEPENDING ON shifts the position of what follows it, from line {} on", item.line),
            ));
        }
        item.dropped.iter().for_each(|clause| self.note(item, format_args!("{clause} is not carried over")));
        if !item.values.is_empty() && !item.name.is_empty() {
            self.note(item, "VALUE is not carried over; if the field always holds it, make it a const");
        }
        let times = item.occurs.unwrap_or(1);
        let total_size = size(item)?;
        let is_filler = item.name.is_empty() && item.children.is_empty();
        let placed_times = if is_filler { 0 } else { times };
        for index in 0..placed_times {
            let subscripts = item.occurs.map_or(subscripts.to_owned(), |_| format!("{subscripts}-{}", index + 1));
            let start = start + index * (total_size / times);
            if item.children.is_empty() {
                self.place_field(item, start, groups, subscripts)
            } else {
                self.place_group(item, start, groups, &subscripts)
            }?;
        }
        if item.children.is_empty() || item.occurs.is_some() {
            self.end = start + total_size;
        }
        if let Some(counter) = &item.depends_on {
            self.note(
                item,
                format_args!(
                    "OCCURS DEPENDING ON {counter} is laid out for its most, {times}; the count is not checked"
                ),
            );
            self.varying = Some(item);
        }
        Ok(())
    }

    fn place_group(
        &mut self,
        group: &'a DataItem,
        mut start: usize,
        groups: &[&'a str],
        subscripts: &str,
    ) -> Result<(), String> {
        for condition in &group.conditions {
            self.note(condition, "an 88 level of a group is not carried over");
        }
        for area in areas(group) {
            let holds_chosen = |item: &&DataItem| {
                self.chosen.is_some_and(|chosen| find(item, &|other| std::ptr::eq(other, chosen)).is_some())
            };
            let taken = area.iter().find(holds_chosen);
            for other in area[1..].iter().filter(|_| taken.is_none()) {
                let advice = if other.children.is_empty() { "" } else { "; for record types, see --chosen-by" };
                self.note(
                    other,
                    format_args!(
                        "{} REDEFINES {}, and only the first definition is read{advice}",
                        other.name, area[0].name
                    ),
                );
            }
            self.place_item(taken.unwrap_or(&area[0]), start, &[groups, &[&group.name]].concat(), subscripts)?;
            start += area_size(area)?;
        }
        Ok(())
    }

    fn place_field(
        &mut self,
        item: &'a DataItem,
        start: usize,
        groups: &[&'a str],
        subscripts: String,
    ) -> Result<(), String> {
        if self.fields.len() == MAX_COLUMNS {
            return Err(at_line(item.line, "the record has more than the limit of 16,384 columns"));
        }
        let mut shape = picture::shape(item)?;
        shape.keys.set("byteOrder", (item.usage.as_deref() == Some("COMP-5") && !self.is_ebcdic).then_some("little"));
        if shape.is_unchecked() {
            self.note(
                item,
                format_args!("{} is a floating-point or double-byte field, and is left unchecked", item.name),
            );
        }
        let values: Vec<_> = item.conditions.iter().flat_map(|condition| &condition.values).collect();
        let listed =
            |(value, end): &&(Word, Option<Word>)| if end.is_none() { literal(&shape.keys, value) } else { None };
        match (values.as_slice(), values.iter().map(listed).collect::<Option<Vec<_>>>()) {
            ([], _) => {}
            // A single 88 level names the one case that the program tests for, not every value that the field can hold.
            _ if let [only] = &item.conditions[..] => {
                self.note(
                    only,
                    format_args!("{} is the only 88 level of {}, so it is not made an enum", only.name, item.name),
                );
            }
            (_, Some(mut allowed)) => {
                let mut seen = IndexSet::new();
                allowed.retain(|value| seen.insert(value.to_string()));
                shape.keys.set("enum", allowed);
            }
            _ => self.note(
                &item.conditions[0],
                format_args!(
                    "the 88 levels of {} have THRU or values that are no text, and are not carried over",
                    item.name
                ),
            ),
        }
        self.fields.push(PlacedField { item, groups: groups.to_vec(), subscripts, start, shape });
        Ok(())
    }

    /// A repeated name gets the names of its groups as a prefix, and if it still repeats, its position as a suffix.
    fn columns(&self) -> Vec<JsonObject> {
        let mut names: Vec<_> =
            self.fields.iter().map(|field| [field.item.name.as_str(), &field.subscripts].concat()).collect();
        for step in 0..3 {
            let mut counts = HashMap::<_, usize>::new();
            names.iter().for_each(|name| *counts.entry(name.clone()).or_default() += 1);
            for (name, field) in names.iter_mut().zip(&self.fields).filter(|(name, _)| counts[*name] > 1) {
                let group = field.groups.iter().rev().filter(|group| !group.is_empty()).nth(step).filter(|_| step < 2);
                *name =
                    group.map_or_else(|| format!("{name}-AT-{}", field.start + 1), |group| format!("{group}-{name}"));
            }
        }
        self.fields.iter().zip(names).map(|(field, name)| field.shape.column(&name, field.start)).collect()
    }
}

fn literal(column: &JsonObject, word: &Word) -> Option<Value> {
    match word.text.as_str() {
        text if word.is_quoted => Some(column.literal(text.trim())),
        "SPACE" | "SPACES" => Some("".into()),
        "ZERO" | "ZEROS" | "ZEROES" => column.is_number().then(|| 0.into()),
        text => crate::rules::decimal::Decimal::parse(text.as_bytes(), b'.').map(|_| column.literal(text)),
    }
}

/// The name, the layout and the columns of each record type.
fn record_types<'a>(
    root: &'a DataItem,
    default_layout: &RecordLayout<'a>,
    selector: &str,
    import: &Import,
) -> Result<Vec<(String, RecordLayout<'a>, Vec<JsonObject>)>, String> {
    let field = default_layout
        .fields
        .iter()
        .find(|field| field.item.name == selector)
        .ok_or_else(|| format!("the first definition has no field {selector}"))?;
    let mut candidates = Vec::new();
    let mut groups = vec![root];
    while let Some(group) = groups.pop() {
        candidates
            .extend(areas(group).filter(|area| area.len() > 1).flatten().filter(|item| !item.children.is_empty()));
        groups.extend(&group.children);
    }
    // Without --when, an 88 level chooses the group whose name contains its own, or is contained in it.
    let by_condition = |condition: &DataItem| {
        let stem = |name: &str| {
            name.split('-')
                .filter(|stem| !["IS", "REC", "RECORD", "TYPE", "DATA"].contains(stem))
                .collect::<Vec<_>>()
                .join("-")
        };
        let mut named = candidates.iter().filter(|group| {
            stem(&group.name).contains(&stem(&condition.name)) || stem(&condition.name).contains(&stem(&group.name))
        });
        let group = named.next().filter(|_| named.next().is_none())?;
        Some(condition.values.iter().map(|(value, _)| (value.text.clone(), group.name.clone())).collect::<Vec<_>>())
    };
    let implied = || Some(field.item.conditions.iter().map(by_condition).collect::<Option<Vec<_>>>()?.concat());
    let choices = Some(import.choices.clone())
        .filter(|choices| !choices.is_empty())
        .or_else(implied)
        .filter(|choices| !choices.is_empty());
    let known = listed(candidates.iter().map(|group| &group.name));
    let choices = choices.ok_or_else(|| {
        format!("say which value of {selector} means which group, as --when VALUE=GROUP; the groups are {known}")
    })?;

    let mut types = Vec::new();
    for (value, name) in &choices {
        let group = find(root, &|item| item.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("there is no group {name}; the groups are {known}"))?;
        let layout = RecordLayout::of(root, Some(group), import)?;
        let mut columns = layout.columns();
        // In another 01 level, the selecting field may have another name, or be FILLER.
        let index = layout.fields.iter().position(|other| other.start == field.start).unwrap_or_else(|| {
            columns.insert(0, field.shape.column(selector, field.start));
            0
        });
        columns[index].0.shift_remove("enum");
        let constant = columns[index].literal(value.trim());
        columns[index].set("const", constant);
        let is_shared = choices.iter().filter(|(_, other)| other == name).count() > 1;
        types.push((if is_shared { format!("{}-{value}", group.name) } else { group.name.clone() }, layout, columns));
    }
    Ok(types)
}
