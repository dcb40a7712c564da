//! What is wrong with a profile or a config, shown at its place in the file.

use std::fmt;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::format::lines;
use crate::report::escape::{printable, shown_path};

/// A longer line is probably a whole file on one line, so quoting it would not help.
const MAX_QUOTED_LINE: usize = 400;

/// Everything that is wrong with a profile or a config, each with its place.
#[derive(Clone, Debug, Default, thiserror::Error)]
pub struct Problems(Vec<String>);

impl Problems {
    /// A problem with a file or folder as a whole.
    pub fn of_file(path: &Path, message: impl fmt::Display) -> Self {
        Self(vec![format!("{}: {}", shown_path(path), printable(&message.to_string()))])
    }

    /// A problem at `offset` in the file's `text`.
    pub fn at(path: &Path, text: &str, offset: usize, message: &str) -> Self {
        let offset = text.floor_char_boundary(offset);
        let number = lines::count(&text.as_bytes()[..offset]) as usize + 1;
        let start = text[..offset].rfind(['\n', '\r']).map_or(0, |end| end + 1);
        let line = lines::split(&text[start..]).next().map_or("", |(_, line)| line);
        let title = format!("{}, line {number}: {}", shown_path(path), printable(&with_nearest(message)));
        if line.len() > MAX_QUOTED_LINE || line.is_empty() {
            return Self(vec![title]);
        }
        let snippet = Snippet::source(line)
            .line_start(number)
            .annotation(AnnotationKind::Primary.span(offset - start..offset - start));
        Self(vec![Renderer::plain().render(&[Level::ERROR.no_name().secondary_title(title).element(snippet)])])
    }

    /// Appends those of `more` that are new.
    pub fn add(&mut self, mut more: Self) {
        more.0.retain(|problem| !self.0.contains(problem));
        self.0.append(&mut more.0);
    }

    /// `value` if there are no problems.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }

    /// The first line of each, for a log.
    pub fn summary(&self) -> String {
        self.0.iter().filter_map(|problem| problem.lines().next()).collect::<Vec<_>>().join("; ")
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("\n"))
    }
}

/// The known name that `name` is most likely a typo for.
pub(crate) fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    // Jaro-Winkler alone misses two swapped letters in a short word.
    let likeness = |other: &str| {
        strsim::jaro_winkler(&name, other).max(strsim::normalized_damerau_levenshtein(&name, other) + 0.1)
    };
    let scored = known.into_iter().map(|other| (likeness(&other.to_lowercase()), other));
    scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
}

/// Replaces serde's list of all expected names with the nearest one, if one is near.
fn with_nearest(message: &str) -> String {
    let Some((unknown, known)) = message.split_once("`, expected ").filter(|_| message.contains("unknown ")) else {
        return message.to_owned();
    };
    let name = unknown.rsplit('`').next().unwrap_or_default();
    let unknown = unknown.replace("unknown field", "unknown key").replace("unknown variant", "unknown value");
    match nearest(name, known.split('`').skip(1).step_by(2)) {
        Some(near) => format!("{unknown}`; did you mean `{near}`?"),
        None => format!("{unknown}`, expected {known}"),
    }
}
