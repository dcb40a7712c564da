//! Compiles where values stand in a record: CSV fields, and fixed-width positions.

use super::compiler::Compiler;
use super::records::Specs;
use super::spec::{ColumnSpec, ExtraColumns, HeaderSpec, Positions, ProfileSpec, ShortRecords};
use super::table::{CsvOptions, FixedOptions, Header, TypeLayout};
use crate::format::MAX_RECORD_BYTES;
use crate::format::csv::Dialect;
use crate::format::encoding::Encoding;
use crate::format::fixed::Framing;
use crate::format::stored::{Storage, Stored};

impl Compiler<'_> {
    /// One ASCII character that can play a part in a CSV dialect.
    pub fn symbol(&mut self, pointer: &str, symbol: char, taken: &[char]) -> Option<u8> {
        let fits = symbol.is_ascii() && !matches!(symbol, '\n' | '\r') && !taken.contains(&symbol);
        let byte = fits.then_some(symbol as u8);
        self.accept(
            pointer,
            byte.ok_or_else(|| "this must be an ASCII character that is no line end and plays no other part".into()),
        )
    }

    pub fn csv_layout(&mut self, spec: &ProfileSpec, specs: &[Specs], types: &mut [TypeLayout]) -> CsvOptions {
        let header = match &spec.header {
            Some(HeaderSpec::Names(names)) => Header::Stated(names.clone()),
            Some(HeaderSpec::Present(false)) => Header::None,
            _ if spec.records.is_none() => {
                Header::ByName { ignore_extra: spec.extra_columns == Some(ExtraColumns::Ignore) }
            }
            present => {
                self.refuse(present.is_some(), "", "header", "with records, a header is a list of names, or false");
                Header::None
            }
        };
        let by_name = matches!(header, Header::ByName { .. });
        let ignores = spec.extra_columns == Some(ExtraColumns::Ignore);
        self.refuse(
            ignores && !by_name,
            "",
            "extraColumns",
            "extra columns can be ignored only where header is left out",
        );

        for (specs, layout) in specs.iter().zip(types) {
            self.refuse(
                specs.record.record_length.is_some(),
                &specs.pointer,
                "recordLength",
                "a csv profile has no recordLength",
            );
            let names =
                if let Header::Stated(names) = &header { Some(names).filter(|_| spec.records.is_none()) } else { None };
            let names: Option<Vec<_>> = names.map(|names| names.iter().map(String::as_str).collect());
            for (index, column) in specs.record.columns.iter().enumerate() {
                let pointer = self.place(specs, index);
                self.refuse(
                    is_placed(column),
                    &pointer,
                    "name",
                    "start, length, storage, signed and sign are for fixed-width columns",
                );
                if column.computed == Some(true) {
                    continue;
                }
                let field = match &names {
                    Some(names) => self.find(
                        &pointer,
                        "name in the header for the column",
                        &layout.record.columns[index].name,
                        names,
                    ),
                    None => Some(layout.width),
                };
                layout.cells[index].span = field.map_or(0..0, |field| field..field + 1);
                layout.width += 1;
            }
            layout.width = names.map_or(layout.width, |names| names.len());
            self.refuse(layout.width == 0, &specs.pointer, "columns", "at least one column must be in the file");
        }
        CsvOptions { dialect: self.dialect(spec), delimiter_is_stated: spec.delimiter.is_some(), header }
    }

    fn dialect(&mut self, spec: &ProfileSpec) -> Dialect {
        let quote = spec.quote.unwrap_or(Some('"'));
        let delimiter = spec.delimiter.as_deref().unwrap_or(",");
        let taken: Vec<_> = delimiter.chars().collect();
        let fits = (1..=4).contains(&taken.len())
            && !delimiter.contains(|c: char| c.is_alphanumeric() || matches!(c, '\n' | '\r'));
        self.refuse(
            !fits,
            "",
            "delimiter",
            "a delimiter is one to four characters that are no letters, digits or line ends; a tab is \"\\t\"",
        );
        Dialect {
            delimiter: if fits { delimiter } else { "," }.to_owned(),
            quote: quote.and_then(|quote| self.symbol("/quote", quote, &taken)),
            // A quote that escapes itself is the doubling that is always read.
            escape: spec
                .escape
                .filter(|&escape| Some(escape) != quote)
                .and_then(|escape| self.symbol("/escape", escape, &taken)),
            comment: spec.comment.clone(),
            padded: spec.trim != Some(false),
        }
    }

    pub fn fixed_layout(&mut self, spec: &ProfileSpec, specs: &[Specs], types: &mut [TypeLayout]) -> FixedOptions {
        let encoding = spec.encoding.as_ref().and_then(|label| label.parse().ok()).unwrap_or(Encoding::UTF8);
        for (specs, layout) in specs.iter().zip(&mut *types) {
            for (index, column) in specs.record.columns.iter().enumerate() {
                let pointer = self.place(specs, index);
                let cell = &mut layout.cells[index];
                let in_range = |number: &usize| (1..=MAX_RECORD_BYTES).contains(number);
                match (column.start.filter(in_range), column.length.filter(in_range)) {
                    _ if column.computed == Some(true) => self.refuse(
                        is_placed(column),
                        &pointer,
                        "computed",
                        "a computed column has no place in the record",
                    ),
                    (Some(start), Some(length)) => cell.span = start - 1..start - 1 + length,
                    _ => {
                        self.problem(&pointer, "a fixed-width column needs a start and a length, each from 1 to 16 MiB")
                    }
                }
                cell.stored = self.stored(&pointer, column, encoding);
            }
            layout.width = self.record_length(specs, layout, specs.record.record_length.or(spec.record_length));
        }
        let framing = spec.framing.unwrap_or_default();
        let binary = types.iter().flat_map(|layout| &layout.cells).any(|cell| cell.stored.storage.is_binary());
        let needs_bytes = binary || matches!(framing, Framing::Rdw | Framing::RdwExclusive);
        let in_chars = spec.positions == Some(Positions::Characters) && !encoding.is_single_byte();
        self.refuse(
            needs_bytes && in_chars,
            "",
            "positions",
            "packed and binary fields and descriptor words need byte positions",
        );
        let raw = needs_bytes || spec.positions == Some(Positions::Bytes) || encoding.is_single_byte();
        self.refuse(
            raw && !encoding.has_byte_positions(),
            "",
            "encoding",
            "fields cannot be cut by bytes in this encoding",
        );
        let needs_lines = spec.skip_lines.is_some() || spec.comment.is_some() || spec.final_newline.is_some();
        self.refuse(
            needs_lines && framing != Framing::Lines,
            "",
            "framing",
            "skipLines, comment and finalNewline need lines",
        );
        FixedOptions { framing, raw, binary, pad: spec.short_records == Some(ShortRecords::Pad) }
    }

    fn stored(&mut self, pointer: &str, column: &ColumnSpec, encoding: Encoding) -> Stored {
        let storage = column.storage.unwrap_or_default();
        let longest = match storage {
            Storage::Packed => 20,
            Storage::Binary => 16,
            _ => usize::MAX,
        };
        self.refuse(
            column.length > Some(longest),
            pointer,
            "length",
            &format!("a {storage} number takes at most {longest} bytes"),
        );
        self.refuse(
            column.signed.is_some() && !storage.is_number(),
            pointer,
            "signed",
            "signed goes with zoned, packed, binary or edited storage",
        );
        self.refuse(
            column.sign.is_some() && storage != Storage::Zoned,
            pointer,
            "sign",
            "sign goes with zoned storage",
        );
        Stored {
            storage,
            signed: column.signed.unwrap_or(column.sign.is_some()),
            sign: column.sign,
            ebcdic: encoding.is_ebcdic(),
        }
    }

    /// Also finds columns that overlap or reach past the record.
    fn record_length(&mut self, specs: &Specs, layout: &TypeLayout, stated: Option<usize>) -> usize {
        let mut placed: Vec<_> =
            (0..layout.cells.len()).filter(|&index| !layout.cells[index].span.is_empty()).collect();
        placed.sort_by_key(|&index| layout.cells[index].span.start);
        let (mut end, mut before) = (0, "");
        for index in placed {
            let (span, name, pointer) =
                (&layout.cells[index].span, &layout.record.columns[index].name, self.place(specs, index));
            self.refuse(
                span.start < end,
                &pointer,
                "start",
                &format!("'{name}' overlaps '{before}', which ends at position {end}"),
            );
            let past = stated.is_some_and(|length| span.end > length);
            self.refuse(
                past,
                &pointer,
                "length",
                &format!("'{name}' ends at position {}, past recordLength", span.end),
            );
            (end, before) = (end.max(span.end), name);
        }
        let length = stated.unwrap_or(end);
        self.refuse(
            !(1..=MAX_RECORD_BYTES).contains(&length),
            &specs.pointer,
            "recordLength",
            "a record's length is from 1 to 16 MiB",
        );
        length
    }
}

pub fn is_placed(column: &ColumnSpec) -> bool {
    column.start.is_some()
        || column.length.is_some()
        || column.storage.is_some()
        || column.signed.is_some()
        || column.sign.is_some()
}
