//! The pass over a workbook: chooses its sheet, and checks that like a CSV file.

use std::io::Cursor;

use super::header;
use super::job::{Job, Verdict};
use super::other_sheet::FirstRows;
use super::preamble::Preamble;
use super::sheet_cell::Sheet;
use super::table::{Scope, check_records};
use crate::format::container::{Container, Input, Member};
use crate::format::csv::Dialect;
use crate::format::csv::window::HeaderWindow;
use crate::format::encoding::Encoding;
use crate::format::lines::LineEnds;
use crate::format::mislabel::Utf8Evidence;
use crate::format::text::TextFile;
use crate::format::workbook::sheet_text::Extent;
use crate::format::workbook::{self, SheetInfo, Workbook};
use crate::profile::SheetSpec;
use crate::profile::table::{CsvOptions, Header, Table, TableFormat};
use crate::report::escape::{listed, quoted};
use crate::report::{Failure, Finding, Report};

/// `start` is the beginning of the file. Returns no verdict if a finding kept the records from being read.
pub fn check(
    table: &Table,
    wanted: Option<&SheetSpec>,
    TextFile { container, member, chunk_bytes, .. }: &mut TextFile<'_, '_>,
    start: &[u8],
    job: &mut Job<'_>,
    scope: Scope<'_>,
    report: &mut Report,
) -> Result<Option<Verdict>, Failure> {
    let TableFormat::Csv(stated) = &table.format else { return Ok(None) };
    if start.is_empty() {
        report.add(Finding::empty_file("empty"));
        return Ok(None);
    } else if !workbook::has_signature(start) {
        return Err(workbook::not_a_workbook(start));
    }
    let options = CsvOptions {
        dialect: Dialect::of_sheet(table.comment.as_deref()),
        delimiter_is_stated: true,
        terminator: None,
        pads_short_rows: true,
        ..stated.clone()
    };
    let pass =
        WorkbookPass { table, options, stated_delimiter: &stated.dialect.delimiter, wanted, chunk_bytes: *chunk_bytes };
    if matches!(member, Member::Whole) && container.can_reopen() {
        return pass.check(&mut workbook::open(container, start)?, job, scope, report);
    }
    let limit = container.share_limit();
    let mut bytes = Cursor::new(workbook::load(container.open_hashed(member)?)?);
    let mut loaded = Container::new(Input::Seekable(&mut bytes), None, job.max_size, job.control());
    loaded.shared_limit = Some(limit);
    pass.check(&mut workbook::open(&mut loaded, start)?, job, scope, report)
}

struct WorkbookPass<'a> {
    table: &'a Table,
    options: CsvOptions,
    stated_delimiter: &'a str,
    wanted: Option<&'a SheetSpec>,
    chunk_bytes: usize,
}

impl WorkbookPass<'_> {
    fn check(
        &self,
        book: &mut Workbook<'_>,
        job: &mut Job<'_>,
        scope: Scope<'_>,
        report: &mut Report,
    ) -> Result<Option<Verdict>, Failure> {
        let (index, extent) = match self.choose_sheet(book, job)? {
            Ok(chosen) => chosen,
            Err(finding) => {
                report.add(finding);
                return Ok(None);
            }
        };
        let name = book.sheets()[index].name.clone();
        let sheet =
            Sheet { name, first_column: extent.first_column, stated_delimiter: self.stated_delimiter.to_owned() };
        let first_cell = sheet.cell_name(0);
        let mut preamble = self.preamble(book, index, extent, job, report)?;
        let verdict = match header::read(&mut preamble, self.table, &self.options)? {
            Some(mut reader) => {
                reader.sheet = Some(sheet);
                check_records(preamble, &reader.table, &reader, job, scope, &Utf8Evidence::default())
            }
            // A damaged part is the likelier cause, and shows only at its end.
            None => preamble.source.drain().map(|()| None),
        };
        for finding in report.findings.iter_mut().chain(&mut report.warnings).filter(|finding| finding.cell.is_none()) {
            finding.cell = finding.line.map(|line| format!("{first_cell}{line}"));
        }
        verdict
    }

    fn preamble<'r, 'b, 'j: 'b>(
        &self,
        book: &'b mut Workbook<'_>,
        index: usize,
        extent: Extent,
        job: &Job<'j>,
        report: &'r mut Report,
    ) -> Result<Preamble<'r, 'b>, Failure> {
        let source = book.read_sheet(index, extent, self.chunk_bytes, job.control())?;
        let mut preamble = Preamble::new(source, report);
        preamble.skip_lines(self.table.skip_lines, Encoding::UTF8, LineEnds::ASCII)?;
        Ok(preamble)
    }

    fn first_rows(
        &self,
        book: &mut Workbook<'_>,
        index: usize,
        extent: Extent,
        job: &Job<'_>,
    ) -> Result<FirstRows, Failure> {
        let mut source = book.read_sheet(index, extent, job.chunk_bytes, job.control())?;
        Ok(FirstRows::of(&HeaderWindow::new(&mut source, 1), &self.options.dialect))
    }

    /// The sheet's index and the columns of its table, or else the finding that says why there is none.
    fn choose_sheet(
        &self,
        book: &mut Workbook<'_>,
        job: &Job<'_>,
    ) -> Result<Result<(usize, Extent), Finding>, Failure> {
        let names = |book: &Workbook<'_>, indexes: &[(usize, Extent)]| {
            listed(indexes.iter().map(|(index, _)| &book.sheets()[*index].name))
        };
        let refuse = |message: String| Ok(Err(Finding::on_file("sheet", message)));
        let candidates = match candidates(book.sheets(), self.wanted) {
            Ok(candidates) => candidates,
            Err(message) => return refuse(message),
        };
        let mut filled = Vec::new();
        for index in candidates {
            filled.extend(book.survey(index, job.control())?.map(|extent| (index, extent)));
        }
        let (mut fitting, mut header_names) = (Vec::new(), Vec::new());
        for &(index, extent) in filled.iter().filter(|_| filled.len() > 1) {
            let mut scratch = Report::new(String::new(), 0);
            let mut preamble = self.preamble(book, index, extent, job, &mut scratch)?;
            if let Some(reader) = header::read(&mut preamble, self.table, &self.options)? {
                fitting.push((index, extent));
                header_names = reader.header.folded;
            }
        }
        let (index, extent) = match (&fitting[..], &filled[..]) {
            (_, []) if self.wanted.is_some() => return Ok(Err(Finding::on_file("empty", "the sheet is empty"))),
            (_, []) => return Ok(Err(Finding::on_file("empty", "the workbook has no visible sheet with values"))),
            // Without a fitting header, the first sheet's finding says what is missing.
            ([only], _) | ([], [only, ..]) => *only,
            _ => {
                return refuse(format!(
                    "the sheets {} all fit; hide or remove all but one, or state \"sheet\"",
                    names(book, &fitting)
                ));
            }
        };
        if filled.len() > 1 && fitting.len() == 1 {
            let table = self.first_rows(book, index, extent, job)?;
            for &other in filled.iter().filter(|(other, _)| *other != index) {
                if self.first_rows(book, other.0, other.1, job)?.resemble(&table, &header_names) {
                    return refuse(format!(
                        "the sheet {} seems to have more rows of the table, but its header does not fit; move its \
                         rows to {}, hide or remove it, or state \"sheet\"",
                        names(book, &[other]),
                        names(book, &fitting)
                    ));
                }
            }
        }
        let width = self.table.types.iter().map(|layout| layout.width).max().unwrap_or(0);
        let may_start_earlier = self.options.ignores_extra || (extent.width as usize) < width;
        if matches!(self.options.header, Header::None) && extent.first_column > 0 && may_start_earlier {
            let message =
                "the first columns of the sheet are empty, and without a header nothing shows where the table starts";
            return refuse(message.to_owned());
        }
        Ok(Ok((index, extent)))
    }
}

/// The sheet that the profile states, or else the visible ones.
fn candidates(sheets: &[SheetInfo], wanted: Option<&SheetSpec>) -> Result<Vec<usize>, String> {
    let fold = |name: &str| name.trim().to_lowercase();
    let is_wanted = |index: &usize| match wanted {
        None => sheets[*index].is_visible,
        Some(SheetSpec::Number(number)) => index + 1 == number.get(),
        Some(SheetSpec::Name(name)) => fold(&sheets[*index].name) == fold(name),
    };
    let found: Vec<_> = (0..sheets.len()).filter(|index| sheets[*index].has_cells).filter(is_wanted).collect();
    let missing = match wanted.filter(|_| found.is_empty()) {
        None => return Ok(found),
        Some(SheetSpec::Number(number)) => number.to_string(),
        Some(SheetSpec::Name(name)) => quoted(name),
    };
    Err(format!(
        "the workbook has no sheet {missing} with cells; its sheets are {}",
        listed(sheets.iter().map(|sheet| &sheet.name))
    ))
}
