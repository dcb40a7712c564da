//! What a parsed JSON value no longer knows: where its parts stood, and which keys were repeated.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::report::escape::segment;

/// The largest JSON document.
pub const MAX_DOCUMENT_BYTES: u64 = 1 << 30;

/// The offset in `text` of the value that each pointer names, or of its nearest parent.
pub fn locate(text: &str, pointers: &[&str]) -> Vec<usize> {
    fn descend(whole: &str, value: &str, wanted: Vec<(usize, &str)>, offsets: &mut [usize]) {
        let mut by_child: HashMap<&str, Vec<_>> = HashMap::new();
        for (index, pointer) in wanted {
            offsets[index] = offset(whole, value);
            if let Some(rest) = pointer.strip_prefix('/') {
                let (child, rest) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                by_child.entry(child).or_default().push((index, rest));
            }
        }
        if !by_child.is_empty() {
            each_child(value, |key, child| {
                if let Some(wanted) = by_child.get(segment(&key).as_str()) {
                    descend(whole, child, wanted.clone(), offsets);
                }
            });
        }
    }
    let mut offsets = vec![0; pointers.len()];
    descend(text, text.trim_start(), pointers.iter().copied().enumerate().collect(), &mut offsets);
    offsets
}

/// Calls `found` with the pointer and the offset of each value whose key its object had before.
pub fn repeated_keys(text: &str, found: &mut impl FnMut(&str, usize)) {
    fn descend(whole: &str, value: &str, pointer: &mut String, found: &mut impl FnMut(&str, usize)) {
        let mut seen = HashSet::new();
        each_child(value, |key, child| {
            let parent = pointer.len();
            pointer.extend(["/", &segment(&key)]);
            if value.starts_with('{') && !seen.insert(key) {
                found(pointer, offset(whole, child));
            }
            descend(whole, child, pointer, found);
            pointer.truncate(parent);
        });
    }
    descend(text, text.trim_start(), &mut String::new(), found);
}

/// No fewer than the keys in `text`: the colon after a key follows a quote or white space.
pub fn most_keys(text: &[u8]) -> usize {
    let pairs = text.iter().zip(text.get(1..).unwrap_or_default());
    pairs.filter(|&(&before, &byte)| (byte == b':') & (before <= b'"')).count()
}

fn offset(whole: &str, part: &str) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// Calls `visit` with the key or index, and the text, of each member of a well-formed value.
fn each_child<'a>(value: &'a str, visit: impl FnMut(Cow<'a, str>, &'a str)) {
    #[derive(Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

    struct Children<F>(F);

    impl<'a, F: FnMut(Cow<'a, str>, &'a str)> Visitor<'a> for Children<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object or array")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((Key(key), child)) = map.next_entry::<_, &RawValue>()? {
                self.0(key, child.get());
            }
            Ok(())
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut seq: A) -> Result<(), A::Error> {
            let mut index = 0_usize;
            while let Some(child) = seq.next_element::<&RawValue>()? {
                self.0(index.to_string().into(), child.get());
                index += 1;
            }
            Ok(())
        }
    }

    if value.starts_with(['{', '[']) {
        // Callers have parsed the text, so there is no error left to find.
        let _ = serde_json::Deserializer::from_str(value).deserialize_any(Children(visit));
    }
}

/// What serde says, without the position that it appends.
pub fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).to_owned()
}
