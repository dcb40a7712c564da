//! The entry points: what is the same for every format.

use std::io::{self, Read, Seek};

use super::file;
use super::job::{Checked, Job, Verdict};
use super::rejected::{RejectedRows, Selection};
use super::set;
use super::table::Scope;
use crate::format::container::{Container, Input};
use crate::profile::table::Table;
use crate::profile::{Body, Profile};
use crate::rules::unique::SeenKeys;

/// Checks and hashes a file, which must be positioned at its start.
pub fn check(profile: &Profile, file: &mut (impl Read + Seek + Send), job: Job<'_>) -> Checked {
    check_part(profile, Input::Seekable(file), job, Scope::whole(&mut SeenKeys::default()))
}

/// Like [`check`], for a pipe or a download. A zip archive cannot be read this way.
pub fn check_stream(profile: &Profile, stream: &mut (impl Read + Send), job: Job<'_>) -> Checked {
    check_part(profile, Input::Stream(stream), job, Scope::whole(&mut SeenKeys::default()))
}

/// Checks only these `rows` of `original`. They are read from the original file, with its header and encoding,
/// and their findings keep its line numbers.
pub fn check_rejected(
    profile: &Profile,
    original: &mut (impl Read + Seek + Send),
    rows: &RejectedRows,
    job: Job<'_>,
) -> io::Result<Checked> {
    // The rows that were delivered keep their `uniqueBy` keys, even those below a rejected row, so they are read first.
    let mut keys = SeenKeys::default();
    if profile.table().is_some_and(Table::has_keys) {
        let key_scan = Job {
            size: job.size,
            unpacks: job.unpacks,
            delivered_name: job.delivered_name,
            max_size: job.max_size,
            cancel: job.cancel,
            ..Job::new(job.name, job.today)
        };
        let scope = Scope { selection: Some(Selection::AllBut(rows)), ..Scope::whole(&mut keys) };
        let delivered = check_part(profile, Input::Seekable(original), key_scan, scope);
        if delivered.verdict == Verdict::Refuse {
            return Ok(delivered);
        }
        original.rewind()?;
    }
    let scope = Scope { selection: Some(Selection::Rejected(rows)), ..Scope::whole(&mut keys) };
    Ok(check_part(profile, Input::Seekable(original), job, scope))
}

pub(super) fn check_part(profile: &Profile, input: Input<'_>, job: Job<'_>, scope: Scope<'_>) -> Checked {
    let container = Container::new(input.shorten(), job.size, job.max_size, job.control());
    file::check_with(profile, container, job, |container, job, report| match &profile.body {
        Body::Set(set) => set::check(set, container, job, report),
        _ => file::read(profile, container, job, scope, report),
    })
}
