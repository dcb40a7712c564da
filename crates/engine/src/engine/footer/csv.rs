//! The lines of a CSV file, as far as finding its footer goes.

use super::{Cell, Lines, is_blank_char};
use crate::engine::csv::CsvRecords;
use crate::format::csv::{Dialect, Tokenizer};
use crate::format::lines::LineEnds;
use crate::format::source::Ending;

impl Lines for Dialect {
    fn line_ends(&self) -> LineEnds {
        LineEnds::ASCII
    }

    fn is_blank(&self, line: &[u8]) -> bool {
        let is_syntax = |byte: &u8| self.delimiter.as_bytes().contains(byte) || Some(*byte) == self.quote;
        line.iter().all(|byte| byte.is_ascii() && is_blank_char((*byte).into()) || is_syntax(byte))
    }

    fn cells(&self, line: &str) -> Option<Vec<Cell>> {
        let mut fields = Vec::new();
        let texts = match Tokenizer::new(line.as_bytes(), self, &Ending::End).next(&mut fields) {
            Ok(Some(record)) if record.is_comment => return None,
            Ok(_) => self.values(line, &fields),
            Err(_) => line.split(&self.delimiter).map(String::from).collect(),
        };
        Some(texts.iter().map(|text| Cell { text: text.trim().to_owned(), is_in_number_column: false }).collect())
    }

    fn record_starts(&self, bytes: &[u8]) -> Vec<usize> {
        let (mut tokenizer, mut fields) = (Tokenizer::new(bytes, self, &Ending::End), Vec::new());
        let next = |_: &usize| tokenizer.next(&mut fields).ok()?.map(|_| tokenizer.position().0);
        std::iter::successors(Some(0), next).collect()
    }
}

impl Lines for CsvRecords<'_> {
    fn line_ends(&self) -> LineEnds {
        LineEnds::ASCII
    }

    fn is_blank(&self, line: &[u8]) -> bool {
        self.dialect.is_blank(line)
    }

    fn cells(&self, line: &str) -> Option<Vec<Cell>> {
        let mut fields = Vec::new();
        let _ = Tokenizer::new(line.as_bytes(), &self.dialect, &Ending::End).next(&mut fields);
        let layout = self.kind(line, &fields).map(|kind| &self.table.types[kind]);
        let is_known = layout.is_some_and(|layout| !layout.selector.is_empty());
        let mut cells = self.dialect.cells(line).filter(|_| !is_known && !self.has_one_column())?;
        for (cell, column) in layout.into_iter().flat_map(|layout| layout.cells.iter().zip(&layout.record.columns)) {
            if let Some([cell]) = cells.get_mut(cell.span.clone()) {
                if column.rules.lists(&cell.text) && !cell.text.is_empty() {
                    return None;
                }
                cell.is_in_number_column = column.rules.kind.is_number() || !column.steps.is_empty();
            }
        }
        Some(cells)
    }

    fn record_starts(&self, bytes: &[u8]) -> Vec<usize> {
        self.dialect.record_starts(bytes)
    }
}
