//! The output's file, hashed as it is written.

use std::io::{self, Write};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::report::{OutputFacts, hex};

pub struct OutputFile<'a> {
    name: String,
    state: Mutex<(&'a mut (dyn Write + Send), Sha256, u64)>,
}

/// What sinks see of an [`OutputFile`].
pub trait SharedFile: Sync {
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
}

impl<'a> OutputFile<'a> {
    pub fn new(name: String, file: &'a mut (dyn Write + Send)) -> Self {
        Self { name, state: Mutex::new((file, Sha256::new(), 0)) }
    }

    pub fn finish(self, rows: u64) -> OutputFacts {
        let (_, hasher, size) = self.state.into_inner();
        OutputFacts { name: self.name, size, sha256: hex(&hasher.finalize()), rows }
    }
}

impl SharedFile for OutputFile<'_> {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let (file, hasher, size) = &mut *self.state.lock();
        hasher.update(bytes);
        *size += bytes.len() as u64;
        file.write_all(bytes)
    }
}
