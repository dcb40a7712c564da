//! A config with its folders, and the daemon that runs on it.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal};

use super::{Ran, Value, files_under, intaked, project, read_json, run, sha256, wait_for};

/// Nobody's user and group.
const SERVICE_USER: u32 = 65_534;

pub struct Site {
    folder: tempfile::TempDir,
    log: RefCell<(BufReader<File>, Vec<Value>)>,
    is_unprivileged: bool,
    /// The command that the daemon runs under.
    wrapper: Vec<String>,
    /// The config's keys for a ledger in PostgreSQL.
    ledger_keys: String,
}

impl Site {
    /// One inbound, `acme`, with the folders `in`, `accepted` and `quarantine`. `keys` are its
    /// further keys, and override those; tables may follow them.
    pub fn new(keys: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        File::create(folder.path().join("log")).unwrap();
        let log = RefCell::new((BufReader::new(File::open(folder.path().join("log")).unwrap()), Vec::new()));
        let mut site = Self { folder, log, is_unprivileged: false, wrapper: Vec::new(), ledger_keys: String::new() };
        if Self::uses_postgres() {
            site.create_database();
        }
        fs::create_dir(site.path("in")).unwrap();
        for entry in project("config/profiles").read_dir().unwrap().flatten() {
            fs::copy(entry.path(), site.path(entry.file_name())).unwrap();
        }
        site.configure(keys);
        site
    }

    /// With `INTAKED_LEDGER=postgresql`, under `pg_virtualenv`, every site has its ledger on that server.
    fn uses_postgres() -> bool {
        std::env::var_os("INTAKED_LEDGER").is_some_and(|ledger| ledger == "postgresql")
    }

    fn create_database(&mut self) {
        let [user, port, password] = ["PGUSER", "PGPORT", "PGPASSWORD"].map(|name| std::env::var(name).unwrap());
        let database = self.database();
        run(Command::new("createdb").args(["--encoding=UTF8", "--template=template0", &database])).ok();
        self.write("ledger-password", password);
        self.ledger_keys = format!(
            "ledger = 'postgresql://{user}@localhost:{port}/{database}'\nledger_password_file = 'ledger-password'\nlease = '3s'\n"
        );
    }

    fn database(&self) -> String {
        self.folder.path().file_name().unwrap().to_str().unwrap().to_owned()
    }

    /// Runs a statement on the ledger, and returns the text that its result starts with.
    pub fn sql(&self, sql: &str) -> String {
        if Self::uses_postgres() {
            return run(Command::new("psql").args(["--no-align", "--tuples-only", "--command", sql, &self.database()]))
                .ok()
                .out;
        }
        rusqlite::Connection::open(self.path("state/ledger.sqlite3"))
            .unwrap()
            .query_row(sql, [], |row| row.get(0))
            .unwrap()
    }

    /// Like [`Site::new`], with `ledger_keys` at the top of the config.
    pub fn on_ledger(ledger_keys: &str, keys: &str) -> Self {
        let site = Self { ledger_keys: ledger_keys.to_owned(), ..Self::new("") };
        site.configure(keys);
        site
    }

    pub fn configure(&self, keys: &str) {
        let defaults = [
            ("name", "acme"),
            ("path", "in"),
            ("accepted", "accepted"),
            ("quarantine", "quarantine"),
            ("profile", "delivery.csv-profile.json"),
            ("settle", "30ms"),
            ("rescan", "200ms"),
        ];
        let own = || keys.lines().map(str::trim).take_while(|line| !line.starts_with('['));
        // A key alone, with no value, is left out.
        let defaults = defaults.iter().filter(|(key, _)| !own().any(|line| line.split(' ').next() == Some(key)));
        let lines = defaults
            .map(|(key, value)| format!("{key} = {value:?}"))
            .chain(keys.lines().filter(|line| line.contains(['=', '['])).map(String::from));
        self.write(
            "intaked.toml",
            format!("state = \"state\"\n{}[[inbound]]\n{}\n", self.ledger_keys, lines.collect::<Vec<_>>().join("\n")),
        );
    }

    /// From now on the daemon runs as a user who isn't root, and owns all that is there so far.
    pub fn unprivileged(mut self) -> Self {
        fs::copy(env!("CARGO_BIN_EXE_intaked"), self.path("intaked")).unwrap();
        run(Command::new("chown").args(["-R", &format!("{SERVICE_USER}:{SERVICE_USER}")]).arg(self.path(""))).ok();
        fs::set_permissions(self.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        self.is_unprivileged = true;
        self
    }

    /// From now on the daemon's command line follows these words.
    pub fn under(self, wrapper: &[&str]) -> Self {
        Self { wrapper: wrapper.iter().map(ToString::to_string).collect(), ..self }
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(
            &fs::read(self.path(&path)).unwrap_or_else(|error| panic!("{:?}: {error}", path.as_ref())),
        )
        .into_owned()
    }

    pub fn deliver(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        self.write(Path::new("in").join(name), bytes);
    }

    /// The names in a folder, in order, but for work and staging folders that hold no delivery.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let is_idle_work = |entry: &fs::DirEntry| {
            [".intaked-work", ".intaked-staging"]
                .iter()
                .any(|start| entry.file_name().to_string_lossy().starts_with(start))
                && files_under(&entry.path()).iter().all(|path| path.to_string_lossy().contains("staging/id-"))
        };
        let entries = self.path(folder).read_dir().unwrap().flatten().filter(|entry| !is_idle_work(entry));
        let mut names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    /// The report beside `path`, once its hash has been held against the file.
    #[track_caller]
    pub fn report(&self, path: &str) -> Value {
        let report = read_json(self.path(format!("{path}.report.json")));
        let facts = report
            .get("output")
            .or(report.get("content").filter(|_| !path.contains("quarantine")))
            .unwrap_or(&report["file"]);
        assert_eq!(facts["sha256"], sha256(fs::read(self.path(path)).unwrap()), "{path}");
        report
    }

    fn command(&self) -> Command {
        let mut command = if self.is_unprivileged { Command::new(self.path("intaked")) } else { intaked() };
        if let [program, arguments @ ..] = &*self.wrapper {
            let daemon = std::mem::replace(&mut command, Command::new(program));
            command.args(arguments).arg(daemon.get_program());
        }
        if self.is_unprivileged {
            command.uid(SERVICE_USER).gid(SERVICE_USER);
        }
        command.arg("--config").arg(self.path("intaked.toml"));
        command
    }

    /// As the user who runs the tests.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        run(intaked().arg("--config").arg(self.path("intaked.toml")).args(arguments))
    }

    pub fn spawn(&self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Daemon {
        let log = File::options().append(true).open(self.path("log")).unwrap();
        Daemon(prepare(self.command().arg("run").stderr(log)).spawn().unwrap())
    }

    /// Returns the exit code of `run --once`.
    pub fn once(&self) -> i32 {
        self.spawn(|command| command.arg("--once")).0.wait().unwrap().code().unwrap()
    }

    pub fn start(&self) -> Daemon {
        let before = self.events("daemon.ready").len();
        let mut daemon = self.spawn(|command| command);
        wait_for("the daemon to be ready", || {
            assert!(daemon.0.try_wait().unwrap().is_none(), "{}", self.read("log"));
            (self.events("daemon.ready").len() > before).then_some(())
        });
        daemon
    }

    /// The events so far whose name starts with `name`.
    pub fn events(&self, name: &str) -> Vec<Value> {
        let (reader, events) = &mut *self.log.borrow_mut();
        let mut line = String::new();
        while reader.read_line(&mut line).unwrap() > 0 && line.ends_with('\n') {
            events.extend(serde_json::from_str(&std::mem::take(&mut line)));
        }
        reader.seek_relative(-(line.len() as i64)).unwrap();
        events.iter().filter(|event| event["event"].as_str().unwrap().starts_with(name)).cloned().collect()
    }

    /// Waits for at least `count` of them, and returns the one that made the count.
    #[track_caller]
    pub fn await_events(&self, name: &str, count: usize) -> Value {
        let _show_log = scopeguard::guard_on_unwind((), |()| {
            eprintln!("{}", self.read("log").lines().rev().take(20).collect::<Vec<_>>().join("\n"))
        });
        wait_for(&format!("{count} {name}"), || self.events(name).into_iter().nth(count - 1))
    }

    /// The id of the last delivery that had this event.
    #[track_caller]
    pub fn last_id(&self, event: &str) -> String {
        self.events(event).pop().unwrap()["delivery"].as_str().unwrap().to_owned()
    }

    /// Waits until `status` prints `phrase`.
    #[track_caller]
    pub fn await_status(&self, phrase: &str) {
        wait_for(phrase, || self.run(&["status"]).out.contains(phrase).then_some(()));
    }

    /// Delivers a file and waits until it is accepted. Whatever was ready before it has had its chance.
    pub fn pass_one(&self, name: &str) {
        self.deliver(name, super::good_csv(name));
        wait_for(name, || self.events("delivery.accepted").iter().any(|event| event["file"] == name).then_some(()));
    }
}

/// A process that ends with its test.
pub struct Daemon(pub Child);

impl Daemon {
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Sends SIGSTOP, and waits until every thread has stopped.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        let is_stopped = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("status")).is_ok_and(|status| status.contains("T (stopped)"))
        };
        super::wait_until("it to freeze", || {
            fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap().flatten().all(is_stopped)
        });
    }

    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(wait_for("the daemon to stop", || self.0.try_wait().unwrap()).success());
    }

    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
