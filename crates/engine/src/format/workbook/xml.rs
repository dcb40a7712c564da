//! Reads the XML parts of a workbook, within limits. Namespaces are ignored, and no entity is ever fetched.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};

use super::failure::{check_name, damaged, past_limit};
use crate::format::MAX_RECORD_BYTES;
use crate::report::Failure;

const MAX_DEPTH: usize = 256;
const BUFFER_BYTES: usize = 64 << 10;

pub enum Node<'a> {
    Open(Tag<'a>),
    Close,
    Text(Cow<'a, str>),
    /// A comment or a declaration.
    Other,
    End,
}

pub struct Tag<'a>(BytesStart<'a>);

impl Tag<'_> {
    pub fn name(&self) -> &str {
        self.0.local_name().into_inner()
    }

    /// The values of the attributes with this name, whatever their prefixes.
    pub fn all(&self, name: &str) -> impl Iterator<Item = Cow<'_, str>> {
        let mut attributes = self.0.attributes();
        attributes.with_checks(false);
        let named = attributes.map_while(Result::ok).filter(move |one| one.key.local_name().into_inner() == name);
        named.filter_map(|one| one.normalized_value(XmlVersion::Implicit1_0).ok())
    }

    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        self.all(name).next()
    }

    pub fn number(&self, name: &str) -> Result<Option<u32>, Failure> {
        self.get(name).map(|text| text.trim().parse().map_err(|_| damaged(format!("{name} is no number")))).transpose()
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value == "1" || value == "true")
    }
}

/// Fails once one tag or text has grown too long, as the parser would hold all of it.
struct Input<'a> {
    bytes: BufReader<Box<dyn Read + Send + 'a>>,
    node_bytes: usize,
}

impl Read for Input<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(out)
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.node_bytes > MAX_RECORD_BYTES { Err(too_long().into()) } else { self.bytes.fill_buf() }
    }

    fn consume(&mut self, length: usize) {
        self.node_bytes += length;
        self.bytes.consume(length);
    }
}

fn too_long() -> Failure {
    past_limit("16 MiB for one value")
}

pub struct Xml<'a> {
    reader: quick_xml::Reader<Input<'a>>,
    buffer: Vec<u8>,
    /// The number of elements that are open.
    pub depth: usize,
}

impl<'a> Xml<'a> {
    pub fn new(bytes: Box<dyn Read + Send + 'a>) -> Self {
        let input = Input { bytes: BufReader::with_capacity(BUFFER_BYTES, bytes), node_bytes: 0 };
        let mut reader = quick_xml::Reader::from_reader(input);
        reader.config_mut().expand_empty_elements = true;
        Self { reader, buffer: Vec::new(), depth: 0 }
    }

    pub fn next(&mut self) -> Result<Node<'_>, Failure> {
        self.buffer.clear();
        self.reader.get_mut().node_bytes = 0;
        let event = match self.reader.read_event_into(&mut self.buffer) {
            Ok(event) => event,
            Err(error) => return Err(explain(&error, self.reader.get_mut())),
        };
        Ok(match event {
            Event::Start(_) if self.depth == MAX_DEPTH => return Err(past_limit("256 nested XML elements")),
            Event::Start(tag) => {
                // The parser keeps the name of each open element.
                check_name(tag.name().into_inner())?;
                self.depth += 1;
                Node::Open(Tag(tag))
            }
            Event::End(_) => {
                self.depth -= 1;
                Node::Close
            }
            Event::Text(text) => Node::Text(text.xml10_content()),
            Event::CData(text) => Node::Text(text.xml10_content()),
            Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_predefined_entity(&name)) {
                (Ok(Some(c)), _) => Node::Text(c.to_string().into()),
                (_, Some(text)) => Node::Text(text.into()),
                _ => return Err(damaged("its XML has an unknown entity")),
            },
            Event::Eof if self.depth > 0 => return Err(damaged("its XML ends too early")),
            Event::Eof => Node::End,
            _ => Node::Other,
        })
    }

    /// Reads to the end of the element that has just been opened. Appends the text within it, or only that
    /// of the elements named `leaf`. Elements named `skipped` are left out.
    pub fn text_within(&mut self, leaf: Option<&str>, skipped: &str, out: &mut String) -> Result<(), Failure> {
        let (depth, mut is_in_leaf) = (self.depth, leaf.is_none());
        while self.depth >= depth {
            match self.next()? {
                Node::Open(tag) if tag.name() == skipped => self.skip_element()?,
                Node::Open(tag) => is_in_leaf = leaf.is_none_or(|leaf| tag.name() == leaf),
                Node::Close => is_in_leaf = leaf.is_none(),
                Node::Text(text) if is_in_leaf => push_text(out, &text)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Reads to the end of the element that has just been opened.
    pub fn skip_element(&mut self) -> Result<(), Failure> {
        let depth = self.depth;
        while self.depth >= depth {
            self.next()?;
        }
        Ok(())
    }

    /// The bytes that follow the last tag, as far as they have been read. With [`Xml::consume`], a caller can
    /// take whole elements past the parser.
    #[inline(always)]
    pub fn buffered(&self) -> &[u8] {
        self.reader.get_ref().bytes.buffer()
    }

    #[inline(always)]
    pub fn consume(&mut self, length: usize) {
        self.reader.get_mut().bytes.consume(length);
    }

    /// Reads the rest of the part, which verifies its checksum. A wrong one is the likelier cause of `failure`.
    pub fn root_cause(&mut self, failure: Failure) -> Failure {
        drain(self.reader.get_mut(), failure)
    }
}

pub fn push_text(out: &mut String, text: &str) -> Result<(), Failure> {
    out.push_str(text);
    if out.len() > MAX_RECORD_BYTES { Err(too_long()) } else { Ok(()) }
}

fn drain(input: &mut Input<'_>, failure: Failure) -> Failure {
    io::copy(input, &mut io::sink()).map_or_else(Failure::from, |_| failure)
}

fn explain(error: &quick_xml::Error, input: &mut Input<'_>) -> Failure {
    match error {
        quick_xml::Error::Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref::<Failure>()) {
            Some(failure) => failure.clone(),
            None => io::Error::other(error.to_string()).into(),
        },
        // The parser's own message would quote the file.
        _ => drain(input, damaged("its XML is not well formed")),
    }
}
