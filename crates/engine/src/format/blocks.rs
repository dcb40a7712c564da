//! Reads a file in blocks, and hands out no byte that differs from an earlier reading of it.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};

use xxhash_rust::xxh3::xxh3_64;

pub const BLOCK_BYTES: u64 = 1 << 20;

/// A hash of each block, by the block's number.
pub type Digests = BTreeMap<u64, u64>;

pub struct Blocks<R> {
    file: R,
    /// It gains each block that is read for the first time.
    pub digests: Digests,
    pub has_changed: bool,
    position: u64,
    /// The number of the block in `bytes`.
    loaded: Option<u64>,
    bytes: Vec<u8>,
}

impl<R: Read + Seek> Blocks<R> {
    pub fn new(file: R, digests: Digests) -> Self {
        Self { file, digests, has_changed: false, position: 0, loaded: None, bytes: Vec::new() }
    }

    fn load(&mut self, number: u64) -> io::Result<()> {
        // For a file in an object store, each seek starts a new request.
        if self.loaded.take().is_none_or(|loaded| loaded + 1 != number) {
            self.file.seek(SeekFrom::Start(number * BLOCK_BYTES))?;
        }
        self.bytes.clear();
        self.bytes.reserve(BLOCK_BYTES as usize);
        self.file.by_ref().take(BLOCK_BYTES).read_to_end(&mut self.bytes)?;
        let digest = xxh3_64(&self.bytes);
        if *self.digests.entry(number).or_insert(digest) != digest {
            self.has_changed = true;
            return Err(io::Error::other("the file has changed"));
        }
        self.loaded = Some(number);
        Ok(())
    }
}

impl<R: Read + Seek> Read for Blocks<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (number, start) = (self.position / BLOCK_BYTES, self.position % BLOCK_BYTES);
        if self.loaded != Some(number) {
            self.load(number)?;
        }
        let length = self.bytes.get(start as usize..).unwrap_or_default().read(out)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl<R: Read + Seek> Seek for Blocks<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.checked_add_signed(step).ok_or(io::ErrorKind::InvalidInput)?,
            SeekFrom::End(_) => {
                self.loaded = None;
                self.file.seek(to)?
            }
        };
        Ok(self.position)
    }
}
