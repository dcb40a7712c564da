//! What a parsed value no longer knows, such as where its parts stood and which keys were repeated.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use jsonschema::json::{JsonTextNode, Node};
use jsonschema_value::LazyInstance;
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::report::escape::segment;

/// The largest JSON document.
pub const MAX_DOCUMENT_BYTES: u64 = 1 << 30;

/// A value of this size or more must reserve memory before it is parsed.
pub const LARGE_BYTES: usize = 1 << 20;

/// A value as the document writes it.
pub(super) fn source_text(node: JsonTextNode<'_>) -> &[u8] {
    match node.lazy_value() {
        LazyInstance::Deferred { bytes, .. } => bytes,
        LazyInstance::Ready(_) => &[],
    }
}

/// To explain a syntax error, the jsonschema crate builds the whole tree up to it, at several
/// times the memory of a valid document. This finds the same error and builds nothing.
pub fn check_syntax_if_large(text: &str) -> serde_json::Result<()> {
    if text.len() < LARGE_BYTES { Ok(()) } else { check_syntax(text) }
}

pub fn check_syntax(text: &str) -> serde_json::Result<()> {
    /// Unlike [`IgnoredAny`], it checks escapes and the depth of nesting.
    struct WellFormed;

    impl<'a> Deserialize<'a> for WellFormed {
        fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_any(Self)
        }
    }

    macro_rules! any_scalar {
        ($($method:ident($($kind:ty)?)),*) => {$(
            fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> {
                Ok(Self)
            }
        )*};
    }

    impl<'a> Visitor<'a> for WellFormed {
        type Value = Self;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("JSON")
        }

        any_scalar!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self, A::Error> {
            while map.next_entry::<IgnoredAny, Self>()?.is_some() {}
            Ok(Self)
        }

        fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> Result<Self, A::Error> {
            while seq.next_element::<Self>()?.is_some() {}
            Ok(Self)
        }
    }

    serde_json::from_str(text).map(|WellFormed| ())
}

/// The offset in `text` of the value that `pointer` names, or of its nearest parent.
pub fn locate(text: &str, pointer: &str) -> usize {
    let mut value = text.trim_start();
    for wanted in pointer.split('/').skip(1) {
        let mut found = None;
        each_child(value, |key, child| {
            if segment(&key) == wanted {
                found = Some(child);
            }
        });
        let Some(child) = found else { break };
        value = child;
    }
    offset(text, value)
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

/// A quick upper bound on the number of keys in `text`. It counts the colons that follow a quote or white space.
pub fn max_key_count(text: &[u8]) -> usize {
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

/// Serde's message, without the position that serde appends.
pub fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).to_owned()
}
