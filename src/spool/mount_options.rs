//! The mount options under which a host sees what other hosts have done to a share.

use std::{fs, io};

use intaked_engine::report::escape::shown_path;

use super::dir::Dir;

/// An option that a kind of mount must have, or must not have, as the kernel lists it.
struct Rule {
    option: &'static str,
    is_needed: bool,
    harm: &'static str,
}

const fn need(option: &'static str, harm: &'static str) -> Rule {
    Rule { option, is_needed: true, harm }
}

const fn forbid(option: &'static str, harm: &'static str) -> Rule {
    Rule { option, is_needed: false, harm }
}

const OLD_CONTENT: &str = "this host may read what another has since replaced";

const NFS_OPTIONS: &str = "hard,lookupcache=none";
const NFS_RULES: &[Rule] = &[
    need("lookupcache=none", "this host may overwrite a file that another has just filed"),
    need("hard", "a rename that has timed out may still happen later"),
    forbid("softreval", OLD_CONTENT),
    forbid("nocto", OLD_CONTENT),
];

const SMB_OPTIONS: &str = "cache=strict,serverino,nolease";
const SMB_RULES: &[Rule] = &[
    need("serverino", "the hosts cannot tell whether they see the same file"),
    need("nolease", "a frozen host holds up a takeover for half a minute with each file that it has open"),
    forbid("cache=loose", OLD_CONTENT),
    forbid("cache=singleclient", OLD_CONTENT),
    forbid("cache=ro", OLD_CONTENT),
];

impl Dir {
    /// Fails if this folder's mount has options that are unsafe for several hosts.
    pub fn check_mount_options(&self) -> io::Result<()> {
        if !self.is_remote() {
            return Ok(());
        }
        let table = fs::read("/proc/self/mountinfo")?;
        let complaint = complaint(&String::from_utf8_lossy(&table), self.device);
        complaint.map_or(Ok(()), |text| Err(io::Error::other(format!("{} is mounted {text}", shown_path(self.path())))))
    }
}

/// `table` is in the format of proc_pid_mountinfo(5).
fn complaint(table: &str, (major, minor): (u32, u32)) -> Option<String> {
    let device = format!("{major}:{minor}");
    let line = table.lines().find(|line| line.split(' ').nth(2) == Some(&device))?;
    let (kind, source_and_options) = line.split_once(" - ")?.1.split_once(' ')?;
    let (rules, safe_options) = match kind {
        "nfs" | "nfs4" => (NFS_RULES, NFS_OPTIONS),
        "cifs" | "smb3" => (SMB_RULES, SMB_OPTIONS),
        _ => return None,
    };
    let options: Vec<_> = source_and_options.split_once(' ')?.1.split(',').collect();
    let describe = |Rule { option, is_needed, harm }: &Rule| {
        format!("{} {option}, so {harm}", if *is_needed { "without" } else { "with" })
    };
    let broken: Vec<_> =
        rules.iter().filter(|rule| options.contains(&rule.option) != rule.is_needed).map(describe).collect();
    (!broken.is_empty()).then(|| format!("{}; for several hosts, mount it with {safe_options}", broken.join(", and ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_each_unsafe_option_of_the_folders_own_mount() {
        let table = "20 1 0:30 / /a rw shared:1 - nfs4 s:/a rw,vers=4.2,hard,proto=tcp,lookupcache=none\n\
                     21 1 0:31 / /b rw - nfs s:/b rw,vers=3,soft,nocto,lookupcache=pos\n\
                     22 1 0:32 / /c rw - cifs //s/c rw,vers=3.1.1,cache=loose,soft,serverino,nolease\n\
                     23 1 0:33 / /d rw - ceph s:/d rw,acl";
        let [safe, nfs, smb, other] = [30, 31, 32, 33].map(|minor| complaint(table, (0, minor)));
        assert_eq!((safe, other), (None, None));
        let (nfs, smb) = (nfs.unwrap(), smb.unwrap());
        assert!(
            ["without lookupcache=none", "without hard", "with nocto", NFS_OPTIONS]
                .iter()
                .all(|words| nfs.contains(words)),
            "{nfs}"
        );
        assert!(smb.starts_with("with cache=loose") && !smb.contains("without") && smb.ends_with(SMB_OPTIONS), "{smb}");
    }
}
