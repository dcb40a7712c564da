//! Splits the work on one file among machines.
//!
//! [`plan`] checks the whole file, so its verdict is known before any row leaves it, and its report needs no
//! merging. On the way it notes where records start, and hashes each block. [`Piece::read`] then gives the rows
//! between two such starts, any number of times and anywhere.

use std::ffi::OsString;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::atomic::AtomicU64;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::check::check_part;
use super::job::{Checked, Job, Verdict};
use super::part::{Cut, Cuts, Part};
use super::table::Scope;
use crate::format::blocks::{BLOCK_BYTES, Blocks, Digests};
use crate::format::container::Input;
use crate::profile::Profile;
use crate::report::{Failure, Records, Report};
use crate::rules::unique::SeenKeys;

/// A file's result, and the work that gives its rows.
pub struct Planned {
    /// As [`check`](crate::check) gives it.
    pub checked: Checked,
    /// In file order. There are none if the file has no rows to give.
    pub pieces: Vec<Piece>,
}

/// Some of a file's records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    name: Option<OsString>,
    size: u64,
    today: Date,
    /// Without this, the file is refused, and the piece gives only rejected rows.
    gives_good_rows: bool,
    /// `None` for the whole file.
    range: Option<Range>,
    /// The counts up to the piece's end.
    records: Records,
    digests: Digests,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Range {
    start: Cut,
    /// `None` for the end of the file.
    end: Option<u64>,
    /// So many bytes from the file's start are enough to read its header as the plan did.
    head_bytes: u64,
}

/// Why a piece could not be read.
#[derive(Debug, thiserror::Error)]
pub enum PieceError {
    /// Its bytes, or the profile, are not those that were planned.
    #[error("the file has changed since it was planned")]
    Changed,
    /// Reading or writing failed.
    #[error("{}", .0.message)]
    Failed(Failure),
}

/// Checks a file, and cuts it into pieces of at least `piece_bytes`. The job's `batches` get only the first, empty one.
pub fn plan(profile: &Profile, file: impl Read + Seek + Send, job: Job<'_>, piece_bytes: u64) -> Planned {
    let (name, today, progress) = (job.name.map(OsString::from), job.today, AtomicU64::new(0));
    let mut cuts = Cuts { piece_bytes: piece_bytes.max(1), is_possible: false, found: Vec::new(), head_bytes: 0 };
    let chunk_bytes = job.chunk_bytes.min(cuts.piece_bytes.try_into().unwrap_or(usize::MAX));
    let mut blocks = Blocks::new(file, Digests::new());
    let job = Job { chunk_bytes, progress: Some(&progress), ..job.shorten() };
    let checked = run(profile, Input::Seekable(&mut blocks), job, Part::Planned(&mut cuts));

    let Report { records, file, error, .. } = &checked.report;
    let gives_good_rows = checked.verdict.is_accepted();
    let piece = |range, records, digests| Piece {
        name: name.clone(),
        size: file.size,
        today,
        gives_good_rows,
        range,
        records,
        digests,
    };
    let has_rows = |above: Records, through: Records| match gives_good_rows {
        true => through.total > above.total,
        false => through.invalid > above.invalid,
    };
    let pieces = if error.is_some() || !profile.has_rows() || !has_rows(Records::default(), *records) {
        Vec::new()
    } else if cuts.found.len() < 2 || checked.verdict == Verdict::Refuse {
        // The rejected rows of a refused file end at a limit, which only a pass over all of it can keep.
        vec![piece(None, *records, blocks.digests)]
    } else {
        let head_blocks = cuts.head_bytes / BLOCK_BYTES + 1;
        let ends = cuts.found[1..].iter().map(|next| (Some(next.offset), next.above)).chain([(None, *records)]);
        let ranges = cuts.found.iter().zip(ends).filter(|(start, (_, through))| has_rows(start.above, *through));
        let ranges = ranges.map(|(&start, (end, through))| {
            let own = start.offset / BLOCK_BYTES..=end.unwrap_or(u64::MAX) / BLOCK_BYTES;
            let digests = blocks.digests.range(..head_blocks).chain(blocks.digests.range(own));
            let range = Range { start, end, head_bytes: head_blocks * BLOCK_BYTES };
            piece(Some(range), through, digests.map(|(&number, &digest)| (number, digest)).collect())
        });
        ranges.collect()
    };
    Planned { checked, pieces }
}

impl Piece {
    /// Gives the piece's rows to the job's `batches` and `rejected`. The file's name and the date are those of the plan.
    pub fn read(&self, profile: &Profile, file: impl Read + Seek + Send, job: Job<'_>) -> Result<(), PieceError> {
        let mut blocks = Blocks::new(file, self.digests.clone());
        let mut job = Job { name: self.name.as_deref(), today: self.today, ..job.shorten() };
        let mut discard = |_| Ok(());
        if !self.gives_good_rows {
            job.batches = Some(&mut discard);
        }
        let checked = match self.range {
            Some(range) => range.check(profile, &mut blocks, job),
            None => Ok(run(profile, Input::Seekable(&mut blocks), Job { size: Some(self.size), ..job }, Part::Whole)),
        };
        match checked.map(|checked| checked.report) {
            _ if blocks.has_changed => Err(PieceError::Changed),
            Err(error) => Err(PieceError::Failed(error.into())),
            Ok(Report { error: Some(failure), .. }) => Err(PieceError::Failed(failure)),
            Ok(report) if report.records != self.records => Err(PieceError::Changed),
            Ok(_) => Ok(()),
        }
    }
}

impl Range {
    fn check(self, profile: &Profile, file: &mut (impl Read + Seek + Send), job: Job<'_>) -> io::Result<Checked> {
        let mut head = Vec::new();
        file.take(self.head_bytes).read_to_end(&mut head)?;
        file.seek(SeekFrom::Start(self.start.offset))?;
        let mut bytes = file.take(self.end.map_or(u64::MAX, |end| end - self.start.offset));
        let part = Part::Range { start: self.start, bytes: &mut bytes, is_last: self.end.is_none() };
        Ok(run(profile, Input::Seekable(&mut io::Cursor::new(head)), Job { size: None, ..job }, part))
    }
}

fn run(profile: &Profile, input: Input<'_>, job: Job<'_>, part: Part<'_>) -> Checked {
    let keys = &mut SeenKeys::default();
    check_part(profile, input, job, Scope { part: part.shorten(), ..Scope::whole(keys) })
}
