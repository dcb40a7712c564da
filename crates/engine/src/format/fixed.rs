//! Where one fixed-width record ends and the next begins.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Deserialize;
use wide::u8x16;

use super::lines::LineEnds;
use super::stored::ByteOrder;

/// How a file's records are set apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, strum::EnumString, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Framing {
    /// By line ends.
    #[default]
    Lines,
    /// By their length alone.
    Fixed,
    /// By z/OS record descriptor words.
    Rdw,
    /// By descriptor words whose length leaves out their own four bytes.
    RdwExclusive,
    /// By record descriptor words, in blocks that have descriptor words too: RECFM=VB.
    Bdw,
}

impl Framing {
    pub(crate) fn has_descriptors(self) -> bool {
        matches!(self, Self::Rdw | Self::RdwExclusive | Self::Bdw)
    }
}

const DESCRIPTOR_BYTES: usize = 4;

/// The fewest bytes that a cut leaves for the next chunk, so that final line ends and a Ctrl-Z are in the same
/// chunk as the record before them.
pub const TAIL_BYTES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Framer {
    pub framing: Framing,
    pub ends: LineEnds,
    /// Lengths count characters of UTF-8 rather than bytes.
    pub in_chars: bool,
    /// Whether fields may hold any byte, including one that looks like a line end.
    pub binary: bool,
    pub byte_order: ByteOrder,
}

#[derive(Debug)]
pub enum Frame {
    Whole {
        record: Range<usize>,
        next: usize,
    },
    /// The bytes end before the record does. With [`Framing::Lines`], they are a whole record if the file ends
    /// here too.
    Partial,
    /// No record can start here. The text follows "at byte offset N" in a message.
    Bad(String),
}

/// A function that gives the length of the record at the start of some bytes, if the record's type is known.
pub trait RecordLength: Fn(&[u8]) -> Option<usize> {}
impl<F: Fn(&[u8]) -> Option<usize>> RecordLength for F {}

impl Framer {
    /// The record at the start of `bytes`, or under [`Framing::Bdw`] the block.
    #[inline]
    pub fn frame(&self, bytes: &[u8], measure: &impl RecordLength) -> Frame {
        match self.framing {
            Framing::Lines => {
                let is_followed_by_line_end =
                    |&length: &usize| bytes.get(length..).is_some_and(|rest| self.ends.width(rest) > 0);
                let measured = self.binary.then(|| measure(bytes)).flatten().filter(is_followed_by_line_end);
                let length = measured.unwrap_or_else(|| self.ends.first(bytes).length);
                match self.ends.width(&bytes[length..]) {
                    0 => Frame::Partial,
                    width => Frame::Whole { record: 0..length, next: length + width },
                }
            }
            Framing::Fixed => {
                let Some(length) = measure(bytes) else {
                    return Frame::Bad("starts a record of no known type, so its length is unknown".into());
                };
                match self.byte_length(bytes, length) {
                    Some(length) if !self.binary && self.ends.first(&bytes[..length]).length < length => {
                        Frame::Bad("starts a record with a line end in it, where records should have none".into())
                    }
                    Some(length) => Frame::Whole { record: 0..length, next: length },
                    None => Frame::Partial,
                }
            }
            Framing::Rdw | Framing::RdwExclusive | Framing::Bdw => self.frame_by_descriptor(bytes),
        }
    }

    /// The record or block that the descriptor word at the start of `bytes` describes.
    #[inline]
    fn frame_by_descriptor(&self, bytes: &[u8]) -> Frame {
        let Some(&word) = bytes.first_chunk::<DESCRIPTOR_BYTES>() else { return Frame::Partial };
        let length = match (self.byte_order, word) {
            // A block of over 32 KiB, as on tape, has its first bit set and its length in the other 31.
            (ByteOrder::Big, [0x80, ..]) if self.framing == Framing::Bdw => {
                Some(u32::from_be_bytes(word) as usize & 0xff_ffff)
            }
            // Programs differ on whether they reverse the length alone, or the whole word.
            (ByteOrder::Big, [high, low, 0, 0]) | (ByteOrder::Little, [low, high, 0, 0] | [0, 0, low, high]) => {
                Some(u16::from_be_bytes([high, low]).into())
            }
            _ => None,
        };
        let uncounted_bytes = if self.framing == Framing::RdwExclusive { DESCRIPTOR_BYTES } else { 0 };
        match length.map(|length| length + uncounted_bytes).filter(|next| *next >= DESCRIPTOR_BYTES) {
            Some(next) if next <= bytes.len() => Frame::Whole { record: DESCRIPTOR_BYTES..next, next },
            Some(_) => Frame::Partial,
            None => {
                let word = u32::from_be_bytes(word);
                let what = if self.framing == Framing::Bdw { "block" } else { "record" };
                Frame::Bad(format!(
                    "stands {word:08X}, which is no {what} descriptor word; check the profile's framing"
                ))
            }
        }
    }

    /// The next record. `block_left` counts the bytes that are left of a block, and starts at 0.
    #[inline]
    pub fn next_record(&self, bytes: &[u8], block_left: &mut usize, measure: &impl RecordLength) -> Frame {
        if self.framing != Framing::Bdw {
            return self.frame(bytes, measure);
        }
        let block = match *block_left {
            0 => match self.frame_by_descriptor(bytes) {
                Frame::Whole { record, .. } => record,
                broken => return broken,
            },
            left => 0..left,
        };
        match (Self { framing: Framing::Rdw, ..*self }).frame_by_descriptor(&bytes[block.clone()]) {
            Frame::Whole { record, next } => {
                *block_left = block.len() - next;
                Frame::Whole { record: block.start + record.start..block.start + record.end, next: block.start + next }
            }
            _ => Frame::Bad("is a block that its records don't fill exactly; check the profile's framing".into()),
        }
    }

    /// If this framing gives no records whose lengths `fit`, finds another framing or byte order that does.
    pub fn find_fitting(&self, start: &[u8], is_whole_file: bool, fit: impl Fn(usize) -> bool) -> Option<Self> {
        let is_right = |framer: &Self| {
            let mut rest = start;
            let mut block_left = 0;
            let mut has_fit = false;
            for _ in 0..3 {
                match framer.next_record(rest, &mut block_left, &|_: &[u8]| None) {
                    Frame::Whole { record, next } => (rest, has_fit) = (&rest[next..], has_fit || fit(record.len())),
                    Frame::Partial if rest.is_empty() || !is_whole_file => break,
                    _ => return false,
                }
            }
            has_fit
        };
        let orders =
            |framing| [ByteOrder::Big, ByteOrder::Little].map(|byte_order| Self { framing, byte_order, ..*self });
        let mut others = [Framing::Rdw, Framing::Bdw, Framing::RdwExclusive].into_iter().flat_map(orders);
        if is_right(self) { None } else { others.find(is_right) }
    }

    /// How many bytes the first `length` positions take, or `None` if `bytes` has fewer positions.
    fn byte_length(&self, bytes: &[u8], length: usize) -> Option<usize> {
        if !self.in_chars || bytes.get(..length)?.is_ascii() {
            return (length <= bytes.len()).then_some(length);
        }
        let starts = (0..bytes.len()).filter(|&at| !is_continuation(bytes[at]));
        starts.chain([bytes.len()]).nth(length)
    }

    /// The number of positions in `bytes`.
    pub fn length(&self, bytes: &[u8]) -> usize {
        if self.in_chars { bytes.iter().filter(|&&byte| !is_continuation(byte)).count() } else { bytes.len() }
    }

    /// Finds where a chunk may end: the end of any record in `bytes`, which begin at the start of a record. No
    /// record type is longer than `longest`.
    pub fn cut(&self, bytes: &[u8], longest: usize, measure: &impl RecordLength) -> Option<usize> {
        if self.framing == Framing::Lines && !self.binary {
            return self.ends.last_line_start(bytes, bytes.len());
        }
        // A record is framed only while the longest type would fit, so the result cannot depend on where the
        // buffer ends.
        let lookahead = longest * if self.in_chars { char::MAX_LEN_UTF8 } else { 1 } + TAIL_BYTES;
        let mut at = 0;
        while bytes.len() - at >= lookahead {
            match self.frame(&bytes[at..], measure) {
                Frame::Whole { next, .. } if at + next + TAIL_BYTES <= bytes.len() => at += next,
                // Any cut will do, because the thread that reads this chunk will meet the same fault and report it.
                Frame::Bad(_) if at == 0 => {
                    return (lookahead..bytes.len()).find(|&at| !self.in_chars || !is_continuation(bytes[at]));
                }
                _ => break,
            }
        }
        (at > 0).then_some(at)
    }
}

/// The field at `bytes` of `text`, without spaces and NULs at either end.
#[inline(always)]
pub fn trimmed(text: &[u8], bytes: Range<usize>) -> Range<usize> {
    // If whole SIMD lanes can be read, no branch depends on the amount of padding.
    if let Some(lanes) =
        text[bytes.start..].as_chunks::<16>().0.get(..bytes.len().div_ceil(16)).filter(|_| bytes.len() < 64)
    {
        let blanks =
            |lane: &[u8; 16]| (u8x16::from_array(*lane) | u8x16::splat(b' ')).simd_eq(u8x16::splat(b' ')).to_bitmask();
        let content =
            !lanes.iter().rev().fold(0, |bits, lane| bits << 16 | u64::from(blanks(lane))) & !(u64::MAX << bytes.len());
        return bytes.start + content.trailing_zeros() as usize % 64
            ..bytes.start + 64 - content.leading_zeros() as usize;
    }
    let field = &text[bytes.clone()];
    let is_content = |byte: &u8| byte | b' ' != b' ';
    let end = field.iter().rposition(is_content).map_or(0, |last| last + 1);
    bytes.start + field[..end].iter().position(is_content).unwrap_or(0)..bytes.start + end
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}
