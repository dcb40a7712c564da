//! Keeps a sensitive value out of messages even where a misread row has put it in another column.

/// A card, account or social security number has at least so many digits, and a date has fewer.
const IDENTIFIER_DIGITS: usize = 9;

/// Which values of the current row a message masks, besides those of sensitive columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Masking {
    /// The profile has no sensitive column.
    #[default]
    None,
    /// Values that may include a neighbouring field are masked.
    Suspicious,
    /// All values are masked, because the row is misshapen or lacks a sensitive value, which any column may hold.
    All,
}

impl Masking {
    pub fn hides(self, text: &str) -> bool {
        self == Self::All || self == Self::Suspicious && may_hold_several_values(text)
    }
}

/// Whether `text` has a character that could be a delimiter, a quote or a line end, or has the
/// digits of an identifier. `A;4111222233334444;1` is one field in a file of commas.
pub fn may_hold_several_values(text: &str) -> bool {
    let is_ordinary = |c: char| c.is_alphanumeric() || " .-+/:@_%$€£()'".contains(c);
    !text.chars().all(is_ordinary) || text.bytes().filter(u8::is_ascii_digit).count() >= IDENTIFIER_DIGITS
}
