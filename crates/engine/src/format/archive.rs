//! Gzip files and zip archives, read unpacked and within bounds.

use std::io::{self, BufRead, BufReader, Read, Seek};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::bufread::{DeflateDecoder, GzDecoder};
use zip::CompressionMethod;

use crate::report::{Failure, FailureKind};

/// An archive may unpack to any size up to this, and beyond it to [`MAX_RATIO`] times its own.
const ALWAYS_ALLOWED_BYTES: u64 = 1 << 30;
const MAX_RATIO: u64 = 500;

/// The most bytes that are read for a zip archive's list of members. That is enough for about ten thousand.
const MAX_DIRECTORY_BYTES: u64 = 4 << 20;

/// A kind of compressed file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Archive {
    /// `*.gz`
    Gzip,
    /// `*.zip`
    Zip,
}

impl Archive {
    /// The kind of archive that `name` ends in, and the name without that ending.
    pub fn split(name: &[u8]) -> (Option<Self>, &[u8]) {
        for (ending, archive) in [(&b".gz"[..], Self::Gzip), (b".zip", Self::Zip)] {
            if let Some((stem, rest)) = name.split_at_checked(name.len().wrapping_sub(ending.len()))
                && rest.eq_ignore_ascii_case(ending)
            {
                return (Some(archive), stem);
            }
        }
        (None, name)
    }
}

/// How much the members of one archive may unpack to. Clones count against the same limit.
#[derive(Clone, Debug)]
pub struct UnpackLimit {
    left: Arc<AtomicU64>,
    /// The words that follow "the limit of" in a message.
    name: String,
}

impl UnpackLimit {
    /// The limit for an archive of this size. Where the archive's own size is unknown, only `max_size` counts.
    pub fn new(archive_size: Option<u64>, max_size: u64) -> Self {
        match archive_size.map_or(u64::MAX, |size| ALWAYS_ALLOWED_BYTES.max(size.saturating_mul(MAX_RATIO))) {
            by_ratio if by_ratio <= max_size => Self::of(by_ratio, "1 GiB and over 500 times its size".into()),
            _ => Self::of(max_size, format!("max_size ({max_size} bytes)")),
        }
    }

    fn of(bytes: u64, name: String) -> Self {
        Self { left: Arc::new(bytes.into()), name }
    }

    /// A limit that has as much left, and is counted apart.
    pub(crate) fn fork(&self) -> Self {
        Self::of(self.bytes_left(), self.name.clone())
    }

    /// The words that follow "the limit of" in a message.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many more bytes it allows.
    pub fn bytes_left(&self) -> u64 {
        self.left.load(Ordering::Relaxed)
    }

    /// Counts so many more unpacked bytes.
    pub(crate) fn charge(&self, bytes: usize) -> Result<(), Failure> {
        let exceeded = || format!("the archive unpacks to more than the limit of {}", self.name);
        let left = self.bytes_left().checked_sub(bytes as u64);
        self.left.store(left.ok_or_else(|| Failure::new(FailureKind::Limit, exceeded()))?, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) fn apply<R>(self, inner: R) -> LimitedReader<R> {
        LimitedReader { inner, limit: self }
    }
}

pub fn gunzip(input: impl Read + Send) -> impl Read + Send {
    GzipMembers(Some(GzDecoder::new(BufReader::with_capacity(32 << 10, input))))
}

fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::new(
        FailureKind::Malformed,
        format!("the archive cannot be unpacked ({cause}); it may be cut off or damaged"),
    )
}

/// An error from the operating system is an I/O failure. Any other error means that the archive is damaged.
fn to_failure(error: io::Error) -> Failure {
    if error.raw_os_error().is_some() { error.into() } else { error.downcast().unwrap_or_else(damaged) }
}

/// Reads one gzip member after another. Zeros may follow the last, as tapes and some transfers pad
/// a file to whole blocks; flate2's own reader of several members refuses them.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(out)?;
            if length > 0 || out.is_empty() {
                return Ok(length);
            }
            let Some(mut rest) = self.0.take().map(GzDecoder::into_inner) else { break };
            if rest.fill_buf()?.first().is_some_and(|byte| *byte != 0) {
                self.0 = Some(GzDecoder::new(rest));
            } else if rest.bytes().find(|byte| !matches!(byte, Ok(0))).transpose()?.is_some() {
                return Err(damaged("it has a run of NUL bytes between its parts").into());
            }
        }
        Ok(0)
    }
}

/// A file in a zip archive.
#[derive(Clone, Debug)]
pub struct ZipEntry {
    pub name: String,
    start: u64,
    packed: u64,
    method: CompressionMethod,
    crc: u32,
}

impl ZipEntry {
    pub fn open<'a>(&self, mut archive: impl Read + Seek + Send + 'a) -> io::Result<impl Read + Send + 'a> {
        archive.seek(io::SeekFrom::Start(self.start))?;
        let packed = BufReader::with_capacity(32 << 10, archive.take(self.packed));
        let bytes: Box<dyn Read + Send> = match self.method {
            CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(packed)),
            // Windows Explorer uses it for large files.
            CompressionMethod::DEFLATE64 => Box::new(deflate64::Deflate64Decoder::with_buffer(packed)),
            _ => Box::new(packed),
        };
        Ok(CrcCheckedReader { inner: flate2::CrcReader::new(bytes), crc: self.crc })
    }

    /// The files of an archive, without its folders.
    pub fn list(input: impl Read + Seek) -> Result<Vec<Self>, Failure> {
        let zip_failure = |error| match error {
            zip::result::ZipError::Io(error) => to_failure(error),
            other => damaged(other),
        };
        let limit = UnpackLimit::of(MAX_DIRECTORY_BYTES, "4 MiB for its list of files".to_owned());
        // The buffer is small, because it is filled anew for the header of each member.
        let input = BufReader::with_capacity(256, limit.apply(input));
        let mut archive = zip::ZipArchive::new(input).map_err(zip_failure)?;
        // The zip crate lists only the last file of a repeated name, while a consumer's tool may unpack the first.
        if archive.has_duplicate_names() {
            let message = "the zip archive holds several files of the same name, and tools differ on which they unpack";
            return Err(Failure::new(FailureKind::Malformed, message));
        }
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let file = archive.by_index_raw(index).map_err(zip_failure)?;
            let name = String::from_utf8_lossy(file.name_raw()).into_owned();
            // macOS adds these to every archive that it makes.
            if file.is_dir() || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store") {
                continue;
            }
            let method = file.compression();
            let known = [CompressionMethod::STORE, CompressionMethod::DEFLATE, CompressionMethod::DEFLATE64];
            if file.encrypted() || !known.contains(&method) {
                return Err(Failure::new(
                    FailureKind::Malformed,
                    "the zip archive has a password, or a compression other than deflate",
                ));
            }
            let start = file.data_start().ok_or_else(|| damaged("a member has no data"))?;
            members.push(Self { name, start, packed: file.compressed_size(), method, crc: file.crc32() });
        }
        Ok(members)
    }
}

struct CrcCheckedReader<R> {
    inner: flate2::CrcReader<R>,
    crc: u32,
}

impl<R: Read> Read for CrcCheckedReader<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.inner.read(out)? {
            0 if !out.is_empty() && self.inner.crc().sum() != self.crc => {
                Err(damaged("its CRC checksum is wrong").into())
            }
            length => Ok(length),
        }
    }
}

pub struct LimitedReader<R> {
    inner: R,
    limit: UnpackLimit,
}

impl<R: Read> Read for LimitedReader<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // Exactly the bytes within the limit pass, however the caller sizes its reads.
        let wanted = out.len().min(usize::try_from(self.limit.bytes_left().max(1)).unwrap_or(usize::MAX));
        let length = self.inner.read(&mut out[..wanted]).map_err(to_failure)?;
        self.limit.charge(length)?;
        Ok(length)
    }
}

impl<R: Seek> Seek for LimitedReader<R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }
}
