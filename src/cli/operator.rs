//! What the commands of an operator share.

use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use comfy_table::Table;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use nix::unistd::{self, Gid, Uid, User};

use crate::config::Config;
use crate::ledger::{Ledger, Summary};
use intaked_engine::report::Release;
use intaked_engine::report::escape::{printable, quoted};

/// Root becomes the owner of the state folder, so that a command under sudo leaves nothing that
/// the service cannot write.
pub fn become_service_user(config: &Config) -> Result<()> {
    let Some(state) = config.state.metadata().ok().filter(|state| Uid::effective().is_root() && state.uid() != 0)
    else {
        return Ok(());
    };
    let (uid, user) = (Uid::from_raw(state.uid()), User::from_uid(Uid::from_raw(state.uid()))?);
    let gid = user.as_ref().map_or(Gid::from_raw(state.gid()), |user| user.gid);
    let grouped = match user {
        Some(user) => unistd::initgroups(&CString::new(user.name)?, gid),
        None => unistd::setgroups(&[]),
    };
    grouped
        .and_then(|()| unistd::setgid(gid))
        .and_then(|()| unistd::setuid(uid))
        .context("cannot become the owner of the state folder")
}

pub fn open_ledger(config: &Path) -> Result<(Config, Ledger)> {
    let config = Config::load_without_profiles(config)?;
    become_service_user(&config)?;
    let ledger = Ledger::open_to_read(&config.state)?;
    Ok((config, ledger))
}

/// The operator's name with their reason, for the record. Call it before becoming the service's user.
pub fn decision(reason: String) -> Result<Release> {
    ensure!(!reason.trim().is_empty(), "the reason is empty");
    let uid = Uid::current();
    let behind_sudo = std::env::var("SUDO_USER").ok().filter(|_| uid.is_root());
    let by = behind_sudo.or(User::from_uid(uid)?.map(|user| user.name)).unwrap_or_else(|| format!("user {uid}"));
    Ok(Release { by, reason })
}

/// The delivery whose id starts with `prefix`.
pub fn find(ledger: &Ledger, prefix: &str) -> Result<Summary> {
    let mut found = ledger.starting_with(prefix)?;
    match found.len() {
        1 if !prefix.is_empty() => Ok(found.remove(0)),
        0 => bail!("no delivery's id starts with {}; `intaked history` lists them", quoted(prefix)),
        _ => {
            let some: Vec<_> =
                found.iter().map(|delivery| format!("{} ({})", delivery.id, printable(&delivery.file))).collect();
            bail!("the id {} is ambiguous; it starts these, at least:\n  {}", quoted(prefix), some.join("\n  "))
        }
    }
}

/// Rows under a header, in aligned columns.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}

pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}
