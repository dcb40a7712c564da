//! Where the console listens, and whom it believes.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;

use intaked_engine::report::escape::shown_path;

use super::loader::{Loader, normalized};
use super::spec::WebSpec;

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

impl Loader<'_> {
    pub fn web(&mut self, WebSpec { listen, proxy_user_header }: &WebSpec) -> Option<Web> {
        let folder = self.folder.clone();
        let address = |text: &String| match text.strip_prefix("unix:") {
            Some(path) if !path.is_empty() => Ok(Address::Unix(normalized(&folder.join(path)))),
            _ => text.parse().map(Address::Tcp).map_err(|_| {
                "write an address such as \"127.0.0.1:9848\", or a socket such as \"unix:/run/intaked/web.sock\"".into()
            }),
        };
        let listen = self.parse(listen.as_ref()?, address)?;
        if let Some(header) = proxy_user_header {
            let message = "proxy_user_header needs a Unix socket, as anyone who reaches a port could name any user";
            self.refuse_if(matches!(listen, Address::Tcp(_)), header, message);
            let is_name = axum::http::HeaderName::try_from(header.get_ref()).is_ok();
            self.refuse_if(!is_name, header, "this is no name of a header, such as \"Remote-User\"");
        }
        Some(Web { listen, proxy_user_header: proxy_user_header.as_ref().map(|header| header.get_ref().clone()) })
    }
}
