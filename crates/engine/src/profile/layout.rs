//! Compiles where values stand in a record: CSV fields, and fixed-width positions.

use std::collections::{HashMap, VecDeque};

use super::compiler::Compiler;
use super::records::LocatedSpec;
use super::spec::{ColumnSpec, ExtraColumns, FooterSpec, HeaderSpec, Positions, ProfileSpec, ShortRecords};
use super::table::{CsvOptions, FixedOptions, Header, HeaderName, TypeLayout};
use crate::format::MAX_RECORD_BYTES;
use crate::format::csv::{Dialect, SPARE_ESCAPE};
use crate::format::encoding::Encoding;
use crate::format::fixed::Framing;
use crate::format::stored::{NumberStorage, Storage};

const NEEDS_HEADER: &str = "aliases and optional go with a column that a CSV header names";

impl Compiler<'_> {
    /// One ASCII character that can play a part in a CSV dialect.
    pub fn dialect_char(&mut self, pointer: &str, symbol: char, taken: &[char]) -> Option<u8> {
        let fits = symbol.is_ascii() && !matches!(symbol, '\n' | '\r') && !taken.contains(&symbol);
        let byte = fits.then_some(symbol as u8);
        self.ok_or_problem(
            pointer,
            byte.ok_or_else(|| "this must be an ASCII character that is no line end and plays no other part".into()),
        )
    }

    pub fn csv_layout(&mut self, spec: &ProfileSpec, specs: &[LocatedSpec], types: &mut [TypeLayout]) -> CsvOptions {
        let has_record_types = spec.records.is_some();
        let has_names = !has_record_types && !matches!(spec.header, Some(HeaderSpec::Present(false)));
        for (located, layout) in specs.iter().zip(&mut *types) {
            let has_length = located.record.record_length.is_some();
            self.problem_if(has_length, &located.pointer, "recordLength", "a csv profile has no recordLength");
            for (index, column) in located.record.columns.iter().enumerate() {
                let pointer = self.column_pointer(located, index);
                let message = "start, length, storage, signed, sign and byteOrder are for fixed-width columns";
                self.problem_if(has_fixed_width_keys(column), &pointer, "name", message);
                let is_computed = column.computed == Some(true);
                self.problem_if(has_header_keys(column) && (is_computed || !has_names), &pointer, "name", NEEDS_HEADER);
                if !is_computed {
                    layout.fields[index].span = layout.width..layout.width + 1;
                    layout.width += 1;
                }
            }
            self.problem_if(layout.width == 0, &located.pointer, "columns", "at least one column must be in the file");
        }
        let header = match (&spec.header, specs, types) {
            (Some(HeaderSpec::Present(false)), ..) => Header::None,
            (Some(HeaderSpec::Names(names)), [located], [layout]) if !has_record_types => {
                Header::Stated(self.stated_header(names, located, layout))
            }
            (Some(HeaderSpec::Names(names)), ..) => {
                Header::Stated(names.iter().map(|name| HeaderName::plain(name)).collect())
            }
            (_, [located], _) if !has_record_types => Header::ByName(header_names(located).collect()),
            (present, ..) => {
                self.problem_if(present.is_some(), "", "header", "with records, a header is a list of names, or false");
                Header::None
            }
        };
        let mut dialect = self.dialect(spec);
        if let Some(terminator) = &spec.record_terminator {
            let is_taken = |c: char| {
                c.is_alphanumeric()
                    || matches!(c, '\n' | '\r')
                    || u8::try_from(c).is_ok_and(|byte| [dialect.quote, dialect.escape].contains(&Some(byte)))
            };
            let fits = (1..=4).contains(&terminator.chars().count())
                && !terminator.contains(is_taken)
                && !dialect.delimiter.contains(terminator);
            let message = "a terminator is one to four characters that are no letters, digits or line ends, and play no other part";
            self.problem_if(!fits, "", "recordTerminator", message);
            dialect.escape.get_or_insert(SPARE_ESCAPE);
        }
        CsvOptions {
            dialect,
            terminator: spec.record_terminator.clone(),
            delimiter_is_stated: spec.delimiter.is_some(),
            header,
            pads_short_rows: spec.short_records == Some(ShortRecords::Pad),
            ignores_extra: spec.extra_columns == Some(ExtraColumns::Ignore),
        }
    }

    /// Binds each column to the first unused position in the header that has its name, or else one of its aliases.
    fn stated_header(&mut self, names: &[String], located: &LocatedSpec, layout: &mut TypeLayout) -> Vec<HeaderName> {
        let mut header: Vec<_> = names.iter().map(|name| HeaderName::plain(name)).collect();
        let mut free = HashMap::<_, VecDeque<_>>::new();
        names.iter().enumerate().for_each(|(position, name)| free.entry(name).or_default().push_back(position));
        for wanted in header_names(located) {
            let column = wanted.column.unwrap_or_default();
            let Some(position) = wanted.spellings().find_map(|spelling| free.get_mut(spelling)?.pop_front()) else {
                let names: Vec<_> = names.iter().map(String::as_str).filter(|name| *name != wanted.name).collect();
                self.find(
                    &self.column_pointer(located, column),
                    "name in the header for the column",
                    &wanted.name,
                    &names,
                );
                continue;
            };
            layout.fields[column].span = position..position + 1;
            header[position] =
                HeaderName { name: names[position].clone(), aliases: wanted.spellings().cloned().collect(), ..wanted };
        }
        layout.width = names.len();
        layout
            .output_order
            .sort_by_key(|&column| (layout.fields[column].span.is_empty(), layout.fields[column].span.start));
        header
    }

    fn dialect(&mut self, spec: &ProfileSpec) -> Dialect {
        let quote = spec.quote.unwrap_or(Some('"'));
        let delimiter = spec.delimiter.as_deref().unwrap_or(",");
        let taken: Vec<_> = delimiter.chars().collect();
        let fits = (1..=4).contains(&taken.len())
            && !delimiter.contains(|c: char| c.is_alphanumeric() || matches!(c, '\n' | '\r'));
        self.problem_if(
            !fits,
            "",
            "delimiter",
            "a delimiter is one to four characters that are no letters, digits or line ends; a tab is \"\\t\"",
        );
        Dialect {
            delimiter: if fits { delimiter } else { "," }.to_owned(),
            quote: quote.and_then(|quote| self.dialect_char("/quote", quote, &taken)),
            // An escape that equals the quote means doubled quotes, which the tokenizer always reads.
            escape: spec
                .escape
                .filter(|&escape| Some(escape) != quote)
                .and_then(|escape| self.dialect_char("/escape", escape, &taken)),
            comment: spec.comment.clone(),
            padded: spec.trim != Some(false),
            is_sheet: false,
        }
    }

    pub fn fixed_layout(
        &mut self,
        spec: &ProfileSpec,
        specs: &[LocatedSpec],
        types: &mut [TypeLayout],
    ) -> FixedOptions {
        let encoding = spec.encoding.as_ref().and_then(|label| label.parse().ok()).unwrap_or(Encoding::UTF8);
        for (located, layout) in specs.iter().zip(&mut *types) {
            for (index, column) in located.record.columns.iter().enumerate() {
                let pointer = self.column_pointer(located, index);
                let field = &mut layout.fields[index];
                let in_range = |number: &usize| (1..=MAX_RECORD_BYTES).contains(number);
                match (column.start.filter(in_range), column.length.filter(in_range)) {
                    _ if column.computed == Some(true) => self.problem_if(
                        has_fixed_width_keys(column),
                        &pointer,
                        "computed",
                        "a computed column has no place in the record",
                    ),
                    (Some(start), Some(length)) => field.span = start - 1..start - 1 + length,
                    _ => {
                        self.problem(&pointer, "a fixed-width column needs a start and a length, each from 1 to 16 MiB")
                    }
                }
                self.problem_if(has_header_keys(column), &pointer, "name", NEEDS_HEADER);
                field.stored = NumberStorage {
                    byte_order: column.byte_order.or(spec.byte_order).unwrap_or_default(),
                    has_decimal_comma: layout.record.columns[index].numbers.point() == b',',
                    has_stated_groups: layout.record.columns[index].numbers.group.is_some(),
                    ..self.stored(&pointer, column, encoding)
                };
            }
            layout.width = self.record_length(located, layout, located.record.record_length.or(spec.record_length));
        }
        let framing = spec.framing.unwrap_or_default();
        let has_binary_fields =
            types.iter().flat_map(|layout| &layout.fields).any(|field| field.stored.storage.is_binary());
        let needs_bytes = has_binary_fields || framing.has_descriptors();
        let in_chars = spec.positions == Some(Positions::Characters) && !encoding.is_single_byte();
        self.problem_if(
            needs_bytes && in_chars,
            "",
            "positions",
            "packed and binary fields and descriptor words need byte positions",
        );
        let cuts_bytes = needs_bytes || spec.positions == Some(Positions::Bytes) || encoding.is_single_byte();
        self.problem_if(
            cuts_bytes && !encoding.has_byte_positions(),
            "",
            "encoding",
            "fields cannot be cut by bytes in this encoding",
        );
        let has_footer = matches!(spec.footer, Some(FooterSpec::Lines { .. } | FooterSpec::From { .. }));
        self.problem_if(
            has_footer && has_binary_fields,
            "",
            "footer",
            "lines cannot be told apart among packed and binary fields; use records",
        );
        let needs_lines =
            spec.skip_lines.is_some() || spec.comment.is_some() || spec.final_newline.is_some() || has_footer;
        self.problem_if(
            needs_lines && framing != Framing::Lines,
            "",
            "framing",
            "skipLines, comment, footer and finalNewline need lines",
        );
        let pads_short_records = spec.short_records == Some(ShortRecords::Pad);
        let byte_order = spec.byte_order.unwrap_or_default();
        FixedOptions { framing, cuts_bytes, has_binary_fields, pads_short_records, byte_order }
    }

    fn stored(&mut self, pointer: &str, column: &ColumnSpec, encoding: Encoding) -> NumberStorage {
        let storage = column.storage.unwrap_or_default();
        let longest = match storage {
            Storage::Packed => 20,
            Storage::Binary => 16,
            _ => usize::MAX,
        };
        self.problem_if(
            column.length > Some(longest),
            pointer,
            "length",
            &format!("a {storage} number takes at most {longest} bytes"),
        );
        self.problem_if(
            column.signed.is_some() && !storage.is_number(),
            pointer,
            "signed",
            "signed goes with zoned, packed, binary or edited storage",
        );
        self.problem_if(
            column.sign.is_some() && storage != Storage::Zoned,
            pointer,
            "sign",
            "sign goes with zoned storage",
        );
        let has_order = column.byte_order.is_some();
        self.problem_if(
            has_order && storage != Storage::Binary,
            pointer,
            "byteOrder",
            "byteOrder goes with binary storage",
        );
        NumberStorage {
            storage,
            signed: column.signed.unwrap_or(column.sign.is_some()),
            sign: column.sign,
            ebcdic: encoding.is_ebcdic(),
            ..NumberStorage::default()
        }
    }

    /// Returns the record's length, and reports columns that overlap or reach past its end.
    fn record_length(&mut self, located: &LocatedSpec, layout: &TypeLayout, stated: Option<usize>) -> usize {
        let mut placed: Vec<_> =
            (0..layout.fields.len()).filter(|&index| !layout.fields[index].span.is_empty()).collect();
        placed.sort_by_key(|&index| layout.fields[index].span.start);
        let (mut end, mut previous_name) = (0, "");
        for index in placed {
            let span = &layout.fields[index].span;
            let name = &layout.record.columns[index].name;
            let pointer = self.column_pointer(located, index);
            self.problem_if(
                span.start < end,
                &pointer,
                "start",
                &format!("'{name}' overlaps '{previous_name}', which ends at position {end}"),
            );
            let past = stated.is_some_and(|length| span.end > length);
            self.problem_if(
                past,
                &pointer,
                "length",
                &format!("'{name}' ends at position {}, past recordLength", span.end),
            );
            (end, previous_name) = (end.max(span.end), name);
        }
        let length = stated.unwrap_or(end);
        self.problem_if(
            !(1..=MAX_RECORD_BYTES).contains(&length),
            &located.pointer,
            "recordLength",
            "a record's length is from 1 to 16 MiB",
        );
        length
    }
}

pub fn has_fixed_width_keys(column: &ColumnSpec) -> bool {
    column.start.is_some()
        || column.length.is_some()
        || column.storage.is_some()
        || column.signed.is_some()
        || column.sign.is_some()
        || column.byte_order.is_some()
}

pub fn has_header_keys(column: &ColumnSpec) -> bool {
    column.aliases.is_some() || column.optional.is_some()
}

/// The header names of the columns that are in the file, which leaves out computed ones.
fn header_names(located: &LocatedSpec) -> impl Iterator<Item = HeaderName> {
    let in_file = located.record.columns.iter().enumerate().filter(|(_, column)| column.computed != Some(true));
    in_file.map(|(index, column)| HeaderName {
        name: column.name.clone().unwrap_or_default(),
        aliases: column.aliases.clone().unwrap_or_default(),
        optional: column.optional == Some(true),
        column: Some(index),
    })
}
