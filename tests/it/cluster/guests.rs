//! The storm on real NFS 4 and SMB clients, each in a QEMU guest. `tests/guests/run` runs these tests.
//!
//! Each test has a network namespace of its own, with a bridge and a tap for each guest. A guest's root is this
//! machine's, read-only. PostgreSQL and Samba run outside the guests. The NFS server is a guest too, and the
//! partner and the consumer reach its files through sshfs.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};
use rustix::process::Signal;

use super::load::{self, Load};
use super::storm::{Fault, Machines, Storm};
use crate::support::*;

const BRIDGE_ADDRESS: &str = "10.77.0.1";
const NFS_SERVER: usize = 3;
const LEASE: &str = "5s";

fn ip(arguments: &str) {
    run(Command::new("ip").args(arguments.split(' '))).ok();
}

fn address(guest: usize) -> String {
    format!("10.77.0.{}", guest + 10)
}

/// Moves this thread, and all that it starts, into a network with nothing else on it.
fn make_network() {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    ["link set lo up", "link add lan up type bridge", &format!("address add {BRIDGE_ADDRESS}/24 dev lan")]
        .into_iter()
        .for_each(ip);
    // A bridge otherwise takes the lowest address of its ports, which changes as they come and go.
    ip("link set lan address 52:54:00:00:00:01");
    for guest in 0..=NFS_SERVER {
        ip(&format!("tuntap add tap{guest} mode tap"));
        ip(&format!("link set tap{guest} master lan up"));
    }
}

/// Boots a guest that can write to the site's folder. It runs `script`, and then each line on its standard input.
fn boot(guest: usize, site: &Site, script: &str) -> Daemon {
    let folder = site.path("");
    let init = format!(
        "#!/bin/sh\nexport PATH=/usr/sbin:/usr/bin:/sbin:/bin
         mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev; mount -t tmpfs tmpfs /run
         mount -t 9p -o trans=virtio site {folder:?}
         hostname host{guest}; ip link set lo up; ip address add {}/24 dev eth0; ip link set eth0 up
         {script}
         exec sh",
        address(guest)
    );
    site.write("init", init);
    run(Command::new("chmod").arg("+x").arg(site.path("init"))).ok();
    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.args("-accel tcg -cpu max -m 512 -nodefaults -display none -serial stdio -no-reboot -kernel".split(' '));
    qemu.arg(project("target/guests/kernel")).arg("-append");
    qemu.arg(format!(
        "console=ttyS0 quiet root=host rootfstype=9p rootflags=trans=virtio,cache=loose init={}",
        site.path("init").display()
    ));
    qemu.args(["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap", "-virtfs"]);
    qemu.arg(format!("local,path={},mount_tag=site,security_model=none", folder.display()));
    qemu.args(["-netdev", &format!("tap,id=lan,ifname=tap{guest},script=no,downscript=no")]);
    qemu.args(["-device", &format!("virtio-net-pci,netdev=lan,romfile=,mac=52:54:00:00:01:0{guest}")]);
    let console = File::options().create(true).append(true).open(site.path("console")).unwrap();
    Daemon(qemu.stdin(Stdio::piped()).stdout(console).spawn().unwrap())
}

struct Guests<'a> {
    hosts: &'a [Site],
    /// The command that mounts the share.
    mount: String,
    running: Vec<Daemon>,
}

impl Guests<'_> {
    fn start_command(&self, host: usize) -> String {
        let site = &self.hosts[host];
        format!(
            "{} run --config {:?} 2>> {:?} &",
            env!("CARGO_BIN_EXE_intaked"),
            site.path("intaked.toml"),
            site.path("log")
        )
    }

    fn boot(&self, host: usize) -> Daemon {
        boot(host, &self.hosts[host], &format!("until {}; do sleep 1; done\n{}", self.mount, self.start_command(host)))
    }

    fn order(&mut self, host: usize, command: &str) {
        writeln!(self.running[host].0.stdin.as_mut().unwrap(), "{command}").unwrap();
    }

    /// Mounts the share once more with `mount`, and requires `check` to refuse that with `advice`.
    fn assert_refused(&mut self, share: &Path, mount: &str, advice: &str) {
        let (site, wrong) = (&self.hosts[0], self.hosts[0].path("wrong"));
        fs::create_dir(&wrong).unwrap();
        site.write("wrong.toml", site.read("intaked.toml").replace(share.to_str().unwrap(), wrong.to_str().unwrap()));
        let check = format!("{} check --config", env!("CARGO_BIN_EXE_intaked"));
        let checks = format!("{check} intaked.toml; {check} wrong.toml; echo ended with $?");
        self.order(0, &format!("cd {:?}; {mount} wrong; ({checks}) > checked 2>&1; umount wrong", site.path("")));
        wait_until("the checks", || site.path("checked").exists() && site.read("checked").contains("ended"));
        ["intaked.toml is good", advice, "ended with 2"]
            .iter()
            .for_each(|phrase| assert_says(site.read("checked"), phrase));
    }
}

impl Machines for Guests<'_> {
    const FAULTS: &'static [Fault] = {
        use Fault::*;
        &[Kill, Kill, Freeze, Freeze, Freeze, Partition, Partition, Partition, DatabaseCrash, PowerCut]
    };
    const POLL: Duration = Duration::from_millis(50);

    fn inject(&mut self, host: usize, fault: Fault) {
        match fault {
            Fault::Kill => self.order(host, "pkill -KILL --exact intaked"),
            Fault::Freeze => self.running[host].signal(Signal::STOP),
            Fault::Partition => ip(&format!("link set tap{host} nomaster")),
            _ => self.running[host].signal(Signal::KILL),
        }
    }

    fn mend(&mut self, host: usize, fault: Fault) {
        match fault {
            Fault::Kill => self.order(host, &self.start_command(host)),
            Fault::Freeze => self.running[host].signal(Signal::CONT),
            Fault::Partition => ip(&format!("link set tap{host} master lan")),
            _ => self.running[host] = self.boot(host),
        }
    }
}

/// `mount` is the command up to its options. The share is at the same path everywhere.
fn run_storm(share: &Path, mount: &str, [safe_options, unsafe_options]: [&str; 2]) {
    let database = Postgres::start(BRIDGE_ADDRESS);
    let hosts = [(); 3].map(|()| Site::on_ledger(&database.keys(LEASE), &load::config(share)));
    let _show_consoles =
        scopeguard::guard_on_unwind((), |()| hosts.iter().for_each(|host| eprintln!("{}", host.read("console"))));
    let load = Load::new(share);
    let mut guests = Guests { hosts: &hosts, mount: format!("{mount}{safe_options} {share:?}"), running: Vec::new() };
    guests.running = (0..hosts.len()).map(|host| guests.boot(host)).collect();
    hosts.iter().for_each(|host| _ = host.await_events("daemon.ready", 1));
    guests.assert_refused(share, &format!("{mount}{unsafe_options}"), &format!("mount it with {safe_options}"));
    Storm { hosts: &hosts, share, database: &database, load }.run(&mut guests, 60);
}

#[test]
#[ignore = "needs tests/guests/run"]
fn faults_on_nfs_lose_nothing() {
    make_network();
    let (server, server_address) = (Site::new(""), address(NFS_SERVER));
    let serve = "mount -t tmpfs tmpfs /mnt; mount -t tmpfs tmpfs /var/lib/nfs; touch /var/lib/nfs/etab
                 echo 0 > /proc/sys/fs/leases-enable; mount -t nfsd nfsd /proc/fs/nfsd
                 exportfs -i -o rw,sync,fsid=0,no_root_squash,no_subtree_check 10.77.0.0/24:/mnt
                 rpc.mountd --no-nfs-version 3; rpc.nfsd --no-nfs-version 3 --grace-time 10
                 socat tcp-listen:22,fork,nodelay exec:/usr/lib/openssh/sftp-server,nofork &";
    let _server = boot(NFS_SERVER, &server, serve);
    wait_until("the NFS server", || std::net::TcpStream::connect((&*server_address, 22)).is_ok());
    let options = "directport=22,dir_cache=no,direct_io,attr_timeout=0,entry_timeout=0";
    let _mount = Mount::new("sshfs", &["-o", options, &format!("{server_address}:/mnt")], server.path("share"));
    let mount = format!("mount -t nfs4 {server_address}:/ -o ");
    run_storm(&server.path("share"), &mount, ["hard,lookupcache=none", "hard"]);
}

#[test]
#[ignore = "needs tests/guests/run"]
fn faults_on_smb_lose_nothing() {
    make_network();
    let server = Site::new("");
    let (share, state) = (server.path("share"), server.path("samba"));
    [&share, &state].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    let folders =
        ["private dir", "lock directory", "state directory", "cache directory", "pid directory", "ncalrpc dir"];
    let folders = folders.map(|key| format!("{key} = {}\n", state.display())).concat();
    let config = format!(
        "[global]\n{folders}log file = {}/log\nmap to guest = bad user\nguest account = root\nload printers = no
         [share]\npath = {}\nguest ok = yes\nread only = no\n",
        state.display(),
        share.display()
    );
    server.write("smb.conf", config);
    let mut smbd = Command::new("smbd");
    smbd.args(["--foreground", "--configfile"]).arg(server.path("smb.conf")).stdin(Stdio::piped());
    let _server = Daemon(smbd.spawn().unwrap());
    let mount = format!("mount -t cifs //{BRIDGE_ADDRESS}/share -o guest,vers=3.1.1,nosharesock,");
    run_storm(&share, &mount, ["cache=strict,serverino,nolease", "cache=loose"]);
}
