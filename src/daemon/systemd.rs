//! Reports the daemon's state to systemd. Without a `NOTIFY_SOCKET`, all of this does nothing.

use std::time::Duration;

use sd_notify::NotifyState;

use crate::telemetry::metrics::{self, Health};
use intaked_engine::report::counted;

const STATUS_INTERVAL: Duration = Duration::from_secs(5);

/// Errors are ignored: a lost message shows up as a timeout in systemd, and we can do nothing else about it.
fn notify(states: &[NotifyState<'_>]) {
    let _ = sd_notify::notify(states);
}

pub fn ready() {
    notify(&[NotifyState::Ready, NotifyState::Status(&status())]);
}

pub fn reloading() {
    notify(&[NotifyState::Reloading]);
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Pings the watchdog from the scheduler's own thread, so that systemd notices if that thread is blocked.
pub async fn keep_alive() -> ! {
    let interval = sd_notify::watchdog_enabled().map_or(STATUS_INTERVAL, |limit| STATUS_INTERVAL.min(limit / 3));
    if std::env::var_os("NOTIFY_SOCKET").is_none() {
        std::future::pending::<()>().await;
    }
    loop {
        tokio::time::sleep(interval).await;
        notify(&[NotifyState::Watchdog, NotifyState::Status(&status())]);
    }
}

fn status() -> String {
    let health = metrics::health();
    let sum = |count: fn(&Health) -> usize| health.values().map(count).sum::<usize>();
    format!(
        "{}, {} unavailable; {} waiting, {} stuck, {} overdue",
        counted(health.len(), "inbound"),
        sum(|health| health.unavailable.is_some().into()),
        sum(|health| health.backlog),
        sum(|health| health.stuck),
        sum(|health| health.overdue),
    )
}
