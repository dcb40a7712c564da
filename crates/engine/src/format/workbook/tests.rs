use std::io::{Cursor, Read, Write};

use calamine::{Data, Reader};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::number_format::{NumberStyle, Styles};
use super::sheet_text::{Extent, Position, SheetText, column_name};
use crate::format::container::{Container, Control, Input};
use crate::format::csv::{Dialect, Tokenizer};
use crate::format::source::Ending;

fn spelled(number: f64, format: &str, is_1904: bool) -> String {
    let mut out = SheetText::default();
    out.is_1904 = is_1904;
    out.number_text(Position::default(), number.to_string().as_bytes(), &NumberStyle::parse(format)).unwrap();
    String::from_utf8(out.bytes).unwrap()
}

#[test]
fn a_number_is_spelled_as_its_author_means_it() {
    for (number, format, expected) in [
        (2134.0, r"[<=99999]00000;00000\-0000", "02134"),
        (21_341_234.0, r"[<=99999]00000;00000\-0000", "\"02134-1234\""),
        (612_345_678.0, r###"0#" "##" "##" "##" "##"###, "\"06 12 34 56 78\""),
        (1234.0, "#00000", "01234"),
        (1234.0, "###0", "1234"),
        (1234.0, r#"000" kg""#, "1234"),
        (1234.0, "0 000", "1234"),
        (0.1 + 0.2, "General", "0.3"),
        (19.99_f64.next_down(), "#,##0.00 \"days\"", "19.99"),
        (-0.0, "0.00E+00", "0"),
        (1e-7, "0%", "0.0000001"),
        (1_234_567_890_123_456_789.0, "0", "1234567890123460000"),
        (1e300, "General", "1e300"),
        (123.0, "00000", "00123"),
        (123_456.0, "00000", "123456"),
        (12.5, "00000", "12.5"),
        (12_345_678.0, "000\\-00\\-0000", "\"012-34-5678\""),
        (7.0, "\"A0-\"000", "\"A0-007\""),
        (7.0, "0 \"kg\"", "7"),
        (7.0, "[Red]_-* #,##0\\ [$€-407]", "7"),
        (46_418.0, "[$-409]d\\-mmm\\-yy;@", "2027-01-31"),
        (46_418.5, "dd.mm.yyyy", "2027-01-31 12:00:00"),
        (46_418.999_999_999, "yyyy-mm-dd hh:mm", "2027-02-01T00:00:00"),
        (0.354_169_560_185, "h:mm:ss.000 AM/PM", "08:30:00.250"),
        (1.5, "[h]:mm", "36:00:00"),
        (59.0, "d/m/y", "1900-02-28"),
        (60.0, "d/m/y", "1900-02-29"),
        (61.0, "d/m/y", "1900-03-01"),
        (1e12, "d/m/y", "####"),
    ] {
        assert_eq!(spelled(number, format, false), expected, "{number} as {format}");
    }
    assert_eq!(spelled(44_956.0, "d/m/y", true), "2027-01-31");
    assert_eq!([0, 25, 26, 16_383].map(column_name), ["A", "Z", "AA", "XFD"]);
}

fn xlsx(sheet_data: &str, strings: &str) -> Vec<u8> {
    let types = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let related = |parts: &[(&str, &str)]| {
        let one = |(kind, part): &(&str, &str)| {
            format!(r#"<Relationship Id="{kind}" Type="{types}/{kind}" Target="{part}"/>"#)
        };
        format!("<Relationships>{}</Relationships>", parts.iter().map(one).collect::<String>())
    };
    let sheets = r#"<sheets><sheet name="S" sheetId="1" r:id="worksheet"/></sheets>"#;
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [
        ("_rels/.rels", related(&[("officeDocument", "xl/workbook.xml")])),
        (
            "xl/_rels/workbook.xml.rels",
            related(&[("worksheet", "worksheets/1.xml"), ("sharedStrings", "sharedStrings.xml")]),
        ),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{types}">{sheets}</workbook>"#)),
        ("xl/sharedStrings.xml", format!("<sst>{strings}</sst>")),
        ("xl/worksheets/1.xml", format!("<worksheet><sheetData>{sheet_data}</sheetData></worksheet>")),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn our_rows(file: &[u8]) -> Vec<Vec<String>> {
    let (mut input, control) = (Cursor::new(file), Control::default());
    let mut container = Container::new(Input::Seekable(&mut input), None, u64::MAX, control);
    let mut book = super::open(&mut container, file).unwrap();
    let mut source = book.read_sheet(0, Extent::default(), 4096, control).unwrap();
    let (mut bytes, ending) = source.peek(1 << 24);
    assert!(matches!(ending, Ending::End), "{ending:?}");
    let (mut text, dialect) = (String::new(), Dialect::of_sheet(None));
    bytes.read_to_string(&mut text).unwrap();
    let (mut tokenizer, mut fields) = (Tokenizer::new(text.as_bytes(), &dialect, &Ending::End), Vec::new());
    std::iter::from_fn(|| tokenizer.next(&mut fields).unwrap().map(|_| dialect.values(&text, &fields))).collect()
}

const TEXT: &str = r#"([ab ,"é😀]|&amp;|&lt;|&#10;|&#x9;|_x000D_|_){1,6}"#;

/// A `<c>` element from behind its name.
fn cell() -> impl Strategy<Value = String> {
    let number = r"-?[1-9][0-9]{0,5}(\.[0-9]{1,4})?(E-?[0-9])?|0";
    let rich = |text: String| format!(r#"<r><rPr><b/></rPr><t xml:space="preserve">{text}</t></r>"#);
    prop_oneof![
        number.prop_map(|number| format!("><v>{number}</v></c>")),
        number.prop_map(|number| format!(r#" s="0" t="n"><f>1+1</f><v>{number}</v></c>"#)),
        "[0-3]".prop_map(|index| format!(r#" t="s"><v>{index}</v></c>"#)),
        "[0-3]".prop_map(|index| format!(" t='s' s='0' >\n<v>{index}</v>\n</c>")),
        TEXT.prop_map(|text| format!(r#" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>"#)),
        TEXT.prop_map(move |text| format!(r#" t="inlineStr"><is>{}</is></c>"#, rich(text))),
        "[01]".prop_map(|value| format!(r#" t="b"><v>{value}</v></c>"#)),
        Just(r#" t="e"><v>#DIV/0!</v></c>"#.to_owned()),
        r#"( s="0")?(/>|></c>)(<!-- <c r="A1"/> -->)?"#,
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 100, failure_persistence: None, ..ProptestConfig::default() })]

    /// The rows are repeated, so that cells also straddle the end of the buffer.
    #[test]
    fn the_sheet_scanner_reads_what_calamine_reads(
        rows in prop::collection::vec(prop::collection::vec((0..3_u32, cell()), 0..8), 1..8),
        texts in prop::collection::vec(TEXT, 4),
    ) {
        let row = |(row, cells): (usize, &Vec<(u32, String)>)| {
            let (number, mut next) = (1 + row + row / 3, 0);
            let cell = |(gap, rest): &(u32, String)| {
                next += gap + 1;
                format!(r#"<c r="{}{number}"{rest}"#, column_name(next - 1))
            };
            format!(r#"<row r="{number}">{}</row>"#, cells.iter().map(cell).collect::<String>())
        };
        let strings: String = texts.iter().map(|text| format!(r#"<si><t xml:space="preserve">{text}</t></si>"#)).collect();
        let file = xlsx(&rows.iter().cycle().take(500).enumerate().map(row).collect::<String>(), &strings);

        let theirs = calamine::Xlsx::new(Cursor::new(&file))?.worksheet_range("S")?;
        let ours = our_rows(&file);
        for (row, column) in (0..700).flat_map(|row| (0..25).map(move |column| (row, column))) {
            let expected = match theirs.get_value((row as u32, column as u32)) {
                Some(Data::Bool(value)) => value.to_string().to_uppercase(),
                other => other.map(Data::to_string).unwrap_or_default(),
            };
            prop_assert_eq!(ours.get(row).and_then(|values| values.get(column)).map_or("", String::as_str), expected);
        }
    }
}

#[test]
fn a_format_that_is_a_time_in_china_and_a_date_in_japan_reads_as_both() {
    let mut styles = Styles::default();
    styles.push_style(55);
    for (number, is_1904, text) in [(0.0, false, "00:00:00"), (0.5, true, "12:00:00"), (46391.0, false, "2027-01-04")] {
        let mut out = SheetText::default();
        out.is_1904 = is_1904;
        out.number(Position::default(), number, styles.get(0)).unwrap();
        assert_eq!(out.bytes, text.as_bytes());
    }
}
