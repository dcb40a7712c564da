//! One JSON document whose records are the items of an array. The items are streamed like JSON Lines.

use parking_lot::Mutex;

use super::document::{REPEATED_KEY, ValueError, ValueRole, malformed};
use super::pass::{JsonPass, JsonWorker};
use crate::format::json;
use crate::format::json::array::{self, skip_space};
use crate::format::lines;
use crate::format::parallel::{ChunkWork, Halt, Stage, Turn};
use crate::format::source::{Chunk, Ending, ReadError};
use crate::profile::schema::screen::NodeId;
use crate::report::Finding;
use crate::report::escape::cut;
use crate::rules::fault::Place;

pub struct ArrayPass<'p, 'a> {
    pass: &'p JsonPass<'a>,
    item: NodeId,
    role: ValueRole,
    /// The document up to and including the array's opening bracket.
    opening: &'p str,
    /// The column, in bytes, at which the next chunk starts on its first line.
    column: Mutex<usize>,
}

/// Why a chunk was not read to its end.
enum ArrayError {
    /// The chunk has a syntax error at or after `offset`. Putting `context` in front of the text from there
    /// makes a document in which a parser finds the same error.
    Syntax {
        context: String,
        offset: usize,
    },
    Other(ReadError),
}

fn bytes_after_last_line_end(text: &str) -> usize {
    text.len() - memchr::memrchr2(b'\n', b'\r', text.as_bytes()).map_or(0, |end| end + 1)
}

impl ChunkWork for ArrayPass<'_, '_> {
    fn cut(&self, bytes: &[u8]) -> Option<usize> {
        array::cut(bytes)
    }

    fn worker(&self) -> impl FnMut(&Chunk, &Turn<'_>) -> Result<(), Halt> {
        let mut worker = self.pass.new_worker();
        let mut wrapped = String::new();
        move |chunk, turn| {
            self.pass.start_chunk(&mut worker);
            let (text, ending) = chunk.text();
            let closing = self.read_items(text, &ending, turn.is_first(), &mut worker, &mut wrapped);
            let line_count = lines::count(text.as_bytes()) as u32;
            let tail = bytes_after_last_line_end(text);
            turn.wait(Stage::Merge)?;
            let end = match (closing.and_then(|closing| self.check_envelope(text, closing)), ending) {
                (Err(ArrayError::Other(error)), _) => Err(error),
                (_, Ending::Broken(failure)) => Err(ReadError::new(failure, line_count)),
                (Err(ArrayError::Syntax { context, offset }), _) => Err(self.explain(context, text, offset)),
                (Ok(()), _) => Ok(line_count),
            };
            let mut column = self.column.lock();
            *column = tail + if tail == text.len() { *column } else { 0 };
            Ok(self.pass.merge(&mut worker, end)?)
        }
    }
}

impl<'p, 'a> ArrayPass<'p, 'a> {
    pub fn new(pass: &'p JsonPass<'a>, item: NodeId, role: ValueRole, opening: &'p str) -> Self {
        Self { pass, item, role, opening, column: Mutex::new(bytes_after_last_line_end(opening)) }
    }

    /// Returns the offset of the array's closing bracket, if that is in this chunk.
    fn read_items(
        &self,
        text: &str,
        ending: &Ending,
        is_first_chunk: bool,
        worker: &mut JsonWorker<'_>,
        wrapped: &mut String,
    ) -> Result<Option<usize>, ArrayError> {
        let (bytes, mut at) = (text.as_bytes(), 0);
        let (mut counted_to, mut line) = (0, 0);
        loop {
            let start = skip_space(bytes, at);
            let is_first_item = is_first_chunk && at == 0;
            let syntax_error =
                || ArrayError::Syntax { context: if is_first_item { "[" } else { "[0," }.to_owned(), offset: at };
            match bytes.get(start) {
                None if matches!(ending, Ending::More) => return Ok(None),
                Some(b']') if is_first_item => return Ok(Some(start)),
                _ => {}
            }
            let end = match worker.scanner.passes(self.item, text, start) {
                Some(end) => end,
                None => {
                    let end = array::value_end(bytes, start).ok_or_else(syntax_error)?;
                    line += lines::count(&bytes[counted_to..start]) as u32;
                    counted_to = start;
                    let mut item = &text[start..end];
                    if self.role == ValueRole::WrappedItem {
                        wrapped.clear();
                        wrapped.extend(["[", item, "]"]);
                        item = wrapped;
                    }
                    match worker.checker.check(item, self.role, Place { record: worker.total, line }) {
                        Err(ValueError::Syntax(_)) => return Err(syntax_error()),
                        Err(ValueError::Other(error)) => return Err(ArrayError::Other(error)),
                        Ok(()) => end,
                    }
                }
            };
            let next = skip_space(bytes, end);
            let is_last = match bytes.get(next) {
                Some(b',') => false,
                Some(b']') => true,
                _ => return Err(syntax_error()),
            };
            worker.total += 1;
            if is_last {
                return Ok(Some(next));
            }
            at = next + 1;
        }
    }

    /// Checks the syntax and the keys of the document around the array.
    fn check_envelope(&self, text: &str, closing: Option<usize>) -> Result<(), ArrayError> {
        let Some(offset) = closing else { return Ok(()) };
        let envelope = [self.opening, &text[offset..]].concat();
        json::check_syntax(&envelope).map_err(|_| ArrayError::Syntax { context: self.opening.to_owned(), offset })?;
        let mut collector = self.pass.collector.lock();
        json::repeated_keys(&envelope, &mut |pointer, _| {
            collector.report.add(Finding::on_file("duplicateKey", format!("at {}: {REPEATED_KEY}", cut(pointer))));
        });
        Ok(())
    }

    /// The error that a parser of the whole document would give.
    fn explain(&self, mut context: String, text: &str, offset: usize) -> ReadError {
        let context_bytes = context.len();
        context.push_str(&text[offset..]);
        let error =
            json::check_syntax(&context).err().unwrap_or_else(|| serde::de::Error::custom("an item is malformed"));
        let line_start: usize = context.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let at = (offset + line_start + error.column()).saturating_sub(context_bytes);
        let before = &text.as_bytes()[..at.min(text.len())];
        let column = memchr::memrchr2(b'\n', b'\r', before)
            .map_or(*self.column.lock() + before.len(), |end| before.len() - end - 1);
        let has_lines = self.pass.collector.lock().line > 1 || text.contains('\n');
        ReadError::new(malformed(&error, column, has_lines), lines::count(before) as u32)
    }
}
