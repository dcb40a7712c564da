//! The console's users, and their sessions.

use jiff::Timestamp;
use serde::Serialize;

use super::error::Result;
use super::store::Ledger;
use super::value::Row;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// May look, and try a file
    Viewer,
    /// May also retry, release, and download the delivered files
    Operator,
}

#[derive(Clone, Debug, Serialize)]
pub struct User {
    pub name: String,
    pub role: Role,
    /// Empty for a user who sees every inbound.
    pub inbounds: Vec<String>,
    /// `None` for a user whom only the proxy logs in.
    #[serde(skip)]
    pub password_hash: Option<String>,
    /// Random text from which the tokens in the user's forms are made.
    #[serde(skip)]
    pub secret: String,
}

impl User {
    const SELECT: &str = "SELECT name, role, inbounds, password_hash, secret FROM users";

    fn read(row: &mut Row) -> Result<Self> {
        let (name, role) = (row.take()?, row.take::<String>()?.parse().unwrap_or(Role::Viewer));
        Ok(Self { name, role, inbounds: row.take()?, password_hash: row.take()?, secret: row.take()? })
    }

    pub fn may_see(&self, inbound: &str) -> bool {
        self.inbounds.is_empty() || self.inbounds.iter().any(|own| own == inbound)
    }

    pub fn is_operator(&self) -> bool {
        self.role == Role::Operator
    }
}

impl Ledger {
    /// Returns `false` if the name is taken.
    pub fn add_user(&self, User { name, role, inbounds, password_hash, secret }: &User) -> Result<bool> {
        let (sql, role) = ("INSERT INTO users VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", role.to_string());
        Ok(self.execute(sql, &[name, &role, inbounds, password_hash, secret])? == 1)
    }

    pub fn users(&self) -> Result<Vec<User>> {
        self.rows(&format!("{} ORDER BY name", User::SELECT), &[], User::read)
    }

    pub fn has_users(&self) -> Result<bool> {
        Ok(self.row("SELECT 1 FROM users LIMIT 1", &[], |_| Ok(()))?.is_some())
    }

    pub fn user(&self, name: &str) -> Result<Option<User>> {
        self.row(&format!("{} WHERE name = ?", User::SELECT), &[&name], User::read)
    }

    /// Also ends the user's sessions. Returns whether there is such a user.
    pub fn set_password(&self, name: &str, password_hash: &str) -> Result<bool> {
        self.transaction(|database| {
            database.execute("DELETE FROM sessions WHERE user_name = ?", &[&name])?;
            Ok(database.execute("UPDATE users SET password_hash = ? WHERE name = ?", &[&password_hash, &name])? == 1)
        })
    }

    /// Also ends the user's sessions. Returns whether there was such a user.
    pub fn remove_user(&self, name: &str) -> Result<bool> {
        self.transaction(|database| {
            database.execute("DELETE FROM sessions WHERE user_name = ?", &[&name])?;
            Ok(database.execute("DELETE FROM users WHERE name = ?", &[&name])? == 1)
        })
    }

    /// Starts no session if the user has been removed, or has a new password, since `user` was read.
    pub fn start_session(&self, token_sha256: &str, user: &User, expires_at: Timestamp) -> Result<()> {
        self.transaction(|database| {
            database.execute("DELETE FROM sessions WHERE expires_at <= ?", &[&Timestamp::now()])?;
            let sql = "INSERT INTO sessions SELECT ?, name, ? FROM users WHERE name = ? AND password_hash = ?";
            database.execute(sql, &[&token_sha256, &expires_at, &user.name, &user.password_hash]).map(drop)
        })
    }

    pub fn user_of_session(&self, token_sha256: &str) -> Result<Option<User>> {
        let sql =
            format!("{} JOIN sessions ON name = user_name WHERE token_sha256 = ? AND expires_at > ?", User::SELECT);
        self.row(&sql, &[&token_sha256, &Timestamp::now()], User::read)
    }

    pub fn end_session(&self, token_sha256: &str) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE token_sha256 = ?", &[&token_sha256]).map(drop)
    }
}
