//! Classifies the names in an inbound folder. A *companion* is a marker or checksum file that goes with a delivery.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobMatcher};

/// Suffixes that clients give a file while they upload it. A name that starts with a dot is temporary too.
const TEMPORARY_SUFFIXES: [&str; 8] =
    [".tmp", ".part", ".partial", ".filepart", ".crdownload", ".writing", "._copying_", "~"];

/// Names that other systems create and never rename: first files, then the folders that file servers and
/// Hadoop jobs keep for themselves.
const SYSTEM_NAMES: &str = ".ds_store|thumbs.db|desktop.ini|.gitkeep|.gitignore|.keep|.directory|.bashrc|.bash_logout|\
    .bash_history|.profile|lost+found|@eadir|@tmp|@recycle|@recently-snapshot|#recycle|#snapshot|~snapshot|\
    $recycle.bin|system volume information|__macosx|_temporary|_spark_metadata";
const SYSTEM_PREFIXES: [&str; 6] = ["._", "~$", ".~lock.", ".intaked", "_started_", "_committed_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Delivery,
    /// An upload in progress. The file is never claimed, but is reported if the upload is abandoned.
    Temporary,
    Marker,
    Checksum,
    Ignored,
}

#[derive(Clone, Debug, Default)]
pub struct NameRules {
    pub ignore: Vec<Glob>,
    pub marker: Option<Template>,
    pub checksum: Option<Template>,
}

impl NameRules {
    /// `path` is relative to the inbound folder.
    pub fn classify(&self, path: &OsStr) -> NameKind {
        let name = split(path).1.to_ascii_lowercase();
        let is_companion =
            |template: &Option<Template>| template.as_ref().is_some_and(|template| template.captured(path).is_some());
        // Companions are tested first, because a marker such as `.done` would otherwise count as temporary.
        if is_companion(&self.marker) {
            NameKind::Marker
        } else if is_companion(&self.checksum) {
            NameKind::Checksum
        } else if is_system_name(&name) || self.ignore.iter().any(|glob| glob.matches(path)) {
            NameKind::Ignored
        } else if name.starts_with(b".") || TEMPORARY_SUFFIXES.iter().any(|suffix| name.ends_with(suffix.as_bytes())) {
            NameKind::Temporary
        } else {
            NameKind::Delivery
        }
    }
}

/// `name` is in lower case.
fn is_system_name(name: &[u8]) -> bool {
    static NAMES: LazyLock<HashSet<&[u8]>> = LazyLock::new(|| SYSTEM_NAMES.split('|').map(str::as_bytes).collect());
    let is_hadoop_checksum = name.starts_with(b".") && name.ends_with(b".crc");
    NAMES.contains(name) || SYSTEM_PREFIXES.iter().any(|start| name.starts_with(start.as_bytes())) || is_hadoop_checksum
}

/// Splits `a/b/c.csv` into `a/b/` and `c.csv`.
pub fn split(path: &OsStr) -> (&[u8], &[u8]) {
    let bytes = path.as_bytes();
    bytes.split_at(memchr::memrchr(b'/', bytes).map_or(0, |slash| slash + 1))
}

/// A case-insensitive glob. It is matched against the whole path if it contains a slash, and otherwise
/// against the file name.
#[derive(Clone, Debug)]
pub struct Glob(GlobMatcher);

impl Glob {
    pub fn new(source: &str) -> Result<Self, String> {
        let glob = GlobBuilder::new(source).case_insensitive(true).literal_separator(true).build();
        glob.map(|glob| Self(glob.compile_matcher())).map_err(|error| error.to_string())
    }

    pub fn source(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn matches(&self, path: &OsStr) -> bool {
        self.0.is_match(if self.source().contains('/') { path } else { OsStr::from_bytes(split(path).1) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Placeholder {
    Name,
    Stem,
    /// The template is a fixed name, such as `READY`, which serves all files of a folder.
    None,
}

/// How a companion is named after its file, such as `{name}.done`. The literal text is case-insensitive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    before: String,
    placeholder: Placeholder,
    after: String,
}

impl Template {
    pub fn new(source: &str) -> Result<Self, String> {
        let (placeholder, (before, after)) = match (source.split_once("{name}"), source.split_once("{stem}")) {
            (Some(around), _) => (Placeholder::Name, around),
            (_, Some(around)) => (Placeholder::Stem, around),
            _ => (Placeholder::None, (source, "")),
        };
        let literal = [before, after].concat();
        if literal.is_empty() || literal.len() > 64 || literal.contains(['{', '}', '/', '*', '\0']) {
            return Err("write a name with {name} or {stem} in it once, such as \"{name}.done\"".into());
        }
        Ok(Self { before: before.to_owned(), placeholder, after: after.to_owned() })
    }

    pub fn is_fixed_name(&self) -> bool {
        self.placeholder == Placeholder::None
    }

    /// The companion of the file at `path`.
    pub fn apply(&self, path: &OsStr) -> OsString {
        let (folders, name) = split(path);
        let placeholder = match self.placeholder {
            Placeholder::Name => name,
            Placeholder::Stem => Path::new(path).file_stem().unwrap_or_default().as_bytes(),
            Placeholder::None => &[],
        };
        OsString::from_vec([folders, self.before.as_bytes(), placeholder, self.after.as_bytes()].concat())
    }

    /// A companion's path as [`Template::apply`] spells it.
    pub fn canonical_spelling(&self, companion: &OsStr) -> Option<OsString> {
        let parts = [split(companion).0, self.before.as_bytes(), self.captured(companion)?, self.after.as_bytes()];
        Some(OsString::from_vec(parts.concat()))
    }

    /// The prefix shared by the paths of all files that `companion` belongs to.
    pub fn owner_prefix(&self, companion: &OsStr) -> Option<OsString> {
        Some(OsString::from_vec([split(companion).0, self.captured(companion)?].concat()))
    }

    /// The text that stands for `{name}` or `{stem}` in `companion`. `None` if the name does not match the template.
    fn captured<'a>(&self, companion: &'a OsStr) -> Option<&'a [u8]> {
        let (before, rest) = split(companion).1.split_at_checked(self.before.len())?;
        let (placeholder, after) = rest.split_at(rest.len().checked_sub(self.after.len())?);
        let fits =
            before.eq_ignore_ascii_case(self.before.as_bytes()) && after.eq_ignore_ascii_case(self.after.as_bytes());
        (fits && placeholder.is_empty() == self.is_fixed_name()).then_some(placeholder)
    }
}
