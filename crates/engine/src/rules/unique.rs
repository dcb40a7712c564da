//! `uniqueBy`: keys are hashed on any thread and remembered in file order.
//!
//! A key is kept as 88 bits of its hash beside its line, in 16 bytes. Among a billion keys, the
//! chance that any two are mistaken for each other is about one in a billion.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::batch::{CellState, Row};
use super::column::Column;
use super::fault::RuleId;
use super::value::ValueType;
use crate::report::escape::cut;

const LINE_BITS: u32 = 40;
const SHARDS: usize = 48;

#[derive(Clone, Debug)]
pub struct UniqueKey {
    pub rule: RuleId,
    pub columns: Vec<usize>,
}

impl UniqueKey {
    /// `None` if a part is unreadable or all are empty. `bytes` is scratch space.
    #[inline]
    pub fn hash(&self, columns: &[Column], row: Row<'_>, bytes: &mut Vec<u8>) -> Option<u128> {
        // The usual key is a single text, which is hashed without a copy.
        if let [column] = self.columns[..]
            && matches!(columns[column].rules.value_type, ValueType::String)
        {
            let text = Some(row.text(column))
                .filter(|text| !text.is_empty() && row.cell(column).state != CellState::Unreadable)?;
            return Some(xxh3_128_with_seed(text.as_bytes(), self.rule.index.into()));
        }
        bytes.clear();
        for &column in &self.columns {
            if row.cell(column).state == CellState::Unreadable {
                return None;
            }
            match columns[column].value(row, column).and_then(|value| value.canonical()) {
                Some((units, scale)) => {
                    bytes.push(scale);
                    bytes.extend(units.to_le_bytes());
                }
                None => bytes.extend(row.text(column).as_bytes()),
            }
            // No text or scale holds this byte, so parts cannot run into each other.
            bytes.push(0xff);
        }
        self.columns
            .iter()
            .any(|&column| !row.text(column).is_empty())
            .then(|| xxh3_128_with_seed(bytes, self.rule.index.into()))
    }

    /// The message for a row whose key stood on `first_line` before.
    pub fn explain(&self, columns: &[Column], row: Row<'_>, first_line: u64) -> String {
        let names: Vec<_> = self.columns.iter().map(|&index| columns[index].name.as_str()).collect();
        let value =
            |&index: &usize| if columns[index].is_masked(row, index) { "***".into() } else { cut(row.text(index)) };
        let values: Vec<_> = self.columns.iter().map(value).collect();
        format!("{} '{}' is repeated from line {first_line}", names.join(", "), values.join("', '"))
    }
}

/// The keys seen so far.
#[derive(Debug)]
pub struct SeenKeys {
    shards: [HashTable<u128>; SHARDS],
}

impl Default for SeenKeys {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| HashTable::new()) }
    }
}

impl SeenKeys {
    #[inline]
    fn shard(hash: u128) -> usize {
        // Squaring makes the largest shard twice as full as the smallest. So they double one
        // after another, and memory grows evenly instead of in leaps.
        let spread = usize::from(hash as u16) + (1 << 16);
        ((spread * spread) >> 28) - 16
    }

    /// Fills `repeats` with the index of each key that was seen before, and the line of its first use. A key
    /// for which `line` returns `None` is looked up but not remembered.
    ///
    /// A loop that does nothing else lets the processor wait for many cache misses at once.
    pub fn insert_all(
        &mut self,
        keys: &[Option<u128>],
        line: impl Fn(usize) -> Option<u64>,
        repeats: &mut Vec<(usize, u64)>,
    ) {
        repeats.clear();
        repeats.extend(
            keys.iter().enumerate().filter_map(|(index, hash)| Some((index, self.insert((*hash)?, line(index))?))),
        );
    }

    #[inline(always)]
    fn insert(&mut self, hash: u128, line: Option<u64>) -> Option<u64> {
        let shard = &mut self.shards[Self::shard(hash)];
        let table_hash = |entry: &u128| (entry >> 64) as u64;
        let key = hash >> LINE_BITS;
        let line_mask = (1 << LINE_BITS) - 1;
        match shard.entry(table_hash(&hash), |entry| entry >> LINE_BITS == key, table_hash) {
            Entry::Occupied(first) => Some(*first.get() as u64 & line_mask),
            Entry::Vacant(slot) => {
                slot.insert(key << LINE_BITS | u128::from(line? & line_mask));
                None
            }
        }
    }
}
