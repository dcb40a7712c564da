//! Compiles the keys at the top of a CSV or fixed-width profile.

use super::compiler::Compiler;
use super::formats::{Format, OutputFormat};
use super::literal::Literal;
use super::spec::{BlankRows, FooterSpec, Formulas, OnInvalidRow, ProfileSpec, ValueSpelling};
use super::table::{Footer, MaxInvalid, OutputOptions, Table, TableFormat, TypeLayout};
use super::{records, totals};
use crate::rules::action::Action;
use crate::rules::decimal::Decimal;
use crate::rules::pattern::Pattern;
use crate::rules::sequence::Sequence;

impl Compiler<'_> {
    pub fn table(&mut self, spec: &ProfileSpec) -> Table {
        let has_record_types = spec.records.is_some();
        self.default_base_year = spec.base_year;
        let specs = records::specs(spec, self);
        let mut types = self.record_types(spec, &specs);
        let format = match spec.format.main() {
            Format::FixedWidth => TableFormat::Fixed(self.fixed_layout(spec, &specs, &mut types)),
            _ => TableFormat::Csv(self.csv_layout(spec, &specs, &mut types)),
        };
        let mut totals = self.totals(&specs, &mut types);
        for (located, layout) in specs.iter().zip(&mut types) {
            self.guard_centuries(located, layout);
        }
        let declared: Vec<_> = types.iter().map(|layout| layout.record.name.clone()).collect();
        // The type with no `const` column matches every record, so it is tried last.
        types.sort_by_key(|layout| layout.selector.is_empty());

        self.problem_if(spec.sequence.is_some() && !has_record_types, "", "sequence", "a sequence needs records");
        let names: Vec<_> = types.iter().map(|layout| layout.record.name.as_str()).collect();
        let sequence = spec
            .sequence
            .as_ref()
            .filter(|_| has_record_types)
            .and_then(|source| self.ok_or_problem("/sequence", Sequence::new(source, &names)));

        totals::decide_positions(&mut totals, &mut types, sequence.as_ref(), &declared);

        let rejects = spec.on_invalid_row == Some(OnInvalidRow::Reject);
        self.problem_if(
            rejects && has_record_types,
            "",
            "onInvalidRow",
            "rows can't be rejected singly from a file with several record types",
        );
        self.problem_if(
            spec.max_invalid.is_some() && !rejects,
            "",
            "maxInvalid",
            "maxInvalid needs \"onInvalidRow\": \"reject\"",
        );
        self.problem_if(
            spec.comment.as_deref() == Some(""),
            "",
            "comment",
            "an empty mark would make every line a comment",
        );
        let max_invalid =
            spec.max_invalid.as_ref().and_then(|literal| self.ok_or_problem("/maxInvalid", MaxInvalid::parse(literal)));

        Table {
            output: self.output(spec, &types, rejects),
            has_sensitive: types.iter().flat_map(|layout| &layout.record.columns).any(|column| column.rules.sensitive),
            masks_all_values: false,
            types,
            has_record_types,
            format,
            comment: spec.comment.clone(),
            skip_lines: spec.skip_lines.unwrap_or(0),
            footer: self.footer(spec),
            final_newline: spec.final_newline == Some(true),
            sequence: sequence.map(|sequence| (self.book.add_top("sequence"), sequence)),
            totals,
            blank_rule: (spec.blank_rows == Some(BlankRows::Reject)).then(|| self.book.add_top("blankRows")),
            record_type_rule: self.book.add("/records".into(), "recordType", None, false),
            header_rule: self.book.add_top("header"),
            footer_rule: self.book.add_top("footer"),
            skipped_record_rule: self.book.add("/footer".into(), "footer", None, true),
            unnamed_rule: self.book.add("/extraColumns".into(), "extraColumns", None, true),
            formula_rule: self.book.add("/output/formulas".into(), "formulas", None, true),
            max_invalid: rejects.then(|| max_invalid.unwrap_or(MaxInvalid::Count(u64::MAX))),
            book: std::mem::take(&mut self.book),
        }
    }

    fn footer(&mut self, spec: &ProfileSpec) -> Footer {
        let footer = match &spec.footer {
            None => Ok(Footer::Unstated),
            Some(FooterSpec::Present(false)) => Ok(Footer::None),
            Some(FooterSpec::Lines { lines: lines @ 0..=1000 }) => Ok(Footer::Lines(*lines)),
            Some(FooterSpec::From { from }) if !from.is_empty() => Pattern::starting_with(from).map(Footer::From),
            Some(_) => Err("a footer is false, up to 1,000 lines, or all from a pattern that is not empty".into()),
        };
        self.ok_or_problem("/footer", footer).unwrap_or(Footer::None)
    }

    fn output(&mut self, spec: &ProfileSpec, types: &[TypeLayout], rejects: bool) -> OutputOptions {
        let mut actions = types.iter().flat_map(|layout| &layout.record.actions);
        let stated = spec.output.clone().unwrap_or_default();
        if stated.format == Some(OutputFormat::Parquet) {
            types
                .iter()
                .flat_map(TypeLayout::unfit_for_parquet)
                .for_each(|cause| self.problem("/output/format", cause));
        }
        OutputOptions {
            replaces_delivery: spec.output.is_some()
                || rejects
                || actions.any(|actions| actions.any(Action::changes_values)),
            format: stated.format.unwrap_or(if spec.records.is_some() {
                OutputFormat::Jsonl
            } else {
                OutputFormat::Csv
            }),
            delimiter: stated.delimiter.and_then(|delimiter| self.dialect_char("/output/delimiter", delimiter, &['"'])),
            escape_formulas: stated.formulas != Some(Formulas::Keep),
            has_canonical_values: stated.values == Some(ValueSpelling::Canonical),
        }
    }
}

impl MaxInvalid {
    fn parse(literal: &Literal) -> Result<Self, String> {
        let is_share =
            |percent: &Decimal| percent.scale() <= 6 && (Decimal::default()..=Decimal::from(100)).contains(percent);
        let parsed = match literal.text.strip_suffix('%') {
            Some(percent) => Decimal::from_json(percent.trim_end()).filter(is_share).map(Self::Percent),
            None => literal.text.parse().ok().map(Self::Count),
        };
        parsed.ok_or_else(|| "maxInvalid is a count such as 10, or a share such as \"2%\"".into())
    }
}
