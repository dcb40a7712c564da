//! Translates an SQL type into the type and constraints of a profile's column.

use sqlparser::tokenizer::Token;

use super::script::{Clause, Vendor};
use crate::draft::model::JsonObject;
use crate::rules::decimal::MAX_DIGITS;

/// A type as a column definition writes it.
pub struct SqlType<'a> {
    /// The type's name in capitals, without the schema that qualifies it.
    pub name: String,
    pub arguments: Vec<Clause<'a>>,
    pub is_unsigned: bool,
}

impl SqlType<'_> {
    fn numeric_argument(&self, index: usize) -> Option<usize> {
        self.arguments.get(index)?.0.first()?.token.to_string().parse().ok()
    }

    /// Adds this type's rules to `column`. Returns `None` if profiles have no such type.
    pub fn add_rules_to(&self, column: JsonObject, vendor: Vendor) -> Option<JsonObject> {
        let size = self.numeric_argument(0);
        Some(match (self.name.as_str(), vendor) {
            (
                "CHAR" | "CHARACTER" | "VARCHAR" | "VARCHAR2" | "NCHAR" | "NVARCHAR" | "NVARCHAR2" | "NATIONAL"
                | "TEXT" | "NTEXT" | "TINYTEXT" | "MEDIUMTEXT" | "LONGTEXT" | "CITEXT" | "CLOB" | "NCLOB" | "STRING",
                _,
            ) => column.with("maxLength", size),
            // In SQL Server, TIMESTAMP is a binary row version and not a time.
            ("TIMESTAMP", Vendor::SqlServer) => return None,
            ("TINYINT", Vendor::SqlServer) => column.with("type", "integer").with("minimum", 0).with("maximum", 255),
            // The ranges of these types differ between databases, so no bounds are stated.
            ("TINYINT" | "MEDIUMINT", _) | ("SMALLINT" | "INT" | "INTEGER", Vendor::Oracle) => {
                column.with("type", "integer")
            }
            ("SMALLINT" | "INT2" | "SMALLSERIAL", _) => self.integer(column, 16),
            ("INT" | "INTEGER" | "INT4" | "SERIAL", _) => self.integer(column, 32),
            ("BIGINT" | "INT8" | "BIGSERIAL", _) => self.integer(column, 64),
            ("DECIMAL" | "DEC" | "NUMERIC" | "NUMBER", _) => self.exact_number(column),
            (
                "MONEY" | "SMALLMONEY" | "REAL" | "FLOAT" | "FLOAT4" | "FLOAT8" | "DOUBLE" | "DECFLOAT"
                | "BINARY_FLOAT" | "BINARY_DOUBLE",
                _,
            ) => column.with("type", "decimal"),
            ("BOOLEAN" | "BOOL", Vendor::Postgres) => column.with("type", "boolean").with("format", vec!["t", "f"]),
            ("BOOLEAN" | "BOOL" | "BIT", _) if size.is_none_or(|size| size == 1) => column.with("type", "boolean"),
            // Oracle's DATE includes a time of day, which an export may leave out.
            ("DATE", Vendor::Oracle) => {
                column.with("type", "datetime").with("format", vec!["yyyy-MM-dd[ HH:mm:ss]", "yyyy-MM-dd'T'HH:mm:ss"])
            }
            ("DATE", _) => column.with("type", "date"),
            ("TIME" | "TIMETZ", _) => column.with("type", "time"),
            ("TIMESTAMP" | "TIMESTAMPTZ" | "DATETIME" | "DATETIME2" | "SMALLDATETIME" | "DATETIMEOFFSET", _) => {
                column.with("type", "datetime")
            }
            ("UUID" | "UNIQUEIDENTIFIER", _) => column.with("type", "uuid"),
            ("ENUM", _) => {
                let label = |item: &Clause<'_>| match &item.0.last()?.token {
                    Token::SingleQuotedString(text) | Token::NationalStringLiteral(text) => Some(text.clone()),
                    _ => None,
                };
                column.with(
                    "enum",
                    self.arguments.iter().map(label).collect::<Option<Vec<_>>>().filter(|labels| !labels.is_empty())?,
                )
            }
            _ => return None,
        })
    }

    fn integer(&self, column: JsonObject, bits: u32) -> JsonObject {
        let column = column.with("type", "integer");
        if self.is_unsigned {
            column.with("minimum", 0).with("maximum", u64::MAX >> (64 - bits))
        } else {
            column.with("minimum", i64::MIN >> (64 - bits)).with("maximum", i64::MAX >> (64 - bits))
        }
    }

    fn exact_number(&self, column: JsonObject) -> JsonObject {
        // A precision without a scale means no decimal places. Oracle writes `*` for the largest precision.
        let Some(places) =
            self.numeric_argument(1).or(self.numeric_argument(0).filter(|_| self.arguments.len() == 1).map(|_| 0))
        else {
            return column.with("type", "decimal");
        };
        let column = column
            .with("type", if places > 0 { "decimal" } else { "integer" })
            .with("maxDecimals", (1..=MAX_DIGITS.into()).contains(&places).then_some(places));
        let Some(digits) =
            self.numeric_argument(0).filter(|digits| (places.max(1)..=MAX_DIGITS.into()).contains(digits))
        else {
            return column;
        };
        let mut largest = "9".repeat(digits - places);
        if places > 0 {
            largest = format!("{largest:0>1}.{}", "9".repeat(places));
        }
        let smallest = if self.is_unsigned { "0".to_owned() } else { format!("-{largest}") };
        let minimum = column.literal(&smallest);
        let maximum = column.literal(&largest);
        column.with("minimum", minimum).with("maximum", maximum)
    }
}
