//! Drafts profiles from sample files and from layout definitions. A person must approve a draft, so its notes
//! name everything that could not be carried over or decided.

mod copybook;
mod dds;
mod infer;
mod layout;
mod model;
mod options;
mod rpg;
mod sql;
mod table_schema;

use std::path::Path;

pub use self::infer::infer;
pub use self::model::Draft;
use self::options::read;
pub use self::options::{Import, Language};

impl Import {
    /// Drafts a profile from the layout at `path`.
    pub fn run(&self, path: &Path) -> Result<Draft, String> {
        let language =
            self.language.or_else(|| Language::of(path)).ok_or("its ending names no language; give one with --from")?;
        if self.framing.is_some() && matches!(language, Language::Sql | Language::TableSchema) {
            return Err("--framing goes with fixed-width layouts".into());
        }
        if self.chosen_by.is_some() && language != Language::Copybook {
            return Err("--chosen-by goes with copybooks".into());
        }
        let text = read(path)?;
        let draft = match language {
            Language::Copybook => copybook::import(&text, self),
            Language::Dds => dds::import(&text, path, self),
            Language::Rpg => rpg::import(&text, self),
            Language::Sql => sql::import(&text, self),
            Language::TableSchema => table_schema::import(&text, self),
        }?;
        draft.compile().map(|_| draft)
    }
}
