//! Tests of readiness, on a simulated clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::events::FileEvent;
use super::scan::Observation;
use super::*;
use crate::config::Config;
use crate::spool::{FileKind, FileStamp, WriterStatus};

struct Fixture {
    tracker: Tracker,
    start: Instant,
}

impl Fixture {
    fn new(keys: &str) -> Self {
        Self { tracker: Tracker::new(Arc::clone(&Config::for_test(keys).inbounds[0])), start: Instant::now() }
    }

    /// Shows the tracker `a.csv` with `size` at `second`, and returns whether the file is ready then.
    fn is_ready_at(&mut self, second: u64, size: u64, writer: WriterStatus) -> bool {
        let now = self.start + Duration::from_secs(second);
        let writer = self.tracker.due(now).next().map(|_| writer);
        // Dated decades back, as `scp -p` leaves it.
        let stamp = FileStamp { inode: 1, size, modified: 1_000_000_000_000, changed: 1_000_000_000_000 };
        self.tracker.observe(
            std::ffi::OsStr::new("a.csv").into(),
            Some(Observation { stamp, kind: FileKind::File, writer }),
            now,
        );
        !self.tracker.take(Lane::Small).is_empty()
    }

    /// The first second at which a file that never changes is ready.
    fn ready_after(&mut self, size: u64, writer: WriterStatus) -> Option<u64> {
        (0..100).find(|&second| self.is_ready_at(second, size, writer))
    }
}

#[test]
fn doubt_makes_the_wait_longer_unless_settle_is_set() {
    assert_eq!(Fixture::new("").ready_after(10, WriterStatus::Closed), Some(2));
    assert_eq!(Fixture::new("").ready_after(0, WriterStatus::Closed), Some(30));
    assert_eq!(Fixture::new("").ready_after(10, WriterStatus::Unknown), Some(30));
    assert_eq!(Fixture::new("settle = '5s'").ready_after(0, WriterStatus::Unknown), Some(5));
    assert_eq!(Fixture::new("").ready_after(10, WriterStatus::Open), None);
}

#[test]
fn each_change_restarts_the_wait() {
    let mut fixture = Fixture::new("");
    let sizes = [0, 0, 0, 0, 5, 5, 9, 9, 9];
    let ready: Vec<_> =
        (0..).zip(sizes).filter(|&(second, size)| fixture.is_ready_at(second, size, WriterStatus::Closed)).collect();
    assert_eq!(ready, [(8, 9)]);
}

#[test]
fn a_write_with_no_close_means_a_writer_until_events_are_lost() {
    let mut fixture = Fixture::new("settle = '1s'");
    fixture.tracker.note_event("a.csv".as_ref(), FileEvent::Writing, fixture.start);
    assert_eq!(fixture.ready_after(10, WriterStatus::Unknown), None);
    fixture.tracker.events_were_lost();
    assert!(fixture.is_ready_at(100, 10, WriterStatus::Unknown));
}
