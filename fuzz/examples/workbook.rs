//! The readers of workbooks. Random bytes hardly ever make a zip archive, so the input is packed as one part of
//! a workbook, or taken as the stream of an .xls file.
#![no_main]

use std::io::{Cursor, Write};
use std::sync::LazyLock;

static PROFILES: LazyLock<Vec<intaked_engine::Profile>> = LazyLock::new(|| {
    intaked_fuzz::compile(&[r#"{ "format": "excel", "header": false, "extraColumns": "ignore", "columns": [
        { "name": "a" }, { "name": "b", "type": "decimal" }, { "name": "c", "type": "datetime", "format": "d.M.yy H:m" }
    ] }"#])
});

const PACKAGE: &str = r#"<R><Relationship Type="/officeDocument" Target="book.ENDING"/></R>"#;
const PARTS: &str = r#"<R><Relationship Id="1" Type="/worksheet" Target="sheet"/>
    <Relationship Type="/styles" Target="styles"/><Relationship Type="/sharedStrings" Target="strings"/></R>"#;

/// The record that lists one sheet, `S`, with the relationship `1`.
const BINARY_BOOK: &[u8] = b"\x9c\x01\x14\0\0\0\0\x01\0\0\0\x01\0\0\01\0\x01\0\0\0S\0";

fn zip(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in parts {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Two bytes `0xff` divide the input into the sheet, its styles and its shared strings.
fn package(ending: &str, book: &[u8], input: &[u8]) -> Vec<u8> {
    let mut rest = input;
    let [sheet, styles, strings] = std::array::from_fn(|_| {
        let end = rest.windows(2).position(|pair| pair == [0xff; 2]).unwrap_or(rest.len());
        let part = &rest[..end];
        rest = rest.get(end + 2..).unwrap_or_default();
        part
    });
    zip(&[
        ("_rels/.rels", PACKAGE.replace("ENDING", ending).as_bytes()),
        (&format!("_rels/book.{ending}.rels"), PARTS.as_bytes()),
        (&format!("book.{ending}"), book),
        ("sheet", sheet),
        ("styles", styles),
        ("strings", strings),
    ])
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [kind, chunk_size, data @ ..] = input else { return };
    let workbook = match kind % 4 {
        0 => package("xml", br#"<w><sheet name="S" id="1"/></w>"#, data),
        1 => package("bin", BINARY_BOOK, data),
        2 => zip(&[("content.xml", data)]),
        _ => {
            let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
            file.create_stream("Workbook").unwrap().write_all(data).unwrap();
            file.into_inner().into_inner()
        }
    };
    intaked_fuzz::read(&PROFILES, &[&[0, *chunk_size][..], &workbook].concat());
});
