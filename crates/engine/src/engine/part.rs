//! Which part of a table a pass reads, and where the table can be cut.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::preamble::Preamble;
use crate::format::encoding::Encoding;
use crate::report::Records;

/// The start of a record, and what lies above it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cut {
    pub offset: u64,
    pub line: u64,
    pub above: Records,
}

pub enum Part<'a> {
    Whole,
    /// The whole table, for a plan. Its rows are checked as for Arrow, and are not kept.
    Planned(&'a mut Cuts),
    /// The pass reads its file only for what stands above the records, and then takes those in `bytes`.
    Range {
        start: Cut,
        bytes: &'a mut (dyn Read + Send),
        is_last: bool,
    },
}

/// Where pieces start.
pub struct Cuts {
    pub piece_bytes: u64,
    /// Whether offsets are those in the file, and no rule spans records.
    pub is_possible: bool,
    pub found: Vec<Cut>,
    /// How much of the file had been read when its first record was merged.
    pub head_bytes: u64,
}

impl Cuts {
    pub fn offer(&mut self, cut: Cut, progress: Option<&AtomicU64>) {
        if self.found.is_empty() {
            self.head_bytes = progress.map_or(0, |bytes| bytes.load(Ordering::Relaxed));
        }
        if self.is_possible && self.found.last().is_none_or(|last| cut.offset - last.offset >= self.piece_bytes) {
            self.found.push(cut);
        }
    }
}

impl<'a> Part<'a> {
    /// Shortens its lifetime, which the compiler doesn't do by itself behind `&mut dyn`.
    pub fn shorten<'b>(self) -> Part<'b>
    where
        'a: 'b,
    {
        match self {
            Self::Whole => Part::Whole,
            Self::Planned(cuts) => Part::Planned(cuts),
            Self::Range { start, bytes, is_last } => Part::Range { start, bytes, is_last },
        }
    }

    /// Moves a preamble that has been read to the part's first record.
    pub fn enter<'s>(self, preamble: &mut Preamble<'_, 's>, encoding: Encoding) -> Self
    where
        'a: 's,
    {
        let Self::Range { start, bytes, is_last } = self else { return self };
        preamble.source.jump_to(start.offset, encoding.transcode(bytes), !is_last);
        (preamble.line, preamble.report.records) = (start.line, start.above);
        Self::Whole
    }
}
