//! The command line, with a file for each command or family of commands: arguments in, text and an exit code out.

mod check;
mod generate;
mod history;
mod hook;
mod init;
mod ledger;
mod make_folders;
mod operator;
mod output_file;
mod profile;
mod replay;
mod retry;
mod run;
mod show;
mod status;
mod terminal;
mod user;
mod validate;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::terminal::print_error;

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
    Run(run::RunCommand),
    Validate(validate::ValidateCommand),
    /// List all that is wrong with the config, its profiles and its folders
    ///
    /// It changes nothing. Exit: 0 all is well, 2 something is wrong.
    Check,
    Init(init::InitCommand),
    Status(status::StatusCommand),
    History(history::HistoryCommand),
    Show(show::ShowCommand),
    Retry(retry::RetryCommand),
    Release(retry::ReleaseCommand),
    Quarantine(retry::QuarantineCommand),
    Replay(replay::ReplayCommand),
    /// List pending hooks, or give one up
    #[command(subcommand)]
    Hook(hook::HookCommand),
    /// Manage the console's users
    #[command(subcommand)]
    User(user::UserCommand),
    /// Move the ledger to PostgreSQL
    #[command(subcommand)]
    Ledger(ledger::LedgerCommand),
    /// Draft profiles from samples and layouts
    #[command(subcommand)]
    Profile(profile::ProfileCommand),
    #[command(hide = true)]
    Generate(generate::GenerateCommand),
    #[command(hide = true)]
    MakeFolders(make_folders::MakeFoldersCommand),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    let result = match command {
        Command::Run(command) => command.run(&config),
        Command::Validate(command) => command.run(&config),
        Command::Check => check::run(&config),
        Command::Init(command) => command.run(),
        Command::Status(command) => command.run(&config),
        Command::History(command) => command.run(&config),
        Command::Show(command) => command.run(&config),
        Command::Retry(command) => command.run(&config),
        Command::Release(command) => command.run(&config),
        Command::Quarantine(command) => command.run(&config),
        Command::Replay(command) => command.run(&config),
        Command::Hook(command) => command.run(&config),
        Command::User(command) => command.run(&config),
        Command::Ledger(command) => command.run(&config),
        Command::Profile(command) => command.run(),
        Command::Generate(command) => command.run(Cli::command()),
        Command::MakeFolders(command) => command.run(&config),
    };
    ExitCode::from(result.unwrap_or_else(|error| print_error(&error)) as u8)
}
