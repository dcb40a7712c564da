//! What loading a config gathers: its profiles, and its problems with their places.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use intaked_engine::{Problems, Profile};
use regex::{Captures, Regex};
use toml::Spanned;

/// Removes every `..` from an absolute path. Symbolic links are resolved only in front of a `..`, where they
/// change its meaning.
pub fn normalized(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            clean = resolved(&clean);
            clean.pop();
        } else {
            clean.push(part);
        }
    }
    clean
}

/// Resolves the symbolic links in the part of `path` that exists, and keeps the rest as it is.
pub fn resolved(path: &Path) -> PathBuf {
    let real_path = |start: &Path| {
        Some(start.canonicalize().ok()?.components().chain(path.strip_prefix(start).ok()?.components()).collect())
    };
    path.ancestors().find_map(real_path).unwrap_or_else(|| path.to_owned())
}

/// A problem that quotes the config's `text` at `offset`.
pub fn problem_at(path: &Path, text: &str, offset: usize, message: &str) -> Problems {
    Problems::at(path, &without_passwords(text), offset, message)
}

/// The config's text as problems quote it: with stars for each value in which somebody may have written a
/// password. Every other byte keeps its offset.
fn without_passwords(text: &str) -> Cow<'_, str> {
    let secret = Regex::new(
        r#"(?im)^([ \t]*["']?(?:ledger|\w*pass(?:word|phrase))["']?[ \t]*=)([^\r\n]*)|(postgres(?:ql)?://)(\S*)"#,
    );
    secret.expect("it is valid").replace_all(text, |found: &Captures<'_>| {
        let (_, [start, value]) = found.extract();
        let stars = |(at, _)| if at == 0 && value.starts_with(' ') { ' ' } else { '*' };
        start.chars().chain(value.bytes().enumerate().map(stars)).collect::<String>()
    })
}

pub struct Loader<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    pub folder: PathBuf,
    pub with_profiles: bool,
    /// Profiles by their path and metadata path, so that each is compiled once however many inbounds use it.
    /// `None` stands for a profile that failed to load.
    pub profiles: HashMap<(PathBuf, Option<PathBuf>), Option<Arc<Profile>>>,
    pub problems: Problems,
}

impl Loader<'_> {
    pub fn refuse<T>(&mut self, setting: &Spanned<T>, message: &str) {
        self.problems.add(problem_at(self.path, self.text, setting.span().start, message));
    }

    pub fn refuse_if<T>(&mut self, is_wrong: bool, setting: &Spanned<T>, message: &str) {
        if is_wrong {
            self.refuse(setting, message);
        }
    }

    pub fn parse<S, T>(&mut self, setting: &Spanned<S>, parse: impl FnOnce(&S) -> Result<T, String>) -> Option<T> {
        parse(setting.get_ref()).map_err(|message| self.refuse(setting, &message)).ok()
    }

    pub fn path(&self, path: &Spanned<PathBuf>) -> PathBuf {
        normalized(&self.folder.join(path.get_ref()))
    }
}
