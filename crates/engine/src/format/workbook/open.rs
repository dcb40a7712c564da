//! Tells the kinds of workbook apart by their content, as their names often mislead.

use std::io::Read;

use super::book::Book;
use super::failure::{has_password, past_limit};
use super::ods::Ods;
use super::package::{Package, part_of_kind};
use super::sheet::Workbook;
use super::xls::Xls;
use super::xlsb::Xlsb;
use super::xlsx::Xlsx;
use super::xml::{Node, Xml};
use crate::format::archive::Archive;
use crate::format::container::{Container, Member};
use crate::format::encoding::Encoding;
use crate::format::signature::{self, COMPOUND_FILE, ZIP};
use crate::report::{Failure, FailureKind};

pub const SIGNATURE_BYTES: u64 = signature::LENGTH;

/// The largest workbook that is held in memory: an .xls, or one that comes out of an archive or a stream.
const MAX_LOADED_BYTES: u64 = 128 << 20;

/// Whether a file that starts so may be a workbook.
pub fn has_signature(start: &[u8]) -> bool {
    start.starts_with(ZIP) || start.starts_with(COMPOUND_FILE)
}

/// Says what a file is that doesn't start as a workbook does.
pub fn not_a_workbook(start: &[u8]) -> Failure {
    let text = encoding_rs::UTF_8.decode(start).0.trim_start().to_ascii_lowercase();
    let what = match signature::check(start, Encoding::UTF8) {
        _ if text.starts_with("<?xml") => "XML, such as an XML Spreadsheet 2003 or an XHTML page",
        _ if text.starts_with(['<']) || text.starts_with("mime-version") => "an HTML page",
        Err(failure) if failure.kind == FailureKind::Malformed => return failure,
        _ => "text, such as CSV",
    };
    let message = format!("the file is no workbook, whatever its name, but {what}; open it, and save it as .xlsx");
    Failure::new(FailureKind::Malformed, message)
}

pub fn load(input: impl Read) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    if input.take(MAX_LOADED_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_LOADED_BYTES {
        return Err(past_limit("128 MiB for an .xls file, or for a workbook in an archive or a pipe"));
    }
    Ok(bytes)
}

/// The container's own bytes must be the workbook, and start with `start`.
pub fn open<'c>(container: &'c mut Container<'_>, start: &[u8]) -> Result<Workbook<'c>, Failure> {
    let limit = container.share_limit();
    Ok(Workbook { book: open_book(container, start)?, limit })
}

fn open_book<'c>(container: &'c mut Container<'_>, start: &[u8]) -> Result<Box<dyn Book + 'c>, Failure> {
    if start.starts_with(COMPOUND_FILE) {
        return Ok(Box::new(Xls::open(&load(container.open(&Member::Whole)?)?)?));
    }
    let members = container.members(Some(Archive::Zip))?;
    let mut package = Package::new(container, members);
    if package.has("meta-inf/manifest.xml") && is_encrypted(Xml::new(package.open("meta-inf/manifest.xml")?))? {
        return Err(has_password());
    } else if package.has("content.xml") {
        return Ok(Box::new(Ods::open(Xml::new(package.open("content.xml")?))?));
    }
    let relationships = if package.has("_rels/.rels") { package.relationships("")? } else { Vec::new() };
    match part_of_kind(&relationships, "officeDocument") {
        Some(part) if part.ends_with(".bin") => Ok(Box::new(Xlsb::open(package, part)?)),
        Some(part) => Ok(Box::new(Xlsx::open(package, part)?)),
        None => Err(Failure::new(FailureKind::Malformed, "the file is a zip archive, but no workbook")),
    }
}

fn is_encrypted(mut manifest: Xml<'_>) -> Result<bool, Failure> {
    loop {
        match manifest.next()? {
            Node::Open(tag) if tag.name() == "encryption-data" => return Ok(true),
            Node::End => return Ok(false),
            _ => {}
        }
    }
}
