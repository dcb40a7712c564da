//! Opens a container's member as text: checks what it starts with, and decodes it.

use std::io::{self, Read};
use std::sync::Arc;

use super::container::{Container, Member};
use super::encoding::Encoding;
use super::mislabel::Utf8Evidence;
use super::signature;
use super::source::Source;
use crate::report::{Failure, FailureKind};

/// A chunk of this size fits in a core's cache, together with the tables that check it.
pub const CHUNK_BYTES: usize = 256 << 10;

/// How a reader takes the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadAs {
    /// As UTF-8, whatever its encoding.
    Text,
    /// Unconverted, so that each field can be cut out by its bytes and then decoded.
    Bytes,
    /// Unconverted, and without looking for a byte-order mark or a signature, because the first field may be binary.
    Binary,
}

/// A member that is to be read as text.
pub struct TextFile<'c, 'a> {
    pub container: &'c mut Container<'a>,
    pub member: Member,
    pub stated_encoding: Option<Encoding>,
    pub chunk_bytes: usize,
    pub utf8_evidence: Arc<Utf8Evidence>,
}

impl TextFile<'_, '_> {
    /// Returns the file's bytes after any byte-order mark, and the file's encoding.
    pub fn open(&mut self, read_as: ReadAs) -> Result<(Source<'_>, Encoding), Failure> {
        let whole_file_bytes = self.container.known_size(&self.member).and_then(|size| usize::try_from(size + 1).ok());
        let chunk_bytes = whole_file_bytes.map_or(self.chunk_bytes, |size| self.chunk_bytes.min(size.max(4096)));
        let mut bytes = self.container.open_hashed(&self.member)?;
        let evidence = &self.utf8_evidence;
        let stated = self.stated_encoding;
        let mut start = Vec::with_capacity(signature::LENGTH as usize);
        bytes.by_ref().take(signature::LENGTH).read_to_end(&mut start)?;
        let mut encoding = stated.unwrap_or(Encoding::UTF8);
        let mut bom_length = 0;
        if read_as != ReadAs::Binary {
            (encoding, bom_length) = Encoding::of_file(stated, &start)?;
            signature::check(&start[bom_length..], encoding)?;
        }
        let bytes = io::Cursor::new(start.split_off(bom_length)).chain(bytes);
        let bytes = evidence.watch(bytes, if read_as == ReadAs::Binary { Encoding::UTF8 } else { encoding });
        let bytes = match read_as {
            ReadAs::Text => encoding.transcode(bytes),
            _ if encoding.has_byte_positions() => Box::new(bytes),
            _ => {
                let message =
                    format!("the file is {encoding}, in which fields cannot be cut by bytes; save it as UTF-8");
                return Err(Failure::new(FailureKind::Encoding, message).at_line(1));
            }
        };
        Ok((Source::new(bytes, chunk_bytes, bom_length as u64), encoding))
    }
}
