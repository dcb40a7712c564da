//! Breaches of rules as checking collects them. Counting one is an addition; its message is
//! made only if a report will list it, so bad rows cost about as much as good ones.

use super::masking::Masking;
use crate::report::Failure;

/// A rule's place in its [`RuleBook`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RuleId {
    pub index: u32,
    /// A breach is reported without failing the record.
    pub warning: bool,
}

/// How findings name a rule.
#[derive(Clone, Debug)]
pub struct Rule {
    pub id: RuleId,
    pub schema_path: String,
    pub keyword: &'static str,
    pub column: Option<String>,
}

/// Every rule of a profile.
#[derive(Clone, Debug, Default)]
pub struct RuleBook {
    pub rules: Vec<Rule>,
}

impl RuleBook {
    pub fn add(&mut self, schema_path: String, keyword: &'static str, column: Option<&str>, warning: bool) -> RuleId {
        let id = RuleId { index: self.rules.len() as u32, warning };
        self.rules.push(Rule { id, schema_path, keyword, column: column.map(String::from) });
        id
    }

    /// A rule that stands under the top-level key `keyword`.
    pub fn add_top(&mut self, keyword: &'static str) -> RuleId {
        self.add(format!("/{keyword}"), keyword, None, false)
    }

    pub fn get(&self, id: RuleId) -> &Rule {
        &self.rules[id.index as usize]
    }
}

/// What is wrong, and perhaps why. A report gives each hint once.
#[derive(Clone, Debug)]
pub struct Detail {
    pub message: String,
    pub hint: Option<String>,
}

impl Detail {
    pub fn hinted(message: String, hint: Option<String>) -> Self {
        Self { message, hint }
    }
}

impl From<String> for Detail {
    fn from(message: String) -> Self {
        Self { message, hint: None }
    }
}

/// Where a record stands in its chunk. Both count from 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub record: u32,
    pub line: u32,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub place: Place,
    pub rule: RuleId,
    pub detail: Detail,
}

/// The faults of one chunk.
#[derive(Debug, Default)]
pub struct Faults {
    /// For each rule, by its index.
    pub counts: Vec<u64>,
    pub kept: Vec<Fault>,
    /// For the current record.
    pub masking: Masking,
    /// Set where a value of the current record is past a limit, which ends the file's check.
    pub failure: Option<Failure>,
    /// How many more findings, and warnings, are worth a message.
    room: [usize; 2],
    place: Place,
    failed: bool,
}

impl Faults {
    pub fn reset(&mut self, book: &RuleBook, room: [usize; 2]) {
        self.counts.clear();
        self.counts.resize(book.rules.len(), 0);
        self.kept.clear();
        self.room = room;
    }

    /// Turns to the next record.
    #[inline]
    pub fn begin(&mut self, place: Place) {
        self.place = place;
        self.failed = false;
    }

    /// Whether the current record has a finding.
    #[inline]
    pub fn failed(&self) -> bool {
        self.failed
    }

    #[cold]
    pub fn add<D: Into<Detail>>(&mut self, rule: RuleId, detail: impl FnOnce() -> D) {
        self.counts[rule.index as usize] += 1;
        self.failed |= !rule.warning;
        let room = &mut self.room[usize::from(rule.warning)];
        if *room > 0 {
            *room -= 1;
            self.kept.push(Fault { place: self.place, rule, detail: detail().into() });
        }
    }
}
