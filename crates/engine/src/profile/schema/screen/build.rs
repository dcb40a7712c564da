//! Compiles a schema into a screen. A keyword that the screen doesn't know is never ignored: its subschema is
//! either checked by the jsonschema crate, or passes nothing.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::node::{
    ArrayRules, Fallback, FallbackValidators, JsonScreen, MAX_PROPERTIES, NodeId, ObjectRules, Property, SchemaNode,
    Treatment,
};
use crate::rules::column::Column;
use crate::rules::constraint::{AllowedValues, Constraint, ValueRules};
use crate::rules::decimal::Decimal;
use crate::rules::fault::RuleId;
use crate::rules::pattern::Pattern;
use crate::rules::screen::Screen;
use crate::rules::value::{self, TypeName, ValueType};

const ANNOTATIONS: &str = "title description default examples example $comment deprecated readOnly writeOnly $defs definitions sensitive nullable";
const ROOT_ANNOTATIONS: &str = "$schema $id id";
const ARRAY_KEYWORDS: &str = "type items minItems maxItems";
const OTHER_STRUCTURE_KEYWORDS: &str = "properties required additionalProperties allOf anyOf $ref";
const STRING_KEYWORDS: &str = "minLength maxLength pattern format enum const";
const NUMBER_KEYWORDS: &str = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf enum const";

/// Limits `allOf` and `anyOf`, because each branch reads the value again.
const MAX_BRANCHES: usize = 8;
const MAX_NESTING: usize = 64;

type Keywords = Map<String, Value>;

fn is_among(list: &str, keyword: &str) -> bool {
    list.split(' ').any(|known| known == keyword)
}

struct Builder<'a> {
    root: &'a Value,
    nodes: Vec<SchemaNode>,
    /// The nodes by the address of their subschema, so that a recursive `$ref` finds its node.
    built: HashMap<*const Value, NodeId>,
    slots: usize,
    nesting: usize,
}

impl JsonScreen {
    pub fn new(schema: &Value, validators: FallbackValidators) -> Self {
        let nodes = vec![SchemaNode::with_treatment(Treatment::Pass), SchemaNode::default()];
        let mut builder = Builder { root: schema, nodes, built: HashMap::new(), slots: 1, nesting: 0 };
        let root = builder.node(schema);
        let array = match schema.as_object() {
            Some(keywords) if builder.asserting_keywords(keywords).all(|keyword| is_among(ARRAY_KEYWORDS, keyword)) => {
                builder.array_rules(keywords).filter(|_| allows(keywords, "array"))
            }
            _ => (*schema == true).then(ArrayRules::default),
        };
        // The limit on backtracking applies to a whole document, so an array under such a schema cannot be streamed.
        let array = array.filter(|_| !validators.cost.backtracks);
        Self { nodes: builder.nodes, root, slots: builder.slots, validators, array }
    }
}

impl SchemaNode {
    fn with_treatment(all: Treatment) -> Self {
        Self { null: all, boolean: all, number: all, string: all, array: all, object: all, ..Self::default() }
    }
}

fn allows(keywords: &Keywords, name: &str) -> bool {
    keywords
        .get("type")
        .is_none_or(|types| types == name || types.as_array().is_some_and(|all| all.contains(&name.into())))
}

/// Whether a subschema means the same outside its document: it has no reference, identifier or draft of its own.
fn stands_alone(schema: &Value) -> bool {
    match schema {
        Value::Object(keys) => {
            keys.iter().all(|(key, value)| (!key.starts_with('$') || key == "$comment") && stands_alone(value))
        }
        Value::Array(items) => items.iter().all(stands_alone),
        _ => true,
    }
}

impl<'a> Builder<'a> {
    fn asserting_keywords(&self, keywords: &'a Keywords) -> impl Iterator<Item = &'a str> + use<'a> {
        let is_root = self.root.as_object().is_some_and(|root| std::ptr::eq(root, keywords));
        keywords.keys().map(String::as_str).filter(move |keyword| {
            !(is_among(ANNOTATIONS, keyword)
                || keyword.starts_with("x-")
                || is_root && is_among(ROOT_ANNOTATIONS, keyword))
        })
    }

    fn node(&mut self, schema: &'a Value) -> NodeId {
        let Some(keywords) = schema.as_object().filter(|_| self.nesting < MAX_NESTING) else {
            return if *schema == true { NodeId::ANY } else { NodeId::NEVER };
        };
        if let Some(&built) = self.built.get(&std::ptr::from_ref(schema)) {
            return built;
        }
        self.nesting += 1;
        let id = if self.asserting_keywords(keywords).eq(["$ref"]) {
            self.ref_target(&keywords["$ref"])
        } else {
            let id = NodeId(self.nodes.len());
            self.nodes.push(SchemaNode::default());
            self.built.insert(schema, id);
            let delegated = || SchemaNode {
                fallback: Fallback { schema: schema.clone(), ..Fallback::default() },
                ..SchemaNode::with_treatment(Treatment::Check)
            };
            let may_delegate = !std::ptr::eq(schema, self.root) && stands_alone(schema);
            self.nodes[id.0] = self.known_node(keywords).or_else(|| may_delegate.then(delegated)).unwrap_or_default();
            id
        };
        self.nesting -= 1;
        id
    }

    /// The node that a `$ref` leads to. Only a plain pointer within the document is followed, and not through a
    /// subschema that has its own `$id`.
    fn ref_target(&mut self, reference: &Value) -> NodeId {
        let pointer =
            reference.as_str().and_then(|target| target.strip_prefix('#')).filter(|pointer| !pointer.contains('%'));
        let is_resource = |pointer: &str| {
            self.root
                .pointer(pointer)
                .is_some_and(|subschema| subschema["$id"].is_string() || subschema["id"].is_string())
        };
        let is_plain =
            |pointer: &&str| !pointer.match_indices('/').skip(1).any(|(end, _)| is_resource(&pointer[..end]));
        pointer
            .filter(is_plain)
            .and_then(|pointer| self.root.pointer(pointer))
            .map_or(NodeId::NEVER, |target| self.node(target))
    }

    /// Returns `None` if the screen doesn't know all of the keywords.
    fn known_node(&mut self, keywords: &'a Keywords) -> Option<SchemaNode> {
        let lists = [ARRAY_KEYWORDS, OTHER_STRUCTURE_KEYWORDS, STRING_KEYWORDS, NUMBER_KEYWORDS];
        if !self.asserting_keywords(keywords).all(|keyword| lists.iter().any(|list| is_among(list, keyword))) {
            return None;
        }
        let has = |list| keywords.keys().any(|keyword| is_among(list, keyword));
        let treatment = |name, has_rules| match (allows(keywords, name), has_rules) {
            (false, _) => Treatment::GiveUp,
            (true, false) => Treatment::Pass,
            (true, true) => Treatment::Check,
        };
        let has_enum = has("enum const");
        let is_integer = !allows(keywords, "number");
        let for_scalars = |(keyword, _): &(&String, &Value)| {
            ["type", STRING_KEYWORDS, NUMBER_KEYWORDS].iter().any(|list| is_among(list, keyword))
        };
        let mut all_of = self.branches(keywords.get("allOf"))?;
        all_of.extend(keywords.get("$ref").map(|reference| self.ref_target(reference)));
        Some(SchemaNode {
            null: treatment("null", has_enum),
            boolean: treatment("boolean", has_enum),
            number: if is_integer { treatment("integer", true) } else { treatment("number", has(NUMBER_KEYWORDS)) },
            string: treatment("string", has(STRING_KEYWORDS)),
            array: treatment("array", has_enum),
            object: treatment("object", has_enum),
            number_screen: number_rules(keywords, is_integer).map(screen).unwrap_or_default(),
            string_screen: string_rules(keywords).map(screen).unwrap_or_default(),
            string_bytes: (!has("pattern format enum const")).then(|| string_bytes(keywords)).flatten(),
            items: self.array_rules(keywords)?,
            properties: self.object_rules(keywords)?,
            all_of,
            any_of: self.branches(keywords.get("anyOf"))?,
            fallback: Fallback {
                schema: keywords.iter().filter(for_scalars).map(|(key, value)| (key, value.clone())).collect(),
                ..Fallback::default()
            },
        })
    }

    fn branches(&mut self, list: Option<&'a Value>) -> Option<Vec<NodeId>> {
        let Some(list) = list else { return Some(Vec::new()) };
        let list = list.as_array().filter(|list| (1..=MAX_BRANCHES).contains(&list.len()))?;
        Some(list.iter().map(|branch| self.node(branch)).collect())
    }

    fn array_rules(&mut self, keywords: &'a Keywords) -> Option<ArrayRules> {
        let item = match keywords.get("items") {
            Some(Value::Array(_)) => return None,
            item => item.map_or(NodeId::ANY, |item| self.node(item)),
        };
        Some(ArrayRules { item, count: count(keywords, "minItems", 0)?..=count(keywords, "maxItems", u64::MAX)? })
    }

    fn object_rules(&mut self, keywords: &'a Keywords) -> Option<ObjectRules> {
        let additional = keywords.get("additionalProperties").map_or(NodeId::ANY, |schema| self.node(schema));
        let mut rules = ObjectRules { additional, ..ObjectRules::default() };
        for (name, schema) in keywords.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let node = self.node(schema);
            rules.add(name, node)?;
        }
        for name in keywords.get("required").map_or(Some(&Vec::new()), Value::as_array)? {
            rules.required |= 1 << rules.add(name.as_str()?, additional)?;
        }
        rules.first_slot = self.slots;
        self.slots += rules.known.len() + 1;
        Some(rules)
    }
}

impl ObjectRules {
    /// Returns the property's index. A property that was added before keeps its node.
    fn add(&mut self, name: &str, node: NodeId) -> Option<usize> {
        let index = *self.by_name.entry(name.as_bytes().into()).or_insert(self.known.len());
        if index == self.known.len() {
            let key = format!("{}:", Value::from(name)).into_bytes();
            let start = u128::from_le_bytes(std::array::from_fn(|at| key.get(at).copied().unwrap_or(0)));
            self.known.push(Property {
                prefix: start,
                prefix_mask: u128::MAX >> (8 * 16_usize.saturating_sub(key.len())),
                key: key.into(),
                node,
            });
        }
        (index < MAX_PROPERTIES).then_some(index)
    }
}

fn count(keywords: &Keywords, keyword: &str, default: u64) -> Option<u64> {
    keywords.get(keyword).map_or(Some(default), Value::as_u64)
}

fn string_bytes(keywords: &Keywords) -> Option<std::ops::RangeInclusive<usize>> {
    // A character takes from one byte to the twelve of an escaped surrogate pair.
    let shortest =
        count(keywords, "minLength", 0)?.checked_sub(1).map_or(0, |more| more.saturating_mul(12).saturating_add(1));
    Some(shortest.try_into().ok()?..=count(keywords, "maxLength", u64::MAX)?.try_into().ok()?)
}

/// The screen of a column with rules that are at least as strict as the keywords.
fn screen((value_type, constraints): (ValueType, Vec<Constraint>)) -> Screen {
    let constraints = constraints.into_iter().map(|constraint| (RuleId::default(), constraint)).collect();
    let rules = ValueRules { value_type, constraints, required: Some(RuleId::default()), ..ValueRules::default() };
    Screen::of(&Column { rules, ..Column::default() })
}

fn string_rules(keywords: &Keywords) -> Option<(ValueType, Vec<Constraint>)> {
    let value_type = match keywords.get("format").map(Value::as_str) {
        None => TypeName::String,
        Some(Some("date")) => TypeName::Date,
        Some(Some("email")) => TypeName::Email,
        Some(_) => return None,
    };
    let mut constraints = vec![
        Constraint::MinLength(count(keywords, "minLength", 0)?.try_into().ok()?),
        Constraint::MaxLength(count(keywords, "maxLength", u64::MAX)?.try_into().ok()?),
    ];
    if let Some(source) = keywords.get("pattern") {
        constraints.push(Constraint::Pattern(whole_pattern(source.as_str()?)?));
    }
    let lists = keywords.get("enum").map(|list| list.as_array().map_or(&[][..], Vec::as_slice));
    for list in lists.into_iter().chain(keywords.get("const").map(std::slice::from_ref)) {
        let mut allowed = AllowedValues::default();
        list.iter().filter_map(Value::as_str).for_each(|text| allowed.insert(text, value::Value::Text));
        constraints.push(Constraint::OneOf(Box::new(allowed)));
    }
    // A screen for an `enum` tests its values against the column types `date` and `email`, which differ
    // slightly from the crate's formats. So a format is screened only with the two constraints on length.
    (value_type == TypeName::String || constraints.len() == 2).then(|| (ValueType::of(value_type), constraints))
}

/// Compiles a pattern of the form `^…$`, if it is so plain that it means the same in every dialect of regular
/// expressions. The result matches printable ASCII only.
fn whole_pattern(source: &str) -> Option<Pattern> {
    let mut chars = source.strip_prefix('^')?.strip_suffix('$')?.chars();
    let mut groups = 0;
    let mut in_class = false;
    while let Some(c) = chars.next() {
        match (c, in_class) {
            ('\\', _) => _ = chars.next().filter(|next| "dw.-+*?()[]{}|/$\\".contains(*next))?,
            ('[', false) if !chars.as_str().starts_with(['^', ']']) => in_class = true,
            (']', true) => in_class = false,
            ('(', false) if !chars.as_str().starts_with('?') || chars.as_str().starts_with("?:") => groups += 1,
            (')', false) => groups -= 1,
            ('|', false) if groups > 0 => {}
            ('-', true) if chars.as_str().starts_with('-') => return None,
            ('[' | '&' | '~', true) | ('[' | ']' | '(' | '|' | '.' | '^' | '$', false) => return None,
            _ if (' '..='~').contains(&c) => {}
            _ => return None,
        }
    }
    Pattern::new(&source[1..source.len() - 1]).ok()
}

fn number_rules(keywords: &Keywords, is_integer: bool) -> Option<(ValueType, Vec<Constraint>)> {
    // An exclusive bound becomes inclusive by moving it by 1e-20. The screen passes no number of more than 15
    // characters, so no number falls in that gap.
    let nudge = Decimal::new(1, 20)?;
    let mut constraints = Vec::new();
    for (keyword, stated) in keywords.iter().filter(|(keyword, _)| is_among(NUMBER_KEYWORDS, keyword)) {
        let number = Decimal::from_json(stated.as_number()?.as_str())?;
        constraints.push(match keyword.as_str() {
            "minimum" => Constraint::Minimum(value::Value::Number(number), String::new()),
            "maximum" => Constraint::Maximum(value::Value::Number(number), String::new()),
            "exclusiveMinimum" => Constraint::Minimum(value::Value::Number(number.checked_add(nudge)?), String::new()),
            "exclusiveMaximum" => {
                Constraint::Maximum(value::Value::Number(number.checked_add(nudge.negated())?), String::new())
            }
            "multipleOf" if let (1, places) = number.canonical() => Constraint::MaxDecimals(places),
            _ => return None,
        });
    }
    Some((if is_integer { ValueType::Integer } else { ValueType::Decimal }, constraints))
}
