//! A cell's number format, as far as it changes what the cell's number means.

use std::collections::HashMap;
use std::sync::Arc;

use crate::rules::amount::is_currency_sign;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum NumberStyle {
    #[default]
    Number,
    /// A code, such as a postcode under `00000` or `000-00-0000`. Each [`DIGIT`] stands for one digit.
    Code(Arc<str>),
    /// One style for numbers up to a limit, and another for those above, as for postcodes of two lengths.
    UpTo(u64, Arc<[NumberStyle; 2]>),
    Date,
    Time,
    DateTime,
    /// Hours that go past 24.
    Duration,
}

/// It is not `0`, which a code may have as a literal.
pub const DIGIT: char = '\0';

/// Excel allows 255 characters.
const MAX_FORMAT_BYTES: usize = 1024;

impl NumberStyle {
    /// The formats that a workbook need not spell out (ECMA-376, 18.8.30).
    fn built_in(id: u32) -> Self {
        match id {
            // These are times in Chinese, and dates in Japanese.
            34 | 35 | 55 | 56 => Self::UpTo(1, Arc::new([Self::Time, Self::Date])),
            14..=17 | 27..=31 | 36 | 50..=58 | 71..=74 | 81 => Self::Date,
            18..=21 | 32 | 33 | 45 | 47 | 75 | 76 | 78 | 80 => Self::Time,
            22 | 77 => Self::DateTime,
            46 | 79 => Self::Duration,
            _ => Self::Number,
        }
    }

    pub fn parse(format: &str) -> Self {
        let conditional = || {
            let (limit, sections) = format.strip_prefix("[<=")?.split_once(']')?;
            let styles = <[&str; 2]>::from(sections.split_once(';')?).map(Self::parse_section);
            matches!(styles[0], Self::Code(_)).then_some(Self::UpTo(limit.parse().ok()?, Arc::new(styles)))
        };
        conditional().unwrap_or_else(|| Self::parse_section(format))
    }

    fn parse_section(format: &str) -> Self {
        // The symbols in lower case, and the same with the literals between them. Only the first section counts.
        let (mut symbols, mut code) = (String::new(), String::new());
        let (mut chars, mut is_elapsed) = (format.chars(), false);
        while let Some(c) = chars.next() {
            match c {
                ';' => break,
                '"' => code.extend(chars.by_ref().take_while(|&c| c != '"')),
                '\\' => code.extend(chars.next()),
                // These two pad the cell with the next character, or with its width.
                '_' | '*' => _ = chars.next(),
                '[' => {
                    let content: String = chars.by_ref().take_while(|&c| c != ']').collect();
                    is_elapsed |= !content.is_empty() && content.chars().all(|c| "hmsHMS".contains(c));
                }
                '-' | ' ' | '(' | ')' | '+' => code.push(c),
                // Before the first `0`, a `#` pads nothing. After it, a `#` is padded like a `0`.
                '#' if code.is_empty() && chars.as_str().starts_with(['#', '0']) => {}
                '#' if code.contains(DIGIT) => {
                    symbols.push('0');
                    code.push(DIGIT);
                }
                _ => {
                    symbols.push(c.to_ascii_lowercase());
                    code.push(if c == '0' { DIGIT } else { c });
                }
            }
        }
        let symbols = symbols.replace("general", "#").replace("am/pm", "h").replace("a/p", "h");
        let has_time = symbols.contains(['h', 's']);
        let has_date = symbols.contains(['y', 'd']) || symbols.contains("mmm") || !has_time && symbols.contains('m');
        let has_only_digits = symbols.chars().all(|c| c == '0');
        match (has_date, has_time) {
            _ if is_elapsed => Self::Duration,
            (true, true) => Self::DateTime,
            (true, false) => Self::Date,
            (false, true) => Self::Time,
            // With fewer digits, a literal is likelier a unit, as in `0 "kg"`.
            _ if has_only_digits && !is_quantity(&code) && (symbols.len() >= 3 || code == "\0\0") => {
                Self::Code(code.trim_matches(' ').into())
            }
            _ => Self::Number,
        }
    }
}

/// Whether a `code` of [`DIGIT`]s and literals shows an amount: `0 000 000` groups thousands, and `000 kg` and `$000`
/// have a unit.
pub fn is_quantity(code: &str) -> bool {
    let is_grouped = code.trim().strip_prefix("\0 ").is_some_and(|rest| rest.split(' ').all(|group| group == "\0\0\0"));
    is_grouped || code.contains(is_currency_sign) || code.trim_end().ends_with(char::is_alphabetic)
}

/// A workbook's cell styles, by their index.
#[derive(Debug, Default)]
pub struct Styles {
    formats: HashMap<u32, NumberStyle>,
    by_index: Vec<NumberStyle>,
}

impl Styles {
    /// Every kind of workbook defines its formats before its styles.
    pub fn define_format(&mut self, id: u32, format: &str) {
        let style = if format.len() > MAX_FORMAT_BYTES { NumberStyle::Number } else { NumberStyle::parse(format) };
        self.formats.insert(id, style);
    }

    pub fn push_style(&mut self, format_id: u32) {
        self.by_index.push(self.formats.get(&format_id).cloned().unwrap_or_else(|| NumberStyle::built_in(format_id)));
    }

    #[inline]
    pub fn get(&self, index: u32) -> &NumberStyle {
        self.by_index.get(index as usize).unwrap_or(&NumberStyle::Number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_no_codes() {
        for format in [r#""$"000"#, r#"0000 "€""#, "0 000 000"] {
            assert_eq!(NumberStyle::parse(format), NumberStyle::Number, "{format}");
        }
    }
}
