//! Runs the three roles on every core. Each thread takes a chunk, checks it, waits for its turn
//! to merge, and starts again, so a chunk never leaves its core's cache and memory is bounded by
//! the number of threads.

use std::sync::LazyLock;
use std::thread;

use parking_lot::{Condvar, Mutex};

use crate::format::source::{Chunk, Ending, Source};

/// Hashing is done in order, and cannot feed more threads than this.
const MAX_THREADS: usize = 8;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS)));

/// The role that any thread may play.
pub trait Reader: Sync {
    /// What checking a chunk yields. Each thread has one, and uses it again and again.
    type Batch: Default;

    /// The end of some record in `bytes`, which start with one.
    fn cut(&self, bytes: &[u8]) -> Option<usize>;

    fn check(&self, chunk: &Chunk, batch: &mut Self::Batch);
}

struct Taking<'a> {
    /// `None` once there is nothing more to take.
    source: Option<Source<'a>>,
    taken: u64,
}

struct Merging<M, E> {
    merge: M,
    merged: u64,
    /// Set when the run ends early: with an error, or with `None` for a panic.
    stopped: Option<Option<E>>,
}

struct Run<'a, 's, R, M, E> {
    reader: &'a R,
    taking: Mutex<Taking<'s>>,
    merging: Mutex<Merging<M, E>>,
    turn: Condvar,
}

/// Calls `merge` with each chunk's batch in file order, until it fails.
pub fn run<R: Reader, E: Send>(
    source: Source<'_>,
    reader: &R,
    threads: Option<usize>,
    merge: impl FnMut(&Chunk, &mut R::Batch) -> Result<(), E> + Send,
) -> Result<(), E> {
    let run = Run {
        reader,
        taking: Mutex::new(Taking { source: Some(source), taken: 0 }),
        merging: Mutex::new(Merging { merge, merged: 0, stopped: None }),
        turn: Condvar::new(),
    };
    thread::scope(|scope| {
        // A file of one chunk is done sooner than a thread starts. Where none can be started,
        // this one does it all.
        run.work(|| {
            for _ in 1..threads.unwrap_or_else(|| *CORES) {
                let _ = thread::Builder::new().spawn_scoped(scope, || run.work(|| ()));
            }
        });
    });
    run.merging.into_inner().stopped.flatten().map_or(Ok(()), Err)
}

impl<R: Reader, M: FnMut(&Chunk, &mut R::Batch) -> Result<(), E>, E> Run<'_, '_, R, M, E> {
    fn work(&self, call_for_help: impl FnOnce()) {
        // Without this, the others would wait for ever for a panicked thread's turn.
        let _on_panic = scopeguard::guard_on_unwind((), |()| {
            self.taking.lock().source = None;
            self.merging.lock().stopped = Some(None);
            self.turn.notify_all();
        });
        let (mut chunk, mut batch, mut call_for_help) = (Chunk::default(), R::Batch::default(), Some(call_for_help));
        while let Some(number) = self.take(&mut chunk) {
            if let (Ending::More, Some(call)) = (&chunk.ending, call_for_help.take()) {
                call();
            }
            self.reader.check(&chunk, &mut batch);
            let mut merging = self.merging.lock();
            self.turn.wait_while(&mut merging, |merging| merging.merged < number && merging.stopped.is_none());
            if merging.stopped.is_some() {
                return;
            }
            merging.stopped = (merging.merge)(&chunk, &mut batch).err().map(Some);
            merging.merged += 1;
            self.turn.notify_all();
        }
    }

    fn take(&self, chunk: &mut Chunk) -> Option<u64> {
        let mut taking = self.taking.lock();
        taking.source.as_mut()?.next(chunk, |bytes| self.reader.cut(bytes));
        if !matches!(chunk.ending, Ending::More) {
            taking.source = None;
        }
        taking.taken += 1;
        Some(taking.taken - 1)
    }
}
