//! Finds the strongest sandbox that works here by running a command in it, and explains a weaker one.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use super::{System, restrict, wrap};
use crate::registries::{find_program, trusted_path};
use crate::temp::Temp;
use crate::{Limits, Strength, literal};

/// What Landlock and seccomp cannot do alone, and the version of Landlock from which they can.
const GAPS: &[(&str, i32)] = &[
    ("hide or protect anything inside a writable folder, such as .env, .git/hooks or .drover", i32::MAX),
    ("hide the names of files or protect their modes and times", i32::MAX),
    ("keep programs from other hosts on the port numbers that it opens", i32::MAX),
    ("stop files from being emptied", restrict::TRUNCATION),
    ("stop programs that ignore the proxy from using the network", restrict::TCP),
    ("stop signals to your other processes", restrict::SCOPES),
];
const COSTS: &str = "Commands cannot write to /tmp, only to $TMPDIR, and reach a server that they have \
    just started only through the proxy.";

/// A file whose content shows why user namespaces are refused, and what to do about that.
const OBSTACLES: &[(&str, &str, &str)] = &[
    ("/.dockerenv", "", CONTAINER),
    ("/run/.containerenv", "", CONTAINER),
    (
        "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "Let bwrap create user namespaces: install apparmor-profiles, and load its bwrap-userns-restrict profile.",
    ),
    (
        "/proc/sys/kernel/unprivileged_userns_clone",
        "0",
        "Set the sysctl kernel.unprivileged_userns_clone to 1.",
    ),
    ("/proc/sys/user/max_user_namespaces", "0", "Raise the sysctl user.max_user_namespaces."),
];
const CONTAINER: &str = "Let this container create user namespaces, or rely on the container for isolation.";
const UNKNOWN_OBSTACLE: &str = "Install bubblewrap 0.5 or later, and allow unprivileged user namespaces.";

impl System {
    pub(crate) fn start(workspace: &Path, temp: Arc<Temp>) -> (Strength, Option<Self>) {
        let bwrap = find_program("bwrap", &trusted_path(workspace));
        let (cause, remedy) = match bwrap.map(|bwrap| Self::tried(Some(bwrap), &temp)) {
            Some(Ok(system)) => return (Strength::Full, Some(system)),
            Some(Err(error)) => (format!("bubblewrap does not work here ({error})"), obstacle().to_owned()),
            None => (
                "bubblewrap (bwrap) is not on PATH".into(),
                "Install your system's bubblewrap package.".into(),
            ),
        };
        let alone = match restrict::abi() {
            ..restrict::RENAMES => Err(io::Error::other("it needs Linux 5.19 with Landlock enabled")),
            _ => Self::tried(None, &temp),
        };
        match alone {
            Ok(system) => {
                let gaps = GAPS.iter().filter(|(_, closed_in)| restrict::abi() < *closed_in);
                let gaps = gaps.map(|(gap, _)| *gap).collect::<Vec<_>>().join("; ");
                let reason = format!(
                    "{cause}, so only Landlock and seccomp confine commands. They cannot {gaps}. {COSTS}"
                );
                (Strength::Weak { reason, remedy }, Some(system))
            }
            Err(error) => (
                Strength::Absent {
                    reason: format!("{cause}, and Landlock cannot stand in ({error})."),
                    remedy,
                },
                None,
            ),
        }
    }

    fn tried(bwrap: Option<PathBuf>, temp: &Arc<Temp>) -> io::Result<Self> {
        let system = Self::new(bwrap, temp.clone())?;
        // Hiding a folder takes the newest of the options that are used.
        let limits = Limits { deny_read: vec![literal(&temp.own)], ..Limits::default() };
        let launch = system.launch(&limits, "", Path::new("/"), false)?;
        let mut command = wrap(&launch.wrapper)?;
        command.envs(launch.env).stdin(Stdio::null());
        let output = system.domain.output(command)?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(said.lines().next().map_or(output.status.to_string(), Into::into)));
        }
        system.helper.remove_temp_at_exit(&temp.top)?;
        Ok(system)
    }
}

fn obstacle() -> &'static str {
    let holds = |file, content| std::fs::read_to_string(file).is_ok_and(|found| found.starts_with(content));
    OBSTACLES.iter().find(|(file, content, _)| holds(file, content)).map_or(UNKNOWN_OBSTACLE, |row| row.2)
}
