//! Reads the top of a CSV file: finds the header, the delimiter and the width of its records.
//! What is wrong here is wrong with the whole file, so it is one finding and no row is checked.

mod find;
mod mismatch;
mod pipeline;
mod positions;
mod width;

use std::borrow::Cow;

use self::find::{HeaderSearch, Refusal};
use super::csv::{CsvReader, Width};
use super::preamble::Preamble;
use crate::format::csv::repeated_header::HeaderNames;
use crate::format::csv::window::Window;
use crate::format::lines::LineEnds;
use crate::profile::table::{CsvOptions, Header, Table};
use crate::report::{Failure, Finding};

/// `None` where a finding leaves nothing to check.
pub fn read<'a>(
    top: &mut Preamble<'_, '_>,
    table: &'a Table,
    options: &'a CsvOptions,
) -> Result<Option<CsvReader<'a>>, Failure> {
    if !matches!(options.header, Header::None) || table.blank_rule.is_none() {
        let is_comment = |line: &[u8]| {
            str::from_utf8(line).is_ok_and(|line| table.comment.as_ref().is_some_and(|mark| line.starts_with(mark)))
        };
        top.skip_while(LineEnds::ASCII, |line| Ok(line.trim_ascii().is_empty() || is_comment(line)))?;
    }
    if matches!(options.header, Header::None | Header::Start { .. }) && top.line == 1 {
        let announcement = format!("sep={}", options.dialect.delimiter);
        top.skip_while(LineEnds::ASCII, |line| Ok(line == announcement.as_bytes()))?;
    }
    let window = Window::new(&mut top.source, top.line);
    let mut search = HeaderSearch {
        top,
        window: &window,
        options,
        reader: CsvReader {
            table: Cow::Borrowed(table),
            dialect: options.dialect.clone(),
            width: Width::Own { extra: 0 },
            pads_short_rows: options.pads_short_rows,
            ignores_extra: options.ignores_extra,
            header: HeaderNames::default(),
            skipped_start: None,
        },
    };
    let result = match &options.header {
        Header::Stated(_) | Header::ByName(_) if window.text.is_empty() => {
            Err(Refusal::Finding(Finding::empty_file("header")))
        }
        Header::Stated(names) => search.stated(names),
        Header::ByName(names) => search.by_name(names),
        Header::Start { names, fields } => search.pipeline(names, fields.as_deref()),
        Header::None => search.headless(),
    };
    match (result, window.failure()) {
        (Ok(()), _) => Ok(Some(search.reader)),
        // A header that cannot be read is not known to be wrong.
        (Err(Refusal::Failure(failure)), _) | (_, Some(failure)) => Err(failure),
        (Err(Refusal::Finding(finding)), None) => {
            search.top.report.add(finding);
            Ok(None)
        }
    }
}
