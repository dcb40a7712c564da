//! The password and the certificates. They are read for each new connection, so either can change while the
//! daemon runs.

use std::path::Path;
use std::{fs, io};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::config::Cluster;
use crate::spool::with_path_context;

pub fn credentials(cluster: &Cluster) -> io::Result<(tokio_postgres::Config, MakeRustlsConnect)> {
    let mut database = cluster.database.clone();
    if let Some(path) = &cluster.password_file {
        let text = fs::read_to_string(path).map_err(|error| with_path_context("read", path, error))?;
        database.password(text.lines().next().unwrap_or_default());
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
    Ok((database, MakeRustlsConnect::new(tls.with_root_certificates(roots).with_no_client_auth())))
}

fn add_certificates(roots: &mut RootCertStore, path: &Path) -> io::Result<()> {
    for certificate in CertificateDer::pem_slice_iter(&fs::read(path)?) {
        roots.add(certificate.map_err(io::Error::other)?).map_err(io::Error::other)?;
    }
    if roots.is_empty() { Err(io::Error::other("it has no certificate in PEM format")) } else { Ok(()) }
}
