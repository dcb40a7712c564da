//! What every command prints, and how it exits.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use intaked_engine::report::escape::{is_invisible, printable};

/// The exit codes that all commands share, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Good,
    /// The data is at fault, or `status` has found a fault.
    Refused,
    /// The job could not be done.
    Failed,
}

pub fn print_error(error: &anyhow::Error) -> Exit {
    let red = anstyle::AnsiColor::Red.on_default().bold();
    let lines: Vec<_> = format!("{error:#}").lines().map(|line| printable(line).into_owned()).collect();
    let _ = writeln!(anstream::stderr(), "{red}error{red:#}: {}", lines.join("\n"));
    Exit::Failed
}

/// Prints to standard output, with colours only on a terminal. A reader that has left, such as
/// `head`, is no error and changes no verdict.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    match anstream::stdout().write_all(text.to_string().as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(json_text(value)?)
}

/// JSON that is indented for a terminal, and otherwise on one line.
pub fn json_text(value: &impl serde::Serialize) -> Result<String> {
    let text =
        if io::stdout().is_terminal() { serde_json::to_string_pretty(value)? } else { serde_json::to_string(value)? };
    Ok(terminal_safe_json(&(text + "\n")))
}

/// Escapes the characters that JSON allows unescaped, but that could control a terminal.
pub fn terminal_safe_json(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c != '\n' && is_invisible(c) {
            safe.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            safe.push(c);
        }
    }
    safe
}
