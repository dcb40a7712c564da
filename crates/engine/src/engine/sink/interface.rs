//! What the pass needs of an output.

use std::io;

use crate::rules::batch::{Batch, Row};
use crate::rules::fault::Faults;

/// One output, shared by all threads.
pub trait Sink: Sync {
    /// Makes an encoder. Each thread has its own.
    fn encoder(&self) -> Box<dyn Encoder + '_>;

    /// Called after the last batch. It is not called if the pass fails, and what was written is then worthless.
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

/// Encodes batches for one thread. Each batch goes through `prepare`, `encode`, `write` and `flush`,
/// in that order.
pub trait Encoder {
    /// Runs before the batch is merged, so it can add faults about values that the format cannot hold.
    fn prepare(&mut self, _rows: Rows<'_>, _faults: &mut Faults) {}

    /// Encodes, in memory, the rows that `faults` now leaves valid. Other threads do the same meanwhile.
    fn encode(&mut self, rows: Rows<'_>, faults: &Faults);

    /// Writes what was encoded. Batches get here one at a time, in file order. An error ends the pass.
    fn write(&mut self) -> io::Result<()>;

    /// Does the work that `write` has left, while later batches take their turns.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The text of the batch's chunk.
    pub input: &'a str,
    pub batch: &'a Batch,
}

impl<'a> Rows<'a> {
    /// Each row with the index of its record type, in file order.
    #[inline(always)]
    pub fn all(self) -> impl Iterator<Item = (usize, Row<'a>)> {
        let records = self.batch.records.iter();
        records.filter_map(move |record| Some((usize::from(record.record_type?), self.batch.row(self.input, record)?)))
    }

    /// The rows that have no finding.
    #[inline(always)]
    pub fn valid(self, faults: &Faults) -> impl Iterator<Item = (usize, Row<'a>)> {
        self.all().filter(|(_, row)| !faults.is_invalid(row.place()))
    }
}
