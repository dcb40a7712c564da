//! Regular expressions as profiles mean them: `\d` and `\w` are ASCII, and matching takes
//! linear time.

use std::ops::RangeInclusive;

use regex::Regex;
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::{primitives::StateID, start};
use regex_automata::{Anchored, Input, MatchKind, hybrid};

/// A larger DFA takes longer to build than it saves.
const MAX_DFA_BYTES: usize = 128 << 10;

/// A value up to this length is searched without a limit. In a longer value, the search may read each byte
/// [`MAX_READS_PER_BYTE`] times on average.
const ALWAYS_SEARCHED_BYTES: usize = 1024;
const MAX_READS_PER_BYTE: usize = 32;

/// A pattern that must match the whole value.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub source: String,
    matcher: Matcher,
}

#[derive(Clone, Debug)]
enum Matcher {
    /// A DFA and its start state. Values are short, so stepping through the DFA is faster than setting up a
    /// general search.
    Dfa(Box<dense::DFA<Vec<u32>>>, StateID),
    General(Regex),
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        let pattern = ascii_classes(source);
        let matcher = match dfa(&pattern) {
            Some(dfa) => dfa,
            None => {
                // The pattern is compiled alone first, because inside our group `a)(b` would be valid.
                compile(&pattern)?;
                Matcher::General(compile(&format!(r"\A(?:{pattern})\z"))?)
            }
        };
        Ok(Self { source: source.to_owned(), matcher })
    }

    /// A pattern that need only match the start of a value.
    pub fn starting_with(source: &str) -> Result<Self, String> {
        compile(&ascii_classes(source))?;
        Ok(Self { source: source.to_owned(), ..Self::new(&format!("(?:{source})(?s:.*)"))? })
    }

    #[inline]
    pub fn matches(&self, text: &str) -> bool {
        self.matches_bytes(text.as_bytes())
    }

    #[inline]
    pub fn matches_bytes(&self, text: &[u8]) -> bool {
        match &self.matcher {
            Matcher::Dfa(dfa, start) => {
                let end = text.iter().fold(*start, |state, &byte| dfa.next_state(state, byte));
                dfa.is_match_state(dfa.next_eoi_state(end))
            }
            Matcher::General(regex) => str::from_utf8(text).is_ok_and(|text| regex.is_match(text)),
        }
    }

    /// Whether `byte` is certainly in no value that matches.
    pub fn excludes(&self, byte: u8) -> bool {
        let Matcher::Dfa(dfa, start) = &self.matcher else { return false };
        // A match is reported one step late, so a byte that only ends a match leads to a state with no way on.
        let steps = |state| {
            dfa.byte_classes()
                .representatives(..)
                .filter_map(|unit| unit.as_u8())
                .map(move |byte| dfa.next_state(state, byte))
        };
        let is_live =
            |state| dfa.is_match_state(dfa.next_eoi_state(state)) || steps(state).any(|next| !dfa.is_dead_state(next));
        let mut states = indexmap::IndexSet::from([*start]);
        let mut visited = 0;
        while let Some(&state) = states.get_index(visited) {
            if visited > 100 || is_live(dfa.next_state(state, byte)) {
                return false;
            }
            states.extend(steps(state));
            visited += 1;
        }
        true
    }

    /// For a pattern such as `[A-Z]{3}-\d{4}`: the one range of bytes at each of its positions.
    pub fn fixed_ranges(&self) -> Option<Vec<RangeInclusive<u8>>> {
        let Matcher::Dfa(dfa, start) = &self.matcher else { return None };
        let (mut state, mut ranges) = (*start, Vec::new());
        while !dfa.is_match_state(dfa.next_eoi_state(state)) && ranges.len() < 64 {
            let mut live = (0..=u8::MAX).filter(|&byte| !dfa.is_dead_state(dfa.next_state(state, byte)));
            let first = live.next()?;
            let range = first..=live.next_back().unwrap_or(first);
            let next = dfa.next_state(state, first);
            if !range.clone().all(|byte| dfa.next_state(state, byte) == next) {
                return None;
            }
            ranges.push(range);
            state = next;
        }
        // The DFA reports a match one step late, so it takes two steps to see whether a longer match exists.
        let can_continue = |byte| {
            let next = dfa.next_state(state, byte);
            (0..=u8::MAX).any(|then| !dfa.is_dead_state(dfa.next_state(next, then)))
        };
        let mut bytes = dfa.byte_classes().representatives(..).filter_map(|unit| unit.as_u8());
        (!bytes.any(can_continue) && ranges.len() < 64).then_some(ranges)
    }
}

fn dfa(pattern: &str) -> Option<Matcher> {
    let config = dense::Config::new()
        .start_kind(StartKind::Anchored)
        .match_kind(MatchKind::All)
        .accelerate(false)
        .dfa_size_limit(Some(MAX_DFA_BYTES))
        .determinize_size_limit(Some(MAX_DFA_BYTES));
    let small = regex_automata::nfa::thompson::Config::new().nfa_size_limit(Some(MAX_DFA_BYTES));
    let dfa = dense::Builder::new().configure(config).thompson(small).build(pattern).ok()?;
    let start = dfa.start_state(&start::Config::new().anchored(Anchored::Yes)).ok()?;
    Some(Matcher::Dfa(Box::new(dfa), start))
}

/// A pattern that may match anywhere, and any number of times.
#[derive(Clone, Debug)]
pub struct SearchPattern {
    pub regex: Regex,
    /// The same pattern as an automaton that we can step through, to count what a search reads.
    automaton: Option<hybrid::dfa::DFA>,
}

impl SearchPattern {
    pub fn new(source: &str) -> Result<Self, String> {
        let pattern = ascii_classes(source);
        let config = hybrid::dfa::Config::new().unicode_word_boundary(true).skip_cache_capacity_check(true);
        let automaton = hybrid::dfa::Builder::new().configure(config).build(&pattern).ok();
        Ok(Self { regex: compile(&pattern)?, automaton })
    }

    /// One search takes linear time, but finding all matches can take quadratic time: on a run of
    /// capitals, `.*[^A-Z]|[A-Z]` reads to the end before it settles for each single letter.
    pub fn is_too_slow_on(&self, text: &str) -> bool {
        if text.len() <= ALWAYS_SEARCHED_BYTES {
            return false;
        }
        let mut budget = ALWAYS_SEARCHED_BYTES.pow(2) / 2 + MAX_READS_PER_BYTE * text.len();
        let mut stepper = self.automaton.as_ref().map(|automaton| (automaton, automaton.create_cache()));
        let mut start = 0;
        for found in self.regex.find_iter(text) {
            let read = stepper.as_mut().and_then(|(automaton, cache)| bytes_read(automaton, cache, text, start));
            match budget.checked_sub(read.unwrap_or(text.len() - start)) {
                Some(left) => (budget, start) = (left, found.end()),
                None => return true,
            }
        }
        false
    }
}

/// How far a search from `start` reads until no longer match is possible. `None` if that is unknown.
fn bytes_read(automaton: &hybrid::dfa::DFA, cache: &mut hybrid::dfa::Cache, text: &str, start: usize) -> Option<usize> {
    let mut state = automaton.start_state_forward(cache, &Input::new(text).range(start..)).ok()?;
    for (read, &byte) in text.as_bytes()[start..].iter().enumerate() {
        state = automaton.next_state(cache, state, byte).ok().filter(|state| !state.is_quit())?;
        if state.is_dead() {
            return Some(read);
        }
    }
    None
}

fn compile(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| {
        // Only the last line is kept, because the others show the pattern as we rewrote it.
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default();
        format!("this is no valid pattern: {}", cause.trim_start_matches("error: "))
    })
}

/// Rewrites `\d`, `\w` and `\b` to their ASCII meanings. Classes can be nested, so the same replacement works
/// inside brackets.
fn ascii_classes(source: &str) -> String {
    let (mut pattern, mut chars) = (String::new(), source.chars());
    while let Some(c) = chars.next() {
        match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some('d')) => pattern.push_str("[0-9]"),
            (_, Some('D')) => pattern.push_str("[^0-9]"),
            (_, Some('w')) => pattern.push_str("[0-9A-Za-z_]"),
            (_, Some('W')) => pattern.push_str("[^0-9A-Za-z_]"),
            (_, Some('b')) => pattern.push_str(r"(?-u:\b)"),
            (_, Some('B')) => pattern.push_str(r"(?-u:\B)"),
            (c, escaped) => pattern.extend([c].into_iter().chain(escaped)),
        }
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_matchers_take_whole_values() {
        for (source, text, expected) in [
            ("a|ab", "ab", true),
            ("^D$", "D\n", false),
            (r"\d+", "12x", false),
            (r"\d+", "١٢", false),
            (r"[\w-]{3}", "a-é", false),
            (r"\\d.", r"\dé", true),
            ("a*?", "aaa", true),
            (r"\p{L}{1,60}", "Größe", true),
        ] {
            let general = compile(&format!(r"\A(?:{})\z", ascii_classes(source))).unwrap();
            assert_eq!(Pattern::new(source).unwrap().matches(text), expected, "{source}");
            assert_eq!(general.is_match(text), expected, "{source}");
        }
        assert!(Pattern::new("a)(b").is_err());
    }

    #[test]
    fn a_pattern_excludes_only_bytes_that_it_never_matches() {
        let excludes_comma = |source| Pattern::new(source).unwrap().excludes(b',');
        assert_eq!([r"[A-Z]{3}-\d+", "a|b*", "[^,]+"].map(excludes_comma), [true; 3]);
        assert_eq!([",", "a,?", ",*b", "a{3}.", r"\d+(,\d{3})*", "[+-.]"].map(excludes_comma), [false; 6]);
    }
}
