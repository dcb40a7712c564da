//! Who is asking, and what that user may see. Every page but the log-in form is behind [`require_user`].

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect};
use intaked_engine::report::DeliveryId;
use subtle::ConstantTimeEq;

use super::page::{Frame, PageError, PageResult, blocking};
use super::secrets;
use super::site::Site;
use crate::config::{Config, Inbound};
use crate::http::Connection;
use crate::ledger::{DeliverySummary, Ledger};

pub const SESSION_COOKIE: &str = "intaked_session";

/// One request of a user who is logged in.
#[derive(Clone)]
pub struct Visit {
    pub frame: Frame,
    pub config: Arc<Config>,
    pub ledger: Arc<Ledger>,
}

impl Visit {
    pub fn inbounds(&self) -> impl Iterator<Item = &Arc<Inbound>> {
        self.config.inbounds.iter().filter(|inbound| self.frame.user.may_see(&inbound.name))
    }

    pub fn inbound(&self, name: &str) -> PageResult<&Arc<Inbound>> {
        self.inbounds().find(|inbound| inbound.name == name).ok_or_else(PageError::not_found)
    }

    /// `None` unless `id` is that of a delivery that the user may see.
    pub fn find_delivery(&self, id: &str) -> PageResult<Option<DeliverySummary>> {
        let Ok(id) = id.parse::<DeliveryId>() else { return Ok(None) };
        Ok(self.ledger.delivery(id)?.filter(|delivery| self.frame.user.may_see(&delivery.inbound)))
    }

    pub fn delivery(&self, id: &str) -> PageResult<DeliverySummary> {
        self.find_delivery(id)?.ok_or_else(PageError::not_found)
    }

    pub fn require_operator(&self) -> PageResult<()> {
        if self.frame.user.is_operator() { Ok(()) } else { Err(PageError::forbidden("Only an operator can do that.")) }
    }

    pub fn require_token(&self, token: &str) -> PageResult<()> {
        match token.as_bytes().ct_eq(self.frame.token.as_bytes()).into() {
            true => Ok(()),
            false => Err(PageError::forbidden("That form is out of date. Go back, reload the page, and try again.")),
        }
    }
}

pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub fn session_token(headers: &HeaderMap) -> Option<String> {
    let mut cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    cookies.find_map(|cookie| Some(cookie.trim().strip_prefix(SESSION_COOKIE)?.strip_prefix('=')?.to_owned()))
}

pub async fn require_user(State(site): State<Arc<Site>>, mut request: Request, next: Next) -> PageResult {
    let (config, headers) = (site.config(), request.headers());
    let proxy_header = config.web.as_ref().and_then(|web| web.proxy_user_header.as_deref());
    // A proxy that adds its header to the client's, rather than replacing it, would let the client choose.
    let proxy_header = proxy_header.filter(|name| headers.get_all(*name).iter().count() == 1);
    let proxy_user = proxy_header.and_then(|name| header_text(headers, name)).map(String::from);
    let session = session_token(headers);
    let Some(visit) = blocking(move || identify(&site, proxy_user, session)).await? else {
        let wanted = request.uri().path_and_query().filter(|wanted| request.method() == Method::GET && *wanted != "/");
        let query = wanted.and_then(|wanted| serde_urlencoded::to_string([("next", wanted.as_str())]).ok());
        return Ok(Redirect::to(&query.map_or("/login".into(), |query| format!("/login?{query}"))).into_response());
    };
    if let Some(connection) = request.extensions().get::<Connection>() {
        connection.mark_as_known();
    }
    request.extensions_mut().insert(visit);
    Ok(next.run(request).await)
}

fn identify(site: &Site, proxy_user: Option<String>, session: Option<String>) -> PageResult<Option<Visit>> {
    if proxy_user.is_none() && session.is_none() {
        return Ok(None);
    }
    let (ledger, has_session) = (site.ledger()?, proxy_user.is_none());
    let session = session.filter(|_| has_session).unwrap_or_default();
    let unknown = || PageError::forbidden("You are logged in, but the console has no user of your name.");
    let user = match proxy_user {
        Some(name) => Some(ledger.user(&name)?.ok_or_else(unknown)?),
        None => ledger.user_of_session(&secrets::sha256(&session))?,
    };
    Ok(user.map(|user| {
        let token = secrets::sha256(&format!("{session} {}", user.secret));
        Visit { frame: Frame { user, token, has_session }, config: site.config(), ledger: Arc::new(ledger) }
    }))
}
