//! The actions on text.

use super::pass::{ActionCell, Effect};
use crate::report::{Failure, FailureKind};
use crate::rules::batch::CellState;
use crate::rules::constraint::Constraint;
use crate::rules::identifier::is_letter_or_digit;
use crate::rules::pattern::{Pattern, SearchPattern};
use crate::rules::value::Value;

/// Converts only characters beyond ASCII. The caller converts ASCII for the whole column at once.
#[inline]
pub fn upper_beyond_ascii(cell: &mut ActionCell<'_>) -> Effect {
    let mut rest = cell.text;
    loop {
        let (ascii, other) = rest.split_at(encoding_rs::Encoding::ascii_valid_up_to(rest.as_bytes()));
        cell.out.push_str(ascii);
        let mut chars = other.chars();
        let Some(c) = chars.next() else { break };
        c.to_uppercase().for_each(|upper| cell.out.push(upper));
        rest = chars.as_str();
    }
    Effect::Rewritten(cell.state)
}

/// As [`upper_beyond_ascii`].
#[inline]
pub fn lower_beyond_ascii(cell: &mut ActionCell<'_>) -> Effect {
    if cell.text.is_ascii() {
        cell.out.push_str(cell.text);
    } else {
        // Not character by character: a final sigma depends on its place in the word.
        cell.out.push_str(&cell.text.to_lowercase());
    }
    Effect::Rewritten(cell.state)
}

#[inline]
pub fn mend_utf8(cell: &mut ActionCell<'_>) -> Effect {
    let Some(mended) = mended(cell.text) else { return Effect::Kept };
    cell.out.push_str(&mended);
    Effect::Rewritten(cell.state)
}

/// The text whose UTF-8 bytes, read as ISO-8859-1 or windows-1252, gave `text`.
fn mended(text: &str) -> Option<String> {
    if text.is_ascii() {
        return None;
    }
    let (bytes, _, unmappable) = encoding_rs::WINDOWS_1252.encode(text);
    let bytes =
        if unmappable { text.chars().map(|c| c.try_into().ok()).collect::<Option<_>>()? } else { bytes.into_owned() };
    String::from_utf8(bytes).ok()
}

#[inline(always)]
pub fn is_blank(text: &str) -> bool {
    !text.starts_with(|c: char| c.is_ascii_graphic()) && text.trim().is_empty()
}

#[inline]
pub fn fill(cell: &mut ActionCell<'_>, value: &str, state: CellState) -> Effect {
    if !is_blank(cell.text) {
        return Effect::Kept;
    }
    cell.out.push_str(value);
    Effect::Rewritten(state)
}

#[inline]
pub fn keep_digits(cell: &mut ActionCell<'_>) -> Effect {
    cell.out.extend(cell.text.bytes().filter(u8::is_ascii_digit).map(char::from));
    Effect::Rewritten(cell.state)
}

#[inline]
pub fn keep_letters_and_digits(cell: &mut ActionCell<'_>) -> Effect {
    let is_space = |c: char| c.is_whitespace() && !c.is_control();
    cell.out.extend(cell.text.split(|c| !is_letter_or_digit(c) && !is_space(c)));
    Effect::Rewritten(cell.state)
}

#[inline]
pub fn empty_if(cell: &mut ActionCell<'_>, pattern: &Pattern) -> Effect {
    if pattern.matches(cell.text.trim()) { Effect::Rewritten(cell.state) } else { Effect::Kept }
}

#[inline]
pub fn is_alpha(cell: &mut ActionCell<'_>) -> Effect {
    if cell.text.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Effect::Kept;
    }
    cell.fail("has characters other than a to z and A to Z")
}

#[inline]
pub fn holds(cell: &mut ActionCell<'_>, constraint: &Constraint) -> Effect {
    if constraint.holds(cell.text, &Value::Text) {
        return Effect::Kept;
    }
    cell.fail_with(|text, is_masked| constraint.explain(text, is_masked))
}

#[inline]
pub fn replace(cell: &mut ActionCell<'_>, pattern: &SearchPattern, replacement: &str) -> Effect {
    if cell.faults.has_stopped_by(cell.row.place()) || pattern.is_too_slow_on(cell.text) {
        let message = format!(
            "replaceRegex in column {} is past the limit of work on this long value, \
             as its pattern reads far beyond each match; shorten the value, or narrow the pattern",
            cell.column().name
        );
        cell.faults.stop_at(cell.row.place(), Failure::new(FailureKind::Limit, message));
        return Effect::Failed;
    }
    cell.out.push_str(&pattern.regex.replace_all(cell.text, replacement));
    Effect::Rewritten(cell.state)
}

/// Blank fields are left out, and so are their delimiters.
#[inline]
pub fn join(cell: &mut ActionCell<'_>, fields: &[usize], delimiter: &str) -> Effect {
    let (row, mut state) = (cell.row, None);
    for &field in fields {
        let text = row.text(field);
        if is_blank(text) {
            continue;
        } else if state.is_some() {
            cell.out.push_str(delimiter);
        }
        let number = cell.columns[field].with_implied_point(row, field);
        match number {
            Some(number) => number.write(cell.out),
            None => cell.out.push_str(text),
        }
        // The result stays a plain number only if it is one computed number and nothing else.
        let is_plain = state.is_none() && (number.is_some() || row.cell(field).state() == CellState::Plain);
        state = Some(if is_plain { CellState::Plain } else { CellState::AsRead });
    }
    Effect::Rewritten(state.unwrap_or_default())
}
