//! Logging in and out.

use std::sync::Arc;
use std::time::Instant;

use askama::Template;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use intaked_engine::report::counted;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::page::{PageResult, blocking, render};
use super::secrets;
use super::site::Site;
use super::visit::{SESSION_COOKIE, Visit, header_text, session_token};

const SESSION_LIFETIME: SignedDuration = SignedDuration::from_hours(12);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LoginForm {
    name: String,
    password: String,
    /// The page that the user was on the way to.
    next: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LogoutForm {
    token: String,
}

#[derive(Template)]
#[template(path = "console/login.html")]
struct LoginPage<'a> {
    has_users: bool,
    form: &'a LoginForm,
    complaint: &'a str,
}

pub async fn form(State(site): State<Arc<Site>>, Query(form): Query<LoginForm>) -> PageResult {
    let has_users = blocking(move || Ok(site.ledger()?.has_users()?)).await?;
    Ok(render(&LoginPage { has_users, form: &form, complaint: "" }))
}

pub async fn log_in(State(site): State<Arc<Site>>, headers: HeaderMap, Form(mut form): Form<LoginForm>) -> PageResult {
    form.name.truncate(form.name.floor_char_boundary(secrets::MAX_NAME_BYTES));
    let mut throttle = Arc::clone(&site.throttle).lock_owned().await;
    // The guard moves into the job, so that a client who hangs up still has its failure counted.
    blocking(move || {
        let (name, refusal) =
            (form.name.trim(), |complaint| render(&LoginPage { has_users: true, form: &form, complaint }));
        if let Some(wait) = throttle.wait(name, Instant::now()) {
            let seconds = wait.as_secs() + 1;
            let complaint = format!("Too many attempts have failed. Try again in {}.", counted(seconds, "second"));
            let page = render(&LoginPage { has_users: true, form: &form, complaint: &complaint });
            return Ok((StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds)], page).into_response());
        }
        let ledger = site.ledger()?;
        let user = ledger.user(name)?;
        let is_right =
            secrets::is_password(&form.password, user.as_ref().and_then(|user| user.password_hash.as_deref()));
        let Some(user) = user.filter(|_| is_right) else {
            throttle.note_failure(name, Instant::now());
            return Ok((StatusCode::UNAUTHORIZED, refusal("The name or the password is wrong.")).into_response());
        };
        throttle.forget(name);
        let token = secrets::random_token()?;
        ledger.start_session(&secrets::sha256(&token), &user, Timestamp::now() + SESSION_LIFETIME)?;
        let cookie = cookie(&token, SESSION_LIFETIME, &headers);
        Ok(([(header::SET_COOKIE, cookie)], Redirect::to(local_path(&form.next))).into_response())
    })
    .await
}

pub async fn log_out(
    Extension(visit): Extension<Visit>,
    headers: HeaderMap,
    Form(form): Form<LogoutForm>,
) -> PageResult {
    visit.require_token(&form.token)?;
    let token = session_token(&headers).unwrap_or_default();
    blocking(move || Ok(visit.ledger.end_session(&secrets::sha256(&token))?)).await?;
    Ok(([(header::SET_COOKIE, cookie("", SignedDuration::ZERO, &headers))], Redirect::to("/login")).into_response())
}

fn cookie(token: &str, lifetime: SignedDuration, headers: &HeaderMap) -> String {
    let is_https = header_text(headers, "x-forwarded-proto") == Some("https")
        || header_text(headers, header::ORIGIN).is_some_and(|origin| origin.starts_with("https:"));
    let secure = if is_https { "; Secure" } else { "" };
    format!("{SESSION_COOKIE}={token}; Max-Age={}; Path=/; HttpOnly; SameSite=Lax{secure}", lifetime.as_secs())
}

/// A browser takes `//host` and `/\host` for other sites.
fn local_path(wanted: &str) -> &str {
    let is_plain = wanted.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && wanted.starts_with('/') && !wanted.starts_with("//") { wanted } else { "/" }
}
