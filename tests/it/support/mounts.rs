//! File systems of a test's own. These need root.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{FallocateFlags, fallocate};

use super::{Daemon, Site, run, wait_until};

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

/// Shows the site's folder `under` at `at` through FUSE, which has no events and caches nothing.
pub fn bindfs(site: &Site, options: &[&str], under: &str, at: &str) -> (Mount, Daemon) {
    let (under, at) = (site.path(under), site.path(at));
    [&under, &at].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    let mut command = Command::new("bindfs");
    command.args(["-f", "-o", "attr_timeout=0,entry_timeout=0"]).args(options).args([&under, &at]);
    let server = Daemon(command.spawn().unwrap());
    wait_until("the mount", || at.metadata().unwrap().dev() != under.metadata().unwrap().dev());
    (Mount::new("true", &[], at), server)
}

/// An ext4 image in a tmpfs. While the tmpfs is full, a write to a hole in the image fails.
pub struct FlakyDisk {
    image: PathBuf,
    _memory: Mount,
}

impl FlakyDisk {
    const BYTES: u64 = 256 << 20;
    const BLOCK: u64 = 4096;

    pub fn new(folder: PathBuf) -> Self {
        let image = folder.join("image");
        let _memory = Mount::new("mount", &["-t", "tmpfs", "-o", "size=257m", "tmpfs"], folder);
        File::create(&image).unwrap().set_len(Self::BYTES).unwrap();
        run(Command::new("mkfs.ext4").args(["-q", "-b4096", "-N60000", "-E", "lazy_itable_init=0"]).arg(&image)).ok();
        Self { image, _memory }
    }

    pub fn mount(&self, at: PathBuf) -> Mount {
        Mount::new("mount", &["-o", "loop", self.image.to_str().unwrap()], at)
    }

    /// Makes a file on the mounted disk whose bytes cannot reach it until [`FlakyDisk::mend`].
    pub fn write_unsyncable(&self, path: &Path, bytes: &str) {
        let (mut file, image) = (File::create(path).unwrap(), File::options().write(true).open(&self.image).unwrap());
        fallocate(&file, FallocateFlags::empty(), 0, bytes.len() as u64).unwrap();
        rustix::fs::syncfs(&file).unwrap();
        fallocate(&image, FallocateFlags::empty(), 0, Self::BYTES).unwrap();
        let extents = run(Command::new("filefrag").arg("-e").arg(path)).ok().out;
        for extent in
            regex::Regex::new(r"\d: +(\d+)\.\. *\d+: +(\d+): +(?:\d+: )?(?:last|unw)").unwrap().captures_iter(&extents)
        {
            let [start, length] = extent.extract().1.map(|blocks| Self::BLOCK * blocks.parse::<u64>().unwrap());
            fallocate(&image, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, start, length).unwrap();
        }
        assert!(fs::write(self.image.with_file_name("ballast"), vec![0; 8 << 20]).is_err());
        file.write_all(bytes.as_bytes()).unwrap();
    }

    pub fn mend(&self) {
        fs::remove_file(self.image.with_file_name("ballast")).unwrap();
    }
}
