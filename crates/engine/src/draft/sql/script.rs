//! Cuts a script into statements and clauses. Each database's tools add clauses of their own that no
//! one parser knows, so this works on tokens, and only the condition of a CHECK is ever parsed.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use sqlparser::dialect::{Dialect, GenericDialect, MsSqlDialect, MySqlDialect};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

/// The database that a script was written for. Some type names mean different things in different databases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Oracle,
    SqlServer,
    MySql,
    /// Only for a script by `pg_dump`, whose data is likely from `COPY`.
    Postgres,
    Other,
}

impl Vendor {
    pub fn of(script: &str) -> Self {
        let clues = [
            (Self::Postgres, r"pg_catalog\.|PostgreSQL database dump"),
            (Self::SqlServer, r"(?im)\btable\s+(\w+\.)?\[|^\s*go\s*$"),
            (Self::MySql, r"(?i)\btable\s+(if\s+not\s+exists\s+)?`"),
            (Self::Oracle, r"(?i)\bn?varchar2\b|\bnumber\s*\("),
        ];
        let is_in_script = |pattern| Regex::new(pattern).is_ok_and(|clue| clue.is_match(script));
        clues.into_iter().find(|(_, clue)| is_in_script(clue)).map_or(Self::Other, |(vendor, _)| vendor)
    }

    fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::SqlServer => &MsSqlDialect {},
            Self::MySql => &MySqlDialect {},
            _ => &GenericDialect,
        }
    }
}

pub struct Script {
    tokens: Vec<TokenWithSpan>,
    /// Where each statement starts among the tokens.
    starts: Vec<usize>,
    /// The lines on which something could not be cut into tokens, such as a quote that is never closed.
    pub unreadable_lines: Vec<usize>,
}

impl Script {
    pub fn new(text: &str, vendor: Vendor) -> Self {
        static DEFINITION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?im)^[ \t]*(create|alter)\s").expect("the pattern is valid"));
        // psql's backslash commands are not SQL, and the rows of a dump would take 40 times their size as tokens.
        // Their line ends are kept, so that notes give the right line numbers.
        static SKIPPED: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?mR)^COPY .* FROM stdin;\r?\n(?s:.*?)^\\\.$|^\\.*|^INSERT INTO .*\);$")
                .expect("the pattern is valid")
        });
        let is_only_rows = |line: &str| {
            let quotes = line.matches('\'').count() - line.matches("\\'").count();
            quotes.is_multiple_of(2) && !line.split(';').any(|part| DEFINITION.is_match(part))
        };
        let blank = |found: &regex::Captures<'_>| match &found[0] {
            line if line.starts_with("INSERT") && !is_only_rows(line) => line.to_owned(),
            rows => "\n".repeat(rows.matches('\n').count()),
        };
        let text = &*SKIPPED.replace_all(text, blank);
        let mut script = Self { tokens: Vec::new(), starts: Vec::new(), unreadable_lines: Vec::new() };
        script.add(text, 0, vendor);
        if !script.unreadable_lines.is_empty() {
            // One stray quote swaps quoted and unquoted text from there on, so each definition is tokenized separately.
            (script.tokens, script.starts, script.unreadable_lines) = Default::default();
            let (mut start, mut lines) = (0, 0);
            for end in DEFINITION.find_iter(text).map(|found| found.start()).chain([text.len()]) {
                let piece = &text[start..end];
                start = end;
                script.add(piece, lines, vendor);
                lines += piece.matches('\n').count() as u64;
            }
        }
        script
    }

    fn add(&mut self, text: &str, lines_above: u64, vendor: Vendor) {
        let mut tokens = Vec::new();
        let error = Tokenizer::new(vendor.dialect(), text).tokenize_with_location_into_buf(&mut tokens).err();
        self.unreadable_lines.extend(error.map(|error| (lines_above + error.location.line) as usize));
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        self.starts.push(self.tokens.len());
        for (index, token) in tokens.iter().enumerate() {
            let rest = Clause(&tokens[index..]);
            let ends = token.token == Token::SemiColon || token.span.start.column == 1 && rest.starts_with("GO");
            if ends || rest.starts_with("CREATE") || rest.starts_with("ALTER TABLE") {
                self.starts.push(self.tokens.len());
            }
            if !ends {
                let mut token = token.clone();
                token.span.start.line += lines_above;
                self.tokens.push(token);
            }
        }
    }

    pub fn statements(&self) -> impl Iterator<Item = Clause<'_>> {
        let ends = self.starts.iter().skip(1).copied().chain([self.tokens.len()]);
        self.starts
            .iter()
            .zip(ends)
            .map(|(&start, end)| Clause(&self.tokens[start..end]))
            .filter(|clause| !clause.is_empty())
    }
}

/// A run of tokens. The `take` methods consume tokens from its front.
#[derive(Clone, Copy, Debug)]
pub struct Clause<'a>(pub &'a [TokenWithSpan]);

impl<'a> Clause<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn line(self) -> usize {
        self.0.first().map_or(0, |token| token.span.start.line as usize)
    }

    /// `keywords` are separated by spaces. A quoted name never matches a keyword.
    pub fn starts_with(mut self, keywords: &str) -> bool {
        self.take(keywords)
    }

    pub fn take(&mut self, keywords: &str) -> bool {
        let mut rest = self.0;
        let is_there = keywords.split(' ').all(|keyword| {
            matches!(rest.split_off_first().map(|token| &token.token), Some(Token::Word(word)) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(keyword))
        });
        if is_there {
            self.0 = rest;
        }
        is_there
    }

    pub fn take_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|keywords| self.take(keywords))
    }

    /// A name, with the periods between its parts.
    pub fn take_name(&mut self) -> Option<String> {
        let Token::Word(word) = &self.0.first()?.token else { return None };
        self.0 = &self.0[1..];
        let mut name = word.value.clone();
        while let [
            TokenWithSpan { token: Token::Period, .. },
            TokenWithSpan { token: Token::Word(part), .. },
            rest @ ..,
        ] = self.0
        {
            name.extend([".", &part.value]);
            self.0 = rest;
        }
        Some(name)
    }

    /// Takes the brackets that come next and returns their content, if they are closed.
    pub fn take_bracketed(&mut self) -> Option<Self> {
        self.0.first().filter(|first| first.token == Token::LParen)?;
        let end = self.depths().position(|depth| depth == 0)?;
        let inner = Self(&self.0[1..end]);
        self.0 = &self.0[end + 1..];
        Some(inner)
    }

    /// Passes over one token, or one pair of brackets.
    pub fn skip(&mut self) {
        if self.take_bracketed().is_none() {
            self.0 = self.0.get(1..).unwrap_or_default();
        }
    }

    /// Skips to the first pair of brackets, takes it and returns its content.
    pub fn take_first_bracketed(&mut self) -> Option<Self> {
        self.0 = &self.0[self.0.iter().position(|token| token.token == Token::LParen)?..];
        self.take_bracketed()
    }

    /// The tokens taken since `earlier`, which is a previous copy of this clause.
    pub fn taken_since(self, earlier: Self) -> Self {
        Self(&earlier.0[..earlier.0.len() - self.0.len()])
    }

    /// Splits the clause at the commas that are outside all brackets.
    pub fn items(self) -> Vec<Self> {
        let mut depths = self.depths();
        self.0
            .split(|token| depths.next() == Some(0) && token.token == Token::Comma)
            .map(Self)
            .filter(|item| !item.is_empty())
            .collect()
    }

    pub fn has_balanced_brackets(self) -> bool {
        self.depths().last().is_none_or(|depth| depth == 0)
    }

    /// How many brackets are open after each token.
    fn depths(self) -> impl Iterator<Item = isize> + 'a {
        self.0.iter().scan(0, |depth, token| {
            *depth += isize::from(token.token == Token::LParen) - isize::from(token.token == Token::RParen);
            Some(*depth)
        })
    }
}

/// Prints the first 40 tokens, for use in a note.
impl fmt::Display for Clause<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut end = None;
        for token in self.0.iter().take(40) {
            let follows_space = end.replace(token.span.end.column).is_some_and(|end| end != token.span.start.column);
            write!(f, "{}{}", if follows_space { " " } else { "" }, token.token)?;
        }
        f.write_str(if self.0.len() > 40 { " …" } else { "" })
    }
}
