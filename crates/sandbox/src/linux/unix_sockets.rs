//! Finds the host's Unix sockets, to hide them, since a read-only mount does not stop a connection.
//!
//! seccomp could refuse every Unix socket, but Python's `multiprocessing` and many build tools need their own.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::pattern::is_within;

/// A socket that was mounted into a container is not in the kernel's list, so these are looked at too.
const VARIABLES: [&str; 3] = ["SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST"];
const FOLDERS: [&str; 2] = ["/run", "/run/WSL"];

/// The sockets outside `roots` that this user could connect to, or the folders that hold them.
pub(super) fn places(roots: &[PathBuf]) -> Vec<PathBuf> {
    let table = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).into_owned();
    let mut named: Vec<PathBuf> =
        table.lines().filter_map(|row| Some(row[row.find(" /")? + 1..].into())).collect();
    let values = VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
    named.extend(values.map(|value| value.trim_start_matches("unix://").into()));
    named.extend(FOLDERS.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path()));
    named.sort();
    named.dedup();

    let is_open = |path: &PathBuf| {
        path.metadata().is_ok_and(|found| found.file_type().is_socket())
            && rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
    };
    let sockets = named.into_iter().filter(is_open).filter_map(|path| path.canonicalize().ok());
    // `/dev` is replaced as a whole.
    let sockets = sockets.filter(|socket| !is_within(socket, roots) && !socket.starts_with("/dev"));
    let widen = |socket: PathBuf| {
        let folder =
            service_folder(&socket).filter(|folder| !roots.iter().any(|root| root.starts_with(folder)));
        folder.map(Path::to_owned).unwrap_or(socket)
    };
    sockets.map(widen).collect()
}

/// A desktop has dozens of sockets, and each mount takes time, so a service's folder in `/run` is hidden whole.
fn service_folder(socket: &Path) -> Option<&Path> {
    let shared = if socket.starts_with("/run/user") { "/run/user/id" } else { "/run" };
    socket.parent().filter(|folder| {
        folder.starts_with("/run") && folder.iter().count() > Path::new(shared).iter().count()
    })
}
