//! "Try a file": checks an upload as an inbound would. The upload is a temporary file that never has a name.

use std::fs::File;
use std::io::Seek;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use askama::Template;
use axum::Extension;
use axum::extract::multipart::MultipartError;
use axum::extract::{Multipart, Query, State};
use axum::http::StatusCode;
use intaked_engine::report::{Finding, Report, escape};
use intaked_engine::{Checked, Job, Verdict};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

use super::page::{Frame, PageError, PageResult, blocking, render};
use super::site::Site;
use super::visit::Visit;
use crate::config::{Inbound, NO_ROUTE};
use crate::receipt::Receipt;

/// It also bounds what an archive may unpack to, and with that the memory for one JSON document.
const MAX_FILE_BYTES: u64 = 100 << 20;
pub const MAX_BODY_BYTES: usize = MAX_FILE_BYTES as usize + (16 << 10);
const CHECK_TIMEOUT: Duration = Duration::from_mins(1);

/// An upload that sends nothing for this long gives up its place.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    inbound: String,
}

#[derive(Template)]
#[template(path = "console/trial.html")]
struct TrialPage<'a> {
    frame: &'a Frame,
    inbounds: Vec<&'a str>,
    chosen: &'a str,
    /// What the inbound would do with the file, and its receipt.
    result: Option<(&'static str, Receipt<'a>)>,
}

fn page(visit: &Visit, chosen: &str, result: Option<(&'static str, Receipt<'_>)>) -> PageResult {
    let inbounds = visit.inbounds().map(|inbound| &*inbound.name).collect();
    Ok(render(&TrialPage { frame: &visit.frame, inbounds, chosen, result }))
}

pub async fn form(Extension(visit): Extension<Visit>, Query(choice): Query<Choice>) -> PageResult {
    page(&visit, &choice.inbound, None)
}

pub async fn check(
    State(site): State<Arc<Site>>,
    Extension(visit): Extension<Visit>,
    mut form: Multipart,
) -> PageResult {
    let busy = |_| PageError::new(StatusCode::TOO_MANY_REQUESTS, "Other files are being tried. Try again in a moment.");
    let upload_permit = Arc::clone(&site.uploads).try_acquire_owned().map_err(busy)?;
    // The form's fields come in its order, so nothing is stored before the token has been seen.
    visit.require_token(&text_field(&mut form).await?)?;
    let inbound = Arc::clone(visit.inbound(&text_field(&mut form).await?)?);
    let (name, file) = receive(&mut form).await?;

    let permits = (upload_permit, Arc::clone(&site.reading).acquire_owned().await);
    // The check is cancelled when this function ends, as it does if the client leaves.
    let cancel = scopeguard::guard(Arc::new(AtomicBool::new(false)), |cancel| cancel.store(true, Ordering::Relaxed));
    let job_cancel = Arc::clone(&cancel);
    let checking = blocking(move || {
        let _permits = permits;
        let Checked { report, verdict } = check_file(&inbound, &name, &file, &job_cancel)?;
        let prospect = match verdict {
            Verdict::Accept => "finds no fault with this file",
            Verdict::Partial => "would leave out this file's bad rows",
            Verdict::BadRows | Verdict::Refuse => "would refuse this file",
        };
        page(&visit, &inbound.name, Some((prospect, Receipt::new(&report))))
    });
    let too_slow =
        |_| PageError::new(StatusCode::UNPROCESSABLE_ENTITY, "The check took more than a minute. Try a smaller file.");
    tokio::time::timeout(CHECK_TIMEOUT, checking).await.map_err(too_slow)?
}

fn incomplete() -> PageError {
    PageError::new(StatusCode::BAD_REQUEST, "The upload is incomplete. Choose a file, and try again.")
}

async fn unless_idle<T>(reading: impl Future<Output = Result<T, MultipartError>>) -> PageResult<T> {
    tokio::time::timeout(IDLE_TIMEOUT, reading).await.map_err(|_| incomplete())?.map_err(|error| match error.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => PageError::new(status, "A file to try has at most 100 MiB."),
        _ => incomplete(),
    })
}

async fn text_field(form: &mut Multipart) -> PageResult<String> {
    let (mut field, mut bytes) = (unless_idle(form.next_field()).await?.ok_or_else(incomplete)?, Vec::new());
    while bytes.len() < 1024
        && let Some(chunk) = unless_idle(field.chunk()).await?
    {
        bytes.extend(chunk);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The upload's name and content.
async fn receive(form: &mut Multipart) -> PageResult<(String, File)> {
    let mut field = unless_idle(form.next_field()).await?.ok_or_else(incomplete)?;
    let name = field.file_name().filter(|name| (1..=1024).contains(&name.len())).ok_or_else(incomplete)?.to_owned();
    let mut file = tokio::fs::File::from_std(blocking(|| Ok(tempfile::tempfile()?)).await?);
    while let Some(chunk) = unless_idle(field.chunk()).await? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok((name, file.into_std().await))
}

fn check_file(inbound: &Inbound, name: &str, mut file: &File, cancel: &AtomicBool) -> PageResult<Checked> {
    let size = file.stream_position()?;
    file.rewind()?;
    let Some(route) = inbound.route(name.as_ref()) else {
        let mut report = Report::new(escape::name(name), size);
        report.add(Finding::on_file("route", NO_ROUTE));
        return Ok(Checked { report, verdict: Verdict::Refuse });
    };
    let job = Job {
        size: Some(size),
        max_size: inbound.max_size.min(MAX_FILE_BYTES),
        // Otherwise anyone with a copy of a partner's encrypted file could have us decrypt it.
        hides_values: route.steps.decrypt(),
        cancel: Some(cancel),
        threads: Some(1),
        ..Job::new(Some(name.as_ref()), jiff::ZonedDateTime::now().date())
    };
    Ok(route.steps.check(&route.profile, file, job, false)?)
}
