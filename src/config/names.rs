//! What a name in an inbound folder stands for.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobMatcher};

/// Names that clients upload under, besides those that start with a dot.
const TEMPORARY_ENDINGS: [&str; 8] =
    [".tmp", ".part", ".partial", ".filepart", ".crdownload", ".writing", "._copying_", "~"];

/// What systems leave lying about, and nobody will ever rename: files, then the folders that file
/// servers and Hadoop jobs keep for themselves.
const LITTER: &str = ".ds_store|thumbs.db|desktop.ini|.gitkeep|.gitignore|.keep|.directory|.bashrc|.bash_logout|\
    .bash_history|.profile|lost+found|@eadir|@tmp|@recycle|@recently-snapshot|#recycle|#snapshot|~snapshot|\
    $recycle.bin|system volume information|__macosx|_temporary|_spark_metadata";
const LITTER_STARTS: [&str; 6] = ["._", "~$", ".~lock.", ".intaked", "_started_", "_committed_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Delivery,
    /// An upload under way. It is never taken, but reported if it is abandoned.
    Temporary,
    Marker,
    Checksum,
    Ignored,
}

#[derive(Clone, Debug, Default)]
pub struct Names {
    pub ignore: Vec<Glob>,
    pub marker: Option<Template>,
    pub checksum: Option<Template>,
}

impl Names {
    /// `path` starts at the inbound folder.
    pub fn class(&self, path: &OsStr) -> NameKind {
        let name = split(path).1.to_ascii_lowercase();
        let is_companion =
            |template: &Option<Template>| template.as_ref().is_some_and(|template| template.variable(path).is_some());
        // Companions first: `.done` is a fine name for a marker.
        if is_companion(&self.marker) {
            NameKind::Marker
        } else if is_companion(&self.checksum) {
            NameKind::Checksum
        } else if is_litter(&name) || self.ignore.iter().any(|glob| glob.matches(path)) {
            NameKind::Ignored
        } else if name.starts_with(b".") || TEMPORARY_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes())) {
            NameKind::Temporary
        } else {
            NameKind::Delivery
        }
    }
}

/// `name` is in lower case.
fn is_litter(name: &[u8]) -> bool {
    static NAMES: LazyLock<HashSet<&[u8]>> = LazyLock::new(|| LITTER.split('|').map(str::as_bytes).collect());
    let is_hadoop_checksum = name.starts_with(b".") && name.ends_with(b".crc");
    NAMES.contains(name) || LITTER_STARTS.iter().any(|start| name.starts_with(start.as_bytes())) || is_hadoop_checksum
}

/// The folders of a path with their final slash, and its last name.
pub fn split(path: &OsStr) -> (&[u8], &[u8]) {
    let bytes = path.as_bytes();
    bytes.split_at(memchr::memrchr(b'/', bytes).map_or(0, |slash| slash + 1))
}

/// A glob in any letter case. One with a slash is held against the whole path, any other against
/// the last name.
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
enum Variable {
    Name,
    Stem,
    /// The template is one name, for all files of a folder.
    None,
}

/// How a companion is named after its file, such as `{name}.done`. Its own letters match in either case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    before: String,
    variable: Variable,
    after: String,
}

impl Template {
    pub fn new(source: &str) -> Result<Self, String> {
        let (variable, (before, after)) = match (source.split_once("{name}"), source.split_once("{stem}")) {
            (Some(around), _) => (Variable::Name, around),
            (_, Some(around)) => (Variable::Stem, around),
            _ => (Variable::None, (source, "")),
        };
        let literal = [before, after].concat();
        if literal.is_empty() || literal.len() > 64 || literal.contains(['{', '}', '/', '*', '\0']) {
            return Err("write a name with {name} or {stem} in it once, such as \"{name}.done\"".into());
        }
        Ok(Self { before: before.to_owned(), variable, after: after.to_owned() })
    }

    pub fn is_one_name(&self) -> bool {
        self.variable == Variable::None
    }

    /// The companion of the file at `path`.
    pub fn apply(&self, path: &OsStr) -> OsString {
        let (folders, name) = split(path);
        let variable = match self.variable {
            Variable::Name => name,
            Variable::Stem => Path::new(path).file_stem().unwrap_or_default().as_bytes(),
            Variable::None => &[],
        };
        OsString::from_vec([folders, self.before.as_bytes(), variable, self.after.as_bytes()].concat())
    }

    /// A companion's path as [`Template::apply`] spells it.
    pub fn respell(&self, companion: &OsStr) -> Option<OsString> {
        let parts = [split(companion).0, self.before.as_bytes(), self.variable(companion)?, self.after.as_bytes()];
        Some(OsString::from_vec(parts.concat()))
    }

    /// How the paths of the files that `companion` belongs to start.
    pub fn owners_start(&self, companion: &OsStr) -> Option<OsString> {
        Some(OsString::from_vec([split(companion).0, self.variable(companion)?].concat()))
    }

    fn variable<'a>(&self, companion: &'a OsStr) -> Option<&'a [u8]> {
        let (before, rest) = split(companion).1.split_at_checked(self.before.len())?;
        let (variable, after) = rest.split_at(rest.len().checked_sub(self.after.len())?);
        let fits =
            before.eq_ignore_ascii_case(self.before.as_bytes()) && after.eq_ignore_ascii_case(self.after.as_bytes());
        (fits && variable.is_empty() == self.is_one_name()).then_some(variable)
    }
}
