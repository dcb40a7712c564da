//! Joins the columns of several samples, between which an export may gain, lose or rename some.

use super::evidence::Evidence;
use super::sample::Sample;
use crate::format::csv::window::fold_name;

pub struct InferredColumn {
    pub name: String,
    pub aliases: Vec<String>,
    /// Whether one of the aliases is the column's name in another sample.
    pub is_renamed: bool,
    pub is_optional: bool,
    pub evidence: Evidence,
}

impl InferredColumn {
    fn has_name(&self, name: &str) -> bool {
        let renames = self.aliases.iter().filter(|_| self.is_renamed);
        [&self.name].into_iter().chain(renames).any(|known_name| fold_name(known_name) == fold_name(name))
    }
}

/// Merges a sample's columns into `columns`. Returns false if the sample cannot come from the same export.
pub fn add(
    columns: &mut Vec<InferredColumn>,
    Sample { layout, columns: evidence, .. }: &Sample,
    all: &[Sample],
) -> bool {
    let are_in_one_sample = |names: [&String; 2]| {
        all.iter().any(|sample| {
            names
                .iter()
                .all(|name| sample.layout.names.iter().any(|known_name| fold_name(known_name) == fold_name(name)))
        })
    };
    let is_first = columns.is_empty();
    let mut positions: Vec<_> =
        layout.names.iter().map(|name| columns.iter().position(|column| column.has_name(name))).collect();
    let is_same = positions.len() == columns.len() && positions.iter().all(Option::is_some);
    if !is_first && !is_same && (!layout.has_header || positions.iter().all(Option::is_none)) {
        return false;
    }
    // A new name between the same neighbours as a lost one, above values of the same kind, is a rename.
    for index in 0..positions.len() {
        let position = index.checked_sub(1).map_or(Some(0), |before| Some(positions[before]? + 1));
        let is_lost = |position: &usize| *position < columns.len() && !positions.contains(&Some(*position));
        let has_same_successor = |position: &usize| {
            positions
                .get(index + 1)
                .map_or(position + 1 == columns.len(), |next| next.is_none_or(|next| next == position + 1))
        };
        if let Some(position) =
            position.filter(|_| positions[index].is_none()).filter(is_lost).filter(has_same_successor)
            && columns[position].evidence.agrees_with(&evidence[index])
            && !are_in_one_sample([&columns[position].name, &layout.names[index]])
        {
            columns[position].aliases.push(layout.names[index].clone());
            columns[position].is_renamed = true;
            positions[index] = Some(position);
        }
    }
    for (position, column) in columns.iter_mut().enumerate() {
        column.is_optional |= !positions.contains(&Some(position));
    }
    for (index, position) in positions.into_iter().enumerate() {
        match position {
            Some(position) => columns[position].evidence.add(&evidence[index]),
            None => columns.push(InferredColumn {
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
