//! A delivered file as a container of named members: itself, or what it unpacks to. Whatever is read
//! from it, the hash covers all of the file once.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use sha2::{Digest, Sha256};

use super::archive::{self, Archive, UnpackLimit, ZipEntry};
use crate::report::{Content, Failure, FailureKind, hex};

/// A file that can be read in any order.
pub trait ReadSeek: Read + Seek + Send {}
impl<T: Read + Seek + Send> ReadSeek for T {}

/// The bytes of a delivery.
pub enum Input<'a> {
    /// A stream that is read once, from start to end. That serves every format but zip archives and workbooks.
    Stream(&'a mut (dyn Read + Send)),
    /// A file, positioned at its start.
    Seekable(&'a mut dyn ReadSeek),
}

impl<'a> Input<'a> {
    /// Shortens the input's lifetime, which the compiler doesn't do by itself behind `&mut dyn`.
    pub fn shorten<'b>(self) -> Input<'b>
    where
        'a: 'b,
    {
        match self {
            Self::Stream(stream) => Input::Stream(stream),
            Self::Seekable(file) => Input::Seekable(file),
        }
    }
}

/// The check was stopped through its job's `cancel` flag.
#[derive(Debug, thiserror::Error)]
#[error("the check was stopped")]
pub struct Cancelled;

/// Lets another thread cancel the reading and follow its progress.
#[derive(Clone, Copy, Default)]
pub struct Control<'a> {
    pub cancel: Option<&'a AtomicBool>,
    pub progress: Option<&'a AtomicU64>,
}

impl Control<'_> {
    pub fn check(self) -> io::Result<()> {
        let is_cancelled = self.cancel.is_some_and(|cancel| cancel.load(Ordering::Relaxed));
        if is_cancelled { Err(io::Error::other(Cancelled)) } else { Ok(()) }
    }
}

const REPLAYED_BYTES: u64 = 64 << 10;

struct HashedInput<'a> {
    input: Input<'a>,
    control: Control<'a>,
    hasher: Sha256,
    /// The bytes up to here are in the hash.
    hashed: u64,
    position: u64,
    /// The first bytes of a stream, so that it can be read again after a look at its start.
    start: Vec<u8>,
}

impl Read for HashedInput<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.control.check()?;
        let length = match &mut self.input {
            Input::Stream(_) if self.position < self.start.len() as u64 => {
                (&self.start[self.position as usize..]).read(out)
            }
            Input::Stream(stream) => stream.read(out).inspect(|&length| {
                if self.position < REPLAYED_BYTES {
                    self.start.extend_from_slice(&out[..length]);
                }
            }),
            Input::Seekable(file) => file.read(out),
        }?;
        if let Some(new) = self.hashed.checked_sub(self.position).and_then(|seen| out[..length].get(seen as usize..)) {
            self.hasher.update(new);
            self.hashed += new.len() as u64;
        }
        self.position += length as u64;
        if let Some(progress) = self.control.progress {
            progress.store(self.position, Ordering::Relaxed);
        }
        Ok(length)
    }
}

impl Seek for HashedInput<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match &mut self.input {
            _ if to == SeekFrom::Start(self.position) => self.position,
            Input::Seekable(file) => file.seek(to)?,
            Input::Stream(_) if let (SeekFrom::Start(to), true) = (to, self.hashed == self.start.len() as u64) => {
                to.min(self.hashed)
            }
            Input::Stream(_) => {
                let message = "a zip archive cannot be read from a stream; save it to a file first";
                return Err(Failure::new(FailureKind::Io, message).into());
            }
        };
        Ok(self.position)
    }
}

/// Checks for cancellation on each read of unpacked bytes. One byte of an archive can unpack to a thousand, so
/// checking on reads of the archive alone would be too late.
struct Cancellable<'a, R> {
    inner: R,
    control: Control<'a>,
}
impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.control.check()?;
        self.inner.read(out)
    }
}

/// One file in a [`Container`].
#[derive(Clone, Debug)]
pub enum Member {
    /// The container's own bytes.
    Whole,
    Gzipped,
    Zipped(ZipEntry),
}

impl Member {
    /// Only a zip archive gives its members names of their own.
    pub fn name(&self) -> Option<&str> {
        if let Self::Zipped(entry) = self { Some(&entry.name) } else { None }
    }
}

pub struct Container<'a> {
    file: HashedInput<'a>,
    size: Option<u64>,
    max_unpacked: u64,
    /// Set once all members count against one limit.
    pub shared_limit: Option<UnpackLimit>,
    /// The size and the hash of the last member that [`Container::open_hashed`] has read to its end.
    pub unpacked: Option<Content>,
}

impl<'a> Container<'a> {
    /// `size` is that of the input, where it is known.
    pub fn new(input: Input<'a>, size: Option<u64>, max_unpacked: u64, control: Control<'a>) -> Self {
        Self {
            file: HashedInput { input, control, hasher: Sha256::new(), hashed: 0, position: 0, start: Vec::new() },
            size,
            max_unpacked,
            shared_limit: None,
            unpacked: None,
        }
    }

    /// Lists the members. `archive` is the kind of archive that the file is, or `None` for a plain file.
    pub fn members(&mut self, archive: Option<Archive>) -> Result<Vec<Member>, Failure> {
        if archive.is_some() && self.size.is_none() && self.can_reopen() {
            self.size = Some(self.file.seek(SeekFrom::End(0))?);
        }
        Ok(match archive {
            None => vec![Member::Whole],
            Some(Archive::Gzip) => vec![Member::Gzipped],
            Some(Archive::Zip) => ZipEntry::list(&mut self.file)?.into_iter().map(Member::Zipped).collect(),
        })
    }

    pub fn only_member(&mut self, archive: Option<Archive>) -> Result<Member, Failure> {
        <[Member; 1]>::try_from(self.members(archive)?).map(|[only]| only).map_err(|members| {
            let message = format!("the zip archive holds {} files; it must hold exactly one", members.len());
            Failure::new(FailureKind::Malformed, message)
        })
    }

    /// Reads a member from its start.
    pub fn open(&mut self, member: &Member) -> Result<Box<dyn Read + Send + '_>, Failure> {
        let limit = self.limit();
        open_member(&mut self.file, member, limit)
    }

    /// Like [`Container::open`], and hashes what an archive unpacks to.
    pub fn open_hashed(&mut self, member: &Member) -> Result<Box<dyn Read + Send + '_>, Failure> {
        if matches!(member, Member::Whole) {
            return self.open(member);
        }
        let limit = self.limit();
        let inner = open_member(&mut self.file, member, limit)?;
        Ok(Box::new(HashedMember { inner, hasher: Sha256::new(), size: 0, result: &mut self.unpacked }))
    }

    fn limit(&self) -> UnpackLimit {
        self.shared_limit.clone().unwrap_or_else(|| UnpackLimit::new(self.size, self.max_unpacked))
    }

    /// From now on, all that is unpacked counts against one limit, which is returned.
    pub fn share_limit(&mut self) -> UnpackLimit {
        let limit = self.limit();
        self.shared_limit.insert(limit).clone()
    }

    /// The first few bytes of a member.
    pub fn peek(&mut self, member: &Member, length: u64) -> Result<Vec<u8>, Failure> {
        let mut start = Vec::new();
        self.open(member)?.take(length).read_to_end(&mut start)?;
        Ok(start)
    }

    pub fn can_reopen(&self) -> bool {
        matches!(self.file.input, Input::Seekable(_))
    }

    /// A member's size, if that is known without reading it.
    pub fn known_size(&self, member: &Member) -> Option<u64> {
        self.size.filter(|_| matches!(member, Member::Whole))
    }

    /// Whether a member must be unpacked to learn its size, and can be opened again after that.
    pub fn can_measure(&self, member: &Member) -> bool {
        !matches!(member, Member::Whole) && self.can_reopen()
    }

    /// A member's size, or `limit` + 1 if it is larger.
    pub fn measure(&mut self, member: &Member, limit: u64) -> Result<u64, Failure> {
        Ok(io::copy(&mut self.open(member)?.take(limit + 1), &mut io::sink())?)
    }

    /// Reads what is left, and returns the file's size and its SHA-256.
    pub fn finish(mut self) -> io::Result<(u64, String)> {
        self.file.seek(SeekFrom::Start(self.file.hashed))?;
        // Usually nothing is left, so a small read comes first to avoid allocating the large buffer.
        if self.file.read(&mut [0; 64])? > 0 {
            io::copy(&mut BufReader::with_capacity(256 << 10, &mut self.file), &mut io::sink())?;
        }
        Ok((self.file.hashed, hex(&self.file.hasher.finalize())))
    }
}

/// The SHA-256 of all that `input` holds. It fails with [`Cancelled`] once `cancel` is set.
pub fn hash(mut input: impl Read + Send, cancel: &AtomicBool) -> io::Result<String> {
    let control = Control { cancel: Some(cancel), progress: None };
    Container::new(Input::Stream(&mut input), None, 0, control).finish().map(|(_, sha256)| sha256)
}

fn open_member<'f>(
    file: &'f mut HashedInput<'_>,
    member: &Member,
    limit: UnpackLimit,
) -> Result<Box<dyn Read + Send + 'f>, Failure> {
    let control = file.control;
    if !matches!(member, Member::Zipped(_)) {
        file.seek(SeekFrom::Start(0))?;
    }
    Ok(match member {
        Member::Whole => Box::new(file),
        Member::Gzipped => Box::new(Cancellable { inner: limit.apply(archive::gunzip(file)), control }),
        Member::Zipped(entry) => Box::new(Cancellable { inner: limit.apply(entry.open(file)?), control }),
    })
}

struct HashedMember<'a, R> {
    inner: R,
    hasher: Sha256,
    size: u64,
    result: &'a mut Option<Content>,
}

impl<R: Read> Read for HashedMember<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(out)?;
        self.hasher.update(&out[..length]);
        self.size += length as u64;
        if length == 0 && !out.is_empty() {
            *self.result = Some(Content { size: self.size, sha256: hex(&self.hasher.clone().finalize()) });
        }
        Ok(length)
    }
}
