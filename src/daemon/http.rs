//! `/metrics` and `/healthz`.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use crate::telemetry::{self, metrics};

/// Clients that never finish must not use up the descriptors that filing needs.
const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

/// The HTTP server, which runs until this value is dropped.
pub struct Server(JoinHandle<()>);

impl Server {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let listener = std::net::TcpListener::bind(address);
        let listener =
            listener.map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}")))?;
        listener.set_nonblocking(true)?;
        Ok(Self(tokio::spawn(serve(TcpListener::from_std(listener)?))))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn serve(listener: TcpListener) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    let service = service_fn(async |request| Ok::<_, Infallible>(respond(&request)));
                    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
                    connections.spawn(tokio::time::timeout(CONNECTION_TIMEOUT, connection));
                }
                // Out of descriptors, most likely; trying again at once would spin.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
        }
    }
}

fn respond<B>(request: &Request<B>) -> Response<String> {
    const TEXT: &str = "text/plain; charset=utf-8";
    let (status, content_type, body) = match request.uri().path() {
        "/metrics" => match metrics::encode() {
            Ok(text) => (StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
        },
        "/healthz" => {
            let problem = |(name, health): (String, metrics::Health)| match health {
                metrics::Health { unavailable: true, .. } => Some(format!("{name} is unavailable\n")),
                metrics::Health { deferred: 1.., .. } => Some(format!("{name} has deferred deliveries\n")),
                _ => None,
            };
            let log = telemetry::check_log().err().map(|stalled| format!("{stalled}\n"));
            match metrics::health().into_iter().filter_map(problem).chain(log).collect::<String>() {
                problems if problems.is_empty() => (StatusCode::OK, TEXT, "ok\n".to_owned()),
                problems => (StatusCode::SERVICE_UNAVAILABLE, TEXT, problems),
            }
        }
        _ => (StatusCode::NOT_FOUND, TEXT, "try /metrics or /healthz\n".to_owned()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}
