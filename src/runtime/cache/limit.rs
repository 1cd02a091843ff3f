//! How many bytes of freed blocks a device may keep.

use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;

use once_cell::race::OnceNonZeroUsize;

use crate::backend::Properties;
use crate::process::uncancellable;
use crate::settings::settings;

const MOST: usize = 256 << 20;
/// The cache takes at most one part in this many of the memory that the process may use.
const SHARE: usize = 64;
/// Holds a block of each class up to 8 KiB, so a program of small blocks is never sent to the driver.
const LEAST: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Limit {
    pub ceiling: usize,
    /// Below the ceiling, the budget grows with what the program has had in use at once.
    follows_use: bool,
}

impl Limit {
    pub fn of(device: &Properties) -> Self {
        if let Some(ceiling) = settings().cache_budget {
            return Self {
                ceiling,
                follows_use: false,
            };
        }
        let own = Some(device.total_memory as usize).filter(|&total| total != 0);
        // The host's limits count for a GPU too, whose blocks take address space and may be pinned.
        let usable = own.unwrap_or(usize::MAX).min(process_memory());
        let ceiling = match device.quirks.is_memory_checked {
            true => 0,
            false => MOST.min(usable / SHARE) / device.quirks.devices_on_heap.max(1),
        };
        Self {
            ceiling,
            follows_use: true,
        }
    }

    /// The budget for a program that has blocks in use of `asked` bytes, which are `taken` bytes
    /// once they are rounded and aligned.
    pub fn budget(self, asked: usize, taken: usize) -> usize {
        match self.follows_use {
            true => asked
                .saturating_mul(2)
                .max(taken)
                .max(LEAST)
                .min(self.ceiling),
            false => self.ceiling,
        }
    }
}

/// The least of the process's resource limits and its control groups' limits.
fn process_memory() -> usize {
    static BYTES: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let find = || {
        let own = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
            let mut limit = libc::rlimit {
                rlim_cur: libc::RLIM_INFINITY,
                rlim_max: 0,
            };
            // SAFETY: `limit` is valid for the write.
            unsafe { libc::getrlimit(resource, &mut limit) };
            limit.rlim_cur as usize
        });
        let groups = uncancellable(|| {
            let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
            least_of_groups(Path::new("/sys/fs/cgroup"), &memberships)
        });
        let least = own.into_iter().chain(groups).min();
        least
            .and_then(NonZeroUsize::new)
            .unwrap_or(NonZeroUsize::MIN)
    };
    BYTES.get_or_init(find).get()
}

/// A group is bound by the limits of those above it too. Version 2 names no controller.
fn least_of_groups(root: &Path, memberships: &str) -> Option<usize> {
    let of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (root.join(controllers), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read = |group| {
            fs::read_to_string(mount.join(group).join(file))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        Path::new(group).ancestors().filter_map(read).min()
    };
    memberships.lines().filter_map(of_line).min()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_of_either_version_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("memory.max", "9000\n"),
            ("job/memory.max", "5000\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/job/memory.limit_in_bytes", "3000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let least = |memberships| least_of_groups(root.path(), memberships);
        assert_eq!(least("0::/job/step\n"), Some(5000));
        assert_eq!(least("0::/\n"), Some(9000));
        assert_eq!(
            least("5:cpu,cpuacct:/job\n4:memory:/job/step\n0::/job\n"),
            Some(3000)
        );
        assert_eq!(least("5:cpu:/job\n"), None);
    }
}
