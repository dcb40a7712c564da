//! Slows down the guessing of passwords.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const FREE_FAILURES: u32 = 5;

/// A stranger's guesses also keep the real user out, so the wait stays short.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// Each failure costs a password hash, so this also bounds the number of names that are remembered.
const MEMORY: Duration = Duration::from_mins(15);

/// For each name that has failed: how often, and when last.
#[derive(Default)]
pub struct Throttle(HashMap<String, (u32, Instant)>);

impl Throttle {
    /// How long this name must wait before its next attempt.
    pub fn wait(&self, name: &str, now: Instant) -> Option<Duration> {
        let &(failures, last) = self.0.get(name)?;
        let wait = Duration::from_secs(1 << failures.checked_sub(FREE_FAILURES)?.min(8)).min(MAX_WAIT);
        (last + wait).checked_duration_since(now)
    }

    pub fn note_failure(&mut self, name: &str, now: Instant) {
        self.0.retain(|_, (_, last)| now - *last < MEMORY);
        let (failures, last) = self.0.entry(name.to_owned()).or_insert((0, now));
        (*failures, *last) = (*failures + 1, now);
    }

    pub fn forget(&mut self, name: &str) {
        self.0.remove(name);
    }
}
