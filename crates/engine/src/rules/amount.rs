//! Finds the number in text that people typed, for `formatAmount` and `formatInteger`.
//! Whatever could be read two ways is refused.

use std::sync::OnceLock;

use arrayvec::ArrayString;
use hashbrown::HashSet;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use super::decimal::Decimal;
use super::number::{NumberFormat, is_well_grouped, same_separator};

/// Why a text gives no number, as the words that follow the value in a message.
pub type AmountError = &'static str;

const NO_NUMBER: AmountError = "is not a number";
const AMBIGUOUS: AmountError = "is ambiguous: its separator could group thousands or start decimals; \
                            state decimalSeparator in the profile";
const FRACTION: AmountError = "is not a whole number";

const UNCLEAR_SIGN: AmountError = "has more than one sign, or a bracket that is not closed";
const VALUE_CHANGING_AFFIX: AmountError = "has a word or sign beside it that may change its value";

/// Words beside a count that change its value. Any other is taken for its unit, as in `12 pcs`.
static VALUE_CHANGING_WORDS: WordSet = WordSet::new(
    "k m b t mm bn tn mn mil mils mio mill mln mld mrd bil tsd hundred hundreds \
    thousand thousands tausend mille million millions millionen millones milliarde milliarden billion billions \
    trillion grand lakh lakhs lac crore crores dozen dozens doz dz dutzend half cr dr db s h debit credit neg \
    negative minus less more over under above below approx ca circa about not 百 千 万 萬 億 亿 тыс млн milione \
    milioni mila miliardi miljoen miljard duizend milhão milhões millón miljon miljoner tusen tuhat milyon \
    milyar bin milion miliony milionów tys tis ezer juta ribu lacs cr crs moins menos meno minder soll haben",
);
const VALUE_CHANGING_SIGNS: [char; 12] = ['%', '‰', '<', '>', '≤', '≥', '~', '≈', '±', '▲', '△', '▼'];

/// Currency signs that are letters. Only the commonest codes count in lower case, as many are words too.
static LETTER_SIGNS: WordSet = WordSet::new(
    "rs re kr zł kč ft fr sfr r rm rp lei лв руб грн 円 元 원 usd eur gbp chf jpy inr cad aud \
    ksh tsh ush rmb cnh dem frf itl esp nlg ats bef ltl lvl eek skk vef",
);

/// These are currency signs only beside a `$`.
static DOLLAR_PREFIXES: WordSet = WordSet::new("us u a au c ca can hk nz s sg nt mx mex ar col cl rd tt ec");

/// A list of words in lower case, which is indexed when it is first used.
struct WordSet(&'static str, OnceLock<HashSet<&'static str>>);

impl WordSet {
    const fn new(list: &'static str) -> Self {
        Self(list, OnceLock::new())
    }

    fn contains(&self, word: &str) -> bool {
        let mut lower = ArrayString::<32>::new();
        let is_short = word.chars().try_for_each(|c| match c.is_ascii() {
            true => lower.try_push(c.to_ascii_lowercase()),
            false => c.to_lowercase().try_for_each(|c| lower.try_push(c)),
        });
        is_short.is_ok() && self.1.get_or_init(|| self.0.split(' ').collect()).contains(lower.as_str())
    }
}

fn is_minus(c: char) -> bool {
    c == '-' || c == '−' || !c.is_ascii() && c.general_category() == GeneralCategory::DashPunctuation
}

/// The cent sign does not count, because `50¢` must not be read as 50.
pub fn is_currency_sign(c: char) -> bool {
    c == '$' || !c.is_ascii() && !matches!(c, '¢' | '￠') && c.general_category() == GeneralCategory::CurrencySymbol
}

/// A text taken apart around its first and last digit.
struct AmountParts<'a> {
    before: &'a str,
    digits_part: &'a str,
    after: &'a str,
}

impl<'a> AmountParts<'a> {
    fn of(text: &'a str) -> Result<Self, AmountError> {
        let mut start = text.find(|c: char| c.is_ascii_digit()).ok_or(NO_NUMBER)?;
        let end = text.rfind(|c: char| c.is_ascii_digit()).ok_or(NO_NUMBER)? + 1;
        // The point of `.5` belongs to the number, that of `Rs.5` to the currency.
        if let Some(before) = text[..start].strip_suffix(['.', ','])
            && !before.ends_with(char::is_alphabetic)
        {
            start -= 1;
        }
        let parts = Self { before: text[..start].trim(), digits_part: &text[start..end], after: text[end..].trim() };
        // Any numeral that is left, such as `½`, is part of the number.
        let has_sign = |affix: &str| affix.contains(|c: char| c.is_numeric() || VALUE_CHANGING_SIGNS.contains(&c));
        if has_sign(parts.before)
            || has_sign(parts.after)
            || parts.words().any(|word| VALUE_CHANGING_WORDS.contains(word))
        {
            return Err(VALUE_CHANGING_AFFIX);
        }
        let count = |is_one: fn(char) -> bool| parts.affixes().filter(|&c| is_one(c)).count();
        let signs = count(is_minus) - usize::from(parts.has_no_cents_mark()) + usize::from(parts.is_bracketed());
        if signs > 1 || count(|c| c == '(') != count(|c| c == ')') { Err(UNCLEAR_SIGN) } else { Ok(parts) }
    }

    fn words(&self) -> impl Iterator<Item = &'a str> {
        let words = |affix: &'a str| affix.split(|c: char| !c.is_alphabetic());
        words(self.before).chain(words(self.after)).filter(|word| !word.is_empty())
    }

    fn affixes(&self) -> impl Iterator<Item = char> {
        self.before.chars().chain(self.after.chars())
    }

    /// In `12,-` and `500/-`, the dash stands for no cents.
    fn has_no_cents_mark(&self) -> bool {
        self.after.strip_prefix([',', '.', '/']).is_some_and(|rest| rest.starts_with(is_minus))
    }

    fn is_bracketed(&self) -> bool {
        self.before.rfind('(') > self.before.rfind(')') && self.after.contains(')')
    }

    fn is_negative(&self) -> bool {
        let trailing =
            (self.after.starts_with(is_minus) || self.after.ends_with(is_minus)) && !self.has_no_cents_mark();
        self.before.contains(is_minus) || trailing || self.is_bracketed()
    }

    /// Whether nothing but a currency and a sign stands beside the number.
    fn is_amount(&self) -> bool {
        let is_currency = |word: &str| {
            let is_by_dollar = |affix: &str| {
                affix
                    .split_once(word)
                    .is_some_and(|(before, after)| after.starts_with('$') || before.trim_end().ends_with('$'))
            };
            iso_currency::Currency::from_code(word).is_some()
                || LETTER_SIGNS.contains(word)
                || DOLLAR_PREFIXES.contains(word) && (is_by_dollar(self.before) || is_by_dollar(self.after))
        };
        let is_known = |c: char| {
            c.is_alphabetic() || c.is_whitespace() || is_minus(c) || "+().,".contains(c) || is_currency_sign(c)
        };
        let mut others = self.affixes().filter(|&c| !is_known(c));
        others.all(|c| c == '/' && self.has_no_cents_mark()) && self.words().all(is_currency)
    }

    /// Whether the text names a currency other than the column's `unit`.
    fn contradicts(&self, unit: &str) -> bool {
        let symbol = |code: &str| Some(iso_currency::Currency::from_code(code)?.symbol().symbol);
        let unit_symbol = symbol(unit).unwrap_or_else(|| unit.to_owned());
        let is_other_code =
            |word| symbol(word).is_some_and(|other| symbol(unit).is_some() || !other.contains(&unit_symbol));
        unit_symbol.contains(is_currency_sign)
            && (self.affixes().any(|c| is_currency_sign(c) && !unit_symbol.contains(c))
                || self.words().any(is_other_code))
    }

    /// The digits before the decimal separator, still grouped, and those after it.
    fn split(&self, point: Option<char>) -> Result<(&'a str, &'a str), AmountError> {
        let point = point.map_or_else(|| self.evident_point(), |point| Ok(Some(point)))?;
        let (whole, fraction) =
            point.and_then(|point| self.digits_part.split_once(point)).unwrap_or((self.digits_part, ""));
        if fraction.bytes().all(|byte| byte.is_ascii_digit()) { Ok((whole, fraction)) } else { Err(NO_NUMBER) }
    }

    fn evident_point(&self) -> Result<Option<char>, AmountError> {
        let Some(at) = self.digits_part.rfind(['.', ',']) else { return Ok(None) };
        let last = char::from(self.digits_part.as_bytes()[at]);
        if self.digits_part[..at].contains(last) {
            Ok(None)
        } else if is_well_grouped(self.digits_part, |c| c == last) {
            Err(AMBIGUOUS)
        } else {
            Ok(Some(last))
        }
    }
}

/// The decimal separator that follows from what the profile states.
fn stated_point(format: &NumberFormat) -> Option<char> {
    format.point.map(char::from).or(format.group.map(|_| '.'))
}

fn is_grouped_number(whole: &str) -> bool {
    let separator = whole.chars().find(|c| !c.is_ascii_digit());
    let known = |found| ['.', ',', ' ', '\''].into_iter().any(|group| same_separator(group, found));
    separator.is_none_or(known) && is_well_grouped(whole, |c| Some(c) == separator)
}

fn push_digits(negative: bool, text: &str, out: &mut String) {
    if negative {
        out.push('-');
    }
    out.extend(text.chars().filter(char::is_ascii_digit));
}

/// Whether `text` is one amount, in any of its spellings.
pub fn is_amount(text: &str) -> bool {
    [b'.', b','].into_iter().any(|point| read_amount(text, Some(point), NumberFormat::PLAIN).is_ok())
}

/// The amount in `text`, whatever currency and sign stand around it.
pub fn read_amount(text: &str, point: Option<u8>, format: &NumberFormat) -> Result<Decimal, AmountError> {
    let without_unit =
        format.unit.as_deref().filter(|unit| text.contains(unit)).map(|unit| text.replacen(unit, " ", 1));
    let parts = AmountParts::of(without_unit.as_deref().unwrap_or(text))?;
    if !parts.is_amount() {
        return Err("has a word or sign beside it that is no known currency; if it is harmless, state it as the unit");
    } else if format.unit.as_deref().is_some_and(|unit| parts.contradicts(unit)) {
        return Err("is in another currency than the column's unit");
    }
    let (whole, fraction) = parts.split(point.map(char::from).or(stated_point(format)))?;
    if !is_grouped_number(whole) {
        return Err(NO_NUMBER);
    }
    let mut digits = whole.bytes().filter(u8::is_ascii_digit).chain(fraction.bytes());
    let units = digits.try_fold(0_i128, |units, digit| units.checked_mul(10)?.checked_add((digit - b'0').into()));
    let amount = units.and_then(|units| Decimal::new(units, fraction.len().try_into().ok()?));
    amount.map(|amount| if parts.is_negative() { amount.negated() } else { amount }).ok_or("has more than 38 digits")
}

/// Appends the digits of `text` and its sign, unless dropping the rest would change the number.
pub fn format_integer(text: &str, format: &NumberFormat, out: &mut String) -> Result<(), AmountError> {
    let parts = AmountParts::of(text)?;
    if parts.digits_part.split_once(['e', 'E']).is_some() && Decimal::from_json(parts.digits_part).is_some() {
        return Err("is in scientific notation, which may have lost digits");
    }
    // Most people mean `1,234` as thousands, so it is read that way. `1.234` stays ambiguous.
    let commas_group = || is_well_grouped(parts.digits_part, |c| c == ',').then_some('.');
    let (whole, fraction) = parts.split(stated_point(format).or_else(commas_group))?;
    if fraction.contains(|c| c != '0') || whole.contains('/') {
        return Err(FRACTION);
    } else if !is_grouped_number(whole) {
        return Err("is not one number; to keep only the digits of a code, use removeNonNumeric");
    }
    // The dash in `No-12` is a hyphen, not a minus.
    let hyphen = parts.before.strip_suffix('-').is_some_and(|word| word.ends_with(char::is_alphabetic));
    push_digits(parts.is_negative() && !hyphen, if whole.is_empty() { "0" } else { whole }, out);
    Ok(())
}
