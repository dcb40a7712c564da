//! Breaches of rules as checking collects them. Counting one is an addition; its message is
//! made only if a report will list it, so bad rows cost about as much as good ones.

use std::borrow::Cow;

use crate::report::Failure;

/// A rule's place in its [`RuleBook`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
    pub keyword: Cow<'static, str>,
    pub column: Option<String>,
}

/// Every rule of a profile.
#[derive(Clone, Debug, Default)]
pub struct RuleBook {
    pub rules: Vec<Rule>,
}

impl RuleBook {
    pub fn add(
        &mut self,
        schema_path: String,
        keyword: impl Into<Cow<'static, str>>,
        column: Option<&str>,
        warning: bool,
    ) -> RuleId {
        let id = RuleId { index: self.rules.len() as u32, warning };
        self.rules.push(Rule { id, schema_path, keyword: keyword.into(), column: column.map(String::from) });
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
#[derive(Clone, Debug, Default)]
pub struct Detail {
    pub message: String,
    pub hint: Option<String>,
    /// In JSON, the pointer from the record to the value.
    pub pointer: String,
}

impl Detail {
    pub fn hinted(message: String, hint: Option<String>) -> Self {
        Self { message, hint, ..Self::default() }
    }
}

impl From<String> for Detail {
    fn from(message: String) -> Self {
        Self { message, ..Self::default() }
    }
}

/// Where a record stands in its file.
#[derive(Clone, Copy, Debug, Default)]
pub struct FilePlace {
    /// From 0.
    pub record: u64,
    /// From 1.
    pub line: u64,
}

/// A record's index in its batch, and its line in its chunk. Both count from 0.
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

/// How many more findings and warnings are worth a message.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub findings: usize,
    pub warnings: usize,
}

/// The first faults in file order, within a budget. They may be added in any order of records.
#[derive(Debug, Default)]
pub struct FaultList {
    faults: Vec<Fault>,
    budget: usize,
    /// Faults on this record and later ones are not kept, because earlier faults use up the budget.
    cutoff: u32,
}

impl FaultList {
    fn reset(&mut self, budget: usize) {
        self.faults.clear();
        (self.budget, self.cutoff) = (budget, if budget == 0 { 0 } else { u32::MAX });
    }

    fn push(&mut self, fault: Fault) {
        self.faults.push(fault);
        if self.faults.len() / 2 >= self.budget {
            self.cutoff = self.sorted().last().map_or(0, |last| last.place.record);
        }
    }

    /// The faults sorted by record, and within a record in the order in which they were added.
    pub fn sorted(&mut self) -> &[Fault] {
        self.faults.sort_by_key(|fault| fault.place.record);
        self.faults.truncate(self.budget);
        &self.faults
    }
}

/// The faults of one batch.
#[derive(Debug, Default)]
pub struct Faults {
    /// The number of faults for each rule, by the rule's index.
    pub counts: Vec<u64>,
    pub findings: FaultList,
    pub warnings: FaultList,
    /// The first value that was past a limit, which ends the file's check.
    pub past_limit: Option<(Place, Failure)>,
    /// For each record, whether it has a finding. An output leaves these rows out.
    is_invalid: Vec<bool>,
    invalid_records: u64,
}

impl Faults {
    pub fn reset(&mut self, budget: Budget) {
        self.counts.clear();
        self.is_invalid.clear();
        self.findings.reset(budget.findings);
        self.warnings.reset(budget.warnings);
        (self.past_limit, self.invalid_records) = (None, 0);
    }

    #[inline(always)]
    pub fn is_invalid(&self, place: Place) -> bool {
        self.is_invalid.get(place.record as usize) == Some(&true)
    }

    pub fn invalid_records(&self) -> u64 {
        self.invalid_records
    }

    /// `detail` is called only if the report may list the fault.
    #[cold]
    pub fn add<D: Into<Detail>>(&mut self, place: Place, rule: RuleId, detail: impl FnOnce() -> D) {
        self.count(place, rule);
        let list = if rule.warning { &mut self.warnings } else { &mut self.findings };
        if place.record < list.cutoff {
            list.push(Fault { place, rule, detail: detail().into() });
        }
    }

    fn count(&mut self, place: Place, rule: RuleId) {
        fn slot<T: Default + Clone>(items: &mut Vec<T>, index: u32) -> &mut T {
            if items.len() <= index as usize {
                items.resize((index as usize + 1).next_power_of_two(), T::default());
            }
            &mut items[index as usize]
        }
        *slot(&mut self.counts, rule.index) += 1;
        if !rule.warning && !std::mem::replace(slot(&mut self.is_invalid, place.record), true) {
            self.invalid_records += 1;
        }
    }

    pub fn stop_at(&mut self, place: Place, failure: Failure) {
        if !self.has_stopped_by(place) {
            self.past_limit = Some((place, failure));
        }
    }

    #[inline]
    pub fn has_stopped_by(&self, place: Place) -> bool {
        self.past_limit.as_ref().is_some_and(|(stop, _)| stop.record <= place.record)
    }
}
