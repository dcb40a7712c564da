//! Matches the names of a header line to the columns of a profile.

use std::collections::HashMap;

use crate::format::csv::window::{Candidate, fold};
use crate::profile::table::HeaderName;

/// Where each of `names` stands in a header line: as it is spelled, or else in another letter case or under an
/// alias. A name that is repeated goes to those that answer to it, in order.
pub fn positions(header: &Candidate, names: &[HeaderName]) -> Vec<Option<usize>> {
    let mut free: HashMap<_, Vec<_>> = HashMap::new();
    for (position, value) in header.values.iter().enumerate() {
        free.entry(fold(value)).or_default().push(position);
    }
    let mut take = |name: &String| {
        let places = free.get_mut(&fold(name)).filter(|places| !places.is_empty())?;
        Some(places.remove(places.iter().position(|&place| header.values[place] == *name).unwrap_or(0)))
    };
    let mut positions: Vec<_> = names.iter().map(|name| name.spellings().find_map(&mut take)).collect();
    // Every line has empty names.
    if positions.iter().flatten().all(|&position| header.values[position].is_empty()) {
        positions.fill(None);
    }
    positions
}
