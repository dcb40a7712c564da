//! The footer pattern for a sample's row of totals, which must also fit that row in the next file.

use std::sync::LazyLock;

use regex::Regex;

use crate::format::footer::is_total_label;

/// A month in English, German or French. Any word at all in its place could be part of a company's name.
const MONTH: &str = r"(?i:jan|f[eé][bv]|m[aä][riy]|a[pv]r|ju[nli]|aug|aoû|sep|o[ck]t|nov|d[eé][cz])\pL*";

/// `row` has no quotes. The pattern starts at its first letter or digit.
pub fn totals_pattern(row: &str, delimiter: &str) -> String {
    static MONTHS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"\b{MONTH}")).expect("the pattern is valid"));
    static FIGURES: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").expect("the pattern is valid"));

    let mut cells = row.trim_start_matches(|c: char| !c.is_alphanumeric()).split(delimiter);
    let label = cells.next().unwrap_or_default();
    let delimiter = regex::escape(delimiter);
    // What follows a whole label, as in `Total (2 items)`, may change in any way.
    let (words, rest) = match label.split_once(|c: char| c == '(' || c.is_numeric()) {
        Some((words, _)) if is_total_label(words) => (words, format!("[ (][^{delimiter}]*")),
        _ => (label, "[\": ]*".to_owned()),
    };
    let words = regex::escape(words.trim_end_matches([':', ' ']));
    let words = MONTHS.replace_all(&FIGURES.replace_all(&words, r"\d+"), MONTH).into_owned();
    // The pattern includes the empty cells after `Total`, or it would also match a company of that name.
    let gaps = cells.take_while(|cell| cell.trim().is_empty()).count();
    format!("{words}{rest}{delimiter}{}", format!("\"*{delimiter}").repeat(gaps))
}
