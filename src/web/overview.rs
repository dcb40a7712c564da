//! The overview: each inbound's health, what needs attention, and the last 30 days.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use intaked_engine::report::{DeliveryId, Outcome, counted};
use jiff::Timestamp;

use super::chart::Chart;
use super::page::{self, Frame, PageResult, blocking, render};
use super::visit::Visit;
use crate::config::Inbound;
use crate::ledger::{DeliverySummary, HistoryFilter, Service};
use crate::monitor::status::{self, InboundStatus};
use crate::monitor::unfiled::{self, UnfiledListing, UnfiledState};
use crate::telemetry::metrics::{self, Health};

/// Listing a larger backlog would take long, and compete with filing it.
const MAX_LISTED_BACKLOG: usize = 200;
const MAX_FILES_PER_INBOUND: usize = 10;
const LATEST_DELIVERIES: u32 = 8;

#[derive(Template)]
#[template(path = "console/overview.html")]
struct OverviewPage<'a> {
    frame: &'a Frame,
    inbounds: Vec<InboundRow>,
    concerns: Vec<Concern>,
    chart: Chart,
    deliveries: Vec<DeliverySummary>,
    now: Timestamp,
}

struct InboundRow {
    name: String,
    host: Option<String>,
    health: &'static str,
    /// The outcome whose colour the health has.
    tone: Outcome,
    waiting: u64,
    last_accepted: Option<Timestamp>,
    /// With the glob of the file that is expected.
    next_deadline: Option<(Timestamp, String)>,
    series: Vec<String>,
}

/// Something that waits, is stuck or is overdue.
struct Concern {
    inbound: String,
    state: String,
    tone: Outcome,
    subject: String,
    cause: String,
    since: Option<Timestamp>,
    /// Set for a delivery that waits for its turn in a series.
    releasable: Option<DeliveryId>,
}

pub async fn page(Extension(visit): Extension<Visit>) -> PageResult {
    blocking(move || {
        let (now, today, mut health) = (Timestamp::now(), jiff::ZonedDateTime::now().date(), metrics::health());
        let (mut inbounds, mut concerns) = (Vec::new(), Vec::new());
        for inbound in visit.inbounds() {
            let service = visit.ledger.service(&inbound.name)?;
            let health = service.as_ref().map(health_of).or_else(|| health.remove(&inbound.name)).unwrap_or_default();
            let listing = listing(&visit, inbound, &health, now);
            let status = status::of_inbound(inbound, &visit.ledger, service, listing, now)?;
            concerns.extend(concerns_of(&status, &health, now, visit.frame.user.is_operator()));
            inbounds.push(InboundRow::new(inbound, &status, &health, now));
        }
        concerns.sort_by_key(|concern| concern.tone != Outcome::Quarantined);
        let mut counts = visit.ledger.daily_counts(Chart::first_day(today))?;
        counts.retain(|count| visit.frame.user.may_see(&count.inbound));
        let latest = HistoryFilter {
            inbounds: visit.frame.user.inbounds.clone(),
            limit: LATEST_DELIVERIES,
            ..Default::default()
        };
        let (chart, deliveries) = (Chart::of_days(&counts, today), visit.ledger.history(&latest)?);
        Ok(render(&OverviewPage { frame: &visit.frame, inbounds, concerns, chart, deliveries, now }))
    })
    .await
}

/// On several hosts, an inbound's health is what its owner has last published.
fn health_of(Service { host, offer, .. }: &Service) -> Health {
    let unavailable = offer.unavailable.clone().or(host.is_none().then(|| "no host serves it just now".into()));
    Health { unavailable, backlog: offer.backlog as usize, stuck: offer.stuck as usize, ..Health::default() }
}

/// Reads the inbound's folders only if the daemon has found files there, and the folders answer.
fn listing(visit: &Visit, inbound: &Arc<Inbound>, health: &Health, now: Timestamp) -> UnfiledListing {
    match health {
        Health { unavailable: Some(_), .. } | Health { backlog: 0, .. } => {
            UnfiledListing { is_watched: true, unavailable: health.unavailable.clone(), files: Vec::new() }
        }
        Health { backlog: ..=MAX_LISTED_BACKLOG, .. } => unfiled::list(inbound, &visit.ledger, Some(true), now),
        _ => unfiled::noted(&inbound.name, &visit.ledger, now),
    }
}

impl InboundRow {
    fn new(inbound: &Inbound, status: &InboundStatus, health: &Health, now: Timestamp) -> Self {
        let (label, tone) = match status {
            InboundStatus { unavailable: Some(_), .. } => ("unavailable", Outcome::Quarantined),
            _ if status.has_fault() => ("deferred", Outcome::Quarantined),
            _ if !status.overdue.is_empty() => ("overdue", Outcome::Quarantined),
            _ if health.stuck > 0 => ("stuck", Outcome::Partial),
            _ if status.pending_hooks.iter().any(|hook| hook.attempts > 0) => ("hook failing", Outcome::Partial),
            _ if status.configs_differ => ("configs differ", Outcome::Partial),
            _ => ("healthy", Outcome::Accepted),
        };
        let deadlines = inbound.expectations.iter().filter_map(|expectation| {
            Some((expectation.deadlines_after(now).next()?, expectation.glob.source().to_owned()))
        });
        Self {
            name: inbound.name.clone(),
            host: status.host.clone(),
            health: label,
            tone,
            waiting: health.backlog as u64,
            last_accepted: status.last_accepted,
            next_deadline: deadlines.min(),
            series: status.series.iter().map(|series| format!("{}: {}", series.glob, series.summary())).collect(),
        }
    }
}

/// The causes of our own faults name paths and programs on the server, so only operators see them.
fn concerns_of(status: &InboundStatus, health: &Health, now: Timestamp, is_operator: bool) -> Vec<Concern> {
    let concern = |state: &str, tone, subject: &str, cause: &str, since| {
        let (inbound, state) = (status.name.clone(), state.to_owned());
        Concern {
            inbound,
            state,
            tone,
            subject: page::text(subject),
            cause: page::text(cause),
            since,
            releasable: None,
        }
    };
    let fault = |cause: &'_ str| if is_operator { cause.to_owned() } else { "there is a fault on our side".to_owned() };
    let mut concerns = Vec::new();
    concerns.extend(
        status
            .unavailable
            .iter()
            .map(|cause| concern("unavailable", Outcome::Quarantined, "The folder", &fault(cause), None)),
    );
    for overdue in &status.overdue {
        concerns.push(concern(
            "overdue",
            Outcome::Quarantined,
            &overdue.glob,
            "no good delivery has come",
            Some(overdue.due),
        ));
    }
    for file in status.files.iter().take(MAX_FILES_PER_INBOUND) {
        let tone = if file.state == UnfiledState::Waiting { Outcome::Partial } else { Outcome::Quarantined };
        let cause = if file.is_deferred { fault(&file.cause) } else { file.cause.clone() };
        let releasable = file.delivery.filter(|_| file.series.is_some() && is_operator);
        let since = Some(file.since).filter(|since| *since != now);
        concerns.push(Concern { releasable, ..concern(&file.state.to_string(), tone, &file.file, &cause, since) });
    }
    let unlisted = health.backlog.max(status.files.len()) - status.files.len().min(MAX_FILES_PER_INBOUND);
    if unlisted > 0 && health.backlog > MAX_FILES_PER_INBOUND {
        concerns.push(concern(
            "waiting",
            Outcome::Partial,
            &counted(unlisted, "more file"),
            "`intaked status` lists them",
            None,
        ));
    }
    if let Some((hook, cause)) = status.pending_hooks.iter().find_map(|hook| Some((hook, hook.cause.as_ref()?))) {
        concerns.push(concern("hook failing", Outcome::Partial, &hook.file, &fault(cause), None));
    }
    if status.unlogged > 0 {
        concerns.push(concern(
            "unlogged",
            Outcome::Quarantined,
            &counted(status.unlogged, "event"),
            "the log could not be written",
            None,
        ));
    }
    concerns
}
