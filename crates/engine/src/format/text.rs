//! Opens a container's member as text: checks what it starts with, and decodes it.

use std::io::{self, Read};
use std::sync::Arc;

use super::container::{Container, Member};
use super::encoding::Encoding;
use super::mislabel::Utf8Signs;
use super::signature;
use super::source::Source;
use crate::report::{Failure, FailureKind};

/// Fits a core's cache beside the tables that check it.
pub const CHUNK_BYTES: usize = 256 << 10;

/// How a reader takes the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadAs {
    /// As UTF-8, whatever its encoding.
    Text,
    /// As it is, to decode field by field.
    Bytes,
    /// As it is, and its start may be no text, so nothing can be told from that.
    Binary,
}

/// A member that is to be read as text.
pub struct TextFile<'c, 'a> {
    pub container: &'c mut Container<'a>,
    pub member: Member,
    pub stated_encoding: Option<Encoding>,
    pub chunk_bytes: usize,
    pub utf8_signs: Arc<Utf8Signs>,
}

impl TextFile<'_, '_> {
    /// The file from behind its byte-order mark, and its encoding.
    pub fn open(&mut self, read_as: ReadAs) -> Result<(Source<'_>, Encoding), Failure> {
        let small = self.container.known_size(&self.member).and_then(|size| usize::try_from(size + 1).ok());
        let chunk_bytes = small.map_or(self.chunk_bytes, |size| self.chunk_bytes.min(size.max(4096)));
        let (mut bytes, signs, stated) = (self.container.open(&self.member)?, &self.utf8_signs, self.stated_encoding);
        let mut start = Vec::new();
        bytes.by_ref().take(signature::LENGTH).read_to_end(&mut start)?;
        let (mut encoding, mut mark) = (stated.unwrap_or(Encoding::UTF8), 0);
        if read_as != ReadAs::Binary {
            (encoding, mark) = Encoding::of_file(stated, &start)?;
            signature::check(&start[mark..], encoding)?;
        }
        let bytes = io::Cursor::new(start.split_off(mark)).chain(bytes);
        let bytes = signs.watch(bytes, if read_as == ReadAs::Binary { Encoding::UTF8 } else { encoding });
        let bytes = match read_as {
            ReadAs::Text => encoding.transcode(bytes),
            _ if encoding.has_byte_positions() => Box::new(bytes),
            _ => {
                let message =
                    format!("the file is {encoding}, in which fields cannot be cut by bytes; save it as UTF-8");
                return Err(Failure::new(FailureKind::Encoding, message).at_line(1));
            }
        };
        Ok((Source::new(bytes, chunk_bytes, mark as u64), encoding))
    }
}
