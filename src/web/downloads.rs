//! A delivery's files. Each is an attachment, so that no browser shows a partner's bytes as one of our pages.

use std::io::Seek;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use intaked_engine::report::Report;
use strum::VariantArray;
use tokio_util::io::ReaderStream;

use super::page::{PageError, PageResult, blocking};
use super::site::Site;
use super::visit::Visit;
use crate::handover::{StoredFile, open_stored};
use crate::receipt::Receipt;
use crate::timeout::with_timeout;

#[derive(Clone, Copy, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Download {
    Receipt,
    Problems,
    Report,
    Original,
    Output,
}

impl Download {
    pub fn label(self) -> &'static str {
        match self {
            Self::Receipt => "Receipt (HTML)",
            Self::Problems => "Problems (CSV)",
            Self::Report => "Report (JSON)",
            Self::Original => "The file as delivered",
            Self::Output => "The file as accepted",
        }
    }

    /// Stored files are not masked, so they are for operators only.
    fn stored_file(self) -> Option<StoredFile> {
        match self {
            Self::Original => Some(StoredFile::Delivered),
            Self::Output => Some(StoredFile::Replacement),
            Self::Receipt | Self::Problems | Self::Report => None,
        }
    }

    pub fn available(visit: &Visit, report: &Report) -> Vec<Self> {
        let is_available = |download: &Self| match download.stored_file() {
            Some(which) => {
                visit.frame.user.is_operator() && open(visit, report, which).is_ok_and(|file| file.is_some())
            }
            None => !matches!(download, Self::Problems) || !report.valid,
        };
        Self::VARIANTS.iter().copied().filter(is_available).collect()
    }
}

fn open(visit: &Visit, report: &Report, which: StoredFile) -> PageResult<Option<(std::fs::File, Option<String>)>> {
    let Some(inbound) = report.delivery.as_ref().and_then(|delivery| visit.config.inbound(&delivery.inbound)) else {
        return Ok(None);
    };
    let (inbound, report) = (Arc::clone(inbound), report.clone());
    Ok(with_timeout(move || open_stored(&inbound.paths, &report, which))??)
}

pub async fn download(
    State(site): State<Arc<Site>>,
    Extension(visit): Extension<Visit>,
    Path((id, what)): Path<(String, String)>,
) -> PageResult {
    let download: Download = what.parse().map_err(|_| PageError::not_found())?;
    let mut permit = None;
    if download.stored_file().is_some() {
        visit.require_operator()?;
        permit = Arc::clone(&site.reading).acquire_owned().await.ok();
    }
    blocking(move || {
        let _permit = permit;
        let report = visit.ledger.full_report(visit.delivery(&id)?.id)?.ok_or_else(PageError::not_found)?;
        let (name, receipt) = (&report.file.name, || Receipt::new(&report));
        Ok(match download {
            Download::Receipt => attachment(&format!("{name}.receipt.html"), receipt().page()),
            Download::Problems => attachment(&format!("{name}.problems.csv"), receipt().problems_csv()),
            Download::Report => attachment(
                &format!("{name}.report.json"),
                serde_json::to_vec_pretty(&report).map_err(std::io::Error::from)?,
            ),
            Download::Original => stored(&visit, &report, StoredFile::Delivered, name)?,
            Download::Output => {
                let stored_as = report.delivery.as_ref().map_or(name, |delivery| &delivery.stored_as);
                stored(&visit, &report, StoredFile::Replacement, stored_as)?
            }
        })
    })
    .await
}

/// Inbounds may share a folder, so the file that has the name now may be another partner's. Its hash tells.
fn stored(visit: &Visit, report: &Report, which: StoredFile, name: &str) -> PageResult {
    let gone = || PageError::new(StatusCode::GONE, "That file has been taken away or changed since it was filed.");
    let (mut file, sha256) = open(visit, report, which)?.ok_or_else(gone)?;
    if sha256 != Some(intaked_engine::hash(&file, &AtomicBool::new(false))?) {
        return Err(gone());
    }
    let size = file.stream_position()?;
    file.rewind()?;
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10));
    Ok(([(header::CONTENT_LENGTH, size)], attachment(name, body)).into_response())
}

pub fn attachment(path: &str, body: impl Into<Body>) -> Response {
    let name = super::page::text(path.rsplit('/').next().unwrap_or(path));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
    let encode = |byte: u8| if is_plain(byte.into()) { char::from(byte).into() } else { format!("%{byte:02X}") };
    let (plain, encoded) = (name.replace(|c| !is_plain(c), "_"), name.bytes().map(encode).collect::<String>());
    let disposition = format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{encoded}");
    let headers = [(header::CONTENT_DISPOSITION, &*disposition), (header::CONTENT_TYPE, "application/octet-stream")];
    (headers, body.into()).into_response()
}
