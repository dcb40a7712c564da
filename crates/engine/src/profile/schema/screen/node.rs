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

/// Which properties an object has had is a bit set of this width.
pub const MAX_PROPERTIES: usize = u128::BITS as usize;

pub struct JsonScreen {
    pub(super) nodes: Vec<Node>,
    pub root: NodeId,
    /// The number of properties in all nodes, and one more for each node.
    pub(super) slots: usize,
    pub(super) validators: PartValidators,
    /// Set if the schema says nothing of an array but what each item is, and how many there may be.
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
    /// Gives up.
    #[default]
    Refuse,
    Pass,
    /// Passes it if the node's own screen does, or else its [`Part`].
    Check,
}

#[derive(Default)]
pub struct Node {
    pub null: Treatment,
    pub boolean: Treatment,
    pub number: Treatment,
    pub string: Treatment,
    pub array: Treatment,
    pub object: Treatment,
    pub number_screen: Screen,
    pub string_screen: Screen,
    /// If the only rules on a string are on its length: the lengths in bytes that surely keep them.
    pub string_bytes: Option<RangeInclusive<usize>>,
    pub items: ArrayRules,
    pub properties: ObjectRules,
    pub all_of: Vec<NodeId>,
    pub any_of: Vec<NodeId>,
    pub part: Part,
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
    /// Its name as JSON, with the colon.
    pub key: Box<[u8]>,
    /// The first 16 bytes of that, and a mask of as many as it has.
    pub start: (u128, u128),
    pub node: NodeId,
}

/// The keywords of a node that the crate judges, on one value alone.
#[derive(Default)]
pub struct Part {
    pub schema: Value,
    /// Built when it is first needed. `None` if it doesn't build.
    pub validator: OnceLock<Option<Validator<Metered>>>,
}

/// What a [`Part`] shares with the whole schema.
pub struct PartValidators {
    pub draft: Draft,
    pub newer_formats: BTreeSet<String>,
    pub cost: SchemaCost,
}

impl PartValidators {
    pub(super) fn get<'a>(&self, part: &'a Part) -> Option<&'a Validator<Metered>> {
        let build = || {
            let options = jsonschema::options_for::<Metered>().with_draft(self.draft).should_validate_formats(true);
            let options = self
                .newer_formats
                .iter()
                .fold(options, |options, name| options.with_format(name, formats::check(name)));
            options.with_pattern_options(PatternOptions::regex()).build(&part.schema).ok()
        };
        part.validator.get_or_init(build).as_ref()
    }
}
