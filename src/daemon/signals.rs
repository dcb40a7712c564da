//! Turns signals into wake-ups of the scheduler.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use tokio::sync::Notify;

#[derive(Default)]
pub struct Signals {
    pub stop: Notify,
    pub reload: Notify,
}

impl Signals {
    pub fn listen(stop: &Arc<AtomicBool>) -> io::Result<Arc<Self>> {
        // SIGXFSZ is caught so that a limit on file sizes fails a write, as a full disk does.
        let mut received = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])?;
        let signals = Arc::<Self>::default();
        let stop = Arc::clone(stop);
        let listening = Arc::clone(&signals);
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            for signal in &mut received {
                match signal {
                    SIGHUP => listening.reload.notify_one(),
                    SIGXFSZ => {}
                    _ => {
                        stop.store(true, Ordering::Relaxed);
                        listening.stop.notify_one();
                    }
                }
            }
        })?;
        Ok(signals)
    }
}
