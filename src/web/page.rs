//! What the pages have in common: their frame, their errors, and how they write times and numbers.

use std::io;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use intaked_engine::report::escape::printable;
use jiff::Timestamp;

use crate::ledger::{LedgerError, User};
use crate::receipt::local_time;

pub type PageResult<T = Response> = Result<T, PageError>;

/// What the frame around a page shows.
#[derive(Clone)]
pub struct Frame {
    pub user: User,
    /// Every form sends it back, which shows that the form is one of ours.
    pub token: String,
    /// `false` if a proxy has logged the user in.
    pub has_session: bool,
}

#[derive(Debug, Template)]
#[template(path = "console/error.html")]
pub struct PageError {
    status: StatusCode,
    message: String,
}

impl PageError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// What a user may not see looks exactly like what does not exist.
    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is no such page.")
    }

    pub fn forbidden(message: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }
}

/// The cause may name paths and other inbounds, so the page leaves it out.
impl From<io::Error> for PageError {
    fn from(error: io::Error) -> Self {
        let message = format!("The server could not do that ({}). `intaked check` may say why.", error.kind());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }
}

impl From<LedgerError> for PageError {
    fn from(_: LedgerError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "The ledger cannot be used just now. `intaked check` may say why.")
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        (self.status, render(&self)).into_response()
    }
}

pub fn render(page: &impl Template) -> Response {
    page.render().map_or(StatusCode::INTERNAL_SERVER_ERROR.into_response(), |html| Html(html).into_response())
}

/// Runs work that may block, such as a query.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> PageResult<T> + Send + 'static) -> PageResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}

/// These take references, as that is how templates pass values.
pub fn time(time: &Timestamp) -> String {
    local_time(*time, "%F %R")
}

pub fn number(number: &u64) -> String {
    crate::receipt::grouped(*number)
}

pub fn size(bytes: &u64) -> String {
    bytesize::ByteSize(*bytes).to_string()
}

/// A partner's text, without characters that would reorder or hide what stands around it.
pub fn text(text: &str) -> String {
    printable(text).into_owned()
}
