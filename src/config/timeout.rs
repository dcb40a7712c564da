//! A call on a dead network mount never returns, and nothing can interrupt it.

use std::sync::mpsc;
use std::time::Duration;

const LIMIT: Duration = Duration::from_secs(3);

/// Does `work` on a thread of its own, and leaves that behind if it takes too long. So one
/// inbound's mount cannot keep the others from starting.
pub fn with_timeout<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> std::io::Result<T> {
    let (done, result) = mpsc::channel();
    std::thread::Builder::new().spawn(move || done.send(work()))?;
    result
        .recv_timeout(LIMIT)
        .map_err(|_| std::io::Error::new(std::io::ErrorKind::TimedOut, "its folders don't answer"))
}
