//! A PostgreSQL server of a test's own, from Debian's `postgresql` package.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use super::{free_port, run};

pub const DATABASE_PASSWORD: &str = "s3cret-of-the-ledger";

/// The server refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    folder: tempfile::TempDir,
    address: &'static str,
    port: u16,
}

impl Postgres {
    /// It takes only TLS on `address`, with a certificate that it has signed itself.
    pub fn start(address: &'static str) -> Self {
        let server = Self { folder: tempfile::tempdir().unwrap(), address, port: free_port() };
        fs::set_permissions(server.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        if rustix::process::geteuid().is_root() {
            chown(server.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        run(server.command("initdb").args([
            "--no-sync",
            "--username=postgres",
            "--encoding=UTF8",
            "--locale=C",
            "data",
        ]))
        .ok();
        let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=db -keyout data/server.key \
                       -out server.crt -addext basicConstraints=CA:FALSE -addext";
        run(server.command("openssl").args(request.split(' ')).arg(format!("subjectAltName=IP:{address}"))).ok();
        let settings = format!(
            "listen_addresses = '{address}'\nport = {}\nunix_socket_directories = '{}'\nssl = on\nssl_cert_file = '../server.crt'",
            server.port,
            server.path("").display()
        );
        fs::write(server.path("data/postgresql.auto.conf"), settings).unwrap();
        fs::write(server.path("data/pg_hba.conf"), "local all all trust\nhostssl all all all scram-sha-256").unwrap();
        fs::write(server.path("password"), format!("{DATABASE_PASSWORD}\n")).unwrap();
        server.resume();
        server.sql_in("postgres", &format!("CREATE USER intaked PASSWORD '{DATABASE_PASSWORD}'"));
        server.sql_in("postgres", "CREATE DATABASE intaked OWNER intaked");
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The keys for the top of a config.
    pub fn keys(&self, lease: &str) -> String {
        format!(
            "ledger = 'postgresql://intaked@{}:{}/intaked'\nledger_password_file = {:?}\nledger_ca_file = {:?}\nlease = '{lease}'\n",
            self.address,
            self.port,
            self.path("password"),
            self.path("server.crt")
        )
    }

    fn command(&self, program: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is not installed");
        let mut own_programs = versions.map(|version| version.unwrap().path().join("bin").join(program));
        let mut command = Command::new(own_programs.find(|path| path.exists()).unwrap_or(program.into()));
        command.current_dir(self.path("")).env_clear().env("PATH", "/usr/bin:/bin");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn resume(&self) {
        run(self.command("pg_ctl").args(["start", "--wait", "--pgdata=data", "--log=log"])).ok();
    }

    /// Ends the server as a crash would.
    pub fn crash(&self) {
        run(self.command("pg_ctl").args(["stop", "--wait", "--pgdata=data", "--mode=immediate"]));
    }

    pub fn psql(&self, user: &str, database: &str) -> Command {
        let mut command = self.command("psql");
        command
            .args(["--no-align", "--tuples-only", "--quiet", "--port", &self.port.to_string(), "--host"])
            .arg(self.path(""));
        command.args([database, user]);
        command
    }

    pub fn sql_in(&self, database: &str, sql: &str) -> String {
        run(self.psql("postgres", database).args(["--command", sql])).ok().out.trim().to_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
