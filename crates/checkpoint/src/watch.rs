//! Learns from the kernel which folders changed, so that a scan of a big tree can skip the rest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub(crate) use platform::Watcher;

#[derive(Default)]
pub(crate) struct Dirty {
    /// Folders in which something changed, and all above them.
    touched: HashSet<PathBuf>,
    /// Folders that were made, moved or replaced, so that nothing known about their inside holds.
    deep: HashSet<PathBuf>,
}

impl Dirty {
    pub(crate) fn touches(&self, folder: &Path) -> bool {
        self.touched.contains(folder)
    }

    pub(crate) fn is_deep(&self, folder: &Path) -> bool {
        self.deep.contains(folder)
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;
    use std::sync::{Mutex, PoisonError};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use super::Dirty;

    /// File systems on which every write passes through this kernel: ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS,
    /// ZFS and bcachefs. On a network or FUSE mount, a user's edit could go unheard and be taken for the agent's.
    const LOCAL: [u32; 8] =
        [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1, 0xca45_1a4e];

    pub(crate) struct Watcher {
        inotify: OwnedFd,
        folders: Mutex<HashMap<i32, PathBuf>>,
        blind: AtomicBool,
    }

    impl Watcher {
        /// Declines to take over half of the user's watches, which their editor needs too.
        pub(crate) fn start(folders: usize) -> Option<Self> {
            let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok();
            if folders > limit.and_then(|text| text.trim().parse().ok()).unwrap_or(8192) / 2 {
                return None;
            }
            let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { inotify, folders: Mutex::default(), blind: AtomicBool::new(false) })
        }

        pub(crate) fn add(&self, folder: &Path) {
            // A write through `mmap` is heard only as the close.
            let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
            let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            let flags = writes | names | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
            let add = || Ok((inotify::add_watch(&self.inotify, folder, flags)?, rustix::fs::statfs(folder)?));
            match add() {
                Ok((id, system)) if LOCAL.contains(&(system.f_type as u32)) => {
                    self.folders.lock().unwrap_or_else(PoisonError::into_inner).insert(id, folder.to_owned());
                }
                // It cannot be listed either, and its parent hears when that changes.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::NAMETOOLONG) => {}
                _ => self.blind.store(true, Relaxed),
            }
        }

        /// Whether some folder could not be watched, which makes the watcher useless.
        pub(crate) fn is_blind(&self) -> bool {
            self.blind.load(Relaxed)
        }

        /// What changed since the last call, or `None` if events were lost.
        pub(crate) fn take(&mut self, root: &Path) -> Option<Dirty> {
            let folders = self.folders.get_mut().unwrap_or_else(PoisonError::into_inner);
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
            let (mut dirty, mut whole) = (Dirty::default(), true);
            // Bounded, since a busy writer may refill the queue as fast as it is read.
            for _ in 0..100_000 {
                let event = match events.next() {
                    Ok(event) => event,
                    Err(Errno::INTR) => continue,
                    Err(error) => return (whole && error == Errno::AGAIN).then_some(dirty),
                };
                whole &= !event.events().intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT);
                let Some(folder) = folders.get(&event.wd()) else { continue };
                if !dirty.touches(folder) {
                    dirty
                        .touched
                        .extend(folder.ancestors().take_while(|f| f.starts_with(root)).map(Path::to_owned));
                }
                if event.events().contains(ReadFlags::IGNORED) {
                    dirty.deep.extend(folders.remove(&event.wd()));
                } else if let Some(name) =
                    event.file_name().filter(|_| event.events().contains(ReadFlags::ISDIR))
                {
                    dirty.deep.insert(folder.join(OsStr::from_bytes(name.to_bytes())));
                }
            }
            None
        }
    }
}

/// Elsewhere, events arrive too late to tell what a command that just ended did, so every scan lists everything.
#[cfg(not(target_os = "linux"))]
mod platform {
    use std::path::Path;

    pub(crate) enum Watcher {}

    impl Watcher {
        pub(crate) fn start(_: usize) -> Option<Self> {
            None
        }

        pub(crate) fn add(&self, _: &Path) {
            match *self {}
        }

        pub(crate) fn is_blind(&self) -> bool {
            match *self {}
        }

        pub(crate) fn take(&mut self, _: &Path) -> Option<super::Dirty> {
            match *self {}
        }
    }
}
