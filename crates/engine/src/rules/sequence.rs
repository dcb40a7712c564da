//! The order of record types, such as `(head item* tail)+`: a regular expression over types,
//! flattened to a table of states.

use std::collections::HashMap;
use std::fmt::Write;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

const MAX_TABLE_BYTES: usize = 1 << 20;
const OPERATORS: [char; 6] = ['(', ')', '|', '?', '*', '+'];

#[derive(Clone, Debug)]
pub struct Sequence {
    /// The first is the start.
    states: Vec<Node>,
}

#[derive(Clone, Debug)]
struct Node {
    /// For each record type.
    next: Vec<Option<usize>>,
    may_end: bool,
}

impl Sequence {
    pub fn new(source: &str, types: &[&str]) -> Result<Self, String> {
        let config = dense::Config::new()
            .start_kind(StartKind::Anchored)
            .match_kind(MatchKind::All)
            .dfa_size_limit(Some(MAX_TABLE_BYTES))
            .determinize_size_limit(Some(MAX_TABLE_BYTES));
        let table = dense::Builder::new()
            .configure(config)
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .build(&as_regex(source, types)?)
            .map_err(|_| "the brackets and operators of this sequence don't fit together")?;
        let start = table.start_state(&start::Config::new().anchored(Anchored::Yes));
        let mut found = vec![start.map_err(|error| error.to_string())?];
        let mut numbers = HashMap::from([(found[0], 0)]);
        let mut states = Vec::new();
        while let Some(&state) = found.get(states.len()) {
            let next = (0..=u8::MAX).take(types.len()).map(|kind| {
                let next = table.next_state(state, kind);
                // The table reports a match one step late, in a state that leads nowhere.
                let leads_on = (0..=u8::MAX).any(|kind| !table.is_dead_state(table.next_state(next, kind)));
                leads_on.then(|| {
                    *numbers.entry(next).or_insert_with(|| {
                        found.push(next);
                        found.len() - 1
                    })
                })
            });
            states.push(Node { next: next.collect(), may_end: table.is_match_state(table.next_eoi_state(state)) });
        }
        Ok(Self { states })
    }

    /// Moves on, and returns whether a record of this type may stand here. If it may not, reading
    /// goes on from where it could, so that one missing record is one finding.
    #[inline]
    pub fn step(&self, state: &mut usize, kind: usize) -> bool {
        let next = self.states[*state].next[kind];
        *state = next.or_else(|| self.states.iter().find_map(|other| other.next[kind])).unwrap_or(*state);
        next.is_some()
    }

    pub fn may_end(&self, state: usize) -> bool {
        self.states[state].may_end
    }

    /// Whether a record of the type `kind` may come before the first of the type `other`.
    pub fn may_precede(&self, kind: usize, other: usize) -> bool {
        let (mut reached, mut open) = (vec![false; self.states.len()], vec![0]);
        while let Some(state) = open.pop() {
            if !std::mem::replace(&mut reached[state], true) {
                let next = self.states[state].next.iter().enumerate();
                open.extend(next.filter(|(taken, _)| *taken != other).filter_map(|(_, next)| *next));
            }
        }
        self.states.iter().zip(reached).any(|(state, is_reached)| is_reached && state.next[kind].is_some())
    }

    /// The types that may come next.
    pub fn expected(&self, state: usize) -> impl Iterator<Item = usize> {
        self.states[state].next.iter().enumerate().filter_map(|(kind, next)| next.map(|_| kind))
    }
}

/// Each type becomes the byte of its index.
fn as_regex(source: &str, types: &[&str]) -> Result<String, String> {
    let (mut regex, mut rest) = (String::new(), source.trim_start());
    while let Some(first) = rest.chars().next() {
        let mut end = 1;
        if first == '?' && regex.ends_with('(') {
            return Err("a '?' must follow a record type or a ')'".into());
        } else if OPERATORS.contains(&first) {
            regex.push(first);
        } else {
            end = rest.find(|c: char| c.is_whitespace() || OPERATORS.contains(&c)).unwrap_or(rest.len());
            let name = &rest[..end];
            let kind = types.iter().position(|known| *known == name);
            let _ = write!(regex, r"\x{:02x}", kind.ok_or_else(|| format!("there is no record type '{name}'"))?);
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
        let kinds = records.chars().map(|c| "hdt".find(c).unwrap()).enumerate();
        let wrong = kinds.filter(|&(_, kind)| !sequence.step(&mut state, kind)).map(|(index, _)| index).collect();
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
