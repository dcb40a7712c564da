//! What only the daemon knows about unfiled files, kept for `status` in one file for each inbound.
//!
//! A note matters most while the disk is full or the ledger is locked. The file is therefore padded to at
//! least one block and overwritten in place, which needs no new disk space.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const MIN_BYTES: usize = 4096;

/// Why a file is not filed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub name: String,
    pub cause: String,
    pub stuck: bool,
    pub deferred: bool,
}

fn path(state_dir: &Path, inbound: &str) -> PathBuf {
    state_dir.join(format!("notes-{inbound}.jsonl"))
}

/// On a full disk only the first notes are written, so the most important must come first.
pub fn write(state_dir: &Path, inbound: &str, notes: &[Note]) -> io::Result<()> {
    let mut bytes = Vec::new();
    for note in notes {
        serde_json::to_writer(&mut bytes, note)?;
        bytes.push(b'\n');
    }
    bytes.resize(bytes.len().max(MIN_BYTES), b'\n');
    let file = File::options().write(true).create(true).truncate(false).mode(0o640).open(path(state_dir, inbound))?;
    file.lock()?;
    file.write_all_at(&bytes, 0)?;
    file.set_len(bytes.len() as u64)
}

/// Returns the notes by the name of the file that each is about.
pub fn read(state_dir: &Path, inbound: &str) -> HashMap<String, Note> {
    let Ok(file) = File::open(path(state_dir, inbound)).and_then(|file| file.lock_shared().map(|()| file)) else {
        return HashMap::new();
    };
    let notes = BufReader::new(file).lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok());
    notes.map(|note: Note| (note.name.clone(), note)).collect()
}
