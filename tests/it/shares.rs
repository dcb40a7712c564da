//! Inbounds that other hosts can reach. FUSE mounts stand in for network ones.

use std::fs::{self, File};
use std::io::Write;
use std::time::{Duration, Instant};

use crate::support::*;

fn site_on(mount: &str) -> String {
    format!("path = '{mount}/in'\naccepted = '{mount}/accepted'\nquarantine = '{mount}/quarantine'")
}

#[test]
#[ignore = "needs root and bindfs"]
fn two_hosts_cannot_serve_one_shared_inbound() {
    let (first, second) = (Site::new(&site_on("share")), Site::new(&site_on("share")));
    // As on NFS, each mount passes locks on files to the server, and keeps those on folders to itself.
    let (options, server) = (["--multithreaded", "--enable-lock-forwarding"], first.path("server"));
    let _mounts = [&first, &second].map(|site| bindfs(site, &options, server.to_str().unwrap(), "share"));
    let daemon = first.start();
    assert_eq!(second.once(), 2);
    assert_says(second.read("log"), "another intaked is watching it");

    fs::remove_file(server.join("in/.intaked-lock")).unwrap();
    wait_until("the lock to be taken again", || second.run(&["status"]).out.contains("watching"));
    daemon.stop();
    wait_until("the lock to be free", || second.once() == 0);
}

#[test]
#[ignore = "needs root"]
fn a_folder_that_this_host_exports_settles_for_longer_and_is_filed_as_a_copy() {
    let site = Site::new("settle");
    let table = format!("{}\t*(rw,sync)", site.path("").display());
    let script = format!(
        "mount -t tmpfs tmpfs /var/lib && mkdir /var/lib/nfs && echo '{table}' > /var/lib/nfs/etab && exec \"$@\""
    );
    let site = site.under(&["unshare", "--mount", "sh", "-c", &script, "sh"]);
    let (_daemon, sent) = (site.start(), Instant::now());
    site.deliver("a.csv", good_csv(1));
    // Like a client's file handle, this finds the file wherever it moves, and is no writer to a lease.
    let handle = File::open(site.path("in/a.csv")).unwrap();
    site.await_events("delivery.accepted", 1);
    assert!(sent.elapsed() >= Duration::from_secs(30));

    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&handle));
    File::options().append(true).open(path).unwrap().write_all(b"more").unwrap();
    assert_eq!(site.read("accepted/a.csv"), good_csv(1));
}

#[test]
#[ignore = "needs root and bindfs"]
fn check_and_the_daemon_agree_on_a_mount_with_one_fixed_mode() {
    for (mode, code) in [("0755", 0), ("0777", 2)] {
        let site = Site::new(&site_on("share"));
        let _mount = bindfs(&site, &["--chmod-ignore", &format!("--perms={mode}")], "server", "share");
        site.write("server/in/a.csv", good_csv(1));
        fs::create_dir(site.path("server/quarantine")).unwrap();
        let check = site.run(&["check"]);
        assert_eq!((check.code, site.list("server/quarantine").len(), site.once()), (code, 0, code), "{check:?}");
        assert_eq!(check.err.contains("dir_mode"), code == 2);
    }
}
