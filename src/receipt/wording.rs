//! Makes a finding's message fit for the sender, who cannot change the profile and has never seen it.

use std::sync::LazyLock;

use intaked_engine::report::Finding;
use intaked_engine::report::escape::printable;
use regex::{Captures, Regex};

/// Where a further clause turns from what the sender can do to what the profile's author can.
const TURNS: [&str; 7] =
    [", or state ", ": state ", ", or use ", ", or change the profile", ", or list ", ", state ", ", or the footer's"];

/// A further clause with one of these is advice for the profile's author alone.
const AUTHORS_WORDS: [&str; 10] = [
    "state ",
    "profile",
    "the column's",
    "give the column",
    "aliases",
    "missingValues",
    "impliedDecimals",
    "formatAmount",
    "OpenAPI",
    "to allow null",
];

/// Patterns of our words, each with plainer ones.
const PLAINER: [(&str, &str); 13] = [
    ("more than maxInvalid allows", "more than we can leave out"),
    ("the limit of max_size", "our limit"),
    (
        "no route of the inbound matches the file's name, and it has no default profile",
        "we expect no file of this name",
    ),
    ("the profile", "the agreed layout"),
    ("an integer", "a whole number"),
    ("it has a decimal comma", "it has a decimal comma in place of a point"),
    ("it has a decimal point", "it has a decimal point in place of a comma"),
    ("is not >=", "is less than"),
    ("is not <=", "is more than"),
    ("is not > ", "is not more than "),
    ("is not < ", "is not less than "),
    (r"no branch of (?:any|one)Of; the nearest is \w+/\d+, where", "none of the allowed forms; in the nearest,"),
    (r" \((?:required|type|const|enum|pattern|format|(?:min|max|additional|exclusive)\w+)\)", ""),
];

/// A value or a name in quotes, which is the sender's own text.
const QUOTED: &str = r#"\B'.*?'\B|"(?:[^"\\]|\\.)*""#;

static CLAUSE_END: LazyLock<Regex> = LazyLock::new(|| outside_quotes(&["; "]));
static OUR_WORDS: LazyLock<Regex> = LazyLock::new(|| outside_quotes(&PLAINER.map(|(ours, _)| ours)));

/// Matches quoted text without a group, and each of the `patterns` as a group of its own.
fn outside_quotes(patterns: &[&str]) -> Regex {
    Regex::new(&format!("{QUOTED}|({})", patterns.join(")|("))).expect("the patterns are constants")
}

/// The column or JSON path that a finding names, and its message without its place.
pub fn without_place(finding: &Finding) -> (Option<String>, &str) {
    let message = &*finding.message;
    let in_member =
        finding.member.as_ref().and_then(|member| message.strip_prefix(member)?.get(2..)).unwrap_or(message);
    let Some(rest) = finding.line.and_then(|line| in_member.strip_prefix(&format!("line {line}"))) else {
        return (None, in_member);
    };
    let column = finding.instance_path.rsplit('/').next().unwrap_or_default().replace("~1", "/").replace("~0", "~");
    if let Some(text) = rest.strip_prefix(&format!(", column {column}: ")) {
        (Some(column), text)
    } else if let Some((path, text)) = rest.strip_prefix(", at ").and_then(|rest| rest.split_once(": ")) {
        (Some(path.to_owned()), text)
    } else {
        (None, rest.strip_prefix(": ").unwrap_or(in_member))
    }
}

/// A message as a sentence, without its advice about profiles. Its first clause states the problem, and stays whole.
pub fn for_sender(message: &str) -> String {
    let (mut clauses, mut start) = (Vec::new(), 0);
    for end in CLAUSE_END.captures_iter(message).filter_map(|found| found.get(1)) {
        clauses.push(&message[std::mem::replace(&mut start, end.end())..end.start()]);
    }
    clauses.push(&message[start..]);
    let kept: Vec<_> = [clauses[0]].into_iter().chain(clauses[1..].iter().copied().filter_map(senders_part)).collect();
    let plainer = |found: &Captures<'_>| match found.iter().skip(1).position(|group| group.is_some()) {
        Some(index) => PLAINER[index].1.to_owned(),
        None => found[0].to_owned(),
    };
    capitalized(&printable(&format!("{}.", OUR_WORDS.replace_all(&kept.join("; "), plainer).trim_end_matches('.'))))
}

fn senders_part(clause: &str) -> Option<&str> {
    let part = TURNS.iter().fold(clause, |part: &str, turn| part.split(turn).next().unwrap_or(part));
    let is_bare_condition = (part.starts_with("if ") || part.starts_with("for ")) && part != clause;
    let is_authors = part.contains("in \"") || AUTHORS_WORDS.iter().any(|words| part.contains(words));
    (!is_bare_condition && !is_authors).then_some(part)
}

pub fn capitalized(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}

/// `1 row`, `1,200 rows`.
pub fn so_many(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}
