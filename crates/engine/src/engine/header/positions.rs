//! Matches the names of a header line to the columns of a profile.

use std::collections::{HashMap, HashSet};

use crate::format::csv::window::{HeaderCandidate, fold_name};
use crate::profile::table::HeaderName;

/// The position of each of `names` in a header line. A name matches in any letter case, or by an alias, but its
/// exact spelling is preferred. If the header repeats a name, the columns that have that name take its
/// positions in order.
pub fn positions(header: &HeaderCandidate, names: &[HeaderName]) -> Vec<Option<usize>> {
    let mut free: HashMap<_, Vec<_>> = HashMap::new();
    for (position, value) in header.values.iter().enumerate() {
        free.entry(fold_name(value)).or_default().push(position);
    }
    let mut take = |name: &String| {
        let unused = free.get_mut(&fold_name(name)).filter(|unused| !unused.is_empty())?;
        Some(unused.remove(unused.iter().position(|&position| header.values[position] == *name).unwrap_or(0)))
    };
    let mut positions: Vec<_> = names.iter().map(|name| name.spellings().find_map(&mut take)).collect();
    // Almost any line has empty fields, so a match on empty names alone does not count.
    if positions.iter().flatten().all(|&position| header.values[position].is_empty()) {
        positions.fill(None);
    }
    positions
}

/// The header's names that no column has taken, each with its position.
pub fn untaken<'h>(header: &'h HeaderCandidate, positions: &[Option<usize>]) -> Vec<(usize, &'h String)> {
    let taken: HashSet<_> = positions.iter().flatten().collect();
    header.unpadded_values().iter().enumerate().filter(|(position, _)| !taken.contains(position)).collect()
}
