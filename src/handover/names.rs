//! The names under which the parts of a delivery are stored.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::ticket::PartKind;
use crate::config::names::{Template, split};
use crate::spool::{Dir, FileKind};
use intaked_engine::Archive;
use intaked_engine::OutputFormat;
use intaked_engine::report::{Delivery, DeliveryId, Report, escape};

const REPORT_ENDING: &str = ".report.json";
const REJECTED_ENDING: &str = ".rejected.jsonl";
const MAX_NAME_BYTES: usize = 255;

/// Larger than any report of ours.
const MAX_REPORT_BYTES: u64 = 16 << 20;

/// The name of the report beside the file `stored_as`.
pub fn report_name(stored_as: impl Into<OsString>) -> OsString {
    let mut name = stored_as.into();
    name.push(REPORT_ENDING);
    name
}

/// The name of a delivery's parts: `<folders><stem>[.<id>]<ending>`.
#[derive(Clone, Debug)]
pub struct Naming<'a> {
    folders: &'a [u8],
    stem: &'a [u8],
    id: Option<DeliveryId>,
    ending: &'a [u8],
    output: Option<OutputFormat>,
    checksum: Option<&'a Template>,
}

impl<'a> Naming<'a> {
    pub fn new(path: &'a OsStr, output: Option<OutputFormat>, checksum: Option<&'a Template>) -> Self {
        let (folders, name) = split(path);
        let (_, unpacked) = Archive::split(name);
        // What follows the last dot of `orders.20270104` tells files apart, and is no ending.
        let is_ending =
            |&dot: &usize| dot > 0 && unpacked.len() - dot <= 8 && unpacked[dot..].iter().any(u8::is_ascii_alphabetic);
        let (stem, ending) = name.split_at(memchr::memrchr(b'.', unpacked).filter(is_ending).unwrap_or(unpacked.len()));
        Self { folders, stem, id: None, ending, output, checksum }
    }

    /// With the id in it, and short enough for every part.
    pub fn with_id(mut self, id: DeliveryId) -> Self {
        self.id = Some(id);
        while !self.fits() && !self.stem.is_empty() {
            // Never through a character of UTF-8.
            let end = self.stem.iter().rposition(|byte| byte & 0xc0 != 0x80).unwrap_or(0);
            self.stem = &self.stem[..end];
        }
        self
    }

    /// At the top of its place, for when a file stands where a folder would have to be.
    pub fn flat(self) -> Self {
        Self { folders: &[], ..self }
    }

    /// Whether it can be used as it is. A delivery must never pass for something that we wrote.
    pub fn is_usable(&self) -> bool {
        let name = self.path(PartKind::Delivered).into_vec().to_ascii_lowercase();
        self.fits() && ![REPORT_ENDING, REJECTED_ENDING].iter().any(|ending| name.ends_with(ending.as_bytes()))
    }

    fn fits(&self) -> bool {
        let rejected = self.output.map(|_| PartKind::Rejected);
        [PartKind::Delivered, PartKind::Checksum, PartKind::Report]
            .into_iter()
            .chain(rejected)
            .all(|role| split(&self.path(role)).1.len() <= MAX_NAME_BYTES)
    }

    /// The role of the file that consumers take, which has the report beside it.
    fn main(&self) -> PartKind {
        if self.output.is_some() { PartKind::Output } else { PartKind::Delivered }
    }

    pub fn path(&self, role: PartKind) -> OsString {
        let id = self.id.map(|id| format!(".{id}")).unwrap_or_default();
        let join = |endings: &[&[u8]]| {
            OsString::from_vec([&[self.folders, self.stem, id.as_bytes()], endings].concat().concat())
        };
        match (role, self.output, self.checksum) {
            (PartKind::Report, ..) => report_name(self.path(self.main())),
            (PartKind::Rejected, ..) => join(&[self.ending, REJECTED_ENDING.as_bytes()]),
            (PartKind::Output, Some(format), _) => join(&[b".", format.to_string().as_bytes()]),
            (PartKind::Checksum, _, Some(template)) => template.apply(&self.path(PartKind::Delivered)),
            (PartKind::Checksum, ..) => join(&[self.ending, b".sha256"]),
            (PartKind::Delivered | PartKind::Output, ..) => join(&[self.ending]),
        }
    }
}

/// Where a filed delivery and its report are now, if a later one may have been filed under its
/// name. The file is `None` if it has: a consumer took ours, and its report moved aside.
pub fn whereabouts(folder: &Path, delivery: &Delivery) -> (Option<PathBuf>, PathBuf) {
    let stored_as = escape::unescape_name(&delivery.stored_as);
    let report = report_name(&stored_as);
    let owner = Dir::open(folder)
        .and_then(|root| root.parent_of(&report).and_then(|(folder, name)| delivery_in(&folder, name)));
    match owner {
        Ok(Some(other)) if other.id != delivery.id => {
            (None, folder.join(Naming::new(&stored_as, None, None).with_id(delivery.id).path(PartKind::Report)))
        }
        _ => (Some(folder.join(stored_as)), folder.join(report)),
    }
}

/// The delivery that a report of ours is about; `None` for any other file, or none.
pub fn delivery_in(folder: &Dir, name: &OsStr) -> io::Result<Option<Delivery>> {
    if folder.stat(name)?.is_none_or(|stat| stat.kind != FileKind::File) {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    match folder.read(name) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => return Ok(None),
        opened => opened?.0.take(MAX_REPORT_BYTES).read_to_end(&mut bytes)?,
    };
    Ok(serde_json::from_slice::<Report>(&bytes).ok().and_then(|report| report.delivery))
}
