//! File systems of a test's own. These need root.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use super::run;

/// `_IOR('X', 125, __u32)`, and its flag for "flush nothing, not even the journal".
const EXT4_IOC_SHUTDOWN: libc::Ioctl = 0x8004_587d;
const NO_LOG_FLUSH: u32 = 2;

pub struct Mount(PathBuf);

impl Mount {
    /// Runs `program` with `arguments` and then `at`.
    pub fn new(program: &str, arguments: &[&str], at: PathBuf) -> Self {
        fs::create_dir_all(&at).unwrap();
        run(Command::new(program).args(arguments).arg(&at)).ok();
        Self(at)
    }

    /// What has not reached the disk is lost, as in a power cut.
    #[expect(unsafe_code)]
    pub fn cut_power(&self) {
        let folder = File::open(&self.0).unwrap();
        let device = folder.metadata().unwrap().dev();
        assert_ne!(device, self.0.parent().unwrap().metadata().unwrap().dev(), "nothing is mounted here");
        assert_eq!(rustix::fs::major(device), 7, "this is no loop device");
        // SAFETY: the descriptor is open, and the request reads one `u32` through the pointer.
        assert_eq!(unsafe { libc::ioctl(folder.as_raw_fd(), EXT4_IOC_SHUTDOWN, &NO_LOG_FLUSH) }, 0);
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // A child that another test is just starting holds a copy of our descriptors for a moment.
        let is_unmounted = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            run(Command::new("umount").arg(&self.0)).code == 0
        };
        if !(0..200).any(is_unmounted) {
            run(Command::new("umount").arg("--lazy").arg(&self.0));
        }
    }
}
