//! Recognises a footer that no profile states: a row of totals, or notes such as a disclaimer.

use std::ops::Range;

use super::lines::{LineValue, Lines, Reach};
use crate::rules::amount::is_amount;

/// What spreadsheets and report writers call their last row.
const TOTAL_WORDS: &str = "total|totals|grand total|subtotal|sub total|sub-total|net total|report total|total amount|\
    sum|sum total|summe|summen|gesamt|gesamtsumme|gesamtbetrag|gesamtergebnis|endsumme|zwischensumme|insgesamt|\
    totaux|total général|total general|somme|totale|totali|totale complessivo|totale generale|somma|totales|suma|\
    total geral|soma|totaal|eindtotaal|summa|totalt|totalsumma|i alt|hovedtotal|yhteensä|razem|ogółem|suma końcowa|\
    celkem|součet|spolu|összesen|végösszeg|ukupno|skupaj|toplam|genel toplam|σύνολο|итого|всего|общий итог|разом|\
    всього|общо|合計|総計|合计|总计|總計|합계|총계|المجموع|الإجمالي|סה\"כ|jumlah|tổng cộng|รวม|कुल";

/// What may follow such a word, besides a figure, a bracket or a currency code. Any other word may
/// be part of a firm's name.
const QUALIFIERS: &str = "for|of|per|as|all|due|net|gross|result|items|records|rows|lines|für|netto|brutto|ht|ttc";

fn cells(lines: &dyn Lines, line: &[u8]) -> Vec<LineValue> {
    lines.cells(&lines.text(line)).unwrap_or_default()
}

/// Whether its first filled cell is a word for a total, and all that follow are amounts.
pub fn is_total_row(lines: &dyn Lines, line: &[u8]) -> bool {
    let cells = cells(lines, line);
    let mut filled = cells.iter().filter(|cell| !cell.text.is_empty());
    let Some(label) = filled.next() else { return false };
    // In a full row, bare digits in a column of text are some firm's number.
    let has_gaps = cells.iter().any(|cell| cell.text.is_empty());
    let is_sum = |LineValue { text, is_in_number_column }: &LineValue| {
        is_amount(text) && (*is_in_number_column || has_gaps || !text.bytes().all(|byte| byte.is_ascii_digit()))
    };
    cells.len() > 1 && is_total_label(&label.text) && filled.all(is_sum)
}

fn is_total_label(text: &str) -> bool {
    let label = text.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    let is_qualifier = |rest: &str| {
        let word = rest.split(' ').next().unwrap_or_default();
        rest.starts_with(|c: char| c == '(' || c.is_ascii_digit())
            || QUALIFIERS.split('|').any(|known| known == word)
            || iso_currency::Currency::from_code(&rest.to_uppercase()).is_some()
    };
    let mut rests = TOTAL_WORDS.split('|').filter_map(|word| label.strip_prefix(word));
    rests.any(|rest| rest.is_empty() || rest.trim_start_matches(':').strip_prefix(' ').is_some_and(is_qualifier))
}

/// Whether it is a sentence that a spreadsheet has padded to the table's width with empty cells.
pub fn is_padded_note(lines: &dyn Lines, line: &[u8]) -> bool {
    let cells = cells(lines, line);
    let Some((first, padding @ [_, _, ..])) = cells.split_first() else { return false };
    // Three plain words may be a name.
    let words = first.text.split_whitespace().count();
    (words > 3 || words == 3 && first.text.contains(|c: char| c.is_ascii_digit()))
        && padding.iter().all(|cell| cell.text.is_empty())
}

/// The number of words that a line starts with, if it has little else. A rule of dashes has one.
fn words_of_note(lines: &dyn Lines, line: &[u8]) -> usize {
    let cells = cells(lines, line);
    let mut filled = cells.iter().map(|cell| &cell.text).filter(|text| !text.is_empty());
    let (Some(first), others) = (filled.next(), filled) else { return 0 };
    let is_prose = |text: &&String| text.split_whitespace().count() > 1 && text.contains(char::is_alphabetic);
    let values = others.filter(|text| !is_prose(text)).count();
    let has_words = first.contains(char::is_alphabetic) || !first.contains(char::is_numeric);
    if has_words && values <= 1 { first.split_whitespace().count() } else { 0 }
}

pub fn is_footer_line(lines: &dyn Lines, line: &[u8]) -> bool {
    is_total_row(lines, line)
        || words_of_note(lines, line) > 1 && cells(lines, line).iter().any(|cell| cell.text.is_empty())
}

/// Where the footer starts in `bytes`, which start with a record and end the file.
///
/// A row of totals is a footer even where it would pass as a record. Notes are one only where they
/// wouldn't, so they change the message and never the verdict.
pub fn unstated_start(lines: &dyn Lines, bytes: &[u8], is_record: &dyn Fn(Range<usize>) -> bool) -> Option<usize> {
    let is_total = |line: &Range<usize>| is_total_row(lines, &bytes[line.clone()]);
    let words = |line: &Range<usize>| words_of_note(lines, &bytes[line.clone()]);
    let last_lines = Reach::UNSTATED.last_lines(lines, bytes).0;
    let is_odd = |line: &&Range<usize>| is_total(line) || words(line) > 0 && !is_record((*line).clone());
    let may_be_below = |line: &&Range<usize>| is_odd(line) || is_padded_note(lines, &bytes[(*line).clone()]);
    let odd: Vec<_> = last_lines.iter().take_while(may_be_below).filter(is_odd).collect();

    // A damaged last record is odd too. It has few words, and nothing sets it apart.
    let is_set_apart = |line: &Range<usize>| {
        let above = lines.line_ends().last_start(bytes, line.start).unwrap_or(0);
        line.start > 0 && lines.is_blank(&bytes[above..line.start])
    };
    let starts_footer = |line: &&Range<usize>| {
        let text = lines.text(&bytes[(*line).clone()]);
        is_total(line)
            || words(line) >= 3
            || is_set_apart(line) && words(line) >= 2
            || text.starts_with(['(', '*', '#', '-', '=', '©'])
            || text.contains(": ")
    };
    let mut candidates = odd.into_iter().rev().filter(starts_footer).map(|line| line.start).peekable();
    candidates.peek()?;
    let starts = lines.record_starts(bytes);
    candidates.find(|start| starts.binary_search(start).is_ok())
}
