//! Partners' names and values, made safe for where they are shown.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

/// A value in a message is cut after so many characters.
const MAX_SHOWN_CHARS: usize = 100;

/// A file name as text that [`unescape_name`] turns back into the same bytes.
pub fn name(name: impl AsRef<OsStr>) -> String {
    let mut text = String::new();
    for chunk in name.as_ref().as_bytes().utf8_chunks() {
        text.push_str(&chunk.valid().replace('\\', r"\\"));
        for byte in chunk.invalid() {
            let _ = write!(text, r"\x{byte:02x}");
        }
    }
    text
}

/// The reverse of [`name`].
pub fn unescape_name(text: &str) -> OsString {
    let mut bytes = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        bytes.extend(before.bytes());
        let byte = after.strip_prefix('x').and_then(|hex| u8::from_str_radix(hex.get(..2)?, 16).ok());
        bytes.push(byte.unwrap_or(b'\\'));
        rest = if byte.is_some() { &after[3..] } else { after.strip_prefix('\\').unwrap_or(after) };
    }
    bytes.extend(rest.bytes());
    OsString::from_vec(bytes)
}

/// Whether a character controls a terminal, or is not shown by it.
pub fn is_invisible(c: char) -> bool {
    use GeneralCategory::{Format, LineSeparator, ParagraphSeparator};
    c.is_control() || !c.is_ascii() && matches!(c.general_category(), Format | LineSeparator | ParagraphSeparator)
}

/// Text for a terminal or a log line: it stays on one line and moves no cursor.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_invisible) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if is_invisible(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

/// A path or file name for a terminal or a log line.
pub fn shown_path(path: impl AsRef<OsStr>) -> String {
    printable(&name(path)).into_owned()
}

/// The first 100 characters of a value, with an ellipsis if it has more.
#[inline]
pub fn cut(value: &str) -> Cow<'_, str> {
    if value.len() <= MAX_SHOWN_CHARS {
        return value.into();
    }
    match value.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &value[..end]).into(),
        None => value.into(),
    }
}

/// A partner chooses the keys, so a path can be as long as the document.
pub(crate) const MAX_PATH_BYTES: usize = 1000;

pub(crate) fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(max_bytes)])
    }
}

/// A value as a message shows it.
pub fn quoted(value: &str) -> String {
    format!("'{}'", cut(value))
}

/// What stands in place of a sensitive value.
pub const MASK: &str = "***";

/// Like [`quoted`], but a sensitive value is masked.
pub fn shown(value: &str, sensitive: bool) -> String {
    quoted(if sensitive { MASK } else { value })
}

/// The first few values, each [`quoted`].
pub fn listed(values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut values = values.into_iter();
    let first: Vec<_> = values.by_ref().take(12).map(|value| quoted(value.as_ref())).collect();
    match values.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// One segment of a JSON Pointer.
pub fn segment(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_back_byte_for_byte() {
        for bytes in [&b"plain.csv"[..], b"caf\xe9", br"caf\xe9", b"a\\\\b\\", b"\\\xff\n", "é".as_bytes()] {
            let original = OsStr::from_bytes(bytes);
            assert_eq!(unescape_name(&name(original)), original);
        }
    }

    #[test]
    fn nothing_printable_steers_a_terminal() {
        assert_eq!(printable("a\n\x1b[2J\u{9b}\u{202e}é"), r"a\n\u{1b}[2J\u{9b}\u{202e}é");
    }
}
