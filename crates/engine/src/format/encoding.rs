//! Character encodings. Decoding is strict: a byte that doesn't decode is an error, and nothing
//! but a byte-order mark ever chooses an encoding for the user.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::str::FromStr;

use encoding_rs::{DecoderResult, UTF_8, UTF_16BE, UTF_16LE};

use super::code_page::{CODE_PAGES, CodePage};
use crate::report::{Failure, FailureKind};

/// Stands for every character beyond ASCII in [`Encoding::ascii_view`].
pub const NOT_ASCII: u8 = 0x1a;

/// The line end that z/OS writes. Unicode calls it NEL.
const EBCDIC_NEW_LINE: usize = 0x15;

const BUFFER_BYTES: usize = 64 << 10;

/// A character encoding. It parses from a label such as `windows-1252` or `IBM037`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Strict ASCII. `encoding_rs` takes that label to mean windows-1252, as browsers do.
    Ascii,
    /// Strict ISO-8859-1. `encoding_rs` takes this label to mean windows-1252 too.
    Latin1,
    /// An EBCDIC or DOS code page.
    Page(&'static CodePage),
    /// An encoding that browsers know.
    Web(&'static encoding_rs::Encoding),
}

impl FromStr for Encoding {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        let bare = label.to_ascii_lowercase().replace(['-', '_', ' '], "");
        let number = ["ebcdiccp", "ebcdic", "ccsid", "ibm", "cp"].iter().find_map(|prefix| bare.strip_prefix(prefix));
        let number = number.and_then(|digits| digits.parse().ok());
        if let Some(page) = CODE_PAGES.iter().find(|page| Some(page.number) == number) {
            return Ok(Self::Page(page));
        }
        match bare.as_str() {
            "ascii" | "usascii" | "ansix3.41968" => Ok(Self::Ascii),
            "iso88591" | "iso88591:1987" | "latin1" | "l1" | "cp819" | "ibm819" => Ok(Self::Latin1),
            "ebcdiccpus" => "IBM037".parse(),
            "utf8sig" | "utf8bom" => Ok(Self::UTF8),
            _ => encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Web).ok_or_else(|| {
                format!("'{label}' is no known encoding; try UTF-8, UTF-16, ISO-8859-1, windows-1252 or IBM037")
            }),
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ascii => f.write_str("ASCII"),
            Self::Latin1 => f.write_str("ISO-8859-1"),
            Self::Page(page) => write!(f, "IBM{:03}", page.number),
            Self::Web(encoding) => f.write_str(encoding.name()),
        }
    }
}

impl Encoding {
    pub(crate) const UTF8: Self = Self::Web(UTF_8);

    pub(crate) fn is_ebcdic(self) -> bool {
        matches!(self, Self::Page(page) if page.ebcdic)
    }

    pub(crate) fn is_single_byte(self) -> bool {
        !matches!(self, Self::Web(encoding) if !encoding.is_single_byte())
    }

    /// Says how many bytes some UTF-8 had before it was transcoded. `None` if that cannot be told from the text.
    pub(crate) fn width(self) -> Option<fn(&[u8]) -> usize> {
        fn characters(text: &[u8]) -> usize {
            text.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
        }
        match self {
            _ if self == Self::UTF8 => Some(<[u8]>::len),
            _ if self.is_single_byte() => Some(characters),
            // A character of four bytes in UTF-8 is a surrogate pair.
            _ if self.is_utf16() => {
                Some(|text| 2 * (characters(text) + text.iter().filter(|&&byte| byte >= 0xf0).count()))
            }
            _ => None,
        }
    }

    pub(crate) fn is_utf16(self) -> bool {
        self == Self::Web(UTF_16LE) || self == Self::Web(UTF_16BE)
    }

    /// Whether a field can be cut out by its bytes and decoded alone.
    pub(crate) fn has_byte_positions(self) -> bool {
        !matches!(self, Self::Web(encoding) if !encoding.is_ascii_compatible())
    }

    /// The encoding of a file that starts with `start`, and the length of its byte-order mark.
    pub(crate) fn of_file(stated: Option<Self>, start: &[u8]) -> Result<(Self, usize), Failure> {
        let refuse = |message| Err(Failure::new(FailureKind::Encoding, message).at_line(1));
        if start.starts_with(b"\xff\xfe\0\0") || start.starts_with(b"\0\0\xfe\xff") {
            return refuse("the file is UTF-32; save it as UTF-8".to_owned());
        }
        let Some((marked, length)) = encoding_rs::Encoding::for_bom(start) else {
            return Ok((stated.unwrap_or(Self::UTF8), 0));
        };
        let marked = Self::Web(marked);
        match stated {
            Some(stated) if stated == marked || stated.is_utf16() && marked.is_utf16() => Ok((marked, length)),
            None => Ok((marked, length)),
            // The mark says UTF-8 and the profile says otherwise. Both are right as long as the file is ASCII,
            // so only ASCII is accepted.
            Some(stated) if marked == Self::UTF8 && stated.has_byte_positions() && !stated.is_ebcdic() => {
                Ok((Self::Ascii, length))
            }
            Some(stated) => refuse(format!(
                "the file is {marked}, as its byte-order mark says, but the profile states {stated}; \
                 save it as {stated}, or change the profile's encoding"
            )),
        }
    }

    /// The failure for `bytes`, whose first byte doesn't decode.
    pub(crate) fn invalid_byte_failure(self, bytes: &[u8]) -> Failure {
        let is_utf8 = bytes.utf8_chunks().next().is_some_and(|chunk| !chunk.valid().is_empty());
        let advice = match self {
            _ if self.is_utf16() => "the file is damaged or cut off",
            _ if self == Self::UTF8 => {
                "save the file as UTF-8, or state its encoding in the profile, such as \"windows-1252\"; \
                 at the very end of a file, it may be cut off"
            }
            _ if is_utf8 => "it looks like UTF-8; save the file as the profile says, or state \"encoding\": \"UTF-8\"",
            _ => "save the file as the profile says, or change the profile's encoding",
        };
        let byte = bytes.first().copied().unwrap_or_default();
        Failure::new(FailureKind::Encoding, format!("the byte 0x{byte:02X} is not valid {self}: {advice}"))
    }

    /// Appends the text of `bytes`, which hold whole characters.
    pub(crate) fn decode(self, bytes: &[u8], out: &mut String) -> Result<(), Failure> {
        Decoder::new(self).decode(bytes, true, out)
    }

    /// Decodes just enough to recognise ASCII's control characters. `bytes` may start or end within a character.
    pub(crate) fn code_units(self, bytes: &[u8]) -> Vec<u16> {
        let pairs = bytes.as_chunks::<2>().0.iter().copied();
        match self {
            Self::Page(page) => bytes.iter().map(|&byte| page.chars[usize::from(byte)]).collect(),
            _ if self == Self::Web(UTF_16LE) => pairs.map(u16::from_le_bytes).collect(),
            _ if self == Self::Web(UTF_16BE) => pairs.map(u16::from_be_bytes).collect(),
            _ => bytes.iter().copied().map(u16::from).collect(),
        }
    }

    /// A table that turns each byte into its ASCII character, or else into [`NOT_ASCII`].
    pub(crate) fn ascii_view(self) -> [u8; 256] {
        std::array::from_fn(|byte| {
            let code = if let Self::Page(page) = self { page.chars[byte] } else { byte as u16 };
            if code < 0x80 { code as u8 } else { NOT_ASCII }
        })
    }

    /// Converts `input` to UTF-8. Input that is declared as UTF-8 passes unchecked, because the threads
    /// validate their own chunks.
    pub(crate) fn transcode<'a>(self, input: impl Read + Send + 'a) -> Box<dyn Read + Send + 'a> {
        if self == Self::UTF8 {
            return Box::new(input);
        }
        let input = BufReader::with_capacity(BUFFER_BYTES, input);
        let mut ascii_view = self.ascii_view();
        if self.is_ebcdic() {
            ascii_view[EBCDIC_NEW_LINE] = b'\n';
        }
        Box::new(Transcoder {
            input,
            decoder: Decoder::new(self),
            ascii_view,
            text: String::new(),
            taken: 0,
            end: None,
        })
    }
}

/// The text of a file that people edit: UTF-8, or what its byte-order mark says.
pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed { Err("this file is not UTF-8; save it as that") } else { Ok(text.into_owned()) }
}

struct Decoder {
    encoding: Encoding,
    /// Holds the part of a character that a buffer ended in.
    web: Option<encoding_rs::Decoder>,
}

impl Decoder {
    fn new(encoding: Encoding) -> Self {
        let web = if let Encoding::Web(web) = encoding { Some(web.new_decoder_without_bom_handling()) } else { None };
        Self { encoding, web }
    }

    /// Appends all that decodes before the first bad byte.
    fn decode(&mut self, bytes: &[u8], last: bool, out: &mut String) -> Result<(), Failure> {
        let bad = match (&mut self.web, self.encoding) {
            (Some(decoder), _) => {
                out.reserve(decoder.max_utf8_buffer_length_without_replacement(bytes.len()).unwrap_or_default());
                match decoder.decode_to_string_without_replacement(bytes, out, last) {
                    (DecoderResult::Malformed(bad, after), read) => Some(read.saturating_sub(usize::from(bad + after))),
                    _ => None,
                }
            }
            (_, Encoding::Page(page)) => {
                out.extend(bytes.iter().map(|&byte| page.char(byte)));
                None
            }
            (_, encoding) => {
                let good = if encoding == Encoding::Ascii {
                    encoding_rs::Encoding::ascii_valid_up_to(bytes)
                } else {
                    bytes.len()
                };
                out.push_str(&encoding_rs::mem::decode_latin1(&bytes[..good]));
                (good < bytes.len()).then_some(good)
            }
        };
        bad.map_or(Ok(()), |at| Err(self.encoding.invalid_byte_failure(&bytes[at..])))
    }
}

struct Transcoder<R> {
    input: BufReader<R>,
    decoder: Decoder,
    ascii_view: [u8; 256],
    text: String,
    taken: usize,
    /// Set once the input has ended or failed to decode. It takes effect when `text` has been read.
    end: Option<Result<(), Failure>>,
}

impl<R: Read> Read for Transcoder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.text.len() {
            if let Some(end) = &self.end {
                return Ok(end.clone().map(|()| 0)?);
            }
            self.text.clear();
            self.taken = 0;
            let bytes = self.input.fill_buf()?;
            let length = bytes.len();
            let mut result = Ok(());
            match self.decoder.encoding {
                Encoding::Page(page) => decode_mostly_ascii(page, &self.ascii_view, bytes, &mut self.text),
                _ => result = self.decoder.decode(bytes, bytes.is_empty(), &mut self.text),
            }
            self.input.consume(length);
            self.end = (length == 0 || result.is_err()).then_some(result);
        }
        let length = (&self.text.as_bytes()[self.taken..]).read(out)?;
        self.taken += length;
        Ok(length)
    }
}

/// Maps all bytes as if they were ASCII, which takes no branch, and then mends the few that are not.
fn decode_mostly_ascii(page: &CodePage, ascii_view: &[u8; 256], bytes: &[u8], out: &mut String) {
    let mut view = [0; 4096];
    for piece in bytes.chunks(view.len()) {
        for (ascii, &byte) in view.iter_mut().zip(piece) {
            *ascii = ascii_view[usize::from(byte)];
        }
        let text = simdutf8::basic::from_utf8(&view[..piece.len()]).unwrap_or_default();
        let mut copied = 0;
        for at in memchr::memchr_iter(NOT_ASCII, text.as_bytes()) {
            out.push_str(&text[copied..at]);
            out.push(page.char(piece[at]));
            copied = at + 1;
        }
        out.push_str(&text[copied..]);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    #[ignore = "needs glibc's iconv"]
    fn code_pages_agree_with_iconv() {
        let bytes: Vec<u8> = (0..=255).collect();
        for encoding in CODE_PAGES.iter().map(Encoding::Page).chain([Encoding::Latin1]) {
            let mut iconv = Command::new("iconv");
            iconv.args(["-t", "UTF-8", "-f", &encoding.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut iconv = iconv.spawn().unwrap();
            iconv.stdin.take().unwrap().write_all(&bytes).unwrap();
            let mut ours = String::new();
            encoding.decode(&bytes, &mut ours).unwrap();
            assert_eq!(ours.as_bytes(), iconv.wait_with_output().unwrap().stdout, "{encoding}");
        }
    }

    #[test]
    fn labels_mean_what_they_say() {
        let name = |label: &str| label.parse::<Encoding>().unwrap().to_string();
        assert_eq!(
            ["cp037", "IBM-1140", "latin1", "us-ascii", "cp1252"].map(name),
            ["IBM037", "IBM1140", "ISO-8859-1", "ASCII", "windows-1252"]
        );
    }
}
