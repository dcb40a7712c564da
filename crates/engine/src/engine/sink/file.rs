//! The output's file, hashed as it is written.

use std::io::{self, Write};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::report::{OutputFacts, hex};

pub struct OutputFile<'a> {
    name: String,
    writer: Mutex<HashingWriter<'a>>,
}

struct HashingWriter<'a> {
    file: &'a mut (dyn Write + Send),
    hasher: Sha256,
    size: u64,
}

/// What sinks see of an [`OutputFile`].
pub trait SharedFile: Sync {
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
}

impl<'a> OutputFile<'a> {
    pub fn new(name: String, file: &'a mut (dyn Write + Send)) -> Self {
        Self { name, writer: Mutex::new(HashingWriter { file, hasher: Sha256::new(), size: 0 }) }
    }

    pub fn finish(self, rows: u64) -> OutputFacts {
        let HashingWriter { hasher, size, .. } = self.writer.into_inner();
        OutputFacts { name: self.name, size, sha256: hex(&hasher.finalize()), rows }
    }
}

impl SharedFile for OutputFile<'_> {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let HashingWriter { file, hasher, size } = &mut *self.writer.lock();
        hasher.update(bytes);
        *size += bytes.len() as u64;
        file.write_all(bytes)
    }
}
