//! What only the daemon knows about unfiled files, kept for `status` as JSON lines.
//!
//! A note matters most while the disk is full or SQLite is locked. A single host therefore keeps each inbound's
//! notes in a file beside the ledger. The file is padded to at least one block and overwritten in place, which
//! needs no new disk space.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::error::Result;
use super::store::{Backend, Ledger};
use super::value::{Row, to_json};

const MIN_BYTES: usize = 4096;

/// Why a file is not filed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub name: String,
    pub cause: String,
    pub stuck: bool,
    pub deferred: bool,
}

impl Ledger {
    fn notes_file(&self, inbound: &str) -> Option<PathBuf> {
        let Backend::Sqlite(file) = &*self.backend else { return None };
        Some(file.state_dir.join(format!("notes-{inbound}.jsonl")))
    }

    /// On a full disk only the first notes are written, so the most important must come first.
    pub fn write_notes(&self, inbound: &str, notes: &[Note]) -> Result<()> {
        let lines: String = notes.iter().map(|note| to_json(note) + "\n").collect();
        let Some(path) = self.notes_file(inbound) else {
            return self.execute("UPDATE owners SET notes = ? WHERE inbound = ?", &[&lines, &inbound]).map(drop);
        };
        let mut bytes = lines.into_bytes();
        bytes.resize(bytes.len().max(MIN_BYTES), b'\n');
        let file = File::options().write(true).create(true).truncate(false).mode(0o640).open(path)?;
        file.lock()?;
        file.write_all_at(&bytes, 0)?;
        Ok(file.set_len(bytes.len() as u64)?)
    }

    /// Returns the notes by the name of the file that each is about.
    pub fn notes(&self, inbound: &str) -> HashMap<String, Note> {
        let lines = match self.notes_file(inbound) {
            Some(path) => read_locked(path).ok(),
            None => self.row("SELECT notes FROM owners WHERE inbound = ?", &[&inbound], Row::take).ok().flatten(),
        };
        let notes = lines.iter().flat_map(|lines| lines.lines()).filter_map(|line| serde_json::from_str(line).ok());
        notes.map(|note: Note| (note.name.clone(), note)).collect()
    }
}

/// A full disk may have cut the last note short, even within a character.
fn read_locked(path: PathBuf) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.lock_shared()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
