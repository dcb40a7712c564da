//! `uniqueItems` in linear time. The jsonschema crate hashes a number as a float, so long integers
//! that differ only in their last digits all collide.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use hashbrown::HashSet;
use jsonschema::JsonType;
use jsonschema::json::{Array, JsonTextNode, Node, Object};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::syntax::source_text;

/// The seed is random, so that nobody can craft a file whose values collide.
static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));

/// Values are compared by a 128-bit digest, which two different ones will not share.
pub fn are_distinct<'a>(mut items: impl Iterator<Item = JsonTextNode<'a>>, count: usize) -> bool {
    let (mut seen, mut scratch) = (HashSet::new(), Vec::new());
    count < 2 || items.all(|item| seen.insert(digest(item, &mut scratch)))
}

/// The digest is the same for all values that JSON Schema calls equal: `1.0` and `1`, or objects whose keys are
/// in another order.
fn digest(node: JsonTextNode<'_>, scratch: &mut Vec<u8>) -> u128 {
    let json_type = node.json_type();
    let hash = |bytes: &[u8]| xxh3_128_with_seed(bytes, SEED.wrapping_add(json_type as u64));
    let pair = |first: u128, second: u128| hash([first, second].map(u128::to_le_bytes).as_flattened());
    if let Some(object) = node.as_object() {
        let members = object.members().map(|(key, value)| pair(hash(key.as_bytes()), digest(value, scratch)));
        pair(0, members.fold(0, u128::wrapping_add))
    } else if let Some(array) = node.as_array() {
        array.elements().fold(hash(b""), |before, element| pair(before, digest(element, scratch)))
    } else if let Some(text) = node.as_string() {
        hash(text.as_bytes())
    } else if json_type == JsonType::Number {
        hash(canonical_number(source_text(node), scratch))
    } else {
        hash(source_text(node))
    }
}

/// The sign, the significant digits and the power of ten.
fn canonical_number<'s>(literal: &[u8], out: &'s mut Vec<u8>) -> &'s [u8] {
    let mut parts = literal.split(|byte| byte.eq_ignore_ascii_case(&b'e'));
    let mantissa = parts.next().unwrap_or_default();
    let exponent = parts.next().unwrap_or(b"0");
    let places = mantissa.iter().rev().position(|&byte| byte == b'.').unwrap_or(0);
    out.clear();
    out.extend(mantissa.iter().filter(|byte| byte.is_ascii_digit()).skip_while(|&&digit| digit == b'0'));
    let zeros = out.iter().rev().take_while(|&&digit| digit == b'0').count();
    out.truncate(out.len() - zeros);
    if !out.is_empty() {
        out.push(u8::from(mantissa.starts_with(b"-")));
        match str::from_utf8(exponent).ok().and_then(|exponent| exponent.parse::<i64>().ok()) {
            Some(exponent) => out.extend((i128::from(exponent) + zeros as i128 - places as i128).to_le_bytes()),
            None => out.extend(literal),
        }
    }
    out
}
