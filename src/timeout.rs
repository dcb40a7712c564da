//! A call on a dead network mount never returns, and nothing can interrupt it.

use std::sync::mpsc;
use std::time::Duration;

const LIMIT: Duration = Duration::from_secs(3);

/// Runs `work` on its own thread, and abandons that thread if it takes too long. One inbound's dead mount
/// then cannot keep the other inbounds from starting.
pub fn with_timeout<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> std::io::Result<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(work()))?;
    receiver
        .recv_timeout(LIMIT)
        .map_err(|_| std::io::Error::new(std::io::ErrorKind::TimedOut, "its folders don't answer"))
}
