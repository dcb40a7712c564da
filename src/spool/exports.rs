//! Whether this host's NFS server lets clients write to a folder.
//!
//! nfsd keeps no file open between the requests of an NFS 3 client, so a lease does not reveal such a writer.
//! The client's file handle also stays valid after we have moved the file.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The export tables: the current exports according to `exportfs` and to the kernel, and the exports that
/// apply once the server has started.
const TABLES: [&str; 3] = ["/var/lib/nfs/etab", "/proc/fs/nfsd/exports", "/etc/exports"];
const DROP_IN_FOLDER: &str = "/etc/exports.d";

/// Whether a writable export holds `folder`, or lies within it.
pub fn is_exported(folder: &Path) -> bool {
    let mut tables = TABLES.map(PathBuf::from).to_vec();
    if let Ok(entries) = fs::read_dir(DROP_IN_FOLDER) {
        let paths = entries.filter_map(Result::ok).map(|entry| entry.path());
        tables.extend(paths.filter(|path| path.extension() == Some("exports".as_ref())));
    }
    let exports: Vec<_> =
        tables.iter().filter_map(|table| fs::read(table).ok()).flat_map(|table| writable_paths(&table)).collect();
    exports.iter().any(|export| contains_folder(export, folder) || contains_folder(folder, export))
}

/// Folders are compared by their inodes, as an NFS 4 tree is usually made of bind mounts.
fn contains_folder(outer: &Path, inner: &Path) -> bool {
    let id = |path: &Path| path.metadata().ok().map(|folder| (folder.dev(), folder.ino()));
    let (Some(outer), Ok(inner)) = (id(outer), inner.canonicalize()) else { return false };
    inner.ancestors().any(|folder| id(folder) == Some(outer))
}

/// The paths with the option `rw`, in a table as exports(5) describes it.
fn writable_paths(table: &[u8]) -> Vec<PathBuf> {
    let export = |line: &str| {
        let (path, clients) = match line.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => line.trim_start().split_once([' ', '\t'])?,
        };
        let mut options = clients.split('#').next()?.split(['(', ')', ',', ' ', '\t']);
        (path.starts_with('/') && options.any(|option| option == "rw" || option == "-rw")).then(|| unescape(path))
    };
    String::from_utf8_lossy(table).replace("\\\n", " ").lines().filter_map(export).collect()
}

/// The tables write a special byte, such as a space, as a backslash and three octal digits.
fn unescape(path: &str) -> PathBuf {
    let mut pieces = path.split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escaped =
            piece.split_at_checked(3).and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 8).ok()?, rest)));
        let (byte, rest) = escaped.unwrap_or((b'\\', piece));
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_writable_paths() {
        let table = b"# /old *(rw)\n/ro *(ro) # rw\n/a\\040b\th(rw,sync)\n\"/c d\" h(ro) \\\n  k(rw)\n/e -rw h\n";
        assert_eq!(writable_paths(table), ["/a b", "/c d", "/e"].map(PathBuf::from));
    }
}
