//! References between the members of a set. Keys are compared by their hashes, as for `uniqueBy`.

use parking_lot::Mutex;

use super::batch::{Grid, Texts};
use super::column::Column;
use super::fault::Faults;
use super::unique::{SeenKeys, UniqueKey};

/// Columns whose values must be among those of a [`Target`].
#[derive(Clone, Debug)]
pub struct Reference {
    pub key: UniqueKey,
    /// Its index among the set's references.
    pub index: usize,
    /// How messages name what it refers to.
    pub target_name: String,
}

/// Columns that a reference refers to.
#[derive(Clone, Debug)]
pub struct Target {
    pub key: UniqueKey,
    pub reference: usize,
}

/// The keys that one reference may refer to.
pub enum TargetKeys {
    /// They have not been read, or cannot be.
    Unknown,
    Collecting(Mutex<SeenKeys>),
    Complete(SeenKeys),
}

impl Reference {
    pub fn check(&self, all: &[TargetKeys], columns: &[Column], grid: &Grid, texts: Texts<'_>, faults: &mut Faults) {
        let Some(TargetKeys::Complete(keys)) = all.get(self.index) else { return };
        let mut scratch = Vec::new();
        for row in grid.rows(texts) {
            if self.key.hash(columns, row, 0, &mut scratch).is_some_and(|hash| !keys.contains(hash)) {
                let message = || format!("{} is no {}", self.key.shown_values(columns, row), self.target_name);
                faults.add(row.place(), self.key.rule, message);
            }
        }
    }
}

impl Target {
    pub fn collect(&self, all: &[TargetKeys], columns: &[Column], grid: &Grid, texts: Texts<'_>) {
        let Some(TargetKeys::Collecting(keys)) = all.get(self.reference) else { return };
        let mut scratch = Vec::new();
        let hashes: Vec<_> = grid.rows(texts).map(|row| self.key.hash(columns, row, 0, &mut scratch)).collect();
        keys.lock().insert_all(&hashes, |_| Some(1), &mut Vec::new());
    }
}
