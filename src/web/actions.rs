//! Retries and releases. As on the command line, each is a request in the ledger, which the daemon takes.

use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use intaked_engine::report::Release;
use serde::Deserialize;

use super::delivery;
use super::page::{PageError, PageResult, blocking};
use super::visit::Visit;
use crate::handover::{self, Entry, RequestError};
use crate::ledger::Request;

const POLL: Duration = Duration::from_millis(50);

/// After so many polls the page says that the check goes on.
const MAX_POLLS: u32 = 400;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ActionForm {
    token: String,
    reason: String,
}

pub async fn retry(
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    Form(form): Form<ActionForm>,
) -> PageResult {
    visit.require_operator().and(visit.require_token(&form.token))?;
    run(visit, id, None).await
}

pub async fn release(
    Extension(visit): Extension<Visit>,
    Path(id): Path<String>,
    Form(form): Form<ActionForm>,
) -> PageResult {
    visit.require_operator().and(visit.require_token(&form.token))?;
    let release = Release { by: visit.frame.user.name.clone(), reason: form.reason.trim().to_owned() };
    if release.reason.is_empty() {
        return Err(PageError::new(StatusCode::BAD_REQUEST, "A release needs a reason."));
    }
    run(visit, id, Some(release)).await
}

async fn run(visit: Visit, id: String, release: Option<Release>) -> PageResult {
    let (job_visit, job_id) = (visit.clone(), id.clone());
    let (status, complaint) = match blocking(move || submit(&job_visit, &job_id, release)).await? {
        Ok(request) => match wait(&visit, &request).await? {
            Some(Ok(())) => return Ok(Redirect::to(&format!("/deliveries/{}", request.id)).into_response()),
            Some(Err(cause)) => (StatusCode::CONFLICT, format!("Nothing was filed: {cause}.")),
            None => (
                StatusCode::ACCEPTED,
                "The file is still being checked. The result will be among the deliveries.".into(),
            ),
        },
        Err(refusal) => (StatusCode::CONFLICT, format!("Nothing was filed: {refusal}.")),
    };
    blocking(move || match visit.find_delivery(&id)? {
        Some(summary) => Ok((status, delivery::with_complaint(&visit, &summary, &complaint)?).into_response()),
        None => Err(PageError::new(status, complaint)),
    })
    .await
}

fn submit(visit: &Visit, id: &str, release: Option<Release>) -> PageResult<Result<Request, RequestError>> {
    let request = match (visit.find_delivery(id)?, release) {
        (Some(old), _) if visit.config.inbound(&old.inbound).is_none() => Err(RequestError::InboundRemoved),
        (Some(old), release) => handover::request_for(old, release),
        (None, Some(release)) => Ok(release_waiting(visit, id, release).ok_or_else(PageError::not_found)?),
        (None, None) => return Err(PageError::not_found()),
    };
    request.iter().try_for_each(|request| visit.ledger.add_request(request))?;
    Ok(request)
}

fn release_waiting(visit: &Visit, id: &str, release: Release) -> Option<Request> {
    let id = id.parse().ok()?;
    let has_entry = |inbound| Entry::waiting(inbound).unwrap_or_default().iter().any(|entry| entry.id() == id);
    let inbound = visit.inbounds().find(|&inbound| has_entry(inbound))?;
    Some(handover::request_for_waiting(&inbound.name, id, Some(release)))
}

/// Whether the request has made a delivery, or else why not. `None` if that is not known yet.
async fn wait(visit: &Visit, request: &Request) -> PageResult<Option<Result<(), String>>> {
    for _ in 0..MAX_POLLS {
        tokio::time::sleep(POLL).await;
        let (ledger, id) = (visit.ledger.clone(), request.id);
        let poll = move || {
            let result = match ledger.delivery(id)? {
                Some(_) => Some(Ok(())),
                None => ledger.request_failure(id)?.map(|failure| Err(failure.cause)),
            };
            result.iter().try_for_each(|_| ledger.drop_request(id))?;
            Ok(result)
        };
        if let result @ Some(_) = blocking(poll).await? {
            return Ok(result);
        }
    }
    Ok(None)
}
