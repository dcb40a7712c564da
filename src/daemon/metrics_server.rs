//! `/metrics` and `/healthz`.

use std::io;
use std::net::SocketAddr;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use crate::config::Address;
use crate::http::Server;
use crate::telemetry::{self, metrics};

pub fn start(address: SocketAddr) -> io::Result<Server> {
    let router = Router::new()
        .route("/metrics", get(all_metrics))
        .route("/healthz", get(health))
        .fallback(async || (StatusCode::NOT_FOUND, "try /metrics or /healthz\n"));
    Server::start(&Address::Tcp(address), router)
}

async fn all_metrics() -> impl IntoResponse {
    let with_type = |text| ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text);
    metrics::encode().map(with_type).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

async fn health() -> impl IntoResponse {
    let problem = |(name, health): (String, metrics::Health)| match health {
        metrics::Health { unavailable: Some(_), .. } => Some(format!("{name} is unavailable\n")),
        metrics::Health { deferred: 1.., .. } => Some(format!("{name} has deferred deliveries\n")),
        _ => None,
    };
    let log = telemetry::check_log().err().map(|stalled| format!("{stalled}\n"));
    let ledger = metrics::is_ledger_away().then(|| "the ledger is unavailable\n".to_owned());
    match metrics::health().into_iter().filter_map(problem).chain(log).chain(ledger).collect::<String>() {
        problems if problems.is_empty() => (StatusCode::OK, "ok\n".to_owned()),
        problems => (StatusCode::SERVICE_UNAVAILABLE, problems),
    }
}
