//! Where and how to log in. The password and the certificates are read for each new connection, so either can change while the
//! daemon runs.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::Cluster;
use crate::spool::with_path_context;

/// The settings for each server in the URL, and for TLS.
pub fn credentials(cluster: &Cluster) -> io::Result<(Vec<Config>, MakeRustlsConnect)> {
    let database = &cluster.database;
    let mut servers: Vec<_> =
        (0..database.get_hosts().len()).map(|index| one_server(database, index, cluster.lease)).collect();
    if let Some(path) = &cluster.password_file {
        let text = fs::read_to_string(path).map_err(|error| with_path_context("read", path, error))?;
        servers.iter_mut().for_each(|server| _ = server.password(text.lines().next().unwrap_or_default()));
    }
    let mut roots = RootCertStore::empty();
    match &cluster.ca_file {
        Some(path) => add_certificates(&mut roots, path).map_err(|error| with_path_context("read", path, error))?,
        None if database.get_ssl_mode() == SslMode::Disable => {}
        None => _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
    }
    #[expect(
        deprecated,
        reason = "ring only lacks post-quantum key exchange, and the alternative takes minutes to build"
    )]
    let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok((servers, MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth())))
}

fn one_server(all: &Config, index: usize, lease: Duration) -> Config {
    let mut server = Config::new();
    match &all.get_hosts()[index] {
        Host::Tcp(name) => server.host(name),
        Host::Unix(folder) => server.host_path(folder),
    };
    all.get_hostaddrs().get(index).map(|address| server.hostaddr(*address));
    all.get_ports().get(index).or(all.get_ports().first()).map(|port| server.port(*port));
    all.get_user().map(|user| server.user(user));
    all.get_dbname().map(|name| server.dbname(name));
    all.get_options().map(|options| server.options(options));
    server
        .ssl_mode(all.get_ssl_mode())
        .channel_binding(all.get_channel_binding())
        .application_name("intaked")
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        // A name with several addresses has time left for the second.
        .connect_timeout(lease / 2)
        .tcp_user_timeout(lease)
        .keepalives_idle(Duration::from_secs(10));
    server
}

fn add_certificates(roots: &mut RootCertStore, path: &Path) -> io::Result<()> {
    for certificate in CertificateDer::pem_slice_iter(&fs::read(path)?) {
        roots.add(certificate.map_err(io::Error::other)?).map_err(io::Error::other)?;
    }
    if roots.is_empty() { Err(io::Error::other("it has no certificate in PEM format")) } else { Ok(()) }
}
