//! What the daemon adds to a report: the delivery's id and what became of it.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, Serializer};
use ulid::Ulid;

/// A delivery's id: a ULID, which is safe in a file name. The clock can be set back, so the order
/// of two ids says nothing certain about the order of their deliveries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeliveryId(Ulid);

impl DeliveryId {
    /// An id that sorts after every earlier id of this process. Ids from the same millisecond differ right
    /// after the timestamp, so that a short prefix tells them apart.
    pub fn generate() -> Self {
        const RANDOM_BITS: u32 = 65;
        static LAST: Mutex<u128> = Mutex::new(0);
        let (fresh, mut last) = (Ulid::generate(), LAST.lock());
        *last = (*last + 1).max(Ulid::from_parts(fresh.timestamp_ms(), 0).0 >> RANDOM_BITS);
        Self(Ulid(*last << RANDOM_BITS | fresh.random() & ((1 << RANDOM_BITS) - 1)))
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for DeliveryId {
    type Err = ulid::DecodeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

/// The filing of one delivery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    /// The id that its events and its ledger entry carry.
    pub id: DeliveryId,
    /// The name of the inbound that it came through.
    pub inbound: String,
    /// Where it went.
    pub outcome: Outcome,
    /// Why it was quarantined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The path of the file beside this report, from `accepted` or `quarantine`.
    pub stored_as: String,
    /// The path of the delivered bytes from `originals`, where an output took their place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
    /// The path of the rejected rows from `quarantine`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected: Option<String>,
    /// The path of its receipt from `receipts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receipt: Option<String>,
    /// An earlier delivery with the same content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duplicate_of: Option<DeliveryId>,
    /// The delivery that an operator retried or released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<DeliveryId>,
    /// Whether it has only the rows that that delivery rejected.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rows_only: bool,
    /// Set if an operator released the delivery, which accepts it whatever its status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released: Option<Release>,
    /// Its place in a series, if its name is in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub series: Option<SeriesPlace>,
    /// When it was claimed.
    #[serde(serialize_with = "milliseconds")]
    pub received_at: Timestamp,
    /// When its outcome was decided.
    #[serde(serialize_with = "milliseconds")]
    pub filed_at: Timestamp,
}

/// Always writes three decimal places, so that times sort as text.
fn milliseconds<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}

/// Where a delivery went.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    /// All of it is in `accepted`.
    Accepted,
    /// The rows that passed are in `accepted`, and the rest in `quarantine`.
    Partial,
    /// It is in `quarantine`.
    Quarantined,
}

/// Why a delivery was quarantined.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Reason {
    /// It breaks its profile's rules.
    Invalid,
    /// It could not be read as its format.
    Unreadable,
    /// Its bytes were accepted before.
    Duplicate,
    /// It doesn't match its checksum file.
    Checksum,
    /// No profile applies to its name.
    Unrouted,
    /// It is larger than `max_size`.
    Oversized,
    /// Its upload seems to have broken off.
    Truncated,
    /// The inbound's `prepare` or `verify` command refused it.
    Refused,
    /// Its PGP signature is missing, wrong, expired or revoked.
    Signature,
    /// Its number in a series has been used, is missing, or differs between its name and its content.
    Series,
    /// It has far more or fewer records than the series' last deliveries.
    Volume,
}

/// A delivery's place in a series.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeriesPlace {
    /// The glob that identifies the series within its inbound.
    #[serde(rename = "match")]
    pub glob: String,
    /// The delivery's number, if the series has numbers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
}

/// An operator's decision to accept a quarantined delivery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// The operator's user name.
    pub by: String,
    /// The reason that they gave.
    pub reason: String,
}
