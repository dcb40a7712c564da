//! How Rust values are stored: each is a null, an integer or a text.

use intaked_engine::report::{DeliveryId, Excerpt, Outcome, Reason, Release, Report};
use jiff::Timestamp;
use jiff::civil::Date;

use super::error::{LedgerError, Result};

#[derive(Clone, Debug)]
pub enum SqlValue {
    Null,
    Integer(i64),
    Text(String),
}

/// A parameter of a statement.
pub trait ToSql {
    fn to_sql(&self) -> SqlValue;
}

/// A column of a result.
pub trait FromSql: Sized {
    fn from_sql(value: SqlValue) -> Result<Self>;
}

pub type Params<'a> = &'a [&'a dyn ToSql];

/// One row of a result. Its columns are taken from left to right.
pub struct Row(pub std::vec::IntoIter<SqlValue>);

impl Row {
    pub fn take<T: FromSql>(&mut self) -> Result<T> {
        T::from_sql(self.0.next().ok_or_else(|| bad_value("a column is missing"))?)
    }
}

fn bad_value(cause: impl ToString) -> LedgerError {
    LedgerError::BadValue(cause.to_string())
}

impl<T: ToSql + ?Sized> ToSql for &T {
    fn to_sql(&self) -> SqlValue {
        (**self).to_sql()
    }
}

impl<T: ToSql> ToSql for Option<T> {
    fn to_sql(&self) -> SqlValue {
        self.as_ref().map_or(SqlValue::Null, T::to_sql)
    }
}

impl<T: FromSql> FromSql for Option<T> {
    fn from_sql(value: SqlValue) -> Result<Self> {
        if matches!(value, SqlValue::Null) { Ok(None) } else { T::from_sql(value).map(Some) }
    }
}

impl ToSql for str {
    fn to_sql(&self) -> SqlValue {
        SqlValue::Text(self.to_owned())
    }
}

impl ToSql for bool {
    fn to_sql(&self) -> SqlValue {
        SqlValue::Integer((*self).into())
    }
}

impl FromSql for bool {
    fn from_sql(value: SqlValue) -> Result<Self> {
        Ok(i64::from_sql(value)? != 0)
    }
}

/// Times are milliseconds since 1970.
impl ToSql for Timestamp {
    fn to_sql(&self) -> SqlValue {
        SqlValue::Integer(self.as_millisecond())
    }
}

impl FromSql for Timestamp {
    fn from_sql(value: SqlValue) -> Result<Self> {
        Self::from_millisecond(i64::from_sql(value)?).map_err(bad_value)
    }
}

macro_rules! stored_as_integer {
    ($($type:ty),*) => {$(
        impl ToSql for $type {
            fn to_sql(&self) -> SqlValue {
                SqlValue::Integer(i128::from(*self).try_into().unwrap_or(i64::MAX))
            }
        }

        impl FromSql for $type {
            fn from_sql(value: SqlValue) -> Result<Self> {
                let SqlValue::Integer(integer) = value else { return Err(bad_value("an integer was expected")) };
                i128::from(integer).try_into().map_err(bad_value)
            }
        }
    )*};
}

macro_rules! stored_as_text {
    ($write:expr, $read:expr; $($type:ty),*) => {$(
        impl ToSql for $type {
            fn to_sql(&self) -> SqlValue {
                SqlValue::Text($write(self))
            }
        }

        impl FromSql for $type {
            fn from_sql(value: SqlValue) -> Result<Self> {
                let SqlValue::Text(text) = value else { return Err(bad_value("a text was expected")) };
                $read(&text).map_err(bad_value)
            }
        }
    )*};
}

stored_as_integer!(i64, u32, u64);
stored_as_text!(ToString::to_string, str::parse; String, DeliveryId, Outcome, Reason, Date);
stored_as_text!(to_json, serde_json::from_str; Report, Release, Excerpt, Vec<String>);

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("its maps have string keys")
}

/// Makes `text` match only itself in `LIKE ? ESCAPE '\'`.
pub fn like_literal(text: &str) -> String {
    text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_")
}
