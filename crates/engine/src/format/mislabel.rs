//! Notices a file in UTF-8 whose profile states a legacy encoding. Nearly any bytes decode in such
//! an encoding, so `José` would silently become `JosÃ©`.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::encoding::Encoding;
use crate::report::Finding;

/// The evidence so far on whether the file is really UTF-8. Each flag only ever changes from false to true.
#[derive(Debug, Default)]
pub struct Utf8Evidence {
    is_ruled_out: AtomicBool,
    has_likely_text: AtomicBool,
    has_unmended_value: AtomicBool,
}

impl Utf8Evidence {
    /// Whether the file may yet turn out to be mislabelled.
    #[inline]
    pub fn may_be_utf8(&self) -> bool {
        !self.is_ruled_out.load(Ordering::Relaxed)
    }

    /// Notes a value beyond ASCII in a column that `toUTF8` doesn't mend.
    pub fn note_unmended_value(&self) {
        self.has_unmended_value.store(true, Ordering::Relaxed);
    }

    /// The finding on a mislabelled file, once the whole file has been read. If the profile `mends` some
    /// columns with `toUTF8`, only values in the other columns count.
    pub fn finding(&self, stated: Option<Encoding>, mends: bool) -> Option<Finding> {
        let is_harmful = !mends || self.has_unmended_value.load(Ordering::Relaxed);
        let stated =
            stated.filter(|_| self.may_be_utf8() && self.has_likely_text.load(Ordering::Relaxed) && is_harmful)?;
        let message = format!(
            "the file is UTF-8, but the profile states {stated}, which would garble its accents; \
             save it as {stated}, or state \"encoding\": \"UTF-8\""
        );
        Some(Finding::on_file("encoding", message))
    }

    /// Wraps `input` in a reader that gathers evidence from the bytes that pass through.
    pub fn watch<R: Read>(self: &Arc<Self>, input: R, encoding: Encoding) -> impl Read + use<R> {
        if encoding == Encoding::UTF8 || encoding.is_ebcdic() || !encoding.has_byte_positions() {
            self.is_ruled_out.store(true, Ordering::Relaxed);
        }
        Utf8Watcher {
            input,
            evidence: Arc::clone(self),
            unfinished: Vec::new(),
            previous: ' ',
            is_multi_byte: !encoding.is_single_byte(),
        }
    }
}

/// Whether the character `c` shows that the text is really UTF-8. Two letters of a legacy encoding can be valid
/// UTF-8 by chance, as the `É®` of `NESTLÉ®` is, but they decode to a lone character of a rare script.
///
/// In a multi-byte encoding such as GBK, whole words can be valid UTF-8 by chance. There, a character of two
/// bytes counts only within a Latin word.
fn is_likely_utf8(previous: char, c: char, is_multi_byte: bool) -> bool {
    if is_multi_byte && c.len_utf8() == 2 && !previous.is_ascii_alphabetic() {
        return false;
    }
    matches!(c, '\u{a0}'..='ž' | 'Ș'..='ț' | '\u{300}'..='\u{30c}' | 'Ḁ'..='➿' | '\u{3000}'..='\u{30ff}' | '\u{10000}'..)
        || !c.is_ascii() && !previous.is_ascii()
}

struct Utf8Watcher<R> {
    input: R,
    evidence: Arc<Utf8Evidence>,
    /// The start of a character that the last read ended in.
    unfinished: Vec<u8>,
    previous: char,
    is_multi_byte: bool,
}

impl<R> Utf8Watcher<R> {
    /// Returns whether the file is still valid UTF-8 after these bytes. Empty `bytes` mean the end of the file.
    fn observe(&mut self, bytes: &[u8]) -> bool {
        if self.unfinished.is_empty() && bytes.is_ascii() {
            self.previous = ' ';
            return true;
        }
        self.unfinished.extend_from_slice(bytes);
        let valid = match simdutf8::compat::from_utf8(&self.unfinished) {
            Err(error) if error.error_len().is_some() || bytes.is_empty() => return false,
            Err(error) => error.valid_up_to(),
            Ok(text) => text.len(),
        };
        if !self.evidence.has_likely_text.load(Ordering::Relaxed) {
            let mut chars = str::from_utf8(&self.unfinished[..valid]).unwrap_or_default().chars();
            let has_likely_text =
                chars.any(|c| is_likely_utf8(std::mem::replace(&mut self.previous, c), c, self.is_multi_byte));
            self.evidence.has_likely_text.store(has_likely_text, Ordering::Relaxed);
        }
        self.unfinished.drain(..valid);
        true
    }
}

impl<R: Read> Read for Utf8Watcher<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(out)?;
        if self.evidence.may_be_utf8() && !out.is_empty() && !self.observe(&out[..length]) {
            self.evidence.is_ruled_out.store(true, Ordering::Relaxed);
        }
        Ok(length)
    }
}
