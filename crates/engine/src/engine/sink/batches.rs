//! Hands the valid rows to the caller as Arrow batches.

use std::io;
use std::sync::Arc;

use arrow_array::RecordBatch;
use parking_lot::Mutex;

use super::arrow::{Arrays, ArrowLayout};
use super::interface::{Encoder, Rows, Sink};
use crate::engine::job::Batches;
use crate::rules::fault::Faults;

pub struct BatchSink<'a> {
    layout: ArrowLayout<'a>,
    /// `None` if only the faults are wanted.
    receiver: Option<Mutex<Batches<'a>>>,
}

impl<'a> BatchSink<'a> {
    pub fn new(layout: ArrowLayout<'a>, receiver: Batches<'a>, keeps_rows: bool) -> io::Result<Self> {
        receiver(RecordBatch::new_empty(Arc::clone(&layout.schema)))?;
        Ok(Self { layout, receiver: keeps_rows.then(|| Mutex::new(receiver)) })
    }
}

impl Sink for BatchSink<'_> {
    fn encoder(&self) -> Box<dyn Encoder + '_> {
        Box::new(BatchEncoder { sink: self, arrays: Arrays::default() })
    }
}

struct BatchEncoder<'a, 's> {
    sink: &'s BatchSink<'a>,
    arrays: Arrays,
}

impl Encoder for BatchEncoder<'_, '_> {
    fn prepare(&mut self, rows: Rows<'_>, faults: &mut Faults) {
        self.arrays = self.sink.layout.prepare(rows, faults, self.sink.receiver.is_some());
    }

    fn encode(&mut self, rows: Rows<'_>, faults: &Faults) {
        if self.sink.receiver.is_some() {
            self.sink.layout.update(&mut self.arrays, rows, faults);
        }
    }

    fn write(&mut self) -> io::Result<()> {
        let Arrays { columns, rows, .. } = std::mem::take(&mut self.arrays);
        let (Some(receiver), 1..) = (&self.sink.receiver, rows) else { return Ok(()) };
        receiver.lock()(RecordBatch::try_new(Arc::clone(&self.sink.layout.schema), columns).map_err(io::Error::other)?)
    }
}
