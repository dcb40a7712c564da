//! The type that a column has in a typed output: Parquet, or text with canonical values.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputType {
    #[default]
    Text,
    /// Of 64 bits.
    Integer,
    /// Of 38 digits. The scale is `None` if the profile doesn't state it, and Parquet then cannot be written.
    Decimal {
        scale: Option<u8>,
    },
    Boolean,
    Date,
    Time(Resolution),
    /// Without `is_utc`, a date and time in no zone.
    Timestamp {
        resolution: Resolution,
        is_utc: bool,
    },
}

/// Nanoseconds since 1970 reach only from 1677 to 2262, so microseconds are the rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resolution {
    Microsecond,
    Nanosecond,
}
