//! Several daemons on one set of folders, with their ledger on a PostgreSQL server of the test's own.

mod database;
mod guests;
mod load;
mod ownership;
mod storm;

use std::path::Path;

use crate::support::*;

/// The keys of an inbound whose folders are under `share`. Its `accepted` may be another inbound's.
fn inbound(share: &Path, name: &str, accepted: &str) -> String {
    let [path, accepted, quarantine, originals] =
        [(name, "in"), (accepted, "accepted"), (name, "quarantine"), (name, "originals")]
            .map(|(top, folder)| share.join(top).join(folder));
    format!(
        "name = '{name}'\npath = {path:?}\naccepted = {accepted:?}\nquarantine = {quarantine:?}\noriginals = {originals:?}
         profile = 'delivery.csv-profile.json'\nsettle = '30ms'\nrescan = '200ms'\n"
    )
}

/// The index of the host that has last acquired `inbound`.
fn owner(hosts: &[Site], inbound: &str) -> Option<usize> {
    let last_epoch = |host: &Site| {
        let event = host.events("inbound.acquired").into_iter().rfind(|event| event["inbound"] == inbound)?;
        event["message"].as_str()?.rsplit(' ').next()?.parse::<u64>().ok()
    };
    (0..hosts.len()).filter_map(|index| Some((last_epoch(&hosts[index])?, index))).max().map(|(_, index)| index)
}
