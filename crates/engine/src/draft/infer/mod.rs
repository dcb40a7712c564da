//! Drafts a profile from samples of a delimited file. It is cautious: it states nothing that
//! tomorrow's file is likely to break, and names what it cannot tell instead of guessing.

mod columns;
mod evidence;
mod layout;
mod sample;

use std::fs::File;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use self::columns::Column;
use self::evidence::{decided, spell};
use self::sample::Sample;
use super::model::{Draft, Keys};
use crate::engine::{self, Job};
use crate::format::encoding::Encoding;
use crate::report::escape::{listed, quoted, shown_path};
use crate::report::{Failure, FailureKind, counted};

/// Which lines a draft skips by their number. That loses a record on the day when there is one
/// fewer, so it is the last resort.
#[derive(Clone, Copy)]
struct Counted {
    titles: bool,
    footer: bool,
}

/// Returns whether the draft accepts its samples too. If not, a note says why.
pub fn infer(paths: &[PathBuf], encoding: Option<Encoding>) -> Result<(Draft, bool), String> {
    let (mut samples, mut columns) = (Vec::new(), Vec::new());
    for path in paths {
        let explain = |failure: Failure| {
            let advice = if failure.kind == FailureKind::Encoding { " (here: with --encoding)" } else { "" };
            format!("{}: {failure}{advice}", shown_path(path))
        };
        samples.push(Sample::read(path, encoding).map_err(explain)?);
    }
    for (sample, path) in samples.iter().zip(paths) {
        if !columns::add(&mut columns, sample, &samples) {
            return Err(format!("{} has other columns than the first sample", shown_path(path)));
        }
    }
    let mut tried = Vec::<(Draft, Vec<String>)>::new();
    for (titles, footer) in [(false, false), (true, false), (false, true), (true, true)] {
        let draft = write(&samples, &columns, encoding, Counted { titles, footer }).ok_or("there is no sample")?;
        if tried.iter().all(|(other, _)| other.profile.0 != draft.profile.0) {
            match refusals(&draft, paths)? {
                causes if causes.is_empty() => return Ok((draft, true)),
                causes => tried.push((draft, causes)),
            }
        }
    }
    let (mut draft, causes) = tried.swap_remove(0);
    draft.notes.extend(causes);
    Ok((draft, false))
}

fn refusals(draft: &Draft, paths: &[PathBuf]) -> Result<Vec<String>, String> {
    let (profile, mut causes) = (draft.compile()?, Vec::new());
    for path in paths {
        let report =
            engine::check(&profile, &mut File::open(path).map_err(|error| error.to_string())?, job(path)).report;
        let cause = report.error.map(|error| error.message).or(report
            .findings
            .into_iter()
            .next()
            .map(|finding| finding.message));
        causes.extend(cause.map(|cause| format!("the draft refuses {}: {cause}", shown_path(path))));
    }
    Ok(causes)
}

/// No draft has a rule that asks for today.
fn job(path: &Path) -> Job<'_> {
    Job::new(Some(path.as_os_str()), jiff::civil::Date::MAX)
}

fn write(samples: &[Sample], columns: &[Column], encoding: Option<Encoding>, by_number: Counted) -> Option<Draft> {
    let (mut draft, layout) = (Draft::new("csv", None, encoding), &samples.first()?.layout);
    let delimiter = layout.dialect.delimiter.as_str();
    let is_shared = samples.iter().all(|other| other.layout.dialect.delimiter == delimiter);
    draft.profile.set("delimiter", (is_shared && delimiter != ",").then_some(delimiter));
    // Above a header, title lines are skipped unasked, however many tomorrow's file has.
    draft.profile.set("header", (!layout.has_header).then_some(false));
    draft
        .profile
        .set("skipLines", (layout.titles > 0 && (by_number.titles || !layout.has_header)).then_some(layout.titles));
    if !layout.has_header {
        draft.notes.push("there is no header; check the columns' names".to_owned());
    } else if layout.titles > 0 {
        draft.notes.push(format!(
            "the header is on line {}, below {}",
            layout.titles + 1,
            counted(layout.titles, "title line")
        ));
    }
    if layout.has_header && !layout.is_evident {
        draft.notes.push("all values are text, so the first row is only presumed to be a header".to_owned());
    }
    write_footer(samples, by_number.footer, &mut draft);
    write_columns(columns, &mut draft);
    Some(draft)
}

fn write_footer(samples: &[Sample], is_counted: bool, draft: &mut Draft) {
    let footers = || samples.iter().filter_map(|sample| sample.footer.as_ref());
    let Some(lines) = footers().map(|footer| footer.lines).min() else { return };
    let footer = match footers().map(|footer| footer.start.clone()).collect::<Option<IndexSet<_>>>() {
        Some(starts) if !is_counted => Keys::default().with("from", Vec::from_iter(starts).join("|")),
        _ => Keys::default().with("lines", lines),
    };
    draft.profile.set("footer", footer);
    draft.notes.push(format!("the file ends with a footer of {}, which is skipped", counted(lines, "line")));
}

fn write_columns(columns: &[Column], draft: &mut Draft) {
    // One program wrote the file, so its columns mostly spell numbers alike, and one may settle another.
    let common = |all: Vec<usize>, own: Vec<usize>| all.into_iter().filter(|spelling| own.contains(spelling)).collect();
    let spellings = columns.iter().filter_map(|column| column.evidence.spellings()).reduce(common);
    let shared = spellings.and_then(|spellings| decided(&spellings));
    shared.into_iter().for_each(|spelling| spell(spelling, &mut draft.profile));
    let mut written = Vec::new();
    for Column { name, aliases, is_renamed, is_optional, evidence } in columns {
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
