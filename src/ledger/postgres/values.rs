//! Values on their way to and from the server, which chooses the type of each parameter.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::ledger::value::SqlValue;

type Conversion<T> = Result<T, Box<dyn Error + Sync + Send>>;

impl ToSql for SqlValue {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Conversion<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(integer) if *wanted == Type::BOOL => (*integer != 0).to_sql(wanted, out),
            Self::Integer(integer) => integer.to_sql_checked(wanted, out),
            // PostgreSQL refuses a NUL in text, and a hook's output or a search can have one.
            Self::Text(text) if text.contains('\0') => text.replace('\0', "\u{fffd}").to_sql_checked(wanted, out),
            Self::Text(text) => text.to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for SqlValue {
    fn from_sql(given: &Type, raw: &[u8]) -> Conversion<Self> {
        Ok(match *given {
            Type::BOOL => Self::Integer(bool::from_sql(given, raw)?.into()),
            Type::INT4 => Self::Integer(i32::from_sql(given, raw)?.into()),
            Type::INT8 => Self::Integer(i64::from_sql(given, raw)?),
            _ => Self::Text(String::from_sql(given, raw)?),
        })
    }

    fn from_sql_null(_: &Type) -> Conversion<Self> {
        Ok(Self::Null)
    }

    fn accepts(given: &Type) -> bool {
        matches!(*given, Type::BOOL | Type::INT4 | Type::INT8 | Type::TEXT)
    }
}
