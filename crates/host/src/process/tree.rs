//! Finds and ends the descendants of a supervisor.
//!
//! On Linux the supervisor adopts orphans, so everything that a command started stays below it. Elsewhere
//! only the shell's process group can be reached.

use std::thread::sleep;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group};

/// Long enough for git to remove its lock files and for traps to run.
const GRACE: Duration = Duration::from_millis(100);
const SWEEP_PAUSE: Duration = Duration::from_millis(10);
const SWEEPS: u32 = 30;

/// Asks every descendant to end, and then makes it.
///
/// The supervisor exits from another thread the moment that the last one is gone, so this runs to its end
/// only when a process cannot be killed.
pub(super) fn end(group: Pid) {
    signal(group, Signal::TERM);
    sleep(GRACE);
    // A process may fork between being listed and being killed.
    for _ in 0..SWEEPS {
        signal(group, Signal::KILL);
        sleep(SWEEP_PAUSE);
    }
}

/// Failures are ignored: the process has gone, or belongs to another user.
fn signal(group: Pid, signal: Signal) {
    let Some(descendants) = adopts_orphans().then(descendants).flatten() else {
        let _ = kill_process_group(group, signal);
        return;
    };
    // The id of a group that has emptied may since have gone to a stranger.
    if descendants.iter().any(|process| process.group == group) {
        let _ = kill_process_group(group, signal);
    }
    for process in descendants.iter().filter(|process| process.group != group) {
        let _ = kill_process(process.id, signal);
    }
}

struct Descendant {
    id: Pid,
    group: Pid,
}

/// Nothing when there is no `/proc`, or when it numbers the processes of another namespace.
fn descendants() -> Option<Vec<Descendant>> {
    let me = rustix::process::getpid();
    if pid(std::fs::read_link("/proc/self").ok()?.to_str()?)? != me {
        return None;
    }
    let mut others: Vec<(Pid, Descendant)> = std::fs::read_dir("/proc")
        .ok()?
        .flatten()
        .filter_map(|entry| {
            let id = pid(entry.file_name().to_str()?)?;
            let stat = std::fs::read(entry.path().join("stat")).ok()?;
            // The state, parent and group follow the name, which is in parentheses and may hold anything.
            let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
            let mut fields = after_name.split_whitespace().skip(1);
            Some((pid(fields.next()?)?, Descendant { id, group: pid(fields.next()?)? }))
        })
        .collect();
    let (mut found, mut parents) = (Vec::new(), vec![me]);
    while let Some(next) = parents.pop() {
        for (_, child) in others.extract_if(.., |(parent, _)| *parent == next) {
            parents.push(child.id);
            found.push(child);
        }
    }
    Some(found)
}

fn pid(digits: &str) -> Option<Pid> {
    Pid::from_raw(digits.parse().ok().filter(|id| *id > 0)?)
}

pub(super) fn adopt_orphans() {
    // Where a container forbids this, the process group still covers all but the processes that leave it.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

fn adopts_orphans() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::process::child_subreaper().is_ok_and(|setting| setting.is_some());
    #[cfg(not(target_os = "linux"))]
    false
}

/// Whether anything still runs, once the shell itself has been reaped.
pub(super) fn has_survivors(group: Pid) -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => return true,
            Err(_) => return has_strays(group),
        }
    }
}

pub(super) fn wait_for_survivors(group: Pid) {
    while matches!(rustix::process::wait(WaitOptions::empty()), Ok(_) | Err(Errno::INTR)) {}
    while has_strays(group) {
        sleep(GRACE);
    }
}

/// Whether the group has members that were not adopted. Nothing reports their exit.
fn has_strays(group: Pid) -> bool {
    !adopts_orphans() && rustix::process::test_kill_process_group(group).is_ok()
}
