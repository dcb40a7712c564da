//! `uniqueBy`: keys are hashed on any thread and remembered in file order.
//!
//! A key is kept as 88 bits of its hash beside its line, in 16 bytes. Among a billion keys, the
//! chance that any two are mistaken for each other is about one in a billion.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::batch::{CellState, Row};
use super::column::Column;
use super::fault::RuleId;
use super::value::ValueType;
use crate::report::escape::cut;

const LINE_BITS: u32 = 40;
const LINE_MASK: u128 = (1 << LINE_BITS) - 1;

/// It is not zero, because pages of zeros that are read before they are written cost two page faults.
const FREE: u128 = u128::MAX;
const SHARDS: usize = 48;

/// For how many keys the memory is fetched at once.
const LOOKAHEAD: usize = 32;

#[derive(Clone, Debug)]
pub struct UniqueKey {
    pub rule: RuleId,
    pub columns: Vec<usize>,
}

impl UniqueKey {
    /// `None` if a part is unreadable or all are empty. Keys with different `seed`s never match.
    /// `bytes` is scratch space.
    #[inline]
    pub fn hash(&self, columns: &[Column], row: Row<'_>, seed: u64, bytes: &mut Vec<u8>) -> Option<u128> {
        // The usual key is a single text, which is hashed without a copy.
        if let [column] = self.columns[..]
            && columns[column].rules.value_type.compares_with(&ValueType::String)
        {
            let text = Some(row.text(column))
                .filter(|text| !text.is_empty() && row.cell(column).state() != CellState::Unreadable)?;
            return Some(xxh3_128_with_seed(text.as_bytes(), seed));
        }
        bytes.clear();
        for &column in &self.columns {
            if row.cell(column).state() == CellState::Unreadable {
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
        self.columns.iter().any(|&column| !row.text(column).is_empty()).then(|| xxh3_128_with_seed(bytes, seed))
    }

    /// The message for a row whose key stood on `first_line` before.
    pub fn explain(&self, columns: &[Column], row: Row<'_>, first_line: u64) -> String {
        let names: Vec<_> = self.columns.iter().map(|&index| columns[index].name.as_str()).collect();
        format!("{} {} is repeated from line {first_line}", names.join(", "), self.shown_values(columns, row))
    }

    pub fn shown_values(&self, columns: &[Column], row: Row<'_>) -> String {
        let value =
            |&index: &usize| if columns[index].is_masked(row, index) { "***".into() } else { cut(row.text(index)) };
        let values: Vec<_> = self.columns.iter().map(value).collect();
        format!("'{}'", values.join("', '"))
    }
}

/// The keys seen so far.
#[derive(Debug)]
pub struct SeenKeys {
    shards: [Shard; SHARDS],
}

impl Default for SeenKeys {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| Shard::default()) }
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

    pub fn contains(&self, hash: u128) -> bool {
        let shard = &self.shards[Self::shard(hash)];
        shard.used > 0 && shard.slots[shard.find(hash)] != FREE
    }

    /// Fills `repeats` with the index of each key that was seen before, and the line of its first use. A key
    /// for which `line` returns `None` is looked up but not remembered.
    pub fn insert_all(
        &mut self,
        keys: &[Option<u128>],
        line: impl Fn(usize) -> Option<u64>,
        repeats: &mut Vec<(usize, u64)>,
    ) {
        repeats.clear();
        for (group, first_index) in keys.chunks(LOOKAHEAD).zip((0..).step_by(LOOKAHEAD)) {
            // Nearly every key misses the cache. In a loop that does nothing else, the misses overlap.
            let touch = |&hash: &u128| self.shards[Self::shard(hash)].touch(hash);
            std::hint::black_box(group.iter().flatten().map(touch).fold(0, u64::wrapping_add));
            for (index, hash) in (first_index..).zip(group) {
                let Some(hash) = *hash else { continue };
                if let Some(first_line) = self.shards[Self::shard(hash)].insert(hash, line(index)) {
                    repeats.push((index, first_line));
                }
            }
        }
    }
}

/// A hash table with linear probing. Unlike a general one, it finds a key with one miss of the cache, and
/// keeps its entries in the order of their hashes, so that growing reads and writes memory in sequence.
#[derive(Debug, Default)]
struct Shard {
    /// Each is a key above a line, or [`FREE`].
    slots: Vec<u128>,
    used: usize,
}

impl Shard {
    #[inline(always)]
    fn home(&self, hash: u128) -> usize {
        (((hash >> 64) * self.slots.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn touch(&self, hash: u128) -> u64 {
        let slot = |index: usize| self.slots.get(index).map_or(0, |slot| *slot as u64);
        slot(self.home(hash)) ^ slot(self.home(hash) + 3)
    }

    /// The slot that has the key, or else the free one where it belongs.
    #[inline(always)]
    fn find(&self, hash: u128) -> usize {
        let mut index = self.home(hash);
        while self.slots[index] != FREE && self.slots[index] ^ hash > LINE_MASK {
            index = if index + 1 == self.slots.len() { 0 } else { index + 1 };
        }
        index
    }

    /// Returns the line on which the key stood before, if it did.
    #[inline(always)]
    fn insert(&mut self, hash: u128, line: Option<u64>) -> Option<u64> {
        if self.used * 4 >= self.slots.len() * 3 {
            self.grow();
        }
        let index = self.find(hash);
        let slot = &mut self.slots[index];
        if *slot != FREE {
            return Some((*slot & LINE_MASK) as u64);
        }
        *slot = hash & !LINE_MASK | u128::from(line?) & LINE_MASK;
        self.used += 1;
        None
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![FREE; (2 * self.slots.len()).max(8)];
        for entry in std::mem::replace(&mut self.slots, larger).into_iter().filter(|entry| *entry != FREE) {
            let index = self.find(entry);
            self.slots[index] = entry;
        }
    }
}
