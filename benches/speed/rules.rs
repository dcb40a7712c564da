//! Each cleansing rule, with values that give it work to do.

use fastrand::Rng;
use serde_json::{Value, json};

use super::orders::{WORDS, free_text};

/// Its name, its parameters, and what makes its column's values.
pub type Rule = (&'static str, Value, fn(&mut Rng) -> String);

fn word(random: &mut Rng) -> String {
    WORDS[random.usize(..WORDS.len())].to_owned()
}

fn number(random: &mut Rng) -> String {
    format!("{}{}.{:02}", if random.u8(..10) == 0 { "-" } else { "" }, random.u32(..100_000), random.u8(..100))
}

fn date(random: &mut Rng) -> String {
    let day = jiff::civil::date(random.i16(1990..2026), random.i8(1..=12), 1);
    format!("{:02}.{:02}.{}", random.i8(1..=day.days_in_month()), day.month(), day.year())
}

fn phone(random: &mut Rng) -> String {
    format!("+1 ({}) {}-{:04}", random.u16(200..999), random.u16(200..999), random.u16(..10_000))
}

fn amount(random: &mut Rng) -> String {
    let amount = format!("{},{:03}.{:02}", random.u8(1..), random.u16(..1000), random.u8(..100));
    [format!("${amount}"), format!("({amount})"), format!("{amount} EUR")][random.usize(..3)].clone()
}

fn count(random: &mut Rng) -> String {
    let count = random.u16(..1000);
    [format!("{count} pcs"), format!("{count}.0"), format!("$1,{count:03}")][random.usize(..3)].clone()
}

pub fn all() -> Vec<Rule> {
    let (none, dated, fields) =
        (json!({}), json!({ "format": "dd.MM.yyyy" }), json!({ "fields": ["price", "quantity"] }));
    vec![
        ("toUpperCase", none.clone(), free_text),
        ("toLowerCase", none.clone(), free_text),
        ("toUTF8", none.clone(), |random| free_text(random).replace('é', "Ã©")),
        ("formatInteger", none.clone(), count),
        ("formatAmount", none.clone(), amount),
        ("addValueIfNullOrEmpty", json!({ "value": "unknown" }), |random| word(random).repeat(random.usize(..2))),
        ("removeNonNumeric", none.clone(), phone),
        ("removeSpecialCharacters", none.clone(), free_text),
        ("emptyIfRegexMatch", json!({ "pattern": "n/?a|-+|at|the" }), word),
        ("isAlpha", none.clone(), word),
        ("matchesRegex", json!({ "pattern": r"\+1 \(\d{3}\) \d{3}-\d{4}" }), phone),
        ("isNumeric", none, number),
        ("isValidDate", dated.clone(), date),
        ("isMinLength", json!({ "length": 3 }), free_text),
        ("isMaxLength", json!({ "length": 150 }), free_text),
        ("isNotFutureDate", dated, date),
        ("dateIsAfter", json!({ "format": "dd.MM.yyyy", "date": "01.01.1980" }), date),
        ("sum", json!({ "value": 0.5 }), number),
        ("subtractValue", json!({ "value": 10 }), number),
        ("multiplyValue", json!({ "value": 1.19, "decimals": 2 }), number),
        ("divideValue", json!({ "value": 1.19 }), number),
        ("replaceRegex", json!({ "pattern": r"\((\d+)\) ", "replacement": "$1-" }), phone),
        ("transformDate", json!({ "from": "dd.MM.yyyy", "to": "d MMM yyyy" }), date),
        ("concatFields", json!({ "fields": ["country", "sku", "note"], "delimiter": "-" }), word),
        ("sumFields", fields.clone(), number),
        ("subtractFields", fields.clone(), number),
        ("multiplyFields", fields, number),
    ]
}
