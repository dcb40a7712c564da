//! Recognises a footer that no profile states: a row of totals, or notes such as a disclaimer.

use std::ops::Range;

use super::lines::{FooterLimit, LineFormat, LineValue};
use crate::rules::amount::is_amount;

/// What spreadsheets and report writers call their last row.
const TOTAL_WORDS: &str = "total|totals|grand total|subtotal|sub total|sub-total|net total|report total|total amount|\
    sum|sum total|summe|summen|gesamt|gesamtsumme|gesamtbetrag|gesamtergebnis|endsumme|zwischensumme|insgesamt|\
    totaux|total général|total general|somme|totale|totali|totale complessivo|totale generale|somma|totales|suma|\
    total geral|soma|totaal|eindtotaal|summa|totalt|totalsumma|i alt|hovedtotal|yhteensä|razem|ogółem|suma końcowa|\
    celkem|součet|spolu|összesen|végösszeg|ukupno|skupaj|toplam|genel toplam|σύνολο|итого|всего|общий итог|разом|\
    всього|общо|合計|総計|合计|总计|總計|합계|총계|المجموع|الإجمالي|סה\"כ|jumlah|tổng cộng|รวม|कुल";

/// The words that may follow one of the [`TOTAL_WORDS`], besides a figure, a bracket or a currency code. Any
/// other word may be part of a company's name.
const QUALIFIERS: &str = "for|of|per|as|all|due|net|gross|result|items|records|rows|lines|für|netto|brutto|ht|ttc";

/// Those of the [`TOTAL_WORDS`] that are nobody's name, as the `Soma` in `Jan Soma` is.
const PLAIN_TOTAL_WORDS: &str = "total|totals|grand total|subtotal|net total|summe|gesamt|gesamtsumme|totaux|totaal";

/// The words that may stand on either side of one of the [`PLAIN_TOTAL_WORDS`], as in `December total`. They count only
/// if the label has no others, because `Total Sales Ltd` is a company.
const SUBJECTS: &str = "q1|q2|q3|q4|ytd|mtd|\
    day|daily|week|weekly|month|monthly|quarter|quarterly|year|annual|period|page|batch|file|\
    invoice|invoices|order|orders|payments|sales|cost|value|price|quantity|balance|payable|incl|excl|vat|tax";

/// They count as [`SUBJECTS`] too.
pub const MONTHS: &str = "january|february|march|april|may|june|july|august|september|october|november|december|\
    jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|nov|dec|januar|februar|märz|mai|juni|juli|oktober|dezember|\
    janvier|février|mars|avril|juin|juillet|août|septembre|octobre|novembre|décembre";

fn cells(format: &dyn LineFormat, line: &[u8]) -> Vec<LineValue> {
    format.cells(&format.text(line)).unwrap_or_default()
}

/// Whether the line's first filled cell is a word for a total, and all later filled cells are amounts.
pub fn is_total_row(format: &dyn LineFormat, line: &[u8]) -> bool {
    let cells = cells(format, line);
    let mut filled = cells.iter().filter(|cell| !cell.text.is_empty());
    let Some(label) = filled.next() else { return false };
    // If no cell is empty, plain digits in a text column are more likely an identifier than a sum.
    let has_gaps = cells.iter().any(|cell| cell.text.is_empty());
    let is_sum = |LineValue { text, is_in_number_column }: &LineValue| {
        is_amount(text) && (*is_in_number_column || has_gaps || !text.bytes().all(|byte| byte.is_ascii_digit()))
    };
    cells.len() > 1 && is_total_label(&label.text) && filled.all(is_sum)
}

pub fn is_total_label(text: &str) -> bool {
    let label = text.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    let is_qualifier = |rest: &str| {
        let word = rest.split(' ').next().unwrap_or_default();
        rest.starts_with(|c: char| c == '(' || c.is_ascii_digit())
            || QUALIFIERS.split('|').any(|known| known == word)
            || iso_currency::Currency::from_code(&rest.to_uppercase()).is_some()
    };
    let is_subject = |word: &&str| {
        word.bytes().all(|byte| byte.is_ascii_digit())
            || SUBJECTS.split('|').chain(MONTHS.split('|')).any(|known| known == *word)
    };
    let other_words: Vec<_> = label.split([' ', '.', ':']).filter(|word| !is_subject(word)).collect();
    let mut rests = TOTAL_WORDS.split('|').filter_map(|word| label.strip_prefix(word));
    rests.any(|rest| rest.is_empty() || rest.trim_start_matches(':').strip_prefix(' ').is_some_and(is_qualifier))
        || PLAIN_TOTAL_WORDS.split('|').any(|word| word.split(' ').eq(other_words.iter().copied()))
}

/// Whether the line is a sentence that a spreadsheet has padded to the table's width with empty cells.
pub fn is_padded_note(format: &dyn LineFormat, line: &[u8]) -> bool {
    let cells = cells(format, line);
    let Some((first, padding @ [_, _, ..])) = cells.split_first() else { return false };
    // Three plain words may be a name.
    let words = first.text.split_whitespace().count();
    (words > 3 || words == 3 && first.text.contains(|c: char| c.is_ascii_digit()))
        && padding.iter().all(|cell| cell.text.is_empty())
}

/// The number of words in the line's first filled cell, or 0 if the line has too many values to be a note. A
/// line of dashes counts as one word.
fn note_word_count(format: &dyn LineFormat, line: &[u8]) -> usize {
    let cells = cells(format, line);
    let mut filled = cells.iter().map(|cell| &cell.text).filter(|text| !text.is_empty());
    let (Some(first), others) = (filled.next(), filled) else { return 0 };
    let is_prose = |text: &&String| text.split_whitespace().count() > 1 && text.contains(char::is_alphabetic);
    let values = others.filter(|text| !is_prose(text)).count();
    let has_words = first.contains(char::is_alphabetic) || !first.contains(char::is_numeric);
    if has_words && values <= 1 { first.split_whitespace().count() } else { 0 }
}

pub fn is_footer_line(format: &dyn LineFormat, line: &[u8]) -> bool {
    is_total_row(format, line)
        || note_word_count(format, line) > 1 && cells(format, line).iter().any(|cell| cell.text.is_empty())
}

/// Where the footer starts in `bytes`, which run from the start of a record to the end of the file.
///
/// A row of totals is a footer even if it is a valid record. A note is a footer only if it is not a valid
/// record, so finding notes changes the message and never the verdict.
pub fn unstated_start(
    format: &dyn LineFormat,
    bytes: &[u8],
    is_record: &dyn Fn(Range<usize>) -> bool,
) -> Option<usize> {
    let is_total = |line: &Range<usize>| is_total_row(format, &bytes[line.clone()]);
    let words = |line: &Range<usize>| note_word_count(format, &bytes[line.clone()]);
    let last_lines = FooterLimit::UNSTATED.last_lines(format, bytes).0;
    let is_suspect = |line: &&Range<usize>| is_total(line) || words(line) > 0 && !is_record((*line).clone());
    let may_be_below = |line: &&Range<usize>| is_suspect(line) || is_padded_note(format, &bytes[(*line).clone()]);
    let suspects: Vec<_> = last_lines.iter().take_while(may_be_below).filter(is_suspect).collect();

    // A damaged last record is suspect too. Unlike a note, it has few words and no blank line above it.
    let is_set_apart = |line: &Range<usize>| {
        let above = format.line_ends().last_line_start(bytes, line.start).unwrap_or(0);
        line.start > 0 && format.is_blank(&bytes[above..line.start])
    };
    // A record with a bad value has all its cells, and a figure among them.
    let is_full_row = |line: &Range<usize>| {
        let above = format.line_ends().last_line_start(bytes, line.start).filter(|_| line.start > 0).unwrap_or(0);
        let own = cells(format, &bytes[line.clone()]);
        own.len() == cells(format, &bytes[above..line.start]).len()
            && own.iter().all(|cell| !cell.text.is_empty())
            && own.iter().skip(1).any(|cell| is_amount(&cell.text))
    };
    let starts_footer = |line: &&Range<usize>| {
        let text = format.text(&bytes[(*line).clone()]);
        is_total(line)
            || words(line) >= 3 && !is_full_row(line)
            || is_set_apart(line) && words(line) >= 2
            || text.starts_with(['(', '*', '#', '-', '=', '©'])
            || text.contains(": ")
    };
    let mut candidates = suspects.into_iter().rev().filter(starts_footer).map(|line| line.start).peekable();
    candidates.peek()?;
    let starts = format.record_starts(bytes);
    candidates.find(|start| starts.binary_search(start).is_ok())
}
