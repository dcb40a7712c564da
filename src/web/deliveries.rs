//! The list of deliveries, whose search, filters and page are all in its URL.

use askama::Template;
use axum::Extension;
use axum::extract::Query;
use axum::http::StatusCode;
use intaked_engine::report::{Outcome, Reason};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::page::{self, Frame, PageError, PageResult, blocking, render};
use super::visit::Visit;
use crate::ledger::{DeliverySummary, HistoryFilter};

const MAX_SEARCH_BYTES: usize = 4096;
const PAGE_SIZE: usize = 50;

/// A form sends its empty fields too, so empty means not set.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Search {
    /// A part of a name, a glob, an id or a hash.
    q: String,
    inbound: String,
    outcome: String,
    reason: String,
    from: String,
    to: String,
    /// The id of the last delivery on the previous page. A sequence number would tell how many others there are.
    before: String,
}

#[derive(Template)]
#[template(path = "console/deliveries.html")]
struct DeliveriesPage<'a> {
    frame: &'a Frame,
    search: &'a Search,
    inbounds: Vec<&'a str>,
    deliveries: Vec<DeliverySummary>,
    /// The links to other pages.
    newest: Option<String>,
    older: Option<String>,
}

pub async fn page(Extension(visit): Extension<Visit>, Query(search): Query<Search>) -> PageResult {
    blocking(move || {
        let mut deliveries = search.run(&visit)?;
        let has_more = deliveries.len() > PAGE_SIZE;
        deliveries.truncate(PAGE_SIZE);
        Ok(render(&DeliveriesPage {
            frame: &visit.frame,
            search: &search,
            inbounds: visit.inbounds().map(|inbound| &*inbound.name).collect(),
            newest: (!search.before.is_empty()).then(|| search.link(String::new())),
            older: deliveries.last().filter(|_| has_more).map(|last| search.link(last.id.to_string())),
            deliveries,
        }))
    })
    .await
}

fn parse<T: std::str::FromStr>(text: &str) -> PageResult<Option<T>> {
    let wrong = |_| PageError::new(StatusCode::BAD_REQUEST, "One of the filters in the address makes no sense.");
    (!text.is_empty()).then(|| text.parse().map_err(wrong)).transpose()
}

impl Search {
    /// Returns one more than a page holds, if there are more.
    fn run(&self, visit: &Visit) -> PageResult<Vec<DeliverySummary>> {
        let (user, text) = (&visit.frame.user, self.q.trim());
        if text.len() > MAX_SEARCH_BYTES {
            return Err(PageError::new(StatusCode::BAD_REQUEST, "The search is longer than any name. Shorten it."));
        } else if let Some(delivery) = visit.find_delivery(text)? {
            return Ok(vec![delivery]);
        } else if !self.inbound.is_empty() && !user.may_see(&self.inbound) {
            return Ok(Vec::new());
        }
        let (from, to) = (parse::<Date>(&self.from)?, parse::<Date>(&self.to)?);
        let mut filter = HistoryFilter {
            inbounds: if self.inbound.is_empty() { user.inbounds.clone() } else { vec![self.inbound.clone()] },
            outcome: parse(&self.outcome)?,
            reason: parse(&self.reason)?,
            days: from
                .or(to)
                .map(|_| from.unwrap_or(Date::constant(1970, 1, 2))..=to.unwrap_or(Date::constant(2999, 1, 1))),
            before: (!self.before.is_empty()).then(|| visit.delivery(&self.before)).transpose()?.map(|last| last.id),
            limit: PAGE_SIZE as u32 + 1,
            ..HistoryFilter::default()
        };
        match text {
            "" => {}
            hash if hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                filter.sha256 = Some(hash.to_lowercase())
            }
            glob if glob.contains(['*', '?']) => filter.file = Some(glob.to_owned()),
            part => filter.name_part = Some(part.to_owned()),
        }
        Ok(visit.ledger.history(&filter)?)
    }

    fn link(&self, before: String) -> String {
        format!("/deliveries?{}", serde_urlencoded::to_string(Self { before, ..self.clone() }).unwrap_or_default())
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl DeliveriesPage<'_> {
    fn outcomes(&self) -> Vec<&'static str> {
        Outcome::VARIANTS.iter().map(Into::into).collect()
    }

    fn reasons(&self) -> Vec<&'static str> {
        Reason::VARIANTS.iter().map(Into::into).collect()
    }
}
