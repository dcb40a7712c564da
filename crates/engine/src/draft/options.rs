//! The options of an import, and the reading of the layout's file.

use std::path::Path;

use crate::format::encoding::{Encoding, decode};
use crate::format::fixed::Framing;
use crate::report::escape::listed;

/// The language of a layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// A COBOL copybook.
    Copybook,
    /// The DDS of an IBM i physical file.
    Dds,
    /// A free-form RPG data structure.
    Rpg,
    /// `CREATE TABLE` statements.
    Sql,
    /// A Frictionless Table Schema or data package.
    TableSchema,
}

impl Language {
    pub(super) fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "cpy" | "cob" | "cbl" | "cobol" | "copy" | "cpb" => Self::Copybook,
            "pf" | "dds" => Self::Dds,
            "rpgle" | "rpgleinc" | "rpginc" | "sqlrpgle" | "rpg" => Self::Rpg,
            "sql" | "ddl" => Self::Sql,
            "json" => Self::TableSchema,
            _ => return None,
        })
    }
}

/// The options of an import: the facts about the data that its layout does not state.
#[derive(Debug, Default)]
pub struct Import {
    /// The layout's language. By default, the file's extension decides.
    pub language: Option<Language>,
    /// The encoding of the data.
    pub encoding: Option<Encoding>,
    /// How the data's records are separated.
    pub framing: Option<Framing>,
    /// The name of the table, data structure, resource or 01 level to import.
    pub table: Option<String>,
    /// The field of a copybook that chooses among its REDEFINES.
    pub chosen_by: Option<String>,
    /// Pairs of a value of `chosen_by` and the group that the value chooses.
    pub choices: Vec<(String, String)>,
}

impl Import {
    /// Picks the definition that `--table` names, or the only one that there is.
    pub(super) fn choose<T>(&self, noun: &str, mut found: Vec<(String, T)>) -> Result<T, String> {
        let names = listed(found.iter().map(|(name, _)| name));
        let is_named = |name: &str, wanted: &str| {
            name.eq_ignore_ascii_case(wanted)
                || name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(wanted))
        };
        let total = found.len();
        found.retain(|(name, _)| self.table.as_ref().is_none_or(|wanted| is_named(name, wanted)));
        match (found.pop(), found.is_empty()) {
            (Some((_, one)), true) => Ok(one),
            _ if total == 0 => Err(format!("it holds no {noun}")),
            _ => Err(format!("name one {noun} with --table: {names}")),
        }
    }
}

/// Reads a layout's file, and turns every line end into LF.
pub(super) fn read(path: &Path) -> Result<String, String> {
    let text = decode(&std::fs::read(path).map_err(|error| error.to_string())?)?;
    Ok(crate::format::lines::without_ctrl_z(&text).replace("\r\n", "\n").replace('\r', "\n"))
}
