//! The keys of a set, as people write them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberSpec {
    /// A glob for the file's name, in any letter case. With a `/`, it is matched against the path.
    #[serde(rename = "match")]
    pub glob: String,
    /// The path of a profile, or a profile.
    #[schemars(with = "serde_json::Value")]
    pub profile: Box<RawValue>,
    /// The archive may lack it.
    pub optional: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReferenceSpec {
    /// The `match` of the member that refers.
    pub from: String,
    pub columns: Vec<String>,
    /// The `match` of the member that is referred to.
    pub to: String,
    /// The columns of that member, one for each of `columns`.
    pub keys: Vec<String>,
}
