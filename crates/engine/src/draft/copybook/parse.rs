//! Reads a copybook, in fixed or free form, into a tree of data items.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;

use crate::draft::layout::count;
use crate::draft::model::at_line;

#[derive(Clone, Debug, Default)]
pub struct DataItem {
    pub line: usize,
    pub level: u8,
    /// Empty for FILLER.
    pub name: String,
    pub redefines: Option<String>,
    pub picture: Option<String>,
    /// The usage in its shortest spelling, such as `COMP-3`.
    pub usage: Option<String>,
    /// The position of the sign, as a profile's `sign` names it.
    pub sign: Option<&'static str>,
    /// Whether `DECIMAL-POINT IS COMMA` applies to the picture.
    pub has_decimal_comma: bool,
    pub occurs: Option<usize>,
    pub depends_on: Option<String>,
    /// The operands of VALUE, each with the end of its range if THRU follows.
    pub values: Vec<(Word, Option<Word>)>,
    /// Clauses that change no position and that a profile cannot express.
    pub dropped: Vec<&'static str>,
    /// Its 88 levels.
    pub conditions: Vec<DataItem>,
    pub children: Vec<DataItem>,
}

#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub is_quoted: bool,
    line: usize,
}

const NO_PERIOD: &str = "this entry has no period at its end";

const CLAUSES: [&str; 18] = [
    "REDEFINES",
    "PIC",
    "PICTURE",
    "USAGE",
    "SIGN",
    "LEADING",
    "TRAILING",
    "OCCURS",
    "VALUE",
    "VALUES",
    "JUST",
    "JUSTIFIED",
    "BLANK",
    "SYNC",
    "SYNCHRONIZED",
    "RENAMES",
    "GLOBAL",
    "EXTERNAL",
];

fn usage(word: &str) -> Option<String> {
    let word = word.replace("COMPUTATIONAL", "COMP");
    match word.as_str() {
        "BINARY" | "COMP-0" | "COMP-4" => Some("COMP".into()),
        "PACKED-DECIMAL" => Some("COMP-3".into()),
        "DISPLAY" | "DISPLAY-1" | "NATIONAL" | "INDEX" | "POINTER" | "COMP" => Some(word),
        _ => word.strip_prefix("COMP-").is_some_and(|rest| rest.len() == 1).then_some(word),
    }
}

fn is_clause(word: &str) -> bool {
    CLAUSES.contains(&word) || usage(word).is_some()
}

/// Whether no line has code in columns 1 to 7. If so, columns 1 to 6 are a sequence area, which may hold anything.
fn is_fixed_form(text: &str) -> bool {
    let starts_entry =
        |area: &str| area.split_whitespace().next().is_some_and(|word| word.len() <= 2 && word.parse::<u8>().is_ok());
    text.lines().filter_map(|line| line.split_at_checked(6)).all(|(area, rest)| {
        !area.contains('\t') && !starts_entry(area) && (rest.is_empty() || rest.starts_with([' ', '*', '/', '-']))
    })
}

/// The code of a line, and whether it continues the line before.
fn code_of_line(line: &str, is_fixed_form: bool) -> (&str, bool) {
    let is_sequence = |area: &str| {
        is_fixed_form && !area.starts_with('*')
            || area.trim().is_empty()
            || area.bytes().all(|byte| byte.is_ascii_alphanumeric()) && area.contains(|c: char| c.is_ascii_digit())
    };
    let Some((_, rest)) = line.split_at_checked(6).filter(|(area, _)| !area.contains('\t') && is_sequence(area)) else {
        return (if line.trim_start().starts_with('*') { "" } else { line }, false);
    };
    if rest.starts_with('/') || rest.trim_start().starts_with('*') {
        return ("", false);
    }
    // Columns 73 to 80 identify the card, unless free-form code has merely run into them.
    let is_identification = |(code, tail): &(&str, &str)| {
        let tail = tail.trim();
        let last = code.split_whitespace().next_back().unwrap_or_default().to_ascii_uppercase();
        let stands_apart = code.ends_with([' ', '.']) || tail.len() == 8;
        tail.len() <= 8
            && !tail.ends_with('.')
            && stands_apart
            && !is_clause(&tail.to_ascii_uppercase())
            && !(code.len() - code.trim_end().len() < 2 && is_clause(&last))
    };
    let rest = rest.split_at_checked(66).filter(is_identification).map_or(rest, |(code, _)| code);
    rest.strip_prefix('-').map_or((rest, false), |rest| (rest, true))
}

/// Each entry's words, without its period.
fn entries(text: &str) -> Result<Vec<Vec<Word>>, String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\*>.*|[XxNn]?(?:'(?:[^']|'')*'|"(?:[^"]|"")*")|\S+"#).expect("the pattern is valid")
    });
    let mut lines: Vec<(usize, String)> = Vec::new();
    let is_fixed_form = is_fixed_form(text);
    for (number, line) in (1..).zip(text.lines()) {
        match (code_of_line(line, is_fixed_form), lines.last_mut()) {
            ((code, true), Some((_, before))) => before.push_str(code.trim_start().trim_start_matches(['\'', '"'])),
            ((code, _), _) if !code.trim().is_empty() => lines.push((number, code.to_owned())),
            _ => {}
        }
    }
    let (mut entries, mut words) = (Vec::new(), Vec::new());
    for (line, code) in &lines {
        for found in WORD
            .find_iter(code)
            .map(|found| found.as_str())
            .take_while(|found| !found.starts_with("*>") && !found.starts_with(">>"))
        {
            let quote = found.chars().next().filter(|c| "'\"".contains(*c) && found.len() > 1 && found.ends_with(*c));
            let text = match quote {
                Some(quote) => found[1..found.len() - 1].replace(&quote.to_string().repeat(2), &quote.to_string()),
                None => found.strip_suffix(['.', ',', ';']).unwrap_or(found).to_ascii_uppercase(),
            };
            if quote.is_some() || !matches!(text.as_str(), "" | "EJECT" | "SKIP1" | "SKIP2" | "SKIP3") {
                words.push(Word { text, is_quoted: quote.is_some(), line: *line });
            }
            if quote.is_none() && found.ends_with('.') && !words.is_empty() {
                entries.push(std::mem::take(&mut words));
            }
        }
    }
    match words.first() {
        Some(first) => Err(at_line(first.line, NO_PERIOD)),
        None => Ok(entries),
    }
}

struct Words(Peekable<std::vec::IntoIter<Word>>);

impl Words {
    fn skip(&mut self, choices: &[&str]) -> bool {
        self.0.next_if(|word| !word.is_quoted && choices.contains(&word.text.as_str())).is_some()
    }

    fn next(&mut self, what: &str) -> Result<String, String> {
        self.0.next().map(|word| word.text).ok_or_else(|| format!("{what} is missing"))
    }

    fn operand(&mut self) -> Option<Word> {
        self.0.next_if(|word| word.is_quoted || !is_clause(&word.text))
    }
}

fn item(words: Vec<Word>) -> Result<DataItem, String> {
    let mut words = Words(words.into_iter().peekable());
    let level = words.next("a level")?;
    let level = level.parse().ok().filter(|level| matches!(level, 1..=49 | 66 | 77 | 88)).ok_or_else(|| match level
        .as_str()
    {
        "COPY" => "COPY would bring in fields that shift the rest; paste that copybook in its place".to_owned(),
        other => format!("'{other}' is no level number"),
    })?;
    let name = words.operand().map(|word| word.text).filter(|name| name != "FILLER").unwrap_or_default();
    let mut item = DataItem { level, name, ..DataItem::default() };
    while let Some(Word { text: clause, .. }) = words.0.next() {
        match clause.as_str() {
            "USAGE" | "SIGN" | "IS" | "GLOBAL" | "EXTERNAL" => {}
            "REDEFINES" => item.redefines = Some(words.next("what it redefines")?),
            "PIC" | "PICTURE" if item.picture.is_some() || item.level == 88 => return Err(NO_PERIOD.into()),
            "PIC" | "PICTURE" => {
                words.skip(&["IS"]);
                item.picture = Some(words.next("the picture")?);
            }
            "LEADING" | "TRAILING" => {
                let separate = words.skip(&["SEPARATE"]);
                words.skip(&["CHARACTER"]);
                item.sign = Some(match (clause.as_str(), separate) {
                    ("LEADING", false) => "leading",
                    ("LEADING", true) => "leading-separate",
                    (_, false) => "trailing",
                    (_, true) => "trailing-separate",
                });
            }
            "OCCURS" => occurs(&mut words, &mut item)?,
            "VALUE" | "VALUES" => {
                words.skip(&["IS", "ARE"]);
                while let Some(value) = words.operand() {
                    let end = words.skip(&["THRU", "THROUGH"]).then(|| words.operand()).flatten();
                    item.values.push((value, end));
                }
            }
            "JUST" | "JUSTIFIED" | "BLANK" => {
                while words.skip(&["RIGHT", "WHEN", "ZERO", "ZEROS", "ZEROES"]) {}
                item.dropped.push(if clause == "BLANK" { "BLANK WHEN ZERO" } else { "JUSTIFIED" });
            }
            "RENAMES" => break,
            "SYNC" | "SYNCHRONIZED" => {
                return Err("SYNCHRONIZED adds slack bytes that depend on the compiler; write them as FILLER".into());
            }
            other => {
                item.usage = Some(
                    usage(other)
                        .ok_or_else(|| format!("the clause {other} is not known, and might shift positions"))?,
                )
            }
        }
    }
    // After a missing period, the next entry's level number and name would be read as two more values.
    let is_name = |(value, _): &(Word, _)| {
        !value.is_quoted
            && value.text.contains('-')
            && value.text.starts_with(char::is_alphabetic)
            && !value.text.contains("-VALUE")
    };
    let is_all = item.values.first().is_some_and(|(value, _)| value.text == "ALL");
    if item.values.iter().any(is_name) || item.level != 88 && item.values.len() > 1 + usize::from(is_all) {
        return Err(NO_PERIOD.into());
    }
    Ok(item)
}

fn occurs(words: &mut Words, item: &mut DataItem) -> Result<(), String> {
    let mut times = words.next("the number of occurrences")?;
    if words.skip(&["TO"]) {
        times = words.next("the most occurrences")?;
    }
    item.occurs = Some(count(&times)?);
    // The other phrases of OCCURS name keys and indexes, which take no room in the record.
    while let Some(word) = words.operand() {
        if word.text == "DEPENDING" {
            words.skip(&["ON"]);
            item.depends_on = Some(words.next("what it depends on")?);
        } else if word.text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(NO_PERIOD.into());
        }
    }
    Ok(())
}

#[derive(Default)]
pub struct Copybook {
    pub top: Vec<DataItem>,
    /// Its 66 levels.
    pub renames: Vec<DataItem>,
    /// Whether the copybook itself says `DECIMAL-POINT IS COMMA`.
    pub states_decimal_comma: bool,
}

pub fn parse(text: &str) -> Result<Copybook, String> {
    let mut copybook = Copybook::default();
    // The open items, from a root of level 0 down to the latest.
    let mut open_items = vec![DataItem::default()];
    let close_down_to = |open_items: &mut Vec<DataItem>, level| {
        while let Some(done) = open_items.pop_if(|item| item.level >= level) {
            if let Some(parent) = open_items.last_mut() {
                parent.children.push(done);
            }
        }
    };
    for mut words in entries(text)? {
        let position = |words: &[Word], text: &str| words.iter().position(|word| !word.is_quoted && word.text == text);
        // DCLGEN declares the table above its record, with or without a period.
        while position(&words, "EXEC") == Some(0)
            && let Some(end) = position(&words, "END-EXEC")
        {
            words.drain(..=end);
        }
        copybook.states_decimal_comma |= position(&words, "DECIMAL-POINT").is_some();
        let is_heading = ["DIVISION", "SECTION", "SPECIAL-NAMES", "DECIMAL-POINT"]
            .iter()
            .any(|word| position(&words, word).is_some());
        let Some(line) =
            words.first().filter(|first| !is_heading || first.text.parse::<u8>().is_ok()).map(|first| first.line)
        else {
            continue;
        };
        let mut item = DataItem { line, ..item(words).map_err(|why| at_line(line, why))? };
        match item.level {
            66 => copybook.renames.push(item),
            88 => {
                if let Some(parent) = open_items.last_mut() {
                    parent.conditions.push(item);
                }
            }
            _ => {
                item.level = if item.level == 77 { 1 } else { item.level };
                close_down_to(&mut open_items, item.level);
                if let Some(parent) = open_items.last() {
                    if parent.picture.is_some() {
                        return Err(at_line(
                            line,
                            format!("{} has a picture, so it cannot hold other items", parent.name),
                        ));
                    }
                    item.usage = item.usage.or(parent.usage.clone());
                    let is_signed = item.picture.as_ref().is_none_or(|picture| picture.starts_with('S'));
                    item.sign = item.sign.or(parent.sign.filter(|_| is_signed));
                }
                open_items.push(item);
            }
        }
    }
    close_down_to(&mut open_items, 1);
    Ok(Copybook { top: open_items.remove(0).children, ..copybook })
}
