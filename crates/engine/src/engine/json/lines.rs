//! JSON Lines: one document a line.

use super::document::{ValueError, ValueRole, malformed_text};
use super::pass::{JsonPass, JsonWorker};
use crate::format::json::array::skip_space;
use crate::format::parallel::{ChunkWork, Halt, Stage, Turn};
use crate::format::source::{Chunk, Ending, ReadError};
use crate::format::{MAX_RECORD_BYTES, lines, record_too_long};
use crate::rules::fault::Place;

pub struct LinesPass<'p, 'a>(pub &'p JsonPass<'a>);

impl ChunkWork for LinesPass<'_, '_> {
    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        lines::cut(bytes)
    }

    fn worker(&self) -> impl FnMut(&Chunk, &Turn<'_>) -> Result<(), Halt> {
        let mut worker = self.0.new_worker();
        move |chunk, turn| {
            self.0.start_chunk(&mut worker);
            let lines = self.read(chunk, &mut worker);
            turn.wait(Stage::Merge)?;
            Ok(self.0.merge(&mut worker, lines)?)
        }
    }
}

impl LinesPass<'_, '_> {
    fn read(&self, chunk: &Chunk, worker: &mut JsonWorker<'_>) -> Result<u32, ReadError> {
        let ((text, ending), mut line_number) = (chunk.text(), 0);
        for (start, line) in lines::split(text) {
            if line.len() > MAX_RECORD_BYTES {
                return Err(ReadError::new(record_too_long(""), line_number));
            } else if matches!(ending, Ending::Broken(_)) && start + line.len() == text.len() {
                break;
            }
            let content = line.trim_ascii_end();
            if content.is_empty() {
                worker.skipped += 1;
            } else {
                // The screen is given the whole chunk, as it reads past a value's end for speed.
                let end =
                    worker.scanner.passes(self.0.schema.screen.root, text, start + skip_space(line.as_bytes(), 0));
                if end
                    .is_none_or(|end| end > start + line.len() || skip_space(line.as_bytes(), end - start) < line.len())
                {
                    match worker.checker.check(
                        line,
                        ValueRole::Record,
                        Place { record: worker.total, line: line_number },
                    ) {
                        Err(ValueError::Syntax(error)) => return Err(malformed_text(&error, line, line_number)),
                        Err(ValueError::Other(error)) => return Err(error),
                        Ok(()) => {}
                    }
                }
                worker.total += 1;
            }
            line_number += 1;
        }
        if let Ending::Broken(failure) = ending { Err(ReadError::new(failure, line_number)) } else { Ok(line_number) }
    }
}
