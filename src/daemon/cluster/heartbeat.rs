//! The task that renews this host's lease, and says when the database is away.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;

use crate::config::Cluster;
use crate::daemon::shared::run_blocking;
use crate::ledger::{Heartbeat, Offers, Roster};
use crate::telemetry::{Event, metrics};

/// What one beat has read.
pub struct Snapshot {
    pub roster: Roster,
    /// The roster shows everything that was committed before this.
    pub asked_at: Instant,
    /// When the database last came back. All hosts then look dead until their next beat.
    pub recovered_at: Option<Instant>,
}

/// `None` before the first beat, and an error while the database is away.
type LastBeat = Option<Result<Arc<Snapshot>, ()>>;

pub struct HeartbeatTask {
    pub snapshot: watch::Receiver<LastBeat>,
    offers: Arc<Mutex<Offers>>,
    beat_now: Arc<Notify>,
    heartbeat: Arc<Mutex<Option<Heartbeat>>>,
    task: JoinHandle<()>,
}

/// The time between two beats.
pub fn interval(lease: Duration) -> Duration {
    (lease / 5).min(Duration::from_millis(500))
}

impl HeartbeatTask {
    pub fn start(cluster: &Cluster, id: String, name: String) -> Self {
        let heartbeat = Arc::new(Mutex::new(Some(Heartbeat::new(cluster, id, name))));
        let (offers, beat_now) = (Arc::<Mutex<Offers>>::default(), Arc::<Notify>::default());
        let (sender, snapshot) = watch::channel(None);
        let beats = beat_forever(
            Arc::clone(&heartbeat),
            Arc::clone(&offers),
            Arc::clone(&beat_now),
            interval(cluster.lease),
            sender,
        );
        Self { snapshot, offers, beat_now, heartbeat, task: tokio::spawn(beats) }
    }

    pub fn is_away(&self) -> bool {
        matches!(*self.snapshot.borrow(), Some(Err(())))
    }

    /// A change in what this host can serve is published at once, and any other with the next beat.
    pub fn offer(&self, new: Offers) {
        let mut offers = self.offers.lock();
        if !offers.values().map(|offer| offer.is_ready).eq(new.values().map(|offer| offer.is_ready)) {
            self.beat_now.notify_one();
        }
        *offers = new;
    }

    pub async fn leave(self) {
        self.task.abort();
        // If this fails, the other hosts wait for the lease to run out.
        run_blocking(move || self.heartbeat.lock().take().map(|heartbeat| heartbeat.leave())).await;
    }
}

async fn beat_forever(
    heartbeat: Arc<Mutex<Option<Heartbeat>>>,
    offers: Arc<Mutex<Offers>>,
    beat_now: Arc<Notify>,
    interval: Duration,
    sender: watch::Sender<LastBeat>,
) {
    let (mut is_away, mut recovered_at) = (false, None);
    loop {
        let (heartbeat, offers, asked_at) = (Arc::clone(&heartbeat), offers.lock().clone(), Instant::now());
        let Some(roster) = run_blocking(move || Some(heartbeat.lock().as_mut()?.beat(offers))).await else { return };
        match &roster {
            Err(error) if !is_away => Event::LedgerUnavailable { cause: &error.to_string() }.emit(),
            Ok(_) if is_away => {
                recovered_at = Some(Instant::now());
                Event::LedgerRecovered.emit();
            }
            _ => {}
        }
        is_away = roster.is_err();
        metrics::set_ledger_up(!is_away);
        sender.send_replace(Some(
            roster.map(|roster| Arc::new(Snapshot { roster, asked_at, recovered_at })).map_err(drop),
        ));
        let _ = tokio::time::timeout(interval, beat_now.notified()).await;
    }
}
