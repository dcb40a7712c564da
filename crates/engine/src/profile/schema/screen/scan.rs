//! Reads one JSON value against a screen's nodes.

use jsonschema::json::JsonText;
use wide::u8x16;
use xxhash_rust::xxh3::xxh3_64;

use super::node::{JsonScreen, NodeId, ObjectRules, SchemaNode, Treatment};
use crate::format::json::array::skip_space;
use crate::format::json::{LARGE_BYTES, Meter, MeteredNode};

/// This is well below the depth that the jsonschema crate's parser accepts.
const MAX_DEPTH: u8 = 64;

/// Branches within branches multiply the times that a value is read.
const MAX_BRANCH_DEPTH: u8 = 3;

/// One thread's use of a screen.
pub struct Scanner<'a> {
    screen: &'a JsonScreen,
    /// For each property, and for the start of each object, the property that followed it last time.
    next_property: Vec<u8>,
    /// Hashes of the unknown keys of the objects that are open.
    unknown_key_hashes: Vec<u64>,
    depth: u8,
    branch_depth: u8,
}

impl<'a> Scanner<'a> {
    pub fn new(screen: &'a JsonScreen) -> Self {
        Self { screen, next_property: vec![0; screen.slots], unknown_key_hashes: Vec::new(), depth: 0, branch_depth: 0 }
    }

    /// The end of the value that starts at `at`, if it is well-formed, repeats no key and surely fits `node`.
    pub fn passes(&mut self, node: NodeId, text: &str, at: usize) -> Option<usize> {
        self.unknown_key_hashes.clear();
        (self.depth, self.branch_depth) = (0, 0);
        self.value(node, text, at)
    }

    #[inline(always)]
    fn value(&mut self, node: NodeId, text: &str, at: usize) -> Option<usize> {
        let node = &self.screen.nodes[node.0];
        let bytes = text.as_bytes();
        let rest = bytes.get(at..)?;
        let (end, treatment, is_screened) = match rest.first()? {
            b'"' => {
                let (close, is_escaped) = string_end(bytes, at + 1)?;
                let length = close - at - 1;
                let is_screened = match &node.string_bytes {
                    Some(lengths) if lengths.contains(&length) => true,
                    _ => !is_escaped && node.string_screen.passes(&rest[1..], length),
                };
                (close + 1, node.string, is_screened)
            }
            b'-' | b'0'..=b'9' => {
                let length = number_length(rest)?;
                (at + length, node.number, node.number_screen.passes(rest, length))
            }
            b't' | b'f' => {
                let is_false = rest.starts_with(b"false");
                ((rest.starts_with(b"true") | is_false).then_some(at + 4 + usize::from(is_false))?, node.boolean, false)
            }
            b'n' => (rest.starts_with(b"null").then_some(at + 4)?, node.null, false),
            b'{' if node.object != Treatment::GiveUp => {
                (self.object(&node.properties, text, at + 1)?, node.object, false)
            }
            b'[' if node.array != Treatment::GiveUp => (self.array(node, text, at + 1)?, node.array, false),
            _ => return None,
        };
        let is_good = match treatment {
            Treatment::GiveUp => false,
            Treatment::Pass => true,
            Treatment::Check => is_screened || self.fallback_passes(node, text, at..end),
        };
        (is_good && (node.all_of.is_empty() && node.any_of.is_empty() || self.branches_pass(node, text, at)))
            .then_some(end)
    }

    #[inline(never)]
    fn fallback_passes(&self, node: &SchemaNode, text: &str, span: std::ops::Range<usize>) -> bool {
        let validators = &self.screen.validators;
        let literal = &text[span];
        // A large value must wait for its share of memory first.
        let Some(validator) = validators.get(&node.fallback).filter(|_| literal.len() < LARGE_BYTES) else {
            return false;
        };
        let meter = Meter::new(literal, validators.cost);
        JsonText::parse(literal.as_bytes()).is_ok_and(|value| {
            validator.is_valid(MeteredNode::root(value.root(), &meter)) && meter.exceeded().is_none()
        })
    }

    #[inline(never)]
    fn branches_pass(&mut self, node: &SchemaNode, text: &str, at: usize) -> bool {
        let depth = self.depth;
        let branch_depth = self.branch_depth;
        let keys = self.unknown_key_hashes.len();
        let mut passes = |branch: &NodeId| {
            self.branch_depth = branch_depth + 1;
            let passes = self.value(*branch, text, at).is_some();
            (self.depth, self.branch_depth) = (depth, branch_depth);
            self.unknown_key_hashes.truncate(keys);
            passes
        };
        branch_depth < MAX_BRANCH_DEPTH
            && node.all_of.iter().all(&mut passes)
            && (node.any_of.is_empty() || node.any_of.iter().any(passes))
    }

    /// Enters an array or object, and returns where its content starts.
    #[inline(always)]
    fn enter(&mut self, bytes: &[u8], at: usize) -> Option<usize> {
        self.depth += 1;
        (self.depth < MAX_DEPTH).then(|| skip_space(bytes, at))
    }

    fn array(&mut self, node: &SchemaNode, text: &str, at: usize) -> Option<usize> {
        let (bytes, mut count) = (text.as_bytes(), 0);
        let mut at = self.enter(bytes, at)?;
        while count > 0 || bytes.get(at) != Some(&b']') {
            at = skip_space(bytes, self.value(node.items.item, text, at)?);
            count += 1;
            match bytes.get(at)? {
                b',' => at = skip_space(bytes, at + 1),
                b']' => break,
                _ => return None,
            }
        }
        self.depth -= 1;
        node.items.count.contains(&count).then_some(at + 1)
    }

    fn object(&mut self, rules: &ObjectRules, text: &str, at: usize) -> Option<usize> {
        let bytes = text.as_bytes();
        let first_key = self.unknown_key_hashes.len();
        let mut at = self.enter(bytes, at)?;
        let mut seen = 0_u128;
        let mut slot = rules.first_slot;
        if bytes.get(at) == Some(&b'}') {
            self.depth -= 1;
            return (rules.required == 0).then_some(at + 1);
        }
        loop {
            // Records mostly have their keys in one order, so the next is guessed rather than looked up.
            let guess = usize::from(self.next_property[slot]);
            let (index, after_colon) = match rules.known.get(guess).zip(bytes[at..].first_chunk()) {
                Some((property, start))
                    if u128::from_le_bytes(*start) & property.prefix_mask == property.prefix
                        && (property.key.len() <= 16 || bytes[at..].starts_with(&property.key)) =>
                {
                    (Some(guess), at + property.key.len())
                }
                _ => self.look_up_key(rules, bytes, at, slot)?,
            };
            let node = match index {
                Some(index) if seen & 1 << index != 0 => return None,
                Some(index) => {
                    seen |= 1 << index;
                    slot = rules.first_slot + 1 + index;
                    rules.known[index].node
                }
                None => rules.additional,
            };
            at = skip_space(bytes, self.value(node, text, skip_space(bytes, after_colon))?);
            match bytes.get(at)? {
                b',' => at = skip_space(bytes, at + 1),
                b'}' => break,
                _ => return None,
            }
        }
        self.depth -= 1;
        (seen & rules.required == rules.required
            && (self.unknown_key_hashes.len() == first_key || self.are_distinct(first_key)))
        .then_some(at + 1)
    }

    /// The index of the key at `at` if the schema knows it, and the offset after its colon.
    #[inline(never)]
    fn look_up_key(
        &mut self,
        rules: &ObjectRules,
        bytes: &[u8],
        at: usize,
        slot: usize,
    ) -> Option<(Option<usize>, usize)> {
        let (close, is_escaped) = (bytes.get(at) == Some(&b'"')).then(|| string_end(bytes, at + 1))??;
        let unescaped = is_escaped.then(|| serde_json::from_slice::<String>(&bytes[at..=close])).transpose().ok()?;
        let name = unescaped.as_ref().map_or(&bytes[at + 1..close], String::as_bytes);
        let index = rules.by_name.get(name).copied();
        let colon = skip_space(bytes, close + 1);
        match index {
            Some(index) => self.next_property[slot] = index as u8,
            None => self.unknown_key_hashes.push(xxh3_64(name)),
        }
        (bytes.get(colon) == Some(&b':')).then_some((index, colon + 1))
    }

    /// Pops the unknown keys of the object that has just ended, and returns whether they all differ.
    fn are_distinct(&mut self, first: usize) -> bool {
        let keys = &mut self.unknown_key_hashes[first..];
        keys.sort_unstable();
        let are_distinct = keys.array_windows().all(|[a, b]| a != b);
        self.unknown_key_hashes.truncate(first);
        are_distinct
    }
}

/// The offset of the quote that closes the string whose content starts at `at`, and whether the string has escapes.
#[inline(always)]
fn string_end(bytes: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut is_escaped = false;
    loop {
        // Most strings end within these two lanes, and then nothing branches on their length.
        if let Some(window) = bytes[at..].first_chunk::<32>() {
            let stops = window.as_chunks::<16>().0.iter().rev().fold(0, |bits, lane| {
                let lane = u8x16::from_array(*lane);
                let is_control = lane.min(u8x16::splat(0x1f)).simd_eq(lane);
                bits << 16
                    | (is_control | lane.simd_eq(u8x16::splat(b'"')) | lane.simd_eq(u8x16::splat(b'\\'))).to_bitmask()
            });
            at += stops.trailing_zeros() as usize;
            if stops == 0 {
                continue;
            }
        }
        match bytes.get(at)? {
            b'"' => return Some((at, is_escaped)),
            b'\\' => (at, is_escaped) = (at + escape_length(&bytes[at..])?, true),
            ..b' ' => return None,
            _ => at += 1,
        }
    }
}

fn escape_length(bytes: &[u8]) -> Option<usize> {
    let unit = |at: usize| {
        let [b'\\', b'u', digits @ ..] = bytes.get(at..at + 6)? else { return None };
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    };
    if matches!(bytes.get(1)?, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') {
        return Some(2);
    }
    match unit(0)? {
        0xd800..0xdc00 => (0xdc00..0xe000).contains(&unit(6)?).then_some(12),
        0xdc00..0xe000 => None,
        _ => Some(6),
    }
}

/// The length of the number that `bytes` start with. A number with a long exponent is left to the jsonschema crate.
#[inline(always)]
fn number_length(bytes: &[u8]) -> Option<usize> {
    let digits = |at: usize| {
        let rest = bytes.get(at..).unwrap_or_default();
        let in_lane = rest.first_chunk().map(|lane| {
            let digits = u8x16::from_array(*lane) - u8x16::splat(b'0');
            digits.min(u8x16::splat(9)).simd_eq(digits).to_bitmask().trailing_ones() as usize
        });
        let count = in_lane.filter(|count| *count < 16);
        Some(count.unwrap_or_else(|| rest.iter().take_while(|byte| byte.is_ascii_digit()).count()))
            .filter(|count| *count > 0)
    };
    let first = usize::from(bytes.first() == Some(&b'-'));
    let mut end = first + digits(first).filter(|count| (*count == 1) | (bytes[first] != b'0'))?;
    if bytes.get(end) == Some(&b'.') {
        end += 1 + digits(end + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(end) {
        end += 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        end += digits(end).filter(|count| *count <= 2)?;
    }
    Some(end)
}
