//! Accepts HTTP connections, within bounds that no client can use to shut others out.

use std::collections::VecDeque;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::config::Address;

/// Clients must not use up the descriptors that filing needs. One more connection closes an old one.
const MAX_CONNECTIONS: usize = 256;

/// For a request's headers, and for the wait until the next request.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection ends after this, even in the middle of a slow download.
const CONNECTION_TIMEOUT: Duration = Duration::from_hours(2);

const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_BLOCKING_THREADS: usize = 8;

/// A server on threads of its own, so that nothing that it does can delay the daemon's scheduler. It runs
/// until this value is dropped.
pub struct Server {
    _stop_on_drop: oneshot::Sender<()>,
}

/// Each request carries this for its connection.
#[derive(Clone, Default)]
pub struct Connection(Arc<AtomicBool>);

impl Connection {
    /// When there are too many connections, strangers' are closed first.
    pub fn mark_as_known(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_known(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

enum Listener {
    Tcp(tokio::net::TcpListener),
    Unix(tokio::net::UnixListener),
}

impl Server {
    pub fn start(address: &Address, router: Router) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (report, bound) = std::sync::mpsc::channel();
        let own_address = address.clone();
        std::thread::Builder::new().spawn(move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().max_blocking_threads(MAX_BLOCKING_THREADS).build();
            match runtime.and_then(|runtime| Ok((runtime.block_on(Listener::bind(&own_address))?, runtime))) {
                Ok((listener, runtime)) => {
                    let _ = report.send(Ok(()));
                    runtime.spawn(listener.serve(router));
                    let _ = runtime.block_on(stopped);
                    runtime.shutdown_background();
                }
                Err(error) => _ = report.send(Err(error)),
            }
        })?;
        let bound = bound.recv().map_err(io::Error::other)?;
        bound.map_err(|error| io::Error::new(error.kind(), format!("cannot listen on {address}: {error}")))?;
        Ok(Self { _stop_on_drop: stop })
    }
}

impl Listener {
    async fn bind(address: &Address) -> io::Result<Self> {
        let path = match address {
            Address::Tcp(address) => return tokio::net::TcpListener::bind(address).await.map(Self::Tcp),
            Address::Unix(path) => path,
        };
        // A socket's name outlives its process.
        let is_socket = path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket());
        if is_socket && tokio::net::UnixStream::connect(path).await.is_err() {
            std::fs::remove_file(path)?;
        }
        // Whoever can connect is trusted to name the user, so the mode is set before the socket listens.
        let socket = tokio::net::UnixSocket::new_stream()?;
        socket.bind(path)?;
        std::fs::set_permissions(path, Permissions::from_mode(0o660))?;
        socket.listen(1024).map(Self::Unix)
    }

    async fn serve(self, router: Router) {
        match self {
            Self::Tcp(listener) => accept_all(listener, router).await,
            Self::Unix(listener) => accept_all(listener, router).await,
        }
    }
}

async fn accept_all(mut listener: impl axum::serve::Listener, router: Router) {
    let mut open: VecDeque<(Connection, JoinHandle<_>)> = VecDeque::new();
    loop {
        let (stream, _) = listener.accept().await;
        open.retain(|(_, task)| !task.is_finished());
        if open.len() >= MAX_CONNECTIONS
            && let Some((_, task)) = open.remove(open.iter().position(|(other, _)| !other.is_known()).unwrap_or(0))
        {
            task.abort();
        }
        let connection = Connection::default();
        let service = TowerToHyperService::new(router.clone().layer(Extension(connection.clone())));
        let serving = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        open.push_back((connection, tokio::spawn(tokio::time::timeout(CONNECTION_TIMEOUT, serving))));
    }
}
