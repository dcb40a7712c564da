//! PostgreSQL has no `GLOB`, so it gets a regular expression for the name in lower case.

/// As in SQLite, `[^…]` is a negated class, and an unclosed class matches nothing.
pub fn glob_to_regex(glob: &str) -> String {
    let glob = glob.to_ascii_lowercase();
    let (mut regex, mut rest) = (String::from("^"), glob.as_str());
    while let Some(next) = rest.chars().next() {
        rest = &rest[next.len_utf8()..];
        match next {
            '*' => regex += ".*",
            '?' => regex += ".",
            '[' => {
                let (negation, members) = rest.strip_prefix('^').map_or(("", rest), |members| ("^", members));
                // A `]` that comes first is a member.
                let Some((end, _)) = members.match_indices(']').find(|(at, _)| *at > 0) else { return "(?!)".into() };
                regex += &format!("[{negation}{}]", class_to_regex(&members[..end]));
                rest = &members[end + 1..];
            }
            literal => regex += &regex::escape(&literal.to_string()),
        }
    }
    regex + "$"
}

/// PostgreSQL refuses a range that runs backwards, which in SQLite matches its first end.
fn class_to_regex(members: &str) -> String {
    let members: Vec<_> = members.chars().collect();
    let (mut regex, mut rest) = (String::new(), &members[..]);
    while let [first, after @ ..] = rest {
        let last;
        (last, rest) = if let ['-', last, after @ ..] = after { (last.max(first), after) } else { (first, after) };
        regex += &format!(r"\U{:08x}-\U{:08x}", u32::from(*first), u32::from(*last));
    }
    regex
}
