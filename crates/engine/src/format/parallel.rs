//! Works through a file's chunks on every core.
//!
//! Each thread takes a chunk, works on it, waits for its turn at each stage that needs file order, and
//! starts again. So a chunk never leaves its core's cache, and memory is bounded by the number of threads.

use std::sync::LazyLock;
use std::{io, thread};

use parking_lot::{Condvar, Mutex};

use super::source::{Chunk, Ending, Source};
use crate::report::Failure;

/// Hashing runs on one thread at a time, and is too slow to feed more threads than this.
const MAX_THREADS: usize = 8;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS)));

/// Why a pass ends before its file does.
#[derive(Debug)]
pub enum Halt {
    Failed(Failure),
    /// The result is already decided, so the rest of the file need not be checked.
    Settled,
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// The work that chunks do one at a time, in file order.
#[derive(Clone, Copy)]
pub enum Stage {
    /// Findings, and the rules that span records.
    Merge,
    /// Writing the output.
    Write,
}

enum RunState {
    Running,
    Halted(Halt),
    Panicked,
}

struct Progress {
    state: RunState,
    /// For each stage, the number of the chunk whose turn it is.
    turns: [u64; 2],
}

/// One chunk's place in the queue of each stage.
pub struct Turn<'a> {
    chunk: u64,
    progress: &'a Mutex<Progress>,
    changed: &'a Condvar,
}

impl Turn<'_> {
    pub fn is_first(&self) -> bool {
        self.chunk == 0
    }

    /// Waits until all earlier chunks have passed `stage`. Fails if one of them has halted the pass.
    pub fn wait(&self, stage: Stage) -> Result<(), Halt> {
        let mut progress = self.progress.lock();
        let is_running = |progress: &Progress| matches!(progress.state, RunState::Running);
        self.changed
            .wait_while(&mut progress, |progress| progress.turns[stage as usize] < self.chunk && is_running(progress));
        if is_running(&progress) { Ok(()) } else { Err(Halt::Settled) }
    }

    /// Lets the next chunk into a stage that this chunk has waited for. When the worker returns, all stages are passed.
    pub fn pass(&self, stage: Stage) {
        let turn = &mut self.progress.lock().turns[stage as usize];
        *turn = (*turn).max(self.chunk + 1);
        self.changed.notify_all();
    }

    /// A halt counts only once all earlier chunks are done, so that the first in the file is reported.
    fn end(&self, result: Result<(), Halt>) -> Result<(), Halt> {
        self.wait(Stage::Write)?;
        let mut progress = self.progress.lock();
        progress.turns = progress.turns.map(|turn| turn.max(self.chunk + 1));
        self.changed.notify_all();
        result.map_err(|halt| {
            progress.state = RunState::Halted(halt);
            Halt::Settled
        })
    }
}

/// What a pass does with its chunks.
pub trait ChunkWork: Sync {
    /// Finds where a chunk may end: the end of any record in `bytes`, which begin at the start of a record.
    /// Returns `None` if more bytes are needed.
    fn cut(&self, bytes: &[u8]) -> Option<usize>;

    /// Makes the function that one thread calls for each of its chunks. After an error, no later
    /// chunk gets its turn.
    fn worker(&self) -> impl FnMut(&Chunk, &Turn<'_>) -> Result<(), Halt>;
}

struct Pool<'a, 's, W> {
    work: &'a W,
    /// The source and the number of its next chunk. `None` once the last chunk has been taken.
    source: Mutex<Option<(Source<'s>, u64)>>,
    progress: Mutex<Progress>,
    changed: Condvar,
}

/// Runs `work` on every chunk of `source`, with at most `threads` threads, or by default one for each core.
pub fn run(source: Source<'_>, work: &impl ChunkWork, threads: Option<usize>) -> Result<(), Halt> {
    let progress = Mutex::new(Progress { state: RunState::Running, turns: [0; 2] });
    let pool = Pool { work, source: Mutex::new(Some((source, 0))), progress, changed: Condvar::new() };
    thread::scope(|scope| {
        // The other threads start only once there is a second chunk, because checking one chunk is faster than
        // starting a thread. If none can be started, this thread does all the work.
        pool.run_thread(Some(&|| {
            for _ in 1..threads.unwrap_or_else(|| *CORES) {
                let _ = thread::Builder::new().spawn_scoped(scope, || pool.run_thread(None));
            }
        }));
    });
    if let RunState::Halted(halt) = pool.progress.into_inner().state { Err(halt) } else { Ok(()) }
}

impl<W: ChunkWork> Pool<'_, '_, W> {
    fn run_thread(&self, mut start_others: Option<&dyn Fn()>) {
        // Without this guard, the other threads would wait for ever for a panicked thread's turn.
        let _on_panic = scopeguard::guard_on_unwind((), |()| {
            self.progress.lock().state = RunState::Panicked;
            self.changed.notify_all();
        });
        let mut chunk = Chunk::default();
        let mut worker = self.work.worker();
        while let Some(number) = self.take(&mut chunk) {
            if let (Ending::More, Some(start)) = (&chunk.ending, start_others.take()) {
                start();
            }
            let turn = Turn { chunk: number, progress: &self.progress, changed: &self.changed };
            if turn.end(worker(&chunk, &turn)).is_err() {
                return;
            }
        }
    }

    fn take(&self, chunk: &mut Chunk) -> Option<u64> {
        let mut slot = self.source.lock();
        let (source, next) = slot.as_mut()?;
        source.next(chunk, |bytes| self.work.cut(bytes));
        let number = *next;
        *next += 1;
        if source.is_exhausted() {
            *slot = None;
        }
        Some(number)
    }
}
