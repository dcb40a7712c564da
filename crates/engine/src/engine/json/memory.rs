//! One budget, for the whole process, for the JSON documents that are held in memory.
//!
//! A document takes several times its size, so a few large ones in different inbounds could
//! otherwise exhaust the host together.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::format::container::Control;

/// Small documents have a share of their own, so that they never wait behind a large one.
static SMALL: MemoryPool = MemoryPool::new(8 << 20);
static LARGE: MemoryPool = MemoryPool::new(32 << 20);

/// If no memory is returned for this long, the thread that holds it may be stuck on a hung mount, so the next
/// in the queue goes ahead anyway.
const HUNG_AFTER: Duration = Duration::from_mins(2);

/// Waits until a document of `size` bytes fits. One that is larger than the budget runs alone.
pub fn reserve(size: u64, control: Control<'_>) -> io::Result<impl Drop + use<>> {
    let pool = if size <= SMALL.capacity / 2 { &SMALL } else { &LARGE };
    let share = size.min(pool.capacity);
    pool.take(share, control)?;
    Ok(scopeguard::guard((), move |()| pool.give_back(share)))
}

struct MemoryPool {
    capacity: u64,
    state: Mutex<PoolState>,
    changed: Condvar,
}

struct PoolState {
    taken: u64,
    /// Threads are served in order of arrival. Otherwise a stream of smaller documents would starve a larger one.
    queue: VecDeque<std::thread::ThreadId>,
}

impl MemoryPool {
    const fn new(capacity: u64) -> Self {
        Self { capacity, state: Mutex::new(PoolState { taken: 0, queue: VecDeque::new() }), changed: Condvar::new() }
    }

    fn take(&self, share: u64, control: Control<'_>) -> io::Result<()> {
        let this_thread = std::thread::current().id();
        let mut last_change = Instant::now();
        let mut state = self.state.lock();
        state.queue.push_back(this_thread);
        let result = loop {
            let fits = state.taken + share <= self.capacity || last_change.elapsed() > HUNG_AFTER;
            if let Err(error) = control.check() {
                break Err(error);
            } else if fits && state.queue.front() == Some(&this_thread) {
                state.taken += share;
                break Ok(());
            } else if !self.changed.wait_for(&mut state, Duration::from_millis(100)).timed_out() {
                last_change = Instant::now();
            }
        };
        state.queue.retain(|other| *other != this_thread);
        self.changed.notify_all();
        result
    }

    fn give_back(&self, share: u64) {
        self.state.lock().taken -= share;
        self.changed.notify_all();
    }
}
