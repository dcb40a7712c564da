//! The order of record types, such as `(head item* tail)+`: a regular expression over types,
//! flattened to a table of states.

use std::collections::HashMap;
use std::fmt::Write;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

const MAX_DFA_BYTES: usize = 1 << 20;
const OPERATORS: [char; 6] = ['(', ')', '|', '?', '*', '+'];

#[derive(Clone, Debug)]
pub struct Sequence {
    /// As the profile writes it.
    pub source: String,
    /// The first state is the start.
    states: Vec<SequenceState>,
}

#[derive(Clone, Debug)]
struct SequenceState {
    /// For each record type, the state that it leads to, or `None` if it may not come next.
    next: Vec<Option<usize>>,
    may_end: bool,
}

impl Sequence {
    pub fn new(source: &str, types: &[&str]) -> Result<Self, String> {
        let config = dense::Config::new()
            .start_kind(StartKind::Anchored)
            .match_kind(MatchKind::All)
            .dfa_size_limit(Some(MAX_DFA_BYTES))
            .determinize_size_limit(Some(MAX_DFA_BYTES));
        let dfa = dense::Builder::new()
            .configure(config)
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .build(&as_regex(source, types)?)
            .map_err(|_| "the brackets and operators of this sequence don't fit together")?;
        let start = dfa.start_state(&start::Config::new().anchored(Anchored::Yes));
        let mut found = vec![start.map_err(|error| error.to_string())?];
        let mut numbers = HashMap::from([(found[0], 0)]);
        let mut states = Vec::new();
        while let Some(&state) = found.get(states.len()) {
            let next = (0..=u8::MAX).take(types.len()).map(|record_type| {
                let next = dfa.next_state(state, record_type);
                // The DFA reports a match one step late, in a state that leads nowhere.
                let leads_on = (0..=u8::MAX).any(|record_type| !dfa.is_dead_state(dfa.next_state(next, record_type)));
                leads_on.then(|| {
                    *numbers.entry(next).or_insert_with(|| {
                        found.push(next);
                        found.len() - 1
                    })
                })
            });
            states.push(SequenceState { next: next.collect(), may_end: dfa.is_match_state(dfa.next_eoi_state(state)) });
        }
        Ok(Self { source: source.to_owned(), states })
    }

    /// Advances `state`, and returns whether a record of this type may stand here. If it may not, the sequence
    /// resumes from a state that allows the type, so that one missing record gives one finding.
    #[inline]
    pub fn step(&self, state: &mut usize, record_type: usize) -> bool {
        let next = self.states[*state].next[record_type];
        *state = next.or_else(|| self.states.iter().find_map(|other| other.next[record_type])).unwrap_or(*state);
        next.is_some()
    }

    pub fn may_end(&self, state: usize) -> bool {
        self.states[state].may_end
    }

    /// Whether a record of `record_type` may come before the first record of the type `other`.
    pub fn may_precede(&self, record_type: usize, other: usize) -> bool {
        let mut reached = vec![false; self.states.len()];
        let mut pending = vec![0];
        while let Some(state) = pending.pop() {
            if !std::mem::replace(&mut reached[state], true) {
                let next = self.states[state].next.iter().enumerate();
                pending.extend(next.filter(|(taken, _)| *taken != other).filter_map(|(_, next)| *next));
            }
        }
        self.states.iter().zip(reached).any(|(state, is_reached)| is_reached && state.next[record_type].is_some())
    }

    /// The types that may come next.
    pub fn expected(&self, state: usize) -> impl Iterator<Item = usize> {
        self.states[state].next.iter().enumerate().filter_map(|(record_type, next)| next.map(|_| record_type))
    }
}

/// Each type becomes the byte of its index.
fn as_regex(source: &str, types: &[&str]) -> Result<String, String> {
    let mut regex = String::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let mut end = 1;
        if first == '?' && regex.ends_with('(') {
            return Err("a '?' must follow a record type or a ')'".into());
        } else if OPERATORS.contains(&first) {
            regex.push(first);
        } else {
            end = rest.find(|c: char| c.is_whitespace() || OPERATORS.contains(&c)).unwrap_or(rest.len());
            let name = &rest[..end];
            let record_type = types.iter().position(|known| *known == name);
            let _ = write!(regex, r"\x{:02x}", record_type.ok_or_else(|| format!("there is no record type '{name}'"))?);
        }
        rest = rest[end..].trim_start();
    }
    Ok(regex)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indexes of the records that are out of place, and whether the file may end.
    fn run(source: &str, records: &str) -> (Vec<usize>, bool) {
        let sequence = Sequence::new(source, &["h", "d", "t"]).unwrap();
        let mut state = 0;
        let record_types = records.chars().map(|c| "hdt".find(c).unwrap()).enumerate();
        let wrong = record_types
            .filter(|&(_, record_type)| !sequence.step(&mut state, record_type))
            .map(|(index, _)| index)
            .collect();
        (wrong, sequence.may_end(state))
    }

    #[test]
    fn one_missing_record_is_one_finding() {
        assert_eq!(run("(h d* t)+", "hddtht"), (vec![], true));
        assert_eq!(run("(h d* t)+", "hdd"), (vec![], false));
        assert_eq!(run("(h d* t)+", "ddt"), (vec![0], true));
        assert_eq!(run("(h d* t)+", "hdhdt"), (vec![2], true));
        assert_eq!(run("h? (d | t)", "hdd"), (vec![2], true));
    }
}
