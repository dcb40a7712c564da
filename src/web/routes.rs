//! Every route, and the headers and limits that apply to all.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};

use super::page::PageError;
use super::site::Site;
use super::visit::{self, header_text};
use super::{actions, deliveries, delivery, downloads, inbound, login, overview, trial};
use crate::config::Config;
use crate::http::Server;

const MAX_FORM_BYTES: usize = 16 << 10;

/// For receiving a request's body and starting the answer.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(10);

const STYLE: &str =
    concat!(include_str!("../../templates/document.css"), include_str!("../../templates/console/console.css"));
const SCRIPT: &str = include_str!("../../templates/console/console.js");

const HEADERS: [(header::HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

/// The console, which runs until this value is dropped.
pub struct Console {
    site: Arc<Site>,
    _server: Server,
}

impl Console {
    /// `None` if the config has no console.
    pub fn start(config: &Config) -> io::Result<Option<Self>> {
        let Some(web) = &config.web else { return Ok(None) };
        let site = Arc::new(Site::new(config));
        Ok(Some(Self { _server: Server::start(&web.listen, router(&site))?, site }))
    }

    pub fn configure(&self, config: &Config) {
        *self.site.config.lock() = Arc::new(config.clone());
    }
}

fn router(site: &Arc<Site>) -> Router {
    let for_users = Router::new()
        .route("/", get(overview::page))
        .route("/deliveries", get(deliveries::page))
        .route("/deliveries/{id}", get(delivery::page))
        .route("/deliveries/{id}/download/{what}", get(downloads::download))
        .route("/deliveries/{id}/retry", post(actions::retry))
        .route("/deliveries/{id}/release", post(actions::release))
        .route("/inbounds/{name}", get(inbound::page))
        .route("/inbounds/{name}/specification", get(inbound::download))
        .route("/try", get(trial::form).post(trial::check).layer(DefaultBodyLimit::max(trial::MAX_BODY_BYTES)))
        .route("/logout", post(login::log_out))
        .route("/console.js", asset("text/javascript; charset=utf-8", SCRIPT))
        .fallback(async || PageError::not_found())
        .layer(middleware::from_fn_with_state(Arc::clone(site), visit::require_user));
    Router::new()
        .route("/login", get(login::form).post(login::log_in))
        .route("/console.css", asset("text/css; charset=utf-8", STYLE))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../../templates/console/icon.svg")))
        .merge(for_users)
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(middleware::from_fn(guard))
        .with_state(Arc::clone(site))
}

fn asset(content_type: &'static str, text: &'static str) -> MethodRouter<Arc<Site>> {
    get(async move || ([(header::CONTENT_TYPE, content_type)], text))
}

async fn guard(request: Request, next: Next) -> Response {
    let mut response = if !request.method().is_safe() && is_from_another_site(request.headers()) {
        PageError::forbidden("That request came from another site.").into_response()
    } else {
        let too_slow = |_| PageError::new(StatusCode::REQUEST_TIMEOUT, "That took too long.").into_response();
        tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await.unwrap_or_else(too_slow)
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// This also covers the log-in form, which has no token. A client that sends neither header is no browser.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    match (header_text(headers, "sec-fetch-site"), header_text(headers, header::ORIGIN)) {
        (Some(site), _) => site != "same-origin" && site != "none",
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != header_text(headers, header::HOST),
        (None, None) => false,
    }
}
