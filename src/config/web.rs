//! The console's address, and the proxy header that names the user.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

use intaked_engine::report::escape::shown_path;

#[derive(Clone, Debug)]
pub struct Web {
    pub listen: Address,
    /// The header in which a proxy names the user that it has logged in.
    pub proxy_user_header: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", shown_path(path)),
        }
    }
}

impl Address {
    pub fn url(&self) -> String {
        if matches!(self, Self::Tcp(_)) { format!("http://{self}") } else { self.to_string() }
    }
}
