//! The names under which the parts of a delivery are stored.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::ticket::PartKind;
use crate::config::Destination;
use crate::config::names::{Template, split};
use crate::receipt;
use crate::spool::{Dir, FileKind};
use crate::steps::Steps;
use intaked_engine::Archive;
use intaked_engine::OutputFormat;
use intaked_engine::report::{Delivery, DeliveryId, Report, escape};

const REPORT_SUFFIX: &str = ".report.json";
const REJECTED_SUFFIX: &str = ".rejected.jsonl";
const MAX_NAME_BYTES: usize = 255;

/// Larger than any report of ours.
const MAX_REPORT_BYTES: u64 = 16 << 20;

/// The name of the report beside the file `stored_as`.
pub fn report_name(stored_as: impl Into<OsString>) -> OsString {
    let mut name = stored_as.into();
    name.push(REPORT_SUFFIX);
    name
}

/// The names of a delivery's parts, of the form `<folders><stem>[.<id>]<extension>`.
#[derive(Clone, Debug)]
pub struct PartNames<'a> {
    folders: &'a [u8],
    stem: &'a [u8],
    id: Option<DeliveryId>,
    extension: &'a [u8],
    /// The `.pgp` at the very end, which only the delivered bytes keep.
    wrapper: &'a [u8],
    has_content: bool,
    /// Whether the names are those in `receipts`, which are the longest.
    is_for_receipts: bool,
    output: Option<OutputFormat>,
    checksum: Option<&'a Template>,
}

impl<'a> PartNames<'a> {
    pub fn new(path: &'a OsStr, output: Option<OutputFormat>, checksum: Option<&'a Template>) -> Self {
        let (folders, name) = split(Steps::without_pgp_ending(path));
        let wrapper = &path.as_bytes()[folders.len() + name.len()..];
        let (_, unpacked) = Archive::split(name);
        // In `orders.20270104`, the digits after the dot tell files apart, and are not an extension.
        let is_extension =
            |&dot: &usize| dot > 0 && unpacked.len() - dot <= 8 && unpacked[dot..].iter().any(u8::is_ascii_alphabetic);
        let (stem, extension) =
            name.split_at(memchr::memrchr(b'.', unpacked).filter(is_extension).unwrap_or(unpacked.len()));
        Self {
            folders,
            stem,
            id: None,
            extension,
            wrapper,
            has_content: false,
            is_for_receipts: false,
            output,
            checksum,
        }
    }

    /// Says whether `pgp` or `prepare` has made other bytes of the delivered ones.
    pub fn with_content(self, has_content: bool) -> Self {
        Self { has_content, ..self }
    }

    pub fn in_destination(self, destination: Destination) -> Self {
        Self { is_for_receipts: destination == Destination::Receipts, ..self }
    }

    /// Puts the id into the names, and shortens the stem until the name of every part fits.
    pub fn with_id(mut self, id: DeliveryId) -> Self {
        self.id = Some(id);
        while !self.fits() && !self.stem.is_empty() {
            // The stem loses one whole UTF-8 character at a time.
            let end = self.stem.iter().rposition(|byte| byte & 0xc0 != 0x80).unwrap_or(0);
            self.stem = &self.stem[..end];
        }
        self
    }

    /// Drops the sub-folders, for when a file in the destination has the name of one of them.
    pub fn flat(self) -> Self {
        Self { folders: &[], ..self }
    }

    /// Whether the names can be used without the id: they must fit, and a delivery must never look like a
    /// report or a file of rejected rows.
    pub fn is_usable(&self) -> bool {
        let name = self
            .path(if self.has_content { PartKind::Content } else { PartKind::Delivered })
            .into_vec()
            .to_ascii_lowercase();
        self.fits() && ![REPORT_SUFFIX, REJECTED_SUFFIX].iter().any(|suffix| name.ends_with(suffix.as_bytes()))
    }

    fn fits(&self) -> bool {
        let rejected = self.output.map(|_| PartKind::Rejected);
        [PartKind::Delivered, PartKind::Checksum, PartKind::Report]
            .into_iter()
            .chain(rejected)
            .chain(self.is_for_receipts.then_some(PartKind::Receipt))
            .all(|kind| split(&self.path(kind)).1.len() <= MAX_NAME_BYTES)
    }

    /// The part that consumers take, which has the report beside it.
    pub fn main_part(&self) -> PartKind {
        match (self.output, self.has_content) {
            (Some(_), _) => PartKind::Output,
            (None, true) => PartKind::Content,
            (None, false) => PartKind::Delivered,
        }
    }

    pub fn path(&self, kind: PartKind) -> OsString {
        let id = self.id.map(|id| format!(".{id}")).unwrap_or_default();
        let join = |suffixes: &[&[u8]]| {
            let mut path = [self.folders, self.stem, id.as_bytes()].concat();
            path.extend(suffixes.concat());
            OsString::from_vec(path)
        };
        match (kind, self.output, self.checksum) {
            (PartKind::Report, ..) => report_name(self.path(self.main_part())),
            (PartKind::Receipt, ..) => join(&[self.extension, self.wrapper, b".receipt.html"]),
            (PartKind::Problems, ..) => join(&[self.extension, self.wrapper, b".problems.csv"]),
            (PartKind::Rejected, ..) => join(&[self.extension, REJECTED_SUFFIX.as_bytes()]),
            (PartKind::Output, Some(format), _) => join(&[b".", format.to_string().as_bytes()]),
            (PartKind::Checksum, _, Some(template)) => template.apply(&self.path(PartKind::Delivered)),
            (PartKind::Checksum, ..) => join(&[self.extension, self.wrapper, b".sha256"]),
            (PartKind::Delivered, ..) => join(&[self.extension, self.wrapper]),
            (PartKind::Content | PartKind::Output, ..) => join(&[self.extension]),
        }
    }
}

/// The current paths of a filed delivery and of its report. If a consumer took the file and a later delivery
/// has its name, the file's path is `None`, and the report has been renamed with the id.
pub fn current_paths(folder: &Path, delivery: &Delivery) -> (Option<PathBuf>, PathBuf) {
    let stored_as = escape::unescape_name(&delivery.stored_as);
    let report = report_name(&stored_as);
    let owner = Dir::open(folder)
        .and_then(|root| root.parent_of(&report).and_then(|(folder, name)| delivery_of_report(&folder, name)));
    match owner {
        Ok(Some(other)) if other.id != delivery.id => {
            (None, folder.join(PartNames::new(&stored_as, None, None).with_id(delivery.id).path(PartKind::Report)))
        }
        _ => (Some(folder.join(stored_as)), folder.join(report)),
    }
}

/// The path of a filed delivery's receipt in `folder`. `None` if a later receipt has taken its name, or if
/// somebody else can write to the folder, and so could put a link to any other file in its place.
pub fn trusted_receipt_path(folder: &Path, delivery: &Delivery) -> Option<PathBuf> {
    let (root, path) = (Dir::open(folder).ok()?, escape::unescape_name(delivery.receipt.as_ref()?));
    let (parent, name) = root.parent_of(&path).ok()?;
    let is_ours_alone = |folder: &Dir| {
        folder.stat_self().is_ok_and(|stat| stat.owner == rustix::process::geteuid().as_raw() && stat.mode & 0o022 == 0)
    };
    let is_current = delivery_of_receipt(&parent, name).ok()? == Some(delivery.id);
    (is_current && is_ours_alone(&root) && is_ours_alone(&parent)).then(|| folder.join(&path))
}

/// The delivery that the report `name` describes. `None` if the file is missing, or is not one of our reports.
pub fn delivery_of_report(folder: &Dir, name: &OsStr) -> io::Result<Option<Delivery>> {
    let bytes = read_start(folder, name, MAX_REPORT_BYTES)?;
    Ok(serde_json::from_slice::<Report>(&bytes).ok().and_then(|report| report.delivery))
}

/// Like [`delivery_of_report`], for a receipt.
pub fn delivery_of_receipt(folder: &Dir, name: &OsStr) -> io::Result<Option<DeliveryId>> {
    Ok(receipt::delivery_of(&String::from_utf8_lossy(&read_start(folder, name, receipt::HEAD_BYTES)?)))
}

/// Returns no bytes for anything but a file that we may read.
fn read_start(folder: &Dir, name: &OsStr, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if folder.stat(name)?.is_some_and(|stat| stat.kind == FileKind::File) {
        match folder.read(name) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
            opened => _ = opened?.0.take(limit).read_to_end(&mut bytes)?,
        }
    }
    Ok(bytes)
}
