//! What a column's values allow it to be. Every guess starts open, and each value rules some out.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::draft::model::Keys;
use crate::rules::amount::{is_amount, is_currency_sign};
use crate::rules::date::{DateFormat, Temporal, common_patterns};
use crate::rules::number::{NumberFormat, SPELLINGS};
use crate::rules::value::{TypeName, ValueType};

/// Longer runs of digits are identifiers; spreadsheets and many programs would round them.
const MAX_NUMBER_DIGITS: usize = 15;

const PLACEHOLDERS: [&str; 13] =
    ["NULL", "null", "N/A", "n/a", "NA", "NaN", "#N/A", "-", "--", "–", "$-", "$ -", r"\N"];

/// In a column's name: its digits are no number, its numbers have cents, its digits are a date.
const CODE_WORDS: [&str; 12] =
    ["zip", "postcode", "postal", "plz", "phone", "mobile", "fax", "account", "konto", "ssn", "ean", "isbn"];
const MONEY_WORDS: [&str; 9] = ["amount", "price", "cost", "balance", "total", "betrag", "preis", "saldo", "umsatz"];
const DATE_WORDS: [&str; 3] = ["date", "datum", "day"];

struct Guess {
    name: TypeName,
    kind: ValueType,
    numbers: NumberFormat,
    /// Where it is not the type's default.
    pattern: Option<String>,
}

/// From the likeliest to the least.
static GUESSES: LazyLock<Vec<Guess>> = LazyLock::new(|| {
    let plain = |name| Guess { name, kind: ValueType::of(name), numbers: NumberFormat::default(), pattern: None };
    let numbers = SPELLINGS.map(|(point, group)| Guess {
        numbers: NumberFormat { point: Some(point), group, ..NumberFormat::default() },
        ..plain(TypeName::Decimal)
    });
    let spelled = |(name, temporal): (TypeName, Temporal)| {
        let guess = move |pattern: String| {
            Some(Guess {
                kind: ValueType::Temporal(temporal, DateFormat::new(&[&pattern]).ok()?),
                pattern: Some(pattern),
                ..plain(name)
            })
        };
        [plain(name)].into_iter().chain(common_patterns(temporal).into_iter().filter_map(guess))
    };
    let temporal =
        [(TypeName::Date, Temporal::Date), (TypeName::Time, Temporal::Time), (TypeName::DateTime, Temporal::DateTime)]
            .into_iter()
            .flat_map(spelled);
    numbers
        .into_iter()
        .chain([TypeName::Boolean, TypeName::Email, TypeName::Uuid, TypeName::Iban].map(plain))
        .chain(temporal)
        .collect()
});

impl Guess {
    fn fits(&self, text: &str) -> bool {
        self.kind.parse(text, &self.numbers).is_some()
    }
}

/// Whether it is something that no header would hold.
pub fn is_typed(text: &str) -> bool {
    let text = Dressed::of(text).map_or(text, |dressed| dressed.digits);
    GUESSES.iter().any(|guess| guess.name != TypeName::Boolean && guess.fits(text))
}

pub fn is_number(text: &str) -> bool {
    let text = Dressed::of(text).map_or(text, |dressed| dressed.digits);
    GUESSES[..SPELLINGS.len()].iter().any(|guess| guess.fits(text))
}

pub fn is_placeholder(text: &str) -> bool {
    PLACEHOLDERS.contains(&text)
}

/// A number with a currency, or with its sign as accountants write it.
struct Dressed<'a> {
    digits: &'a str,
    currency: &'a str,
    /// Its sign is a pair of brackets, or stands after it.
    has_odd_sign: bool,
}

impl<'a> Dressed<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let (start, end) = (text.find(|c: char| c.is_ascii_digit())?, text.rfind(|c: char| c.is_ascii_digit())? + 1);
        let bare = |affix: &'a str| affix.trim_matches(|c: char| c.is_whitespace() || "-−()".contains(c));
        let (before, after) = (&text[..start], &text[end..]);
        let currency = [bare(before), bare(after)].into_iter().find(|affix| !affix.is_empty()).unwrap_or_default();
        let has_odd_sign = after.contains([')', '-', '−']);
        // `EUR-1` and `ALL001` are codes.
        let is_currency = currency.chars().any(is_currency_sign)
            || currency.len() == 3 && (before.ends_with(' ') || after.starts_with(' '));
        let is_dressed = if currency.is_empty() { has_odd_sign } else { is_currency };
        (is_dressed && is_amount(text)).then(|| Self { digits: &text[start..end], currency, has_odd_sign })
    }
}

#[derive(Clone, Debug)]
pub struct Evidence {
    /// Indexes of the guesses that are still open.
    open: Vec<usize>,
    has_values: bool,
    has_gaps: bool,
    has_separators: bool,
    /// Some value is a number only by its looks: `007`, `+4930123`, twenty digits.
    is_code: bool,
    has_odd_signs: bool,
    /// The first two. With more than one, dropping them would lose something.
    currencies: BTreeSet<String>,
    placeholders: BTreeSet<&'static str>,
}

impl Default for Evidence {
    fn default() -> Self {
        let open = (0..GUESSES.len()).collect();
        Self {
            open,
            has_values: false,
            has_gaps: false,
            has_separators: false,
            is_code: false,
            has_odd_signs: false,
            currencies: BTreeSet::new(),
            placeholders: BTreeSet::new(),
        }
    }
}

impl Evidence {
    #[inline]
    pub fn see(&mut self, mut text: &str) {
        self.has_gaps |= text.is_empty();
        if text.is_empty() || self.open.is_empty() {
            return;
        }
        if text.len() <= 4
            && let Some(placeholder) = PLACEHOLDERS.iter().find(|word| **word == text)
        {
            self.placeholders.insert(placeholder);
            return;
        }
        self.has_values = true;
        let may_be_dressed = self.open[0] < SPELLINGS.len()
            && !(text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(|c: char| c.is_ascii_digit()));
        if let Some(dressed) = may_be_dressed.then(|| Dressed::of(text)).flatten() {
            self.open.retain(|&index| index < SPELLINGS.len());
            self.has_odd_signs |= dressed.has_odd_sign;
            if !dressed.currency.is_empty() && self.currencies.len() < 2 && !self.currencies.contains(dressed.currency)
            {
                self.currencies.insert(dressed.currency.to_owned());
            }
            text = dressed.digits;
        }
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let is_bare = digits.iter().all(u8::is_ascii_digit);
        self.has_separators |= !is_bare;
        self.is_code |=
            matches!(digits, [b'0', b'0'..=b'9', ..] | [b'+', ..]) || is_bare && digits.len() > MAX_NUMBER_DIGITS;
        // `12E3` is likelier a code than 12000.
        self.is_code |= !is_bare && self.open.first() == Some(&0) && digits.iter().all(u8::is_ascii_alphanumeric);
        // Bare digits are a number in every spelling.
        let is_number = is_bare && (1..=MAX_NUMBER_DIGITS).contains(&digits.len());
        let guesses = &*GUESSES;
        self.open.retain(|&index| is_number && index < SPELLINGS.len() || guesses[index].fits(text));
    }

    pub fn add(&mut self, other: &Self) {
        self.open.retain(|index| other.open.contains(index));
        self.has_values |= other.has_values;
        self.has_gaps |= other.has_gaps;
        self.has_separators |= other.has_separators;
        self.is_code |= other.is_code;
        self.has_odd_signs |= other.has_odd_signs;
        self.currencies.extend(other.currencies.iter().cloned());
        self.placeholders.extend(&other.placeholders);
    }

    /// Whether the two could be one column.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.open.iter().any(|index| other.open.contains(index)) || self.open.is_empty() && other.open.is_empty()
    }

    /// The indexes of the [`SPELLINGS`] that it can be in, if its numbers have separators.
    pub fn spellings(&self) -> Option<Vec<usize>> {
        let spellings: Vec<_> = self.open.iter().copied().take_while(|&index| index < SPELLINGS.len()).collect();
        (self.has_separators && !self.is_code && !spellings.is_empty()).then_some(spellings)
    }

    /// `shared` is the spelling that the profile states for all columns. Returns a doubt too, if it has one.
    pub fn column(&self, name: &str, shared: Option<usize>) -> (Keys, Option<String>) {
        let is_named = |words: &[&str]| words.iter().any(|word| name.to_lowercase().contains(word));
        let is_money = is_named(&MONEY_WORDS) || self.has_odd_signs || !self.currencies.is_empty();
        let (mut column, mut doubt) = (Keys::named(name), None);
        let fitting = self.open.iter().map(|&index| &GUESSES[index]).filter(|_| self.has_values);
        let (numbers, others): (Vec<_>, Vec<_>) = fitting.partition(|guess| guess.name == TypeName::Decimal);
        let others: Vec<_> = others
            .into_iter()
            .filter(|guess| self.has_separators || guess.name == TypeName::Date && is_named(&DATE_WORDS))
            .collect();
        let starting = |letter| {
            others.iter().find_map(|guess| guess.pattern.as_ref().filter(|pattern| pattern.starts_with(letter)))
        };
        match (
            others.first(),
            numbers.first().filter(|_| !self.is_code && (self.has_separators || !is_named(&CODE_WORDS) || is_money)),
        ) {
            (Some(_), _) if let (Some(day), Some(month)) = (starting('d'), starting('M')) => {
                doubt = Some(format!("its dates could be day-first ({day}) or month-first ({month})"));
            }
            (Some(guess), _) => {
                column = column.with("type", <&str>::from(guess.name)).with("format", guess.pattern.clone())
            }
            (_, Some(_)) if self.currencies.len() > 1 => {
                doubt = Some("its amounts are in several currencies".to_owned())
            }
            (_, Some(_)) if !self.has_separators => column.set("type", if is_money { "decimal" } else { "integer" }),
            (_, Some(_)) if shared.is_some() => column.set("type", "decimal"),
            (_, Some(first)) => match self.spellings().and_then(|spellings| decided(&spellings)) {
                Some(spelling) => {
                    column.set("type", "decimal");
                    spell(spelling, &mut column);
                }
                None => {
                    doubt = Some(format!(
                        "its '{}' could start decimals or group thousands",
                        char::from(first.numbers.point())
                    ))
                }
            },
            (None, None) => {}
        }
        if column.is_number() {
            column.set("unit", self.currencies.first().cloned());
            let point = shared.or_else(|| decided(&self.spellings()?)).map_or(b'.', |spelling| SPELLINGS[spelling].0);
            let action =
                Keys::default().with("rule", "formatAmount").with("decimalSeparator", char::from(point).to_string());
            column.set("actions", self.has_odd_signs.then(|| vec![action]));
        }
        // In a column of text, a placeholder is one more text.
        let placeholders: Vec<_> =
            self.placeholders.iter().copied().filter(|_| column.0.contains_key("type")).collect();
        column.set("required", (self.has_values && !self.has_gaps && placeholders.is_empty()).then_some(true));
        column.set("missingValues", Some(placeholders).filter(|placeholders| !placeholders.is_empty()));
        (column, doubt)
    }
}

/// The simplest of these spellings, unless another would give the values another meaning.
pub fn decided(spellings: &[usize]) -> Option<usize> {
    let first = *spellings.first()?;
    let (point, group) = SPELLINGS[first];
    let swaps = |&other: &usize| SPELLINGS[other].1 == Some(point.into()) && group.is_none();
    (!spellings.iter().any(swaps)).then_some(first)
}

pub fn spell(spelling: usize, keys: &mut Keys) {
    let (point, group) = SPELLINGS[spelling];
    keys.set("decimalSeparator", (point == b',').then_some(","));
    keys.set("groupSeparator", group.map(String::from));
}
