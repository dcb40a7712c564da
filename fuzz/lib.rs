//! What the fuzz targets share.

use std::io::Cursor;

use intaked_engine::report::Report;
use intaked_engine::{Job, Output, OutputFormat, Profile};

pub fn compile(profiles: &[&str]) -> Vec<Profile> {
    profiles.iter().map(|text| Profile::from_text("profile", text).unwrap()).collect()
}

pub fn report(profile: &Profile, data: &[u8], chunk_bytes: usize) -> Report {
    let (mut output, mut rejected) = (Vec::new(), Vec::new());
    let mut job = Job::new(None, jiff::civil::Date::MAX);
    (job.chunk_bytes, job.threads) = (chunk_bytes, Some(1));
    job.rejected = Some(&mut rejected);
    job.output = Some(Output { name: "out".into(), format: OutputFormat::Csv, sink: &mut output });
    intaked_engine::check(profile, &mut Cursor::new(data), job).report
}

/// The first byte chooses the profile, and the second a chunk size, which must change nothing.
pub fn read(profiles: &[Profile], input: &[u8]) {
    let [which, size, data @ ..] = input else { return };
    let profile = &profiles[usize::from(*which) % profiles.len()];
    assert_eq!(report(profile, data, 1 + usize::from(*size)), report(profile, data, 1 << 16));
}
