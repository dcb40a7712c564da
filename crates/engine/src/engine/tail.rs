//! How a text file ends, which is the only sign of an upload that broke off.

use std::ffi::OsStr;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;

use crate::format::archive::Archive;
use crate::format::encoding::Encoding;
use crate::format::fixed::Framing;
use crate::format::lines::CTRL_Z;
use crate::format::workbook::has_signature;
use crate::profile::table::TableFormat;
use crate::profile::{Format, Profile};

/// Enough bytes for the last two characters in UTF-16.
const LAST_BYTES: usize = 4;

/// The end of a file whose records are lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tail {
    /// The last record has its line end.
    LineEnd,
    /// The last record has no line end.
    NoLineEnd,
    /// The file ends in a run of NUL bytes.
    Nuls,
}

impl Tail {
    /// Reads how `file` ends, which moves the file's position. Returns `None` for an empty file, an archive, or
    /// a format without lines.
    pub fn of(profile: &Profile, name: &OsStr, file: &mut (impl Read + Seek), size: u64) -> io::Result<Option<Self>> {
        let (archive, name) = Archive::split(name.as_bytes());
        let has_lines = matches!(profile.format_of(None, name), Ok(Format::FixedWidth | Format::Jsonl))
            || profile.takes(Format::Csv);
        if size == 0 || archive.is_some() || !has_lines {
            return Ok(None);
        }
        let fixed = profile.table().and_then(|table| match table.format {
            TableFormat::Fixed(options) => Some((options, table.types.iter().map(|layout| layout.width).max()?)),
            TableFormat::Csv(_) => None,
        });
        if fixed.is_some_and(|(options, _)| options.framing != Framing::Lines) {
            return Ok(None);
        }
        let mut read = |offset, length: usize| {
            let mut bytes = vec![0; length.min(usize::try_from(size).unwrap_or(usize::MAX))];
            file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).map(|()| bytes)
        };
        if profile.takes(Format::Excel) && has_signature(&read(0, 8)?) {
            return Ok(None);
        }
        let last = read(size.saturating_sub(LAST_BYTES as u64), LAST_BYTES)?;
        let stated = profile.encoding.unwrap_or(Encoding::UTF8);
        if last.ends_with(b"\n") && !stated.is_ebcdic() {
            return Ok(Some(Self::LineEnd));
        }

        let first = read(0, fixed.map_or(LAST_BYTES, |(_, longest)| (longest + 2) * char::MAX_LEN_UTF8))?;
        let encoding = Encoding::of_file(profile.encoding, &first).map_or(stated, |(encoding, _)| encoding);
        let is_line_end = |unit: &u16| matches!(unit, 0x0a | 0x0d) || *unit == 0x85 && encoding.is_ebcdic();
        // Fixed-width records may come with no line ends at all.
        if fixed.is_some() && !encoding.code_units(&first).iter().any(is_line_end) {
            return Ok(None);
        }
        let terminator_end = profile.table().and_then(|table| match &table.format {
            TableFormat::Csv(options) => options.terminator.as_ref().and_then(|terminator| {
                if encoding == Encoding::UTF8 {
                    terminator.bytes().last().map(u16::from)
                } else {
                    terminator.encode_utf16().last()
                }
            }),
            TableFormat::Fixed(_) => None,
        });
        Ok(Some(match encoding.code_units(&last)[..] {
            [.., 0, 0] if fixed.is_none_or(|(options, _)| !options.has_binary_fields) => Self::Nuls,
            [.., last] if terminator_end == Some(last) => Self::LineEnd,
            [.., last] if is_line_end(&last) || last == u16::from(CTRL_Z) => Self::LineEnd,
            _ => Self::NoLineEnd,
        }))
    }
}
