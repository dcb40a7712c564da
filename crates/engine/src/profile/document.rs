//! A profile's own file, or one that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::problem::Problems;
use super::source::Resources;
use crate::format::encoding::decode;
use crate::format::json;
use crate::report::hex;

/// A JSON file, kept as text so that a problem can be shown at its place.
#[derive(Clone, Debug)]
pub struct Document {
    pub path: PathBuf,
    pub text: String,
    pub sha256: String,
    pub resources: Arc<Resources>,
}

impl Document {
    pub fn read(path: &Path, resources: &Arc<Resources>) -> Result<Self, Problems> {
        Self::new(path, &resources.read(path).map_err(|error| Problems::of_file(path, error))?, resources)
    }

    /// Reads a file that this one names.
    pub fn read_beside(&self, name: impl AsRef<Path>) -> Result<Self, Problems> {
        let path = self.beside(name);
        let bytes = self.resources.read_named(&path).map_err(|error| Problems::of_file(&path, error))?;
        Self::new(&path, &bytes, &self.resources)
    }

    pub fn new(path: &Path, bytes: &[u8], resources: &Arc<Resources>) -> Result<Self, Problems> {
        let text = decode(bytes).map_err(|why| Problems::of_file(path, why))?;
        Ok(Self { path: path.to_owned(), text, sha256: hex(&Sha256::digest(bytes)), resources: Arc::clone(resources) })
    }

    /// The value at `pointer`, whose `text` this is, as a document that keeps its line numbers.
    pub fn part(&self, pointer: &str, text: &str) -> Self {
        let lines_above = self.text[..json::locate(&self.text, pointer)].matches('\n').count();
        Self { text: "\n".repeat(lines_above) + text, ..self.clone() }
    }

    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, Problems> {
        serde_json::from_str(&self.text).map_err(|error| {
            let line_start: usize =
                self.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
            Problems::at(&self.path, &self.text, line_start + error.column().saturating_sub(1), &json::cause(&error))
        })
    }

    pub fn problem(&self, pointer: &str, message: &str) -> Problems {
        let message = if pointer.is_empty() { message.to_owned() } else { format!("{message} (at {pointer})") };
        Problems::at(&self.path, &self.text, json::locate(&self.text, pointer), &message)
    }

    /// The path of a file that this one names.
    pub fn beside(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.with_file_name("").join(name)
    }
}
