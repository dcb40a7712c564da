//! Infers a column's type. All guesses start as candidates, and each value rules some out.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::draft::model::JsonObject;
use crate::rules::amount::{is_amount, is_currency_sign};
use crate::rules::date::{DateFormat, Temporal, common_patterns};
use crate::rules::hint::PLACEHOLDERS;
use crate::rules::number::{NumberFormat, SPELLINGS};
use crate::rules::value::{TypeName, ValueType};

/// Longer runs of digits are identifiers; spreadsheets and many programs would round them.
const MAX_NUMBER_DIGITS: usize = 15;

const MAX_PLACEHOLDER_BYTES: usize = "(null)".len();

/// Words in a column's name that suggest a code rather than a number, an amount of money, or a date.
const CODE_WORDS: [&str; 12] =
    ["zip", "postcode", "postal", "plz", "phone", "mobile", "fax", "account", "konto", "ssn", "ean", "isbn"];
const MONEY_WORDS: [&str; 9] = ["amount", "price", "cost", "balance", "total", "betrag", "preis", "saldo", "umsatz"];
const DATE_WORDS: [&str; 3] = ["date", "datum", "day"];

struct TypeGuess {
    name: TypeName,
    value_type: ValueType,
    numbers: NumberFormat,
    /// The date or time pattern, unless it is the type's default.
    pattern: Option<String>,
}

/// Ordered from the likeliest to the least likely. The first are numbers, one for each of the [`SPELLINGS`].
static GUESSES: LazyLock<Vec<TypeGuess>> = LazyLock::new(|| {
    let plain =
        |name| TypeGuess { name, value_type: ValueType::of(name), numbers: NumberFormat::default(), pattern: None };
    let numbers = SPELLINGS.map(|(point, group)| TypeGuess {
        numbers: NumberFormat { point: Some(point), group, ..NumberFormat::default() },
        ..plain(TypeName::Decimal)
    });
    let guesses_for = |(name, temporal): (TypeName, Temporal)| {
        let guess = move |pattern: String| {
            Some(TypeGuess {
                value_type: ValueType::Temporal(temporal, DateFormat::new(&[&pattern]).ok()?),
                pattern: Some(pattern),
                ..plain(name)
            })
        };
        [plain(name)].into_iter().chain(common_patterns(temporal).into_iter().filter_map(guess))
    };
    let temporal =
        [(TypeName::Date, Temporal::Date), (TypeName::Time, Temporal::Time), (TypeName::DateTime, Temporal::DateTime)]
            .into_iter()
            .flat_map(guesses_for);
    numbers
        .into_iter()
        .chain([TypeName::Boolean, TypeName::Email, TypeName::Uuid, TypeName::Iban].map(plain))
        .chain(temporal)
        .collect()
});

impl TypeGuess {
    fn fits(&self, text: &str) -> bool {
        self.value_type.parse(text, &self.numbers).is_some()
    }
}

/// Whether `text` is a number, a date or another typed value, which a header would not hold.
pub fn is_typed(text: &str) -> bool {
    let text = DecoratedNumber::of(text).map_or(text, |decorated| decorated.digits);
    GUESSES.iter().any(|guess| guess.name != TypeName::Boolean && guess.fits(text))
}

pub fn is_number(text: &str) -> bool {
    let text = DecoratedNumber::of(text).map_or(text, |decorated| decorated.digits);
    GUESSES[..SPELLINGS.len()].iter().any(|guess| guess.fits(text))
}

pub fn is_placeholder(text: &str) -> bool {
    PLACEHOLDERS.contains(&text)
}

/// A number with a currency, or with its sign as accountants write it.
struct DecoratedNumber<'a> {
    digits: &'a str,
    currency: &'a str,
    /// Whether the sign is written as in `(5)` or `5-`.
    has_accounting_sign: bool,
}

impl<'a> DecoratedNumber<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let start = text.find(|c: char| c.is_ascii_digit())?;
        let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
        let without_sign = |affix: &'a str| affix.trim_matches(|c: char| c.is_whitespace() || "-−()".contains(c));
        let (before, after) = (&text[..start], &text[end..]);
        let currency =
            [without_sign(before), without_sign(after)].into_iter().find(|affix| !affix.is_empty()).unwrap_or_default();
        let has_accounting_sign = after.contains([')', '-', '−']);
        // `EUR-1` and `ALL001` are codes.
        let is_currency = currency.chars().any(is_currency_sign)
            || currency.len() == 3 && (before.ends_with(' ') || after.starts_with(' '));
        let is_decorated = if currency.is_empty() { has_accounting_sign } else { is_currency };
        (is_decorated && is_amount(text)).then(|| Self { digits: &text[start..end], currency, has_accounting_sign })
    }
}

#[derive(Clone, Debug)]
pub struct Evidence {
    /// The indexes of the [`GUESSES`] that fit every value so far.
    candidates: Vec<usize>,
    has_values: bool,
    has_empty_values: bool,
    has_separators: bool,
    /// Whether some value looks like a number but is a code, such as `007`, `+4930123` or twenty digits.
    is_code: bool,
    has_accounting_signs: bool,
    /// At most two currencies are kept. A second one is enough to show that dropping them would lose information.
    currencies: BTreeSet<String>,
    placeholders: BTreeSet<&'static str>,
}

impl Default for Evidence {
    fn default() -> Self {
        let candidates = (0..GUESSES.len()).collect();
        Self {
            candidates,
            has_values: false,
            has_empty_values: false,
            has_separators: false,
            is_code: false,
            has_accounting_signs: false,
            currencies: BTreeSet::new(),
            placeholders: BTreeSet::new(),
        }
    }
}

impl Evidence {
    #[inline]
    pub fn observe(&mut self, mut text: &str) {
        self.has_empty_values |= text.is_empty();
        if text.is_empty() || self.candidates.is_empty() {
            return;
        }
        if text.len() <= MAX_PLACEHOLDER_BYTES
            && let Some(placeholder) = PLACEHOLDERS.iter().find(|word| **word == text)
        {
            self.placeholders.insert(placeholder);
            return;
        }
        self.has_values = true;
        let may_be_decorated = self.candidates[0] < SPELLINGS.len()
            && !(text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with(|c: char| c.is_ascii_digit()));
        if let Some(decorated) = may_be_decorated.then(|| DecoratedNumber::of(text)).flatten() {
            self.candidates.retain(|&index| index < SPELLINGS.len());
            self.has_accounting_signs |= decorated.has_accounting_sign;
            if !decorated.currency.is_empty()
                && self.currencies.len() < 2
                && !self.currencies.contains(decorated.currency)
            {
                self.currencies.insert(decorated.currency.to_owned());
            }
            text = decorated.digits;
        }
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let is_all_digits = digits.iter().all(u8::is_ascii_digit);
        self.has_separators |= !is_all_digits;
        self.is_code |=
            matches!(digits, [b'0', b'0'..=b'9', ..] | [b'+', ..]) || is_all_digits && digits.len() > MAX_NUMBER_DIGITS;
        // `12E3` is likelier a code than 12000.
        self.is_code |=
            !is_all_digits && self.candidates.first() == Some(&0) && digits.iter().all(u8::is_ascii_alphanumeric);
        // Bare digits are a number in every spelling.
        let is_number = is_all_digits && (1..=MAX_NUMBER_DIGITS).contains(&digits.len());
        let guesses = &*GUESSES;
        self.candidates.retain(|&index| is_number && index < SPELLINGS.len() || guesses[index].fits(text));
    }

    pub fn add(&mut self, other: &Self) {
        self.candidates.retain(|index| other.candidates.contains(index));
        self.has_values |= other.has_values;
        self.has_empty_values |= other.has_empty_values;
        self.has_separators |= other.has_separators;
        self.is_code |= other.is_code;
        self.has_accounting_signs |= other.has_accounting_signs;
        self.currencies.extend(other.currencies.iter().cloned());
        self.placeholders.extend(&other.placeholders);
    }

    /// Whether the two could be one column.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.candidates.iter().any(|index| other.candidates.contains(index))
            || self.candidates.is_empty() && other.candidates.is_empty()
    }

    /// The indexes of the [`SPELLINGS`] that fit the column, if its numbers have separators.
    pub fn number_spellings(&self) -> Option<Vec<usize>> {
        let spellings: Vec<_> = self.candidates.iter().copied().take_while(|&index| index < SPELLINGS.len()).collect();
        (self.has_separators && !self.is_code && !spellings.is_empty()).then_some(spellings)
    }

    /// Drafts the column. `shared` is the spelling of numbers that the profile states for all columns. If the
    /// values are ambiguous, the reason is returned too.
    pub fn column(&self, name: &str, shared: Option<usize>) -> (JsonObject, Option<String>) {
        let is_named = |words: &[&str]| words.iter().any(|word| name.to_lowercase().contains(word));
        let is_money = is_named(&MONEY_WORDS) || self.has_accounting_signs || !self.currencies.is_empty();
        let (mut column, mut doubt) = (JsonObject::named(name), None);
        let fitting = self.candidates.iter().map(|&index| &GUESSES[index]).filter(|_| self.has_values);
        let (numbers, others): (Vec<_>, Vec<_>) = fitting.partition(|guess| guess.name == TypeName::Decimal);
        let others: Vec<_> = others
            .into_iter()
            .filter(|guess| self.has_separators || guess.name == TypeName::Date && is_named(&DATE_WORDS))
            .collect();
        let pattern_starting_with = |letter| {
            others.iter().find_map(|guess| guess.pattern.as_ref().filter(|pattern| pattern.starts_with(letter)))
        };
        let number =
            numbers.first().filter(|_| !self.is_code && (self.has_separators || !is_named(&CODE_WORDS) || is_money));
        match (others.first(), number) {
            (Some(_), _) if let (Some(day), Some(month)) = (pattern_starting_with('d'), pattern_starting_with('M')) => {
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
            (_, Some(first)) => match self.number_spellings().and_then(|spellings| unambiguous_spelling(&spellings)) {
                Some(spelling) => {
                    column.set("type", "decimal");
                    set_separators(spelling, &mut column);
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
            let point = shared
                .or_else(|| unambiguous_spelling(&self.number_spellings()?))
                .map_or(b'.', |spelling| SPELLINGS[spelling].0);
            let action = JsonObject::default()
                .with("rule", "formatAmount")
                .with("decimalSeparator", char::from(point).to_string());
            column.set("actions", self.has_accounting_signs.then(|| vec![action]));
        }
        // In a column of text, a placeholder such as `N/A` is an ordinary value.
        let placeholders: Vec<_> =
            self.placeholders.iter().copied().filter(|_| column.0.contains_key("type")).collect();
        column.set("required", (self.has_values && !self.has_empty_values && placeholders.is_empty()).then_some(true));
        column.set("missingValues", Some(placeholders).filter(|placeholders| !placeholders.is_empty()));
        (column, doubt)
    }
}

/// The simplest of these spellings, unless another would give the values another meaning.
pub fn unambiguous_spelling(spellings: &[usize]) -> Option<usize> {
    let first = *spellings.first()?;
    let (point, group) = SPELLINGS[first];
    let groups_by_point = |&other: &usize| SPELLINGS[other].1 == Some(point.into()) && group.is_none();
    (!spellings.iter().any(groups_by_point)).then_some(first)
}

pub fn set_separators(spelling: usize, keys: &mut JsonObject) {
    let (point, group) = SPELLINGS[spelling];
    keys.set("decimalSeparator", (point == b',').then_some(","));
    keys.set("groupSeparator", group.map(String::from));
}
