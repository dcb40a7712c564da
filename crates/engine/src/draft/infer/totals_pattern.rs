//! The footer pattern for a sample's row of totals, which must also fit that row in the next file.

use std::sync::LazyLock;

use regex::Regex;

use crate::format::footer::{MONTHS, is_total_label};

/// `row` has no quotes.
pub fn totals_pattern(row: &str, delimiter: &str) -> String {
    static MONTH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"\b(?i:{MONTHS})\b")).expect("the pattern is valid"));
    static FIGURE: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").expect("the pattern is valid"));

    let is_empty = |cell: &&str| cell.trim().is_empty();
    let cells: Vec<_> = row.split(delimiter).collect();
    let before = cells.iter().copied().take_while(is_empty).count();
    let after = cells.iter().copied().skip(before + 1).take_while(is_empty).count();
    let label = cells.get(before).map_or("", |label| label.trim());
    let delimiter = regex::escape(delimiter);
    // What follows a whole label, as in `Total (2 items)`, may change in any way.
    let (words, rest) = match label.split_once(|c: char| c == '(' || c.is_numeric()) {
        Some((words, _)) if words.ends_with(' ') && is_total_label(words) => {
            (words, format!(r":? [(\d][^{delimiter}]*"))
        }
        _ => (label, "[\": ]*".to_owned()),
    };
    let words = regex::escape(words.trim_end_matches([':', ' ']));
    // Only a month may take the place of a month, as any other word could be part of a company's name.
    let words = MONTH.replace_all(&FIGURE.replace_all(&words, r"\d+"), format!("(?i:{MONTHS})")).into_owned();
    // The pattern includes the empty cells after `Total`, or it would also match a company of that name.
    let gap = format!("[\" ]*{delimiter}");
    let indent = if before > 0 || row.starts_with(' ') { "[\" ]*" } else { "" };
    format!("{}{indent}{words}{rest}{delimiter}{}", gap.repeat(before), gap.repeat(after))
}
