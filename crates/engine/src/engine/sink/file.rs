//! The output's file, hashed as it is written.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::report::{OutputFacts, hex};

pub struct OutputFile<'a> {
    name: String,
    writer: Mutex<HashingWriter<'a>>,
    nulled: AtomicU64,
}

struct HashingWriter<'a> {
    file: &'a mut (dyn Write + Send),
    hasher: Sha256,
    size: u64,
}

/// What sinks see of an [`OutputFile`].
pub trait SharedFile: Sync {
    fn append(&self, bytes: &[u8]) -> io::Result<()>;

    /// Counts values that were written as null, because they are not of their column's type.
    fn count_nulled(&self, values: u64);
}

impl Write for &(dyn SharedFile + '_) {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> OutputFile<'a> {
    pub fn new(name: String, file: &'a mut (dyn Write + Send)) -> Self {
        Self { name, nulled: 0.into(), writer: Mutex::new(HashingWriter { file, hasher: Sha256::new(), size: 0 }) }
    }

    pub fn finish(self, rows: u64) -> OutputFacts {
        let HashingWriter { hasher, size, .. } = self.writer.into_inner();
        OutputFacts { name: self.name, size, sha256: hex(&hasher.finalize()), rows, nulled: self.nulled.into_inner() }
    }
}

impl SharedFile for OutputFile<'_> {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let HashingWriter { file, hasher, size } = &mut *self.writer.lock();
        hasher.update(bytes);
        *size += bytes.len() as u64;
        file.write_all(bytes)
    }

    fn count_nulled(&self, values: u64) {
        self.nulled.fetch_add(values, Ordering::Relaxed);
    }
}
