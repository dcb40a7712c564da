//! `uniqueBy`: keys are hashed on any thread and remembered in file order.
//!
//! A key is kept as 88 bits of its hash beside its line, in 16 bytes. Among a billion keys, the
//! chance that any two are mistaken for each other is about one in a billion.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::fault::RuleId;
use super::kind::Kind;
use super::record::RecordType;
use super::row::{Row, State};

const LINE_BITS: u32 = 40;
const SHARDS: usize = 48;

#[derive(Clone, Debug)]
pub struct Key {
    pub rule: RuleId,
    pub columns: Vec<usize>,
}

impl Key {
    /// `None` if a part is unreadable or all are empty. `bytes` is scratch space.
    pub fn hash(&self, record: &RecordType, row: &Row<'_>, bytes: &mut Vec<u8>) -> Option<u128> {
        // The usual key is one text, which is hashed where it lies.
        if let [column] = self.columns[..]
            && matches!(record.columns[column].rules.kind, Kind::String)
        {
            let text =
                Some(row.text(column)).filter(|text| !text.is_empty() && row.state(column) != State::Unreadable)?;
            return Some(xxh3_128_with_seed(text.as_bytes(), self.rule.index.into()));
        }
        bytes.clear();
        for &column in &self.columns {
            if row.state(column) == State::Unreadable {
                return None;
            }
            match record.value(row, column).and_then(|value| value.canonical()) {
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
}

/// The keys seen so far.
#[derive(Debug)]
pub struct Seen {
    shards: [HashTable<u128>; SHARDS],
}

impl Default for Seen {
    fn default() -> Self {
        Self { shards: std::array::from_fn(|_| HashTable::new()) }
    }
}

impl Seen {
    #[inline]
    fn shard(hash: u128) -> usize {
        // Squaring makes the largest shard twice as full as the smallest. So they double one
        // after another, and memory grows evenly instead of in leaps.
        let spread = usize::from(hash as u16) + (1 << 16);
        ((spread * spread) >> 28) - 16
    }

    /// Takes keys with their lines, and gives for each the line on which it stood before, if any.
    /// A key without a line is only looked up.
    /// A loop that does nothing else lets the processor wait for many cache misses at once.
    pub fn insert_all(
        &mut self,
        keys: impl Iterator<Item = (Option<u128>, Option<u64>)>,
        firsts: &mut Vec<Option<u64>>,
    ) {
        firsts.clear();
        firsts.extend(keys.map(|(hash, line)| self.insert(hash?, line)));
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
