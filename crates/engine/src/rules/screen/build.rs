//! Chooses a column's screen from its rules. If no fast check covers all the rules, the screen passes nothing.

use std::ops::{Range, RangeInclusive};

use wide::u8x16;

use super::{ByteRanges, FastCheck, NumberBounds, Screen, WINDOW, WORD_SLOTS, pack_digits, pack_word, slot};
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
            check: FastCheck::Never,
        };
        let mut others = Vec::new();
        for &constraint in &constraints {
            match constraint {
                // A character takes one to four bytes, so these lengths in bytes guarantee the lengths in characters.
                Constraint::MinLength(length) => screen.shortest = length.saturating_mul(4).saturating_sub(3).max(1),
                Constraint::MaxLength(length) => screen.longest = *length,
                other => others.push(other),
            }
        }
        let lengths = match (&column.rules.value_type, others.as_slice()) {
            (ValueType::Boolean(None), _) => screen.set_words(column, BOOLEANS),
            (ValueType::Boolean(Some(words)), _) => screen.set_words(column, words.iter().map(String::as_str)),
            (_, [.., Constraint::OneOf(allowed)]) if (1..=WORD_SLOTS / 2).contains(&allowed.texts().count()) => {
                screen.set_words(column, allowed.texts())
            }
            (ValueType::String, []) => screen.set_check(FastCheck::Text, 1..=usize::MAX),
            (ValueType::String, [Constraint::Pattern(pattern)]) => {
                match pattern.fixed_ranges().and_then(|ranges| Some((shape(&ranges)?, ranges.len()))) {
                    Some((shape, length)) => screen.set_check(FastCheck::Shape(shape), length..=length),
                    None => screen.set_check(FastCheck::Pattern(Box::new(pattern.clone())), 1..=usize::MAX),
                }
            }
            (ValueType::Email, []) => screen.set_check(FastCheck::Email, 1..=WINDOW),
            (ValueType::Temporal(_, format), [])
                if let Some(date) = &format.fixed
                    && let Some(shape) = shape(&date.ranges) =>
            {
                screen.set_check(FastCheck::Date(shape, date.starts), date.ranges.len()..=date.ranges.len())
            }
            (ValueType::Integer | ValueType::Decimal, _) if let Some(number) = number(column, &others) => {
                screen.set_check(FastCheck::Number(number), 1..=15)
            }
            _ => return Self::default(),
        };
        screen.shortest = screen.shortest.max(*lengths.start());
        screen.longest = screen.longest.min(*lengths.end());
        let passes =
            |text: &String| !text.is_empty() && screen.passes(&[text.as_bytes(), &[0; WINDOW]].concat(), text.len());
        // A missing value must be emptied, so the screen may not let one through as it is.
        if column.missing.iter().any(passes) { Self::default() } else { screen }
    }

    fn set_check(&mut self, check: FastCheck, lengths: RangeInclusive<usize>) -> RangeInclusive<usize> {
        self.check = check;
        lengths
    }

    /// Makes the screen pass those `candidates` that the column's rules pass. Returns the lengths that the
    /// check can handle.
    fn set_words<'a>(
        &mut self,
        column: &Column,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> RangeInclusive<usize> {
        let is_plain = |text: &&str| (1..16).contains(&text.len()) && text.trim_matches(|c| c <= ' ') == *text;
        let good = candidates
            .into_iter()
            .filter(is_plain)
            .filter(|text| column.rules.first_breach(text, None, &column.numbers).is_none());
        let words: Vec<_> = good.map(|text| pack_word(&[text.as_bytes(), &[0; 16]].concat(), text.len())).collect();
        let slots_used = |multiplier| {
            words.iter().fold(0_u64, |slots_used, word| slots_used | 1 << slot(*word, multiplier)).count_ones()
        };
        let multipliers = (1..64_u64).map(|seed| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1);
        let multiplier = multipliers.max_by_key(|&multiplier| slots_used(multiplier)).unwrap_or(1);
        let mut slots = Box::new([0; WORD_SLOTS]);
        words.into_iter().for_each(|word| slots[slot(word, multiplier)] = word);
        self.shortest = 1;
        self.set_check(FastCheck::Words(slots, multiplier), 1..=15)
    }
}

fn shape(ranges: &[RangeInclusive<u8>]) -> Option<Box<ByteRanges>> {
    let is_trimmed = *ranges.first()?.start() > b' ' && *ranges.last()?.start() > b' ';
    let at = |position: usize| ranges.get(position).cloned().unwrap_or(0..=u8::MAX);
    let lowest = u8x16::from_array(std::array::from_fn(|position| *at(position).start()));
    let range = u8x16::from_array(std::array::from_fn(|position| at(position).end() - at(position).start()));
    (is_trimmed && ranges.len() <= 16).then(|| Box::new(ByteRanges { lowest, range }))
}

fn number(column: &Column, constraints: &[&Constraint]) -> Option<Box<NumberBounds>> {
    let is_integer = matches!(column.rules.value_type, ValueType::Integer);
    let mut wholes = [0..WHOLES_END, 0..WHOLES_END];
    let mut max_decimals = usize::MAX;
    // A decimal whose whole part equals the bound's may still exceed it by its fraction, so only an integer may
    // reach the bound.
    let inclusive_end = i128::from(is_integer);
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
        wholes[side].end = wholes[side].end.min(floor(bound) + inclusive_end);
        wholes[1 - side].start = wholes[1 - side].start.max(-floor(bound));
    }
    let as_digits = |Range { start, end }: Range<i128>| {
        let [start, end] =
            [start, end].map(|whole| pack_digits(format!("{:016}", whole.clamp(0, WHOLES_END)).as_bytes(), 16));
        start..end
    };
    let point = if is_integer { 0xff } else { column.numbers.point() };
    (column.numbers.implied == 0).then(|| Box::new(NumberBounds { point, max_decimals, wholes: wholes.map(as_digits) }))
}

fn floor(number: Decimal) -> i128 {
    let (units, scale) = number.canonical();
    units.div_euclid(10_i128.pow(scale.into()))
}
