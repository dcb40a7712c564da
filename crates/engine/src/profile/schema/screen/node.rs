//! A schema as the screen holds it: one node for each subschema.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use hashbrown::HashMap;
use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::Value;

use crate::format::json::{Metered, SchemaCost};
use crate::profile::schema::formats;
use crate::rules::screen::Screen;

/// The scanner tracks the properties that it has seen in a bit set of this width.
pub const MAX_PROPERTIES: usize = u128::BITS as usize;

pub struct JsonScreen {
    pub(super) nodes: Vec<SchemaNode>,
    pub root: NodeId,
    /// The size of a scanner's table of key order: a slot for each property, and one for the start of each object.
    pub(super) slots: usize,
    pub(super) validators: FallbackValidators,
    /// Set if the schema constrains only an array's items and their number, so that the array can be streamed.
    pub array: Option<ArrayRules>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(pub(super) usize);

impl NodeId {
    /// Passes every well-formed value.
    pub(super) const ANY: Self = Self(0);
    /// Passes nothing.
    pub(super) const NEVER: Self = Self(1);
}

/// What the screen does with a value of some JSON type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Treatment {
    /// Leaves the whole document to the jsonschema crate.
    #[default]
    GiveUp,
    Pass,
    /// Passes the value if the node's own screen does, or else if its [`Fallback`] does.
    Check,
}

#[derive(Default)]
pub struct SchemaNode {
    pub null: Treatment,
    pub boolean: Treatment,
    pub number: Treatment,
    pub string: Treatment,
    pub array: Treatment,
    pub object: Treatment,
    pub number_screen: Screen,
    pub string_screen: Screen,
    /// If a string has rules only on its length: the lengths in bytes that are certain to satisfy them.
    pub string_bytes: Option<RangeInclusive<usize>>,
    pub items: ArrayRules,
    pub properties: ObjectRules,
    pub all_of: Vec<NodeId>,
    pub any_of: Vec<NodeId>,
    pub fallback: Fallback,
}

#[derive(Clone)]
pub struct ArrayRules {
    pub item: NodeId,
    pub count: RangeInclusive<u64>,
}

impl Default for ArrayRules {
    fn default() -> Self {
        Self { item: NodeId::ANY, count: 0..=u64::MAX }
    }
}

pub struct ObjectRules {
    pub known: Vec<Property>,
    pub by_name: HashMap<Box<[u8]>, usize>,
    /// A bit for each of `known`.
    pub required: u128,
    pub additional: NodeId,
    /// Where its slots start among those of all nodes.
    pub first_slot: usize,
}

impl Default for ObjectRules {
    fn default() -> Self {
        Self { known: Vec::new(), by_name: HashMap::new(), required: 0, additional: NodeId::ANY, first_slot: 0 }
    }
}

pub struct Property {
    /// The property's name as a JSON string, followed by a colon.
    pub key: Box<[u8]>,
    /// The first 16 bytes of `key`, padded with zeros.
    pub prefix: u128,
    /// Has ones in the bytes of `prefix` that are not padding.
    pub prefix_mask: u128,
    pub node: NodeId,
}

/// The keywords of a node that are left to the jsonschema crate, which checks them on that one value.
#[derive(Default)]
pub struct Fallback {
    pub schema: Value,
    /// Built when it is first needed. `None` if it doesn't build.
    pub validator: OnceLock<Option<Validator<Metered>>>,
}

/// The settings of the whole schema that each [`Fallback`] is built with.
pub struct FallbackValidators {
    pub draft: Draft,
    pub newer_formats: BTreeSet<String>,
    pub cost: SchemaCost,
}

impl FallbackValidators {
    pub(super) fn get<'a>(&self, fallback: &'a Fallback) -> Option<&'a Validator<Metered>> {
        let build = || {
            let options = jsonschema::options_for::<Metered>().with_draft(self.draft).should_validate_formats(true);
            let options = self
                .newer_formats
                .iter()
                .fold(options, |options, name| options.with_format(name, formats::check(name)));
            options.with_pattern_options(PatternOptions::regex()).build(&fallback.schema).ok()
        };
        fallback.validator.get_or_init(build).as_ref()
    }
}
