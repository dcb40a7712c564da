//! The jsonschema crate's view of a JSON text, with a [`Meter`] on it.

use std::borrow::Cow;
use std::ops::ControlFlow;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonText, JsonTextNode, Node, NodeIdentity, Object};
use serde_json::{Number, Value};

use super::meter::{Exceeded, Meter, SchemaCost};
use super::syntax::source_text;
use super::unique;
use crate::report::escape::cut;

type TextObject<'a> = <JsonTextNode<'a> as Node<'a, JsonText>>::Object;
type TextArray<'a> = <JsonTextNode<'a> as Node<'a, JsonText>>::Array;

/// What an array index adds to a path, at most.
const INDEX_BYTES: usize = 10;

/// Exact arithmetic spells out every zero of `1e-9999`. This leaves room for all that a float holds.
const MAX_EXPONENT: u16 = 400;

pub struct Metered;

impl Json for Metered {
    type Node<'a> = MeteredNode<'a>;
    type PreparedKey = String;
    type StringBuffer = <JsonText as Json>::StringBuffer;

    const KEYS_PER_LOOKUP: usize = JsonText::KEYS_PER_LOOKUP;
    const MEMBERS_PER_PROPERTY: usize = JsonText::MEMBERS_PER_PROPERTY;
    const ACYCLIC: bool = JsonText::ACYCLIC;

    fn prepare_key(key: &str) -> String {
        JsonText::prepare_key(key)
    }

    fn with_string_node<T>(buffer: &mut Self::StringBuffer, text: &str, visit: impl FnOnce(MeteredNode<'_>) -> T) -> T {
        let meter = Meter::new("", SchemaCost::default());
        JsonText::with_string_node(buffer, text, |node| visit(MeteredNode::root(node, &meter)))
    }
}

/// Wraps one of the jsonschema crate's values, objects, arrays or iterators, so that each visit is charged to
/// the meter.
#[derive(Clone, Copy)]
pub struct MeteredValue<'a, T> {
    inner: T,
    meter: &'a Meter<'a>,
    /// The length of the value's path. It counts as memory, because each error on the value holds a copy of the path.
    path_bytes: usize,
}

pub type MeteredNode<'a> = MeteredValue<'a, JsonTextNode<'a>>;

impl<'a, T> MeteredValue<'a, T> {
    #[inline(always)]
    fn wrap<U>(&self, inner: U, more_path_bytes: usize) -> MeteredValue<'a, U> {
        MeteredValue { inner, meter: self.meter, path_bytes: self.path_bytes + more_path_bytes }
    }
}

impl<'a> MeteredNode<'a> {
    pub fn root(inner: JsonTextNode<'a>, meter: &'a Meter<'a>) -> Self {
        Self { inner, meter, path_bytes: 0 }
    }

    pub fn mark_sensitive(&self) {
        if let Some(span) = self.meter.span_of(source_text(self.inner)) {
            self.meter.mark_sensitive(span);
        }
    }

    /// Charges the meter for a pattern that may take quadratic time on this many bytes. Returns whether the
    /// pattern may run.
    pub fn may_backtrack_over(&self, bytes: usize) -> bool {
        self.meter.allows_backtracking(self.offset(), bytes)
    }

    /// Stops validation, as a pattern cannot be tried on this value.
    pub fn give_up_on_pattern(&self) {
        self.meter.stop(Exceeded::Backtracking(self.offset()));
    }

    fn offset(&self) -> usize {
        self.meter.span_of(source_text(self.inner)).map_or(0, |span| span.start)
    }
}

/// Passes each of these methods on to the wrapped node.
macro_rules! forward {
    ($(fn $name:ident(&self $(, $argument:ident: $kind:ty)*) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $name(&self $(, $argument: $kind)*) -> $result {
            self.inner.$name($($argument),*)
        }
    )*};
}

impl<'a> Node<'a, Metered> for MeteredNode<'a> {
    type Object = MeteredValue<'a, TextObject<'a>>;
    type Array = MeteredValue<'a, TextArray<'a>>;
    type Number = Number;

    forward! {
        fn as_string(&self) -> Option<Cow<'a, str>>;
        fn as_boolean(&self) -> Option<bool>;
        fn is_null(&self) -> bool;
        fn is_number(&self) -> bool;
        fn is_string(&self) -> bool;
        fn json_type(&self) -> JsonType;
        fn string_length(&self) -> Option<u64>;
        fn equals_value(&self, expected: &Value) -> bool;
        fn identity(&self) -> Option<NodeIdentity>;
    }

    #[inline(always)]
    fn as_number(&self) -> Option<Number> {
        let number = self.inner.as_number()?;
        // serde_json keeps the digits as written, but always gives an exponent a lower-case `e` and a sign.
        let exponent = number.as_str().bytes().rposition(|byte| byte == b'e').map(|at| &number.as_str()[at + 2..]);
        if exponent.is_some_and(|digits| !digits.parse().is_ok_and(|exponent: u16| exponent <= MAX_EXPONENT)) {
            self.meter.stop(Exceeded::Exponent(self.offset()));
            return Some(0.into());
        }
        Some(number)
    }

    #[inline(always)]
    fn as_object(&self) -> Option<Self::Object> {
        self.inner.as_object().map(|object| self.wrap(object, 0))
    }

    #[inline(always)]
    fn as_array(&self) -> Option<Self::Array> {
        self.inner.as_array().map(|array| self.wrap(array, 0))
    }

    /// With `equals_value` and `is_unique` provided, the crate calls this only to make an error.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(match self.meter.span_of(source_text(self.inner)) {
            Some(span) => self.meter.count_error(span, self.path_bytes).encode(),
            // This is a key under `propertyNames`. The crate writes that message itself, and needs the key's text.
            None => cut(&self.inner.as_string().unwrap_or_default()).into(),
        })
    }
}

impl<'a> Object<'a, Metered> for MeteredValue<'a, TextObject<'a>> {
    type Node = MeteredNode<'a>;
    type MemberName = Cow<'a, str>;
    type MembersIter = Members<'a>;

    forward! {
        fn len(&self) -> usize;
    }

    #[inline(always)]
    fn get(&self, key: &String) -> Option<MeteredNode<'a>> {
        self.inner.get(key).filter(|_| self.meter.step()).map(|value| self.wrap(value, key.len()))
    }

    #[inline(always)]
    fn members(&self) -> Members<'a> {
        Members(self.wrap(self.inner.members(), 0))
    }

    fn try_for_each_name_node<B>(
        &self,
        buffer: &mut <Metered as Json>::StringBuffer,
        mut visit: impl FnMut(MeteredNode<'_>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.members().try_for_each(|(name, _)| {
            JsonText::with_string_node(buffer, &name, |node| visit(MeteredNode::root(node, self.meter)))
        })
    }
}

pub struct Members<'a>(MeteredValue<'a, <TextObject<'a> as Object<'a, JsonText>>::MembersIter>);

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, MeteredNode<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (name, value) = self.0.inner.next()?;
        let value = self.0.wrap(value, name.len());
        if !value.meter.allows_key(&name) {
            value.give_up_on_pattern();
        }
        value.meter.step().then_some((name, value))
    }
}

impl<'a> Array<'a, Metered> for MeteredValue<'a, TextArray<'a>> {
    type Node = MeteredNode<'a>;
    type ElementsIter = Elements<'a>;

    forward! {
        fn len(&self) -> usize;
    }

    #[inline(always)]
    fn elements(&self) -> Elements<'a> {
        Elements(self.wrap(self.inner.elements(), 0))
    }

    fn is_unique(&self) -> bool {
        unique::are_distinct(self.inner.elements(), self.len())
    }
}

pub struct Elements<'a>(MeteredValue<'a, <TextArray<'a> as Array<'a, JsonText>>::ElementsIter>);

impl<'a> Iterator for Elements<'a> {
    type Item = MeteredNode<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<MeteredNode<'a>> {
        let element = self.0.inner.next()?;
        self.0.meter.step().then(|| self.0.wrap(element, INDEX_BYTES))
    }
}
