//! Helpers that the operator's commands share.

use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use comfy_table::Table;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use nix::unistd::{self, Gid, Uid, User};

use crate::config::{Config, Inbound};
use crate::ledger::{DeliverySummary, Ledger};
use intaked_engine::report::escape::{printable, quoted, shown_path};
use intaked_engine::report::{DeliveryId, Release};

/// If the process runs as root, switches to the user who owns the state folder. A command under sudo then
/// leaves no file that the service cannot write.
pub fn become_service_user(config: &Config) -> Result<()> {
    let Some(state) = config.state_dir.metadata().ok().filter(|state| Uid::effective().is_root() && state.uid() != 0)
    else {
        return Ok(());
    };
    let uid = Uid::from_raw(state.uid());
    let user = User::from_uid(Uid::from_raw(state.uid()))?;
    let gid = user.as_ref().map_or(Gid::from_raw(state.gid()), |user| user.gid);
    let groups_set = match user {
        Some(user) => unistd::initgroups(&CString::new(user.name)?, gid),
        None => unistd::setgroups(&[]),
    };
    groups_set
        .and_then(|()| unistd::setgid(gid))
        .and_then(|()| unistd::setuid(uid))
        .context("cannot become the owner of the state folder")
}

pub fn open_ledger(config: &Path) -> Result<(Config, Ledger)> {
    let config = Config::load_without_profiles(config)?;
    become_service_user(&config)?;
    let ledger = Ledger::open_or_empty(&config)?;
    Ok((config, ledger))
}

/// Pairs `reason` with the operator's name. Call this before [`become_service_user`], which changes the user.
pub fn signed_reason(reason: String) -> Result<Release> {
    ensure!(!reason.trim().is_empty(), "the reason is empty");
    let uid = Uid::current();
    let sudo_user = std::env::var("SUDO_USER").ok().filter(|_| uid.is_root());
    let by = sudo_user.or(User::from_uid(uid)?.map(|user| user.name)).unwrap_or_else(|| format!("user {uid}"));
    Ok(Release { by, reason })
}

/// The delivery whose id starts with `prefix`.
pub fn find_delivery(ledger: &Ledger, prefix: &str) -> Result<DeliverySummary> {
    only_match(prefix, ledger.deliveries_with_id_prefix(prefix)?, |delivery| (delivery.id, &delivery.file))?
        .with_context(|| format!("no delivery's id starts with {}; `intaked history` lists them", quoted(prefix)))
}

/// Fails if `prefix` has `found` several things. `describe` gives the id and the file name of each.
pub fn only_match<T>(
    prefix: &str,
    mut found: Vec<T>,
    describe: impl Fn(&T) -> (DeliveryId, &str),
) -> Result<Option<T>> {
    if found.len() > usize::from(!prefix.is_empty()) {
        let candidates: Vec<_> =
            found.iter().map(describe).map(|(id, file)| format!("{id} ({})", printable(file))).collect();
        bail!("the id {} is ambiguous; it starts these, at least:\n  {}", quoted(prefix), candidates.join("\n  "));
    }
    Ok(found.pop())
}

pub fn find_inbound(config: &Config, name: &str) -> Result<Arc<Inbound>> {
    let found = config.inbound(name).cloned();
    found.with_context(|| format!("{} has no inbound {}", shown_path(&config.path), quoted(name)))
}

pub fn parse_time(text: &str) -> Result<Timestamp, String> {
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse()
        .ok()
        .or_else(local)
        .or_else(ago)
        .ok_or_else(|| "write 12h, 2027-01-04, \"2027-01-04 06:30\" or 2027-01-04T06:30:00Z".into())
}

/// Rows under a header, in aligned columns.
pub fn table<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item: IntoIterator<Item = String>>,
) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header.into_iter().collect::<Vec<_>>());
    table.add_rows(
        rows.into_iter().map(|row| row.into_iter().map(|cell| printable(&cell).into_owned()).collect::<Vec<_>>()),
    );
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

pub fn local_time(time: Timestamp) -> String {
    crate::receipt::local_time(time, "%F %T")
}
