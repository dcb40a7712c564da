//! Makes a finding's message fit for the sender, who cannot change the profile and has never seen it.

use intaked_engine::report::Finding;
use intaked_engine::report::escape::printable;

/// Where a clause turns from what the sender can do to what the profile's author can.
const TURNS: [&str; 6] = [", or state ", ": state ", ", or use ", ", or change the profile", ", or list ", ", state "];

/// A further clause with one of these is advice for the profile's author alone.
const AUTHORS_WORDS: [&str; 8] = [
    "state ",
    "profile",
    "the column's",
    "give the column",
    "missingValues",
    "impliedDecimals",
    "formatAmount",
    "in \"",
];

const PLAINER: [(&str, &str); 5] = [
    ("more than maxInvalid allows", "more than we can leave out"),
    ("the limit of max_size", "our limit"),
    (
        "no route of the inbound matches the file's name, and it has no default profile",
        "we expect no file of this name",
    ),
    ("the profile", "the agreed layout"),
    ("an integer", "a whole number"),
];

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

/// A message as a sentence, without its advice about profiles. A value that it starts with stays as it is.
pub fn for_sender(message: &str) -> String {
    let value_end = message.strip_prefix('\'').and_then(|rest| rest.find("' ")).map_or(0, |end| end + 2);
    let (value, complaint) = message.split_at(value_end);
    let senders_part =
        |clause| TURNS.iter().fold(clause, |clause: &str, turn| clause.split(turn).next().unwrap_or(clause));
    let is_for_sender = |index, whole: &str, part: &str| {
        let is_condition = part.starts_with("if ") || part.starts_with("for ");
        index == 0 || !(AUTHORS_WORDS.iter().any(|words| part.contains(words)) || is_condition && part != whole)
    };
    let clauses = complaint.split("; ").enumerate().map(|(index, whole)| (index, whole, senders_part(whole)));
    let kept: Vec<_> =
        clauses.filter(|&(index, whole, part)| is_for_sender(index, whole, part)).map(|(.., part)| part).collect();
    let complaint = PLAINER.iter().fold(kept.join("; "), |text, (ours, plainer)| text.replace(ours, plainer));
    capitalized(&printable(&format!("{value}{}.", complaint.trim_end_matches('.'))))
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
