//! Chooses a column's screen from its rules. Where one of them is not covered, it gets none.

use std::ops::{Range, RangeInclusive};

use wide::u8x16;

use super::{Glance, Number, Screen, Shape, WINDOW, WORD_SLOTS, digits, slot, word};
use crate::rules::column::Column;
use crate::rules::constraint::Constraint;
use crate::rules::decimal::Decimal;
use crate::rules::value::{Value, ValueType};

const BOOLEANS: [&str; 16] =
    ["true", "false", "TRUE", "FALSE", "True", "False", "yes", "no", "Yes", "No", "Y", "N", "y", "n", "1", "0"];

/// One more than the largest whole part of 15 digits.
const WHOLES_END: i128 = 1_000_000_000_000_000;

impl Screen {
    pub fn of(column: &Column) -> Self {
        let constraints: Vec<_> = column.rules.constraints.iter().map(|(_, constraint)| constraint).collect();
        let mut screen = Self {
            shortest: 1,
            longest: usize::MAX,
            passes_empty: column.rules.required.is_none(),
            glance: Glance::Never,
        };
        let mut others = Vec::new();
        for &constraint in &constraints {
            match constraint {
                // So many bytes hold at least, and at most, so many characters.
                Constraint::MinLength(length) => screen.shortest = length.saturating_mul(4).saturating_sub(3).max(1),
                Constraint::MaxLength(length) => screen.longest = *length,
                other => others.push(other),
            }
        }
        let lengths = match (&column.rules.value_type, others.as_slice()) {
            (ValueType::Boolean(None), _) => screen.words(column, BOOLEANS),
            (ValueType::Boolean(Some(words)), _) => screen.words(column, words.iter().map(String::as_str)),
            (_, [.., Constraint::OneOf(allowed)]) if (1..=WORD_SLOTS / 2).contains(&allowed.texts().count()) => {
                screen.words(column, allowed.texts())
            }
            (ValueType::String, []) => screen.with(Glance::Text, 1..=usize::MAX),
            (ValueType::String, [Constraint::Pattern(pattern)]) => {
                match pattern.fixed_ranges().and_then(|ranges| Some((shape(&ranges)?, ranges.len()))) {
                    Some((shape, length)) => screen.with(Glance::Shape(shape), length..=length),
                    None => screen.with(Glance::Pattern(Box::new(pattern.clone())), 1..=usize::MAX),
                }
            }
            (ValueType::Email, []) => screen.with(Glance::Email, 1..=WINDOW),
            (ValueType::Temporal(_, format), [])
                if let Some((ranges, starts)) = format.fixed_date()
                    && let Some(shape) = shape(&ranges) =>
            {
                screen.with(Glance::Date(shape, starts), ranges.len()..=ranges.len())
            }
            (ValueType::Integer | ValueType::Decimal, _) if let Some(number) = number(column, &others) => {
                screen.with(Glance::Number(number), 1..=15)
            }
            _ => return Self::default(),
        };
        (screen.shortest, screen.longest) = (screen.shortest.max(*lengths.start()), screen.longest.min(*lengths.end()));
        let passes =
            |text: &String| !text.is_empty() && screen.passes(&[text.as_bytes(), &[0; WINDOW]].concat(), text.len());
        if !column.missing.iter().any(passes) { screen } else { Self::default() }
    }

    fn with(&mut self, glance: Glance, lengths: RangeInclusive<usize>) -> RangeInclusive<usize> {
        self.glance = glance;
        lengths
    }

    /// Those of the candidates that the rules themselves pass.
    fn words<'a>(&mut self, column: &Column, candidates: impl IntoIterator<Item = &'a str>) -> RangeInclusive<usize> {
        let is_plain = |text: &&str| (1..16).contains(&text.len()) && text.trim_matches(|c| c <= ' ') == *text;
        let good = candidates
            .into_iter()
            .filter(is_plain)
            .filter(|text| column.rules.first_breach(text, None, &column.numbers).is_none());
        let words: Vec<_> = good.map(|text| word(&[text.as_bytes(), &[0; 16]].concat(), text.len())).collect();
        let used = |multiplier| words.iter().fold(0_u64, |used, word| used | 1 << slot(*word, multiplier)).count_ones();
        let multipliers = (1..64_u64).map(|seed| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1);
        let multiplier = multipliers.max_by_key(|&multiplier| used(multiplier)).unwrap_or(1);
        let mut slots = Box::new([0; WORD_SLOTS]);
        words.into_iter().for_each(|word| slots[slot(word, multiplier)] = word);
        self.shortest = 1;
        self.with(Glance::Words(slots, multiplier), 1..=15)
    }
}

fn shape(ranges: &[RangeInclusive<u8>]) -> Option<Box<Shape>> {
    let is_trimmed = *ranges.first()?.start() > b' ' && *ranges.last()?.start() > b' ';
    let at = |position: usize| ranges.get(position).cloned().unwrap_or(0..=u8::MAX);
    let lowest = u8x16::from_array(std::array::from_fn(|position| *at(position).start()));
    let range = u8x16::from_array(std::array::from_fn(|position| at(position).end() - at(position).start()));
    (is_trimmed && ranges.len() <= 16).then(|| Box::new(Shape { lowest, range }))
}

fn number(column: &Column, constraints: &[&Constraint]) -> Option<Box<Number>> {
    let is_integer = matches!(column.rules.value_type, ValueType::Integer);
    let (mut wholes, mut max_decimals) = ([0..WHOLES_END, 0..WHOLES_END], usize::MAX);
    // A fraction may follow any whole part but an integer's.
    let reach = i128::from(is_integer);
    for constraint in constraints {
        let (bound, side) = match constraint {
            Constraint::MaxDecimals(places) => {
                max_decimals = usize::from(*places);
                continue;
            }
            Constraint::Maximum(Value::Number(bound), _) => (*bound, 0),
            // For numbers with a minus, a minimum is a maximum of their digits.
            Constraint::Minimum(Value::Number(bound), _) => (bound.negated(), 1),
            _ => return None,
        };
        wholes[side].end = wholes[side].end.min(floor(bound) + reach);
        wholes[1 - side].start = wholes[1 - side].start.max(-floor(bound));
    }
    let as_digits = |Range { start, end }: Range<i128>| {
        let [start, end] =
            [start, end].map(|whole| digits(format!("{:016}", whole.clamp(0, WHOLES_END)).as_bytes(), 16));
        start..end
    };
    let point = if is_integer { 0xff } else { column.numbers.point() };
    (column.numbers.implied == 0).then(|| Box::new(Number { point, max_decimals, wholes: wholes.map(as_digits) }))
}

fn floor(number: Decimal) -> i128 {
    let (units, scale) = number.canonical();
    units.div_euclid(10_i128.pow(scale.into()))
}
