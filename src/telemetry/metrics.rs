//! The Prometheus metrics. Labels come from the config and from fixed lists, never from a file.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use strum::VariantArray;

use intaked_engine::report::{Delivery, Outcome, Reason};

type Labels = Vec<(&'static str, String)>;

/// The state of one inbound.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// Why its folder cannot be watched.
    pub unavailable: Option<String>,
    pub backlog: usize,
    /// When the oldest file of the backlog began to wait.
    pub oldest: Option<Instant>,
    pub stuck: usize,
    pub deferred: usize,
    pub overdue: usize,
    pub pending_hooks: usize,
    pub last_accepted: Option<Timestamp>,
}

struct Metrics {
    deliveries: Family<Labels, Counter>,
    bytes: Family<Labels, Counter>,
    durations: Family<Labels, Histogram, fn() -> Histogram>,
    events: Family<Labels, Counter>,
    health: BTreeMap<String, Health>,
    /// `None` on a single host.
    is_ledger_up: Option<bool>,
}

fn metrics() -> MutexGuard<'static, Metrics> {
    static METRICS: LazyLock<Mutex<Metrics>> = LazyLock::new(|| {
        let durations =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.005, 4.0, 9))) as fn() -> _);
        Mutex::new(Metrics {
            deliveries: Family::default(),
            bytes: Family::default(),
            durations,
            events: Family::default(),
            health: BTreeMap::new(),
            is_ledger_up: None,
        })
    });
    METRICS.lock()
}

fn inbound_labels(inbound: &str) -> Labels {
    vec![("inbound", inbound.to_owned())]
}

fn filing_labels(inbound: &str, outcome: Outcome, reason: Option<Reason>) -> Labels {
    let reason = reason.map(|reason| reason.to_string()).unwrap_or_default();
    [inbound_labels(inbound), vec![("outcome", outcome.to_string()), ("reason", reason)]].concat()
}

fn event_labels(name: &str, inbound: &str) -> Labels {
    [inbound_labels(inbound), vec![("event", name.to_owned())]].concat()
}

pub fn count_delivery(delivery: &Delivery, bytes: u64) {
    let elapsed = Duration::try_from(Timestamp::now().duration_since(delivery.received_at)).unwrap_or_default();
    let mut metrics = metrics();
    let inbound = inbound_labels(&delivery.inbound);
    metrics.deliveries.get_or_create(&filing_labels(&delivery.inbound, delivery.outcome, delivery.reason)).inc();
    metrics.bytes.get_or_create(&inbound).inc_by(bytes);
    metrics.durations.get_or_create(&inbound).observe(elapsed.as_secs_f64());
    if let Some(health) = metrics.health.get_mut(&delivery.inbound).filter(|_| delivery.outcome != Outcome::Quarantined)
    {
        health.last_accepted = Some(delivery.filed_at);
    }
}

pub(super) fn count_event(name: &str, inbound: &str) {
    metrics().events.get_or_create(&event_labels(name, inbound)).inc();
}

pub fn update(inbound: &str, change: impl FnOnce(&mut Health)) {
    change(metrics().health.entry(inbound.to_owned()).or_default());
}

/// Exports the inbound's metrics before anything has happened in it.
pub fn add_inbound(inbound: &str) {
    metrics().health.entry(inbound.to_owned()).or_default();
}

pub fn remove_inbound(inbound: &str) {
    metrics().health.remove(inbound);
}

pub fn set_ledger_up(is_up: bool) {
    metrics().is_ledger_up = Some(is_up);
}

pub fn is_ledger_away() -> bool {
    metrics().is_ledger_up == Some(false)
}

pub fn health() -> BTreeMap<String, Health> {
    metrics().health.clone()
}

/// In the Prometheus text format, which every scraper reads.
pub fn encode() -> Result<String, std::fmt::Error> {
    let metrics = metrics();
    let mut registry = Registry::with_prefix("intaked");
    // Prometheus's `increase()` misses a counter that first appears at 1, so each counter is exported at 0
    // from the start.
    for event in ["daemon.reload_failed", "ledger.replaced"] {
        drop(metrics.events.get_or_create(&event_labels(event, "")));
    }
    for inbound in metrics.health.keys() {
        let quarantined = Reason::VARIANTS.iter().map(|&reason| (Outcome::Quarantined, Some(reason)));
        for (outcome, reason) in quarantined.chain([(Outcome::Accepted, None), (Outcome::Partial, None)]) {
            drop(metrics.deliveries.get_or_create(&filing_labels(inbound, outcome, reason)));
        }
        drop(metrics.bytes.get_or_create(&inbound_labels(inbound)));
        drop(metrics.events.get_or_create(&event_labels("hook.failed", inbound)));
    }
    registry.register("deliveries", "Deliveries filed", metrics.deliveries.clone());
    registry.register("delivered_bytes", "Bytes in the deliveries filed", metrics.bytes.clone());
    registry.register("filing_duration_seconds", "Time from claim to event", metrics.durations.clone());
    registry.register("events", "Events other than a filing", metrics.events.clone());

    type Reading = fn(&Health) -> f64;
    let gauges: [(_, _, Reading); 8] = [
        ("inbound_up", "Whether the inbound can be watched", |health| f64::from(health.unavailable.is_none())),
        ("backlog_files", "Files that are not filed yet", |health| health.backlog as f64),
        ("backlog_oldest_age_seconds", "How long the oldest has waited", |health| {
            health.oldest.map_or(0.0, |since| since.elapsed().as_secs_f64())
        }),
        ("stuck_files", "Files that have waited past stuck_after", |health| health.stuck as f64),
        ("deferred_files", "Files that wait on a fault of ours", |health| health.deferred as f64),
        ("overdue_deliveries", "Expectations whose delivery is missing", |health| health.overdue as f64),
        ("owed_hooks", "Hooks that have yet to succeed", |health| health.pending_hooks as f64),
        ("last_accepted_timestamp_seconds", "When a delivery was last accepted, or 0", |health| {
            health.last_accepted.map_or(0.0, |time| time.as_second() as f64)
        }),
    ];
    for (name, help, reading) in gauges {
        let gauge = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (inbound, health) in &metrics.health {
            gauge.get_or_create(&inbound_labels(inbound)).set(reading(health));
        }
        registry.register(name, help, gauge);
    }
    let flags = [
        ("log_up", "Whether the log can be written", Some(super::queue::check_log().is_ok())),
        ("ledger_up", "Whether the shared ledger answers", metrics.is_ledger_up),
    ];
    for (name, help, is_up) in flags {
        is_up.into_iter().for_each(|is_up| registry.register(name, help, ConstGauge::new(i64::from(is_up))));
    }
    let mut text = String::new();
    prometheus_client::encoding::prometheus_text::encode(&mut text, &registry).map(|()| text)
}
