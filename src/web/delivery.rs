//! One delivery: its receipt, its history, and what can be done with it.

use askama::Template;
use axum::Extension;
use axum::extract::Path;
use intaked_engine::report::{Delivery, DeliveryId, Outcome, counted};
use jiff::Timestamp;

use super::downloads::Download;
use super::page::{self, Frame, PageError, PageResult, blocking, render};
use super::visit::Visit;
use crate::ledger::DeliverySummary;
use crate::receipt::Receipt;

/// A longer chain of retries goes on from the page of its first or last delivery shown.
const MAX_CHAIN: usize = 10;

#[derive(Template)]
#[template(path = "console/delivery.html")]
struct DeliveryPage<'a> {
    frame: &'a Frame,
    summary: &'a DeliverySummary,
    receipt: Receipt<'a>,
    history: Vec<Step>,
    downloads: Vec<Download>,
    may_retry: bool,
    may_release: bool,
    /// Why an action has just failed.
    complaint: &'a str,
}

/// One entry in a delivery's history.
struct Step {
    time: Option<Timestamp>,
    text: String,
    /// Another delivery that it is about.
    link: Option<DeliveryId>,
}

pub async fn page(Extension(visit): Extension<Visit>, Path(id): Path<String>) -> PageResult {
    blocking(move || with_complaint(&visit, &visit.delivery(&id)?, "")).await
}

pub fn with_complaint(visit: &Visit, summary: &DeliverySummary, complaint: &str) -> PageResult {
    let report = visit.ledger.full_report(summary.id)?.ok_or_else(PageError::not_found)?;
    let may_act = visit.frame.user.is_operator() && summary.retried_as.is_none();
    Ok(render(&DeliveryPage {
        frame: &visit.frame,
        summary,
        receipt: Receipt::new(&report),
        history: history(visit, summary.id)?,
        downloads: Download::available(visit, &report),
        may_retry: may_act && summary.outcome != Outcome::Accepted,
        may_release: may_act && summary.outcome == Outcome::Quarantined,
        complaint,
    }))
}

/// The steps of the delivery, and of those that it retries or was retried as, the earliest first.
fn history(visit: &Visit, own: DeliveryId) -> PageResult<Vec<Step>> {
    let delivery = |id| Ok::<_, PageError>(visit.ledger.report(id)?.and_then(|report| report.delivery));
    let mut chain: Vec<_> = delivery(own)?.into_iter().collect();
    while let Some(earlier) = chain.first().and_then(|first| first.retry_of).filter(|_| chain.len() < MAX_CHAIN / 2)
        && let Some(earlier) = delivery(earlier)?
    {
        chain.insert(0, earlier);
    }
    while let Some(last) = chain.last().filter(|_| chain.len() < MAX_CHAIN)
        && let Some(later) = visit.ledger.delivery(last.id)?.and_then(|last| last.retried_as)
        && let Some(later) = delivery(later)?
    {
        chain.push(later);
    }
    let mut steps = Vec::new();
    for delivery in &chain {
        steps.push(Step {
            time: Some(delivery.filed_at),
            text: describe(delivery),
            link: Some(delivery.id).filter(|id| *id != own),
        });
        steps.extend(delivery.duplicate_of.map(|id| Step {
            time: None,
            text: "It repeats an earlier file".into(),
            link: Some(id),
        }));
        steps.extend(hook_step(visit, delivery.id)?);
    }
    Ok(steps)
}

fn describe(delivery: &Delivery) -> String {
    let outcome = match (delivery.outcome, delivery.reason) {
        (Outcome::Partial, _) => "accepted in part".to_owned(),
        (outcome, Some(reason)) => format!("{outcome} as {reason}"),
        (outcome, None) => outcome.to_string(),
    };
    match (&delivery.released, delivery.retry_of) {
        (Some(release), _) => format!("Released by {}: {}", release.by, release.reason),
        (None, Some(_)) => format!("Checked again, and {outcome}"),
        (None, None) => format!("Received, and {outcome}"),
    }
}

fn hook_step(visit: &Visit, id: DeliveryId) -> PageResult<Option<Step>> {
    let (time, text) = if let Some((time, attempts)) = visit.ledger.finished_hook(id)? {
        (
            Some(time),
            format!(
                "The hook succeeded{}",
                if attempts > 1 { format!(" at attempt {attempts}") } else { String::new() }
            ),
        )
    } else if let Some(hook) = visit.ledger.dropped_hook(id)? {
        (Some(hook.at), format!("The hook was given up by {}: {}", hook.by, hook.reason))
    } else if let Some(hook) = visit.ledger.hooks_with_id_prefix(&id.to_string())?.pop() {
        let cause =
            hook.cause.filter(|_| visit.frame.user.is_operator()).map(|cause| format!(": {cause}")).unwrap_or_default();
        match hook.attempts {
            0 => (None, "The hook has yet to run".to_owned()),
            attempts => (None, format!("The hook has failed {}, and will run again{cause}", counted(attempts, "time"))),
        }
    } else {
        return Ok(None);
    };
    Ok(Some(Step { time, text, link: None }))
}
