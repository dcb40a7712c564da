//! Makes a workload's text into the archive, workbook or PGP message that its name ends in.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use rust_xlsxwriter::{Format, Workbook};
use zip::write::SimpleFileOptions;

/// Every customer that a set's orders may refer to.
pub fn customers() -> String {
    (1000..100_000).fold("customer\n".to_owned(), |text, id| text + &format!("{id}\n"))
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// The program that packs files with this ending, if it is not installed.
pub fn missing_program(ending: &str) -> Option<&'static str> {
    let program = match ending {
        "xls" | "ods" => "soffice",
        "csv.pgp" => "gpg",
        "csv.zst" => "zstd",
        _ => return None,
    };
    Command::new(program).arg("--version").output().is_err().then_some(program)
}

/// Replaces the text at `path`.
pub fn pack(path: &Path, ending: &str) {
    let (folder, text) = (path.parent().unwrap(), || fs::read(path).unwrap());
    let packed = &folder.join(format!("packed.{ending}"));
    match ending {
        "csv.gz" => {
            let mut encoder = flate2::write::GzEncoder::new(File::create(packed).unwrap(), Default::default());
            encoder.write_all(&text()).unwrap();
        }
        "zip" => zip(packed, &[("orders.csv", &text()), ("customers.csv", customers().as_bytes())]),
        "xlsx" => xlsx(&text(), packed),
        "xlsb" => xlsb(&text(), packed),
        "xls" | "ods" => {
            xlsx(&text(), &packed.with_extension("xlsx"));
            let convert = ["--headless", "--convert-to", ending, "packed.xlsx"];
            run(Command::new("soffice").args(convert).current_dir(folder));
        }
        "csv.zst" => run(Command::new("zstd").args(["-f", "-o"]).args([packed, path])),
        "csv.pgp" => encrypt(path, packed),
        _ => return,
    }
    fs::rename(packed, path).unwrap();
}

fn zip(path: &Path, members: &[(&str, &[u8])]) {
    let mut archive = zip::ZipWriter::new(BufWriter::new(File::create(path).unwrap()));
    for (name, bytes) in members {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap();
}

/// With gpg's defaults, so also compressed. It leaves the key in `key.gpg`.
fn encrypt(path: &Path, packed: &Path) {
    let home = tempfile::tempdir().unwrap();
    let gpg = |arguments: &str, files: &[&Path]| {
        let options = ["--batch", "--yes", "--passphrase", "", "--trust-model", "always", "--homedir"];
        run(Command::new("gpg").args(options).arg(home.path()).args(arguments.split(' ')).args(files));
    };
    let key = &path.with_file_name("key.gpg");
    if key.exists() {
        gpg("--import", &[key]);
    } else {
        gpg("--quick-generate-key bench future-default", &[]);
        gpg("--export-secret-keys --output", &[key]);
    }
    gpg("--sign --encrypt --recipient bench --output", &[packed, path]);
}

enum Cell<'a> {
    Text(&'a str),
    Number(f64),
    /// In days since the workbook's epoch.
    Date(f64),
    Boolean(bool),
}

fn for_each_cell(text: &[u8], mut visit: impl FnMut(u32, u16, Cell<'_>)) {
    for (row, record) in csv::ReaderBuilder::new().has_headers(false).from_reader(text).records().enumerate() {
        for (column, value) in record.unwrap().iter().enumerate().filter(|(_, value)| !value.is_empty()) {
            let days = |date| f64::from(jiff::civil::date(1899, 12, 30).until(date).unwrap().get_days());
            let date = value.parse::<jiff::civil::Date>().map(|date| Cell::Date(days(date)));
            let cell = date.or_else(|_| value.parse().map(Cell::Number)).or_else(|_| value.parse().map(Cell::Boolean));
            visit(row as u32, column as u16, cell.unwrap_or(Cell::Text(value)));
        }
    }
}

/// With shared strings, as Excel writes it.
fn xlsx(text: &[u8], path: &Path) {
    let (mut book, date) = (Workbook::new(), Format::new().set_num_format_index(14));
    let sheet = book.add_worksheet();
    for_each_cell(text, |row, column, cell| {
        match cell {
            Cell::Text(text) => sheet.write(row, column, text),
            Cell::Number(number) => sheet.write(row, column, number),
            Cell::Date(days) => sheet.write_with_format(row, column, days, &date),
            Cell::Boolean(value) => sheet.write(row, column, value),
        }
        .unwrap();
    });
    book.save(path).unwrap();
}

/// No library writes this format, so these are just the records that hold values ([MS-XLSB]).
fn xlsb(text: &[u8], path: &Path) {
    fn record(kind: u16, fields: &[&[u8]]) -> Vec<u8> {
        let body = fields.concat();
        let number = |n: u16| if n < 128 { vec![n as u8] } else { vec![n as u8 | 0x80, (n >> 7) as u8] };
        [number(kind), number(body.len() as u16), body].concat()
    }
    fn utf16(text: &str) -> Vec<u8> {
        let units: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        [&(units.len() as u32 / 2).to_le_bytes()[..], &units].concat()
    }
    let mut sheet = Vec::new();
    for_each_cell(text, |row, column, cell| {
        sheet.extend(if column == 0 { record(0, &[&row.to_le_bytes()]) } else { Vec::new() });
        let (kind, style, value) = match cell {
            Cell::Text(text) => (6, 0_u32, utf16(text)),
            Cell::Number(number) => (5, 0, number.to_le_bytes().into()),
            Cell::Date(days) => (5, 1, days.to_le_bytes().into()),
            Cell::Boolean(value) => (4, 0, vec![value.into()]),
        };
        sheet.extend(record(kind, &[&u32::from(column).to_le_bytes(), &style.to_le_bytes(), &value]));
    });
    let link = |kind, part| format!(r#"<Relationship Id="{kind}" Type="/{kind}" Target="{part}"/>"#);
    let links = format!("<Relationships>{}{}</Relationships>", link("worksheet", "sheet"), link("styles", "styles"));
    let parts = [
        ("_rels/.rels", link("officeDocument", "book.bin").into_bytes()),
        ("_rels/book.bin.rels", links.into_bytes()),
        ("book.bin", record(156, &[&[0; 8], &utf16("worksheet"), &utf16("Orders")])),
        ("styles", [record(617, &[]), record(47, &[&[0; 4]]), record(47, &[&[0, 0, 14, 0]])].concat()),
        ("sheet", sheet),
    ];
    zip(path, &parts.each_ref().map(|(name, bytes)| (*name, &bytes[..])));
}
