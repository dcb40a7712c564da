//! The file as the readers see it: hashed, unpacked and decoded.

use std::io::{self, BufReader, Read, Seek};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use sha2::{Digest, Sha256};

use super::{CHUNK_BYTES, Job};
use crate::format::archive::Archive;
use crate::format::encoding::Encoding;
use crate::format::mislabel::Utf8Signs;
use crate::format::signature;
use crate::format::source::Source;
use crate::report::{Failure, FailureKind, FileFacts, hex};

/// Hashes and counts what is read through it.
struct Hashed<'a, R> {
    inner: R,
    hasher: Sha256,
    size: u64,
    cancel: Option<&'a AtomicBool>,
    progress: Option<&'a AtomicU64>,
}

pub fn check_cancelled(cancel: Option<&AtomicBool>) -> io::Result<()> {
    if cancel.is_some_and(|cancel| cancel.load(Ordering::Relaxed)) {
        Err(io::Error::other("the check was stopped"))
    } else {
        Ok(())
    }
}

impl<R: Read> Read for Hashed<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        check_cancelled(self.cancel)?;
        let length = self.inner.read(out)?;
        self.hasher.update(&out[..length]);
        self.size += length as u64;
        if let Some(progress) = self.progress {
            progress.store(self.size, Ordering::Relaxed);
        }
        Ok(length)
    }
}

impl<R: Read> Hashed<'_, R> {
    /// Reads the rest.
    fn finish(&mut self) -> io::Result<String> {
        // Mostly nothing is left, which needs no large buffer.
        if self.read(&mut [0; 64])? > 0 {
            io::copy(&mut BufReader::with_capacity(CHUNK_BYTES, &mut *self), &mut io::sink())?;
        }
        Ok(hex(&self.hasher.clone().finalize()))
    }
}

/// The SHA-256 of all that `input` holds.
pub fn hash(input: impl Read, cancel: &AtomicBool) -> io::Result<String> {
    Hashed { inner: input, hasher: Sha256::new(), size: 0, cancel: Some(cancel), progress: None }.finish()
}

struct Cancellable<'a, R>(R, Option<&'a AtomicBool>);

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        check_cancelled(self.1).and_then(|()| self.0.read(out))
    }
}

/// How a reader takes the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    /// As UTF-8, whatever its encoding.
    Text,
    /// As it is, to decode field by field.
    Bytes,
    /// The same, but its start may be no text, so nothing can be told from that.
    Binary,
}

pub struct Input<'a, R> {
    file: Hashed<'a, &'a mut R>,
    archive: Option<Archive>,
    /// The hash of an archive, which is taken before it is unpacked.
    sha256: Option<String>,
    size: Option<u64>,
    max_size: u64,
    chunk_bytes: usize,
    pub utf8_signs: Arc<Utf8Signs>,
}

impl<'a, R: Read + Seek + Send> Input<'a, R> {
    pub fn new<'job: 'a>(file: &'a mut R, job: &Job<'job>) -> Self {
        let file = Hashed { inner: file, hasher: Sha256::new(), size: 0, cancel: job.cancel, progress: job.progress };
        Self {
            file,
            archive: None,
            sha256: None,
            size: job.size,
            max_size: job.max_size,
            chunk_bytes: job.chunk_bytes,
            utf8_signs: Arc::default(),
        }
    }

    /// Returns the name of the archive's member, where it has one.
    pub fn prepare(&mut self, archive: Option<Archive>) -> Result<Option<String>, Failure> {
        let Some(archive) = archive else { return Ok(None) };
        self.archive = Some(archive);
        self.sha256 = Some(self.file.finish()?);
        Ok(archive.unpack(self.file.inner, self.file.size, self.max_size)?.0)
    }

    fn bytes(&mut self) -> Result<Box<dyn Read + Send + '_>, Failure> {
        Ok(match self.archive {
            Some(archive) => Box::new(Cancellable(
                archive.unpack(self.file.inner, self.file.size, self.max_size)?.1,
                self.file.cancel,
            )),
            None => Box::new(&mut self.file),
        })
    }

    /// The unpacked size, as far as it can be known without holding the file; at most `limit` + 1.
    pub fn size_within(&mut self, limit: u64) -> Result<Option<u64>, Failure> {
        if self.archive.is_none() {
            return Ok(self.size);
        }
        Ok(Some(io::copy(&mut self.bytes()?.take(limit + 1), &mut io::sink())?))
    }

    /// The file from behind its byte-order mark, and the encoding of that.
    pub fn open(&mut self, stated: Option<Encoding>, taken: Taken) -> Result<(Source<'_>, Encoding), Failure> {
        let small = self.size.filter(|_| self.archive.is_none()).and_then(|size| usize::try_from(size + 1).ok());
        let chunk_bytes = small.map_or(self.chunk_bytes, |size| self.chunk_bytes.min(size.max(4096)));
        let signs = Arc::clone(&self.utf8_signs);
        let mut bytes = self.bytes()?;
        let mut start = Vec::new();
        bytes.by_ref().take(signature::LENGTH).read_to_end(&mut start)?;
        let (mut encoding, mut mark) = (stated.unwrap_or(Encoding::UTF8), 0);
        if taken != Taken::Binary {
            (encoding, mark) = Encoding::of_file(stated, &start)?;
            signature::check(&start[mark..], encoding)?;
        }
        let bytes = io::Cursor::new(start.split_off(mark)).chain(bytes);
        let bytes = signs.watch(bytes, if taken == Taken::Binary { Encoding::UTF8 } else { encoding });
        let bytes = match taken {
            Taken::Text => encoding.transcode(bytes),
            _ if encoding.has_byte_positions() => Box::new(bytes),
            _ => {
                let message =
                    format!("the file is {encoding}, in which fields cannot be cut by bytes; save it as UTF-8");
                return Err(Failure::new(FailureKind::Encoding, message).at_line(1));
            }
        };
        Ok((Source::new(bytes, chunk_bytes, mark as u64), encoding))
    }

    /// The hash covers the whole file, however far the check got.
    pub fn finish(&mut self, facts: &mut FileFacts) -> Result<(), Failure> {
        facts.sha256 = Some(self.sha256.take().map_or_else(|| self.file.finish(), Ok)?);
        facts.size = self.file.size;
        Ok(())
    }
}
