//! Joins the columns of several samples, between which an export may gain, lose or rename some.

use super::evidence::Evidence;
use super::sample::Sample;
use crate::format::csv::window::fold;

pub struct Column {
    pub name: String,
    pub aliases: Vec<String>,
    /// One of those is a name that it had in another sample.
    pub is_renamed: bool,
    pub is_optional: bool,
    pub evidence: Evidence,
}

impl Column {
    fn answers_to(&self, name: &str) -> bool {
        let renames = self.aliases.iter().filter(|_| self.is_renamed);
        [&self.name].into_iter().chain(renames).any(|own| fold(own) == fold(name))
    }
}

/// Adds a sample to the columns so far. Returns whether it can be of the same export.
pub fn add(columns: &mut Vec<Column>, Sample { layout, columns: evidence, .. }: &Sample, all: &[Sample]) -> bool {
    let stand_together = |names: [&String; 2]| {
        all.iter().any(|sample| names.iter().all(|name| sample.layout.names.iter().any(|own| fold(own) == fold(name))))
    };
    let is_first = columns.is_empty();
    let mut known: Vec<_> =
        layout.names.iter().map(|name| columns.iter().position(|column| column.answers_to(name))).collect();
    let is_same = known.len() == columns.len() && known.iter().all(Option::is_some);
    if !is_first && !is_same && (!layout.has_header || known.iter().all(Option::is_none)) {
        return false;
    }
    // A new name between the same neighbours as a lost one, above values of the same kind, is a rename.
    for index in 0..known.len() {
        let place = index.checked_sub(1).map_or(Some(0), |before| Some(known[before]? + 1));
        let is_lost = |place: &usize| *place < columns.len() && !known.contains(&Some(*place));
        let is_followed = |place: &usize| {
            known.get(index + 1).map_or(place + 1 == columns.len(), |next| next.is_none_or(|next| next == place + 1))
        };
        if let Some(place) = place.filter(|_| known[index].is_none()).filter(is_lost).filter(is_followed)
            && columns[place].evidence.agrees_with(&evidence[index])
            && !stand_together([&columns[place].name, &layout.names[index]])
        {
            columns[place].aliases.push(layout.names[index].clone());
            (columns[place].is_renamed, known[index]) = (true, Some(place));
        }
    }
    columns.iter_mut().enumerate().for_each(|(place, column)| column.is_optional |= !known.contains(&Some(place)));
    for (index, place) in known.into_iter().enumerate() {
        match place {
            Some(place) => columns[place].evidence.add(&evidence[index]),
            None => columns.push(Column {
                name: layout.names[index].clone(),
                aliases: Vec::from_iter(layout.aliases[index].clone()),
                is_renamed: false,
                is_optional: !is_first,
                evidence: evidence[index].clone(),
            }),
        }
    }
    true
}
