//! Which host should own what. Every host works this out from the same roster, so they need not negotiate.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::config::Inbound;
use crate::ledger::{Host, Roster};

/// Splits the inbounds into the groups that must have one owner, in the order of their names. Names in a
/// destination are reserved in memory, so only one process may choose them.
pub fn groups(inbounds: &[Arc<Inbound>]) -> Vec<Vec<Arc<Inbound>>> {
    let overlap = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
    let mut groups: Vec<Vec<Arc<Inbound>>> = Vec::new();
    for inbound in inbounds {
        let shares = |other: &Arc<Inbound>| {
            inbound.paths.destinations().any(|own| other.paths.destinations().any(|theirs| overlap(own, theirs)))
        };
        let mut merged: Vec<_> = groups.extract_if(.., |group| group.iter().any(shares)).flatten().collect();
        merged.push(Arc::clone(inbound));
        merged.sort_by(|a, b| a.name.cmp(&b.name));
        groups.push(merged);
    }
    groups.sort_by(|a, b| a[0].name.cmp(&b[0].name));
    groups
}

/// The host that should own each group of inbounds. A group moves only where that evens out the hosts' loads.
pub fn assign<'r>(roster: &'r Roster, groups: &[Vec<&str>]) -> Vec<Option<&'r Host>> {
    let mut loads: HashMap<&str, usize> = roster.hosts.iter().map(|host| (&*host.id, 0)).collect();
    let move_load = |from: Option<&'r Host>, to: &'r Host, group: &[&str], loads: &mut HashMap<&'r str, usize>| {
        from.into_iter().for_each(|from| *loads.entry(&from.id).or_default() -= group.len());
        *loads.entry(&to.id).or_default() += group.len();
    };
    let can_serve = |host: &Host, group: &[&str]| group.iter().all(|inbound| host.can_serve(inbound));
    let least_loaded = |group: &[&str], loads: &HashMap<&str, usize>, must_be_steady: bool| {
        let candidates =
            roster.hosts.iter().filter(|host| can_serve(host, group) && (host.is_steady || !must_be_steady));
        candidates.min_by_key(|host| loads[&*host.id])
    };

    let mut assigned: Vec<_> =
        groups.iter().map(|group| group.iter().find_map(|inbound| roster.owner(inbound))).collect();
    for (group, owner) in groups.iter().zip(&assigned) {
        owner.iter().for_each(|owner| move_load(None, owner, group, &mut loads));
    }
    for (group, owner) in groups.iter().zip(&mut assigned).filter(|(_, owner)| owner.is_none()) {
        *owner = least_loaded(group, &loads, false).inspect(|host| move_load(None, host, group, &mut loads));
    }
    for (group, owner) in groups.iter().zip(&mut assigned) {
        let mut current_owners = group.iter().filter_map(|inbound| roster.owner(inbound)).peekable();
        let is_owned = current_owners.peek().is_some();
        if !current_owners.all(|host| can_serve(host, group)) {
            // A host with another config owns a part of the group, and would take that part back.
            *owner = None;
        } else if let (true, Some(from), Some(to)) = (is_owned, *owner, least_loaded(group, &loads, true))
            && loads[&*to.id] + group.len() < loads[&*from.id]
        {
            move_load(Some(from), to, group, &mut loads);
            *owner = Some(to);
        }
    }
    assigned
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::{Offer, Ownership};

    /// Applies what [`assign`] returns, and returns how many inbounds have moved.
    fn settle(roster: &mut Roster, groups: &[Vec<&str>]) -> usize {
        let ids: Vec<_> = assign(roster, groups).iter().map(|host| host.unwrap().id.clone()).collect();
        let mut moved = 0;
        for (inbound, id) in
            groups.iter().zip(ids).flat_map(|(group, id)| group.iter().map(move |inbound| (*inbound, id.clone())))
        {
            let before =
                roster.owners.insert(inbound.into(), Ownership { host: Some(id.clone()), ..Ownership::default() });
            moved += usize::from(before.is_none_or(|before| before.host != Some(id)));
        }
        moved
    }

    #[test]
    fn inbounds_spread_with_the_fewest_moves_and_then_stay() {
        let names: Vec<_> = (0..12).map(|number| number.to_string()).collect();
        let groups: Vec<_> = names.iter().map(|name| vec![name.as_str()]).collect();
        let offers = names.iter().map(|name| (name.clone(), Offer { is_ready: true, ..Offer::default() }));
        let host =
            |id: &str, is_steady| Host { id: id.into(), name: id.into(), is_steady, offers: offers.clone().collect() };
        let mut roster = Roster { hosts: vec![host("a", true), host("b", false)], ..Roster::default() };
        assert_eq!([settle(&mut roster, &groups), settle(&mut roster, &groups)], [12, 0]);
        roster.hosts.push(host("c", false));
        assert_eq!(settle(&mut roster, &groups), 0);
        roster.hosts[2].is_steady = true;
        assert_eq!([settle(&mut roster, &groups), settle(&mut roster, &groups)], [4, 0]);
        roster.hosts.remove(0);
        assert_eq!([settle(&mut roster, &groups), settle(&mut roster, &groups)], [4, 0]);
        assert_eq!(names.iter().filter(|name| roster.owner(name).unwrap().id == "b").count(), 6);
    }
}
