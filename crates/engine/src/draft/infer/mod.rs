//! Drafts a profile from samples of a delimited file or a workbook. It is cautious: it states nothing that
//! tomorrow's file is likely to break, and names what it cannot tell instead of guessing.

mod columns;
mod evidence;
mod layout;
mod sample;
mod totals_pattern;

use std::fs::File;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use self::columns::InferredColumn;
use self::evidence::{set_separators, unambiguous_spelling};
use self::sample::{Sample, SampleSheet};
use super::model::{Draft, JsonObject};
use crate::engine::{self, Job};
use crate::format::encoding::Encoding;
use crate::report::escape::{listed, quoted, shown_path};
use crate::report::{Failure, FailureKind, counted};

/// What a draft states only if it would otherwise refuse a sample, because the next file may well differ in it.
#[derive(Clone, Copy)]
struct LastResorts {
    /// Skip titles, or the footer, as a fixed number of lines. A file with one such line fewer would lose a record.
    counts_titles: bool,
    counts_footer: bool,
    /// A sheet's name often has the month in it.
    names_sheet: bool,
}

/// Drafts a profile from the samples at `paths`. Also returns whether the draft accepts every sample; if not, a
/// note says why.
pub fn infer(paths: &[PathBuf], encoding: Option<Encoding>, sheet: Option<&str>) -> Result<(Draft, bool), String> {
    let (mut samples, mut columns) = (Vec::new(), Vec::new());
    for path in paths {
        let explain = |failure: Failure| {
            let advice = if failure.kind == FailureKind::Encoding { " (here: with --encoding)" } else { "" };
            format!("{}: {failure}{advice}", shown_path(path))
        };
        samples.push(Sample::read(path, encoding, sheet).map_err(explain)?);
    }
    for (sample, path) in samples.iter().zip(paths) {
        if !columns::add(&mut columns, sample, &samples) {
            return Err(format!("{} has other columns than the first sample", shown_path(path)));
        }
    }
    let mut tried = Vec::<(Draft, Vec<Rejection>)>::new();
    let counts = [(false, false), (true, false), (false, true), (true, true)];
    let resorts = [sheet.is_some(), true].into_iter().flat_map(|names_sheet| {
        counts.map(|(counts_titles, counts_footer)| LastResorts { counts_titles, counts_footer, names_sheet })
    });
    for resorts in resorts {
        let draft = build_draft(&samples, &columns, encoding, resorts).ok_or("there is no sample")?;
        if tried.iter().all(|(other, _)| other.profile.0 != draft.profile.0) {
            match rejections(&draft, paths)? {
                causes if causes.is_empty() => return Ok((draft, true)),
                causes => tried.push((draft, causes)),
            }
        }
    }
    let finds_its_sheet = |(_, causes): &(_, Vec<Rejection>)| !causes.iter().any(|cause| cause.is_about_sheet);
    let (mut draft, causes) = tried.swap_remove(tried.iter().position(finds_its_sheet).unwrap_or(0));
    draft.notes.extend(causes.into_iter().map(|cause| cause.note));
    Ok((draft, false))
}

/// Why a draft refuses one of its samples.
struct Rejection {
    note: String,
    is_about_sheet: bool,
}

fn rejections(draft: &Draft, paths: &[PathBuf]) -> Result<Vec<Rejection>, String> {
    let (profile, mut causes) = (draft.compile()?, Vec::new());
    for path in paths {
        let report =
            engine::check(&profile, &mut File::open(path).map_err(|error| error.to_string())?, job(path)).report;
        let is_about_sheet = report.findings.iter().any(|finding| finding.keyword == "sheet");
        let cause = report.error.map(|error| error.message).or(report
            .findings
            .into_iter()
            .next()
            .map(|finding| finding.message));
        causes.extend(cause.map(|cause| Rejection {
            note: format!("the draft refuses {}: {cause}", shown_path(path)),
            is_about_sheet,
        }));
    }
    Ok(causes)
}

/// No drafted rule depends on today's date, so any date will do.
fn job(path: &Path) -> Job<'_> {
    Job::new(Some(path.as_os_str()), jiff::civil::Date::MAX)
}

fn build_draft(
    samples: &[Sample],
    columns: &[InferredColumn],
    encoding: Option<Encoding>,
    resorts: LastResorts,
) -> Option<Draft> {
    let mut draft = Draft::new("csv", None, encoding);
    let layout = &samples.first()?.layout;
    let dialects = samples.iter().map(|sample| &sample.layout.dialect);
    let delimiters: IndexSet<_> =
        dialects.clone().filter(|dialect| !dialect.is_sheet).map(|dialect| &*dialect.delimiter).collect();
    match (dialects.clone().any(|dialect| dialect.is_sheet), delimiters.is_empty()) {
        (true, true) => draft.profile.set("format", "excel"),
        (true, false) => draft.profile.set("format", vec!["csv", "excel"]),
        _ => {}
    }
    if let Some(SampleSheet { name, others }) = samples.iter().find_map(|sample| sample.sheet.as_ref()) {
        draft.profile.set("sheet", resorts.names_sheet.then_some(&**name));
        if !others.is_empty() {
            draft.notes.push(format!(
                "the draft is for the sheet {}; --sheet chooses another: {}",
                quoted(name),
                listed(others)
            ));
        }
    }
    draft.profile.set("delimiter", delimiters.first().copied().filter(|only| delimiters.len() == 1 && *only != ","));
    // Title lines above a header are always skipped, however many there are, so they need no `skipLines`.
    draft.profile.set("header", (!layout.has_header).then_some(false));
    draft.profile.set(
        "skipLines",
        (layout.title_lines > 0 && (resorts.counts_titles || !layout.has_header)).then_some(layout.title_lines),
    );
    if !layout.has_header {
        draft.notes.push("there is no header; check the columns' names".to_owned());
    } else if layout.title_lines > 0 {
        draft.notes.push(format!(
            "the header is on line {}, below {}",
            layout.title_lines + 1,
            counted(layout.title_lines, "title line")
        ));
    }
    if layout.has_header && !layout.is_header_evident {
        draft.notes.push("all values are text, so the first row is only presumed to be a header".to_owned());
    }
    add_footer(samples, resorts.counts_footer, &mut draft);
    if let Some(sample) = samples.iter().find(|sample| sample.has_bare_totals) {
        draft.notes.push(format!(
            "the last row has only figures, like a row of totals, and the draft has not learnt from it; \
             to skip such a row, state \"footer\": {{\"lines\": {}}}",
            1 + sample.footer.as_ref().map_or(0, |footer| footer.lines)
        ));
    }
    add_columns(columns, &mut draft);
    Some(draft)
}

fn add_footer(samples: &[Sample], skips_by_count: bool, draft: &mut Draft) {
    let footers = || samples.iter().filter_map(|sample| sample.footer.as_ref());
    let Some(lines) = footers().map(|footer| footer.lines).min() else { return };
    let footer = match footers().map(|footer| footer.start.clone()).collect::<Option<IndexSet<_>>>() {
        Some(starts) if !skips_by_count => JsonObject::default().with("from", Vec::from_iter(starts).join("|")),
        _ => JsonObject::default().with("lines", lines),
    };
    draft.profile.set("footer", footer);
    draft.notes.push(format!("the file ends with a footer of {}, which is skipped", counted(lines, "line")));
}

fn add_columns(columns: &[InferredColumn], draft: &mut Draft) {
    // One program wrote the file, so its columns mostly use the same separators. A column that is clear about
    // them can decide for one that is ambiguous.
    let common = |all: Vec<usize>, possible: Vec<usize>| {
        all.into_iter().filter(|spelling| possible.contains(spelling)).collect()
    };
    let spellings = columns.iter().filter_map(|column| column.evidence.number_spellings()).reduce(common);
    let shared = spellings.and_then(|spellings| unambiguous_spelling(&spellings));
    if let Some(spelling) = shared {
        set_separators(spelling, &mut draft.profile);
    }
    let mut written = Vec::new();
    for InferredColumn { name, aliases, is_renamed, is_optional, evidence } in columns {
        let (mut keys, doubt) = evidence.column(name, shared);
        keys.set("aliases", (!aliases.is_empty()).then(|| aliases.clone()));
        if *is_optional {
            keys.0.shift_remove("required");
            keys.set("optional", true);
        }
        let notes = [
            doubt.map(|doubt| format!("is ambiguous and stays text: {doubt}")),
            is_renamed.then(|| format!("is presumed to be the one that another sample calls {}", listed(aliases))),
            (!is_renamed && !aliases.is_empty())
                .then(|| "has an empty or repeated name in the header; give it a better one".to_owned()),
            keys.0
                .contains_key("actions")
                .then(|| "has signs that need formatAmount, so the inbound needs originals".to_owned()),
        ];
        draft.notes.extend(notes.into_iter().flatten().map(|note| format!("the column {} {note}", quoted(name))));
        written.push(keys);
    }
    draft.profile.set("columns", written);
}
