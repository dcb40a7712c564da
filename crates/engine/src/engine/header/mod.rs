//! Reads the top of a CSV file: finds the header, the delimiter and the width of its records.
//! What is wrong here is wrong with the whole file, so it is one finding and no row is checked.

mod find;
mod mismatch;
mod misspelt;
mod pipeline;
mod positions;
mod width;

use std::borrow::Cow;

use self::find::{HeaderError, HeaderSearch};
pub use self::misspelt::BareName;
use super::csv::{CsvReader, Width};
use super::preamble::Preamble;
use crate::format::csv::repeated_header::HeaderNames;
use crate::format::csv::window::HeaderWindow;
use crate::format::lines::LineEnds;
use crate::profile::table::{CsvOptions, Header, Table};
use crate::report::{Failure, Finding};

/// Returns the reader for the records, or `None` if a finding on the header leaves nothing to check.
pub fn read<'a>(
    preamble: &mut Preamble<'_, '_>,
    table: &'a Table,
    options: &'a CsvOptions,
) -> Result<Option<CsvReader<'a>>, Failure> {
    if !matches!(options.header, Header::None) || table.blank_rule.is_none() {
        let is_comment = |line: &[u8]| {
            str::from_utf8(line)
                .is_ok_and(|line| options.dialect.comment.as_ref().is_some_and(|mark| line.starts_with(mark)))
        };
        preamble.skip_while(LineEnds::ASCII, |line| Ok(line.trim_ascii().is_empty() || is_comment(line)))?;
    }
    if matches!(options.header, Header::None | Header::Start { .. }) && preamble.line == 1 {
        let announcement = format!("sep={}", options.dialect.delimiter);
        preamble.skip_while(LineEnds::ASCII, |line| Ok(line == announcement.as_bytes()))?;
    }
    let window = HeaderWindow::new(&mut preamble.source, preamble.line);
    let mut search = HeaderSearch {
        preamble,
        window: &window,
        options,
        reader: CsvReader {
            table: Cow::Borrowed(table),
            dialect: options.dialect.clone(),
            width: Width::OfType { extra: 0 },
            pads_short_rows: options.pads_short_rows,
            ignores_extra: options.ignores_extra,
            header: HeaderNames::default(),
            header_prefix: None,
            sheet: None,
            unnamed: Vec::new(),
        },
    };
    let result = match &options.header {
        Header::Stated(_) | Header::ByName(_) if window.text.is_empty() => Err(Finding::empty_file("header").into()),
        Header::Stated(names) => search.match_stated(names),
        Header::ByName(names) => search.match_by_name(names),
        Header::Start { names, fields } => search.match_pipeline_config(names, fields.as_deref()),
        Header::None => search.without_header(),
    };
    match (result, window.failure()) {
        (Ok(()), _) => Ok(Some(search.reader)),
        // If the first lines could not be read, that failure is reported, because the header itself may be right.
        (Err(HeaderError::Failure(failure)), _) | (_, Some(failure)) => Err(failure),
        (Err(HeaderError::Finding(finding)), None) => {
            search.preamble.report.add(*finding);
            Ok(None)
        }
    }
}
