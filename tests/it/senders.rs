//! Real clients and servers on loopback. None sees an error from us, and no upload is taken
//! before it is whole.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal};

use crate::support::*;

/// Every row ends at a record's end, so a fragment could well pass for a whole file.
fn payload(site: &Site, name: &str) -> String {
    let bytes = good_csv(name) + &"DEL-1002;12;warehouse@example.org\n".repeat(12_000);
    site.write(name, &bytes);
    bytes
}

#[track_caller]
fn assert_arrived(site: &Site, count: usize, name: &str, bytes: &str) {
    let event = site.await_events("delivery.", count);
    assert_eq!(
        (&event["event"], &event["file"], &event["sha256"]),
        (&json!("delivery.accepted"), &json!(name), &json!(sha256(bytes)))
    );
}

fn serve(command: &mut Command, port: u16) -> Daemon {
    let server = Daemon(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    wait_until("the server", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    server
}

/// Kills the client, with all that it started, once the upload is under way.
fn cut_off(client: &mut Command, site: &Site) {
    let mut client = client.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the upload to start", || {
        site.path("in").read_dir().unwrap().flatten().any(|entry| entry.metadata().is_ok_and(|file| file.len() > 0))
    });
    rustix::process::kill_process_group(Pid::from_child(&client), Signal::KILL).unwrap();
    client.wait().unwrap();
}

struct Ssh {
    _server: Daemon,
    config: String,
}

impl Ssh {
    fn new(site: &Site) -> Self {
        let (port, root) = (free_port(), site.path("").display().to_string());
        for key in ["host_key", "user_key"] {
            run(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(site.path(key))).ok();
        }
        site.write(
            "sshd_config",
            format!("ListenAddress 127.0.0.1:{port}\nHostKey {root}/host_key\nAuthorizedKeysFile {root}/user_key.pub\nPasswordAuthentication no\nStrictModes no\nPidFile none\nUsePAM yes\nSubsystem sftp internal-sftp\n"),
        );
        site.write("ssh_config", format!("Host server\nHostName 127.0.0.1\nPort {port}\nIdentityFile {root}/user_key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n"));
        fs::create_dir_all("/run/sshd").unwrap();
        let server = serve(Command::new("/usr/sbin/sshd").args(["-D", "-f"]).arg(site.path("sshd_config")), port);
        Self { _server: server, config: format!("{root}/ssh_config") }
    }

    fn sftp(&self, site: &Site, options: &[&str], script: &str) -> Command {
        site.write("script", format!("cd {}\n{script}\n", site.path("in").display()));
        let mut command = Command::new("sftp");
        command.current_dir(site.path("")).args(["-F", &self.config, "-b", "script"]).args(options).arg("server");
        command
    }

    fn rsync(&self, site: &Site, options: &[&str], name: &str) -> Command {
        let mut command = Command::new("rsync");
        command
            .args(["-e", &format!("ssh -F {}", self.config)])
            .args(options)
            .arg(site.path(name))
            .arg(format!("server:{}/", site.path("in").display()));
        command
    }
}

#[test]
#[ignore = "needs root and OpenSSH"]
fn openssh_uploads_arrive_whole() {
    let site = Site::new("settle = '200ms'");
    let (ssh, _daemon) = (Ssh::new(&site), site.start());
    let bytes = payload(&site, "slow.csv");
    run(&mut ssh.sftp(&site, &["-B", "4096", "-R", "1", "-l", "1600"], "put slow.csv\nls -l slow.csv")).ok();
    assert_arrived(&site, 1, "slow.csv", &bytes);

    let bytes = payload(&site, "renamed.csv");
    run(&mut ssh.sftp(
        &site,
        &[],
        "put renamed.csv renamed.csv.part\nrename -l renamed.csv.part renamed.csv\nls -l renamed.csv",
    ))
    .ok();
    assert_arrived(&site, 2, "renamed.csv", &bytes);

    let bytes = payload(&site, "old.csv");
    run(Command::new("touch").args(["-d", "2001-02-03"]).arg(site.path("old.csv"))).ok();
    run(Command::new("scp")
        .args(["-F", &ssh.config, "-p", "-l", "3200"])
        .arg(site.path("old.csv"))
        .arg(format!("server:{}", site.path("in").display())))
    .ok();
    assert_arrived(&site, 3, "old.csv", &bytes);
}

#[test]
#[ignore = "needs root and OpenSSH"]
fn an_sftp_upload_that_is_killed_and_resumed_waits_for_its_marker() {
    let site = Site::new("marker = '{name}.done'");
    let (ssh, _daemon) = (Ssh::new(&site), site.start());
    let bytes = payload(&site, "a.csv");
    cut_off(&mut ssh.sftp(&site, &["-B", "4096", "-R", "1", "-l", "200"], "put a.csv"), &site);
    wait_until("the fragment to settle", || site.run(&["status"]).out.contains("waits for its marker"));
    assert!(site.read("in/a.csv").len() < bytes.len());
    site.write("a.csv.done", "");
    run(&mut ssh.sftp(&site, &[], "reput a.csv\nput a.csv.done")).ok();
    assert_arrived(&site, 1, "a.csv", &bytes);
}

#[test]
#[ignore = "needs root, OpenSSH and rsync"]
fn rsync_uploads_arrive_whole() {
    let site = Site::new("settle = '200ms'");
    let (ssh, _daemon) = (Ssh::new(&site), site.start());
    for (count, (name, option)) in (1..).zip([("plain.csv", "-t"), ("inplace.csv", "--inplace")]) {
        let bytes = payload(&site, name);
        run(&mut ssh.rsync(&site, &["-t", option, "--bwlimit=300"], name)).ok();
        assert_arrived(&site, count, name, &bytes);
    }
    let bytes = payload(&site, "partial.csv");
    cut_off(&mut ssh.rsync(&site, &["-t", "--partial", "--bwlimit=150"], "partial.csv"), &site);
    wait_until("the fragment to be held", || site.run(&["status"]).out.contains("1970"));
    site.pass_one("bystander.csv");
    run(&mut ssh.rsync(&site, &["-t", "--partial"], "partial.csv")).ok();
    assert_arrived(&site, 4, "partial.csv", &bytes);
}

/// A fragment of this is valid wherever it is cut in the second field.
fn account_numbers(site: &Site, name: &str) -> String {
    site.write("delivery.csv-profile.json", csv(json!([{ "name": "id" }, { "name": "account" }])).to_string());
    let bytes: String = (0..100_000).map(|id| format!("{id:06},12345680206\n")).collect();
    site.write(name, format!("id,account\n{bytes}"));
    site.read(name)
}

#[test]
#[ignore = "needs root, OpenSSH and rsync"]
fn with_no_keys_set_an_upload_that_is_killed_waits_to_be_resumed() {
    let site = Site::new("settle\nrescan");
    let bytes = ["sftp.csv", "rsync.csv", "aside.csv"].map(|name| account_numbers(&site, name));
    let (ssh, _daemon) = (Ssh::new(&site), site.start());
    let assert_held = |name: &str| {
        site.await_status("may be truncated");
        assert!(site.read(format!("in/{name}")).len() < bytes[0].len());
    };
    cut_off(&mut ssh.sftp(&site, &["-l", "2000"], "put sftp.csv"), &site);
    assert_held("sftp.csv");
    run(&mut ssh.sftp(&site, &[], "reput sftp.csv")).ok();
    assert_arrived(&site, 1, "sftp.csv", &bytes[0]);

    cut_off(&mut ssh.rsync(&site, &["-P", "--bwlimit=300"], "rsync.csv"), &site);
    assert_held("rsync.csv");
    run(&mut ssh.rsync(&site, &["-P"], "rsync.csv")).ok();
    assert_arrived(&site, 2, "rsync.csv", &bytes[1]);

    // As the partners' page advises.
    cut_off(&mut ssh.rsync(&site, &["--partial-dir=.partial", "--bwlimit=300"], "aside.csv"), &site);
    wait_until("the fragment to be put aside", || site.list("in") == [".partial"]);
    run(&mut ssh.rsync(&site, &["--partial-dir=.partial"], "aside.csv")).ok();
    assert_arrived(&site, 3, "aside.csv", &bytes[2]);
}

#[test]
#[ignore = "needs root and Samba"]
fn an_smb_upload_that_stalls_arrives_whole() {
    let site = Site::new("");
    let (port, root) = (free_port(), site.path("").display().to_string());
    let folders =
        ["private dir", "lock directory", "state directory", "cache directory", "pid directory", "ncalrpc dir"]
            .map(|key| format!("{key} = {root}/samba\n"));
    site.write("samba/.keep", "");
    site.write(
        "smb.conf",
        format!(
            "[global]\nsmb ports = {port}\ninterfaces = 127.0.0.1\nbind interfaces only = yes\nmap to guest = bad user\nload printers = no\nlog file = {root}/samba/log\n{}\
             [in]\npath = {root}/in\nguest ok = yes\nread only = no\nforce user = root\n",
            folders.concat()
        ),
    );
    let _server = serve(Command::new("/usr/sbin/smbd").args(["-F", "-s"]).arg(site.path("smb.conf")), port);
    let _daemon = site.start();
    let bytes = payload(&site, "a.csv");
    let mut client = Command::new("smbclient");
    client.args([
        "//127.0.0.1/in",
        "-N",
        "-p",
        &port.to_string(),
        "-s",
        &format!("{root}/smb.conf"),
        "-c",
        "iosize 16384; put - a.csv",
    ]);
    let mut client = client.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let (mut upload, (first, rest)) = (client.stdin.take().unwrap(), bytes.split_at(bytes.len() / 2));
    upload.write_all(first.as_bytes()).unwrap();
    wait_until("the upload to stall", || site.run(&["status"]).out.contains("a writer has it open"));
    site.pass_one("bystander.csv");
    upload.write_all(rest.as_bytes()).unwrap();
    drop(upload);
    assert!(client.wait().unwrap().success());
    assert_arrived(&site, 2, "a.csv", &bytes);
}
