//! `intaked user`

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use intaked_engine::report::escape::{is_invisible, quoted};

use super::operator::{self, table};
use super::terminal::{Exit, print, print_json};
use crate::config::Config;
use crate::ledger::{Ledger, Role, User};
use crate::web::secrets;

const MIN_PASSWORD_CHARS: usize = 8;

#[derive(clap::Subcommand)]
pub enum UserCommand {
    /// Add a user, and ask for the password
    ///
    /// With web.proxy_user_header, the proxy logs users in, so no password is asked for.
    Add {
        /// The name to log in with
        name: String,
        /// What the user may do
        #[arg(long)]
        role: Role,
        /// Show the user this inbound and no others; may be repeated
        #[arg(long = "inbound", value_name = "NAME")]
        inbounds: Vec<String>,
        /// Read the password from the first line of standard input
        #[arg(long)]
        password_stdin: bool,
    },
    /// List the users
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Change a user's password, and end the user's sessions
    Passwd {
        /// The user's name
        name: String,
        /// Read the password from the first line of standard input
        #[arg(long)]
        password_stdin: bool,
    },
    /// Remove a user, and end the user's sessions
    Remove {
        /// The user's name
        name: String,
    },
}

impl UserCommand {
    pub(super) fn run(self, config: &Path) -> Result<Exit> {
        let (config, ledger) = operator::open_ledger(config)?;
        let unknown = |name| format!("there is no user {}; `intaked user list` lists them", quoted(name));
        match self {
            Self::Add { name, role, inbounds, password_stdin } => add(&config, name, role, inbounds, password_stdin),
            Self::List { json: true } => print_json(&ledger.users()?),
            Self::List { json: false } => {
                let row = |User { name, role, inbounds, .. }| {
                    [name, role.to_string(), if inbounds.is_empty() { "all".into() } else { inbounds.join(", ") }]
                };
                print(table(["NAME", "ROLE", "INBOUNDS"], ledger.users()?.into_iter().map(row)))
            }
            Self::Passwd { name, password_stdin } => {
                ledger.user(&name)?.with_context(|| unknown(&name))?;
                ensure!(ledger.set_password(&name, &read_password_hash(password_stdin)?)?, unknown(&name));
                print(format_args!("changed the password of {name}\n"))
            }
            Self::Remove { name } => {
                ensure!(ledger.remove_user(&name)?, unknown(&name));
                print(format_args!("removed {name}\n"))
            }
        }
        .map(|()| Exit::Good)
    }
}

fn add(config: &Config, name: String, role: Role, inbounds: Vec<String>, password_stdin: bool) -> Result<()> {
    let is_name =
        (1..=secrets::MAX_NAME_BYTES).contains(&name.len()) && !name.contains(is_invisible) && name.trim() == name;
    ensure!(is_name, "a name has 1 to 128 bytes, no control characters, and no spaces at its ends");
    inbounds.iter().try_for_each(|inbound| operator::find_inbound(config, inbound).map(drop))?;
    let has_proxy = config.web.as_ref().is_some_and(|web| web.proxy_user_header.is_some());
    let password_hash = (password_stdin || !has_proxy).then(|| read_password_hash(password_stdin)).transpose()?;
    let user = User { name, role, inbounds, password_hash, secret: secrets::random_token()? };
    // The first user may be added before the daemon has ever made its ledger.
    ensure!(Ledger::open(config)?.add_user(&user)?, "there is a user {} already", quoted(&user.name));
    print(format_args!("added the {role} {}\n", user.name))
}

fn read_password_hash(from_stdin: bool) -> Result<String> {
    let password = if from_stdin {
        io::stdin().lines().next().transpose()?.unwrap_or_default()
    } else {
        ensure!(io::stdin().is_terminal(), "there is no terminal to ask for the password; use --password-stdin");
        let password = rpassword::prompt_password("Password: ")?;
        ensure!(rpassword::prompt_password("The same again: ")? == password, "the two passwords differ");
        password
    };
    ensure!(password.chars().count() >= MIN_PASSWORD_CHARS, "a password has at least {MIN_PASSWORD_CHARS} characters");
    Ok(secrets::hash_password(&password)?)
}
