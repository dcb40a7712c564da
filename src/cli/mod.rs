//! One file a command: arguments in, text and an exit code out.

mod check;
mod generate;
mod history;
mod hook;
mod init;
mod make_folders;
mod operator;
mod profile;
mod retry;
mod run;
mod status;
mod validate;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::report::escape::{is_invisible, printable};

/// Watches inbound folders, validates and hashes each delivery, and files it exactly once.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = "New here? `intaked init DIR` writes a working set-up to try.")]
struct Cli {
    /// The config file
    #[arg(
        long,
        global = true,
        env = "INTAKED_CONFIG",
        default_value = "/etc/intaked/intaked.toml",
        value_name = "FILE",
        display_order = 100
    )]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Validate(validate::Validate),
    /// List all that is wrong with the config, its profiles and its folders
    ///
    /// It changes nothing. Exit: 0 all is well, 2 something is wrong.
    Check,
    Init(init::Init),
    Status(status::Status),
    History(history::History),
    Show(history::Show),
    Retry(retry::Retry),
    Release(retry::Release),
    /// List pending hooks, or give one up
    #[command(subcommand)]
    Hook(hook::HookCommand),
    /// Draft profiles from samples and layouts
    #[command(subcommand)]
    Profile(profile::ProfileCommand),
    #[command(hide = true)]
    Generate(generate::Generate),
    #[command(hide = true)]
    MakeFolders(make_folders::MakeFolders),
}

/// The exit codes that all commands share, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Good,
    /// The data is at fault, or `status` has found a fault.
    Refused,
    /// The job could not be done.
    Failed,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    let result = match command {
        Command::Run(command) => command.run(&config),
        Command::Validate(command) => command.run(),
        Command::Check => check::run(&config),
        Command::Init(command) => command.run(),
        Command::Status(command) => command.run(&config),
        Command::History(command) => command.run(&config),
        Command::Show(command) => command.run(&config),
        Command::Retry(command) => command.run(&config),
        Command::Release(command) => command.run(&config),
        Command::Hook(command) => command.run(&config),
        Command::Profile(command) => command.run(),
        Command::Generate(command) => command.run(),
        Command::MakeFolders(command) => command.run(&config),
    };
    ExitCode::from(result.unwrap_or_else(|error| complain(&error)) as u8)
}

fn complain(error: &anyhow::Error) -> Exit {
    let red = anstyle::AnsiColor::Red.on_default().bold();
    let lines: Vec<_> = format!("{error:#}").lines().map(|line| printable(line).into_owned()).collect();
    let _ = writeln!(anstream::stderr(), "{red}error{red:#}: {}", lines.join("\n"));
    Exit::Failed
}

/// Prints to standard output, with colours only on a terminal. A reader that has left, such as
/// `head`, is no error and changes no verdict.
fn print(text: impl std::fmt::Display) -> Result<()> {
    match anstream::stdout().write_all(text.to_string().as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// One line for a program, and indented for a person.
fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let text =
        if io::stdout().is_terminal() { serde_json::to_string_pretty(value)? } else { serde_json::to_string(value)? };
    print(inert_json(&(text + "\n")))
}

/// JSON leaves some characters bare that would steer a terminal.
fn inert_json(text: &str) -> String {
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
