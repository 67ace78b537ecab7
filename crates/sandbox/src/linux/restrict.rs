//! The last step before a command: a process restricts itself with Landlock and seccomp, and becomes the shell.
//!
//! It is drover's own executable, run again with a marker. Landlock forbids mounting, so this follows bwrap.

use std::error::Error;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, NetPort, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use super::{seccomp, succeeded};

pub(crate) const MARKER: &str = "--restrict-command";
/// Carries the [`Rules`], which as arguments would stay in bwrap's command line.
pub(super) const VARIABLE: &str = "DROVER_SANDBOX_RULES";

// The versions of Landlock that brought what their names say.
pub(super) const RENAMES: i32 = 2;
pub(super) const TRUNCATION: i32 = 3;
pub(super) const TCP: i32 = 4;
pub(super) const SCOPES: i32 = 6;
pub(super) const UNIX_SOCKETS: i32 = 9;

/// What root keeps, so that it can work in a checkout that another user owns and can unpack archives.
pub(super) const ROOTS_CAPABILITIES: [(&str, CapabilitySet); 3] = [
    ("CAP_CHOWN", CapabilitySet::CHOWN),
    ("CAP_DAC_OVERRIDE", CapabilitySet::DAC_OVERRIDE),
    ("CAP_FOWNER", CapabilitySet::FOWNER),
];
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

#[derive(Serialize, Deserialize)]
pub(super) struct Rules {
    /// The descriptor that this process was started through.
    pub(super) executable: RawFd,
    /// What else Landlock must do when bwrap has done nothing.
    pub(super) alone: Option<Alone>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Alone {
    pub(super) writable: Vec<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    pub(super) shown: Vec<PathBuf>,
    /// The TCP ports that may be connected to.
    pub(super) ports: Vec<u16>,
}

/// The kernel's version of Landlock, which is below 1 when it has none.
pub(super) fn abi() -> i32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call takes a null pointer and a size of 0, and only returns a number.
    unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0_usize, VERSION) as i32
    }
}

/// Given no program, it only shows that the restrictions can be applied.
pub(crate) fn run() -> ! {
    if let Err(error) = restrict() {
        eprintln!("drover's sandbox could not confine the command, so it was not run: {error}");
        process::exit(126);
    }
    let mut arguments = std::env::args_os().skip(2);
    let Some(program) = arguments.next() else { process::exit(0) };
    let error = Command::new(&program).args(arguments).env_remove(VARIABLE).exec();
    eprintln!("{} did not start ({error}); is it on PATH?", program.display());
    process::exit(127);
}

fn restrict() -> Result<(), Box<dyn Error>> {
    let Rules { executable, alone } = serde_json::from_str(&std::env::var(VARIABLE)?)?;
    // SAFETY: the descriptor was inherited, and nothing in this process uses it.
    unsafe { libc::close(executable) };
    match &alone {
        Some(alone) => restrict_alone(alone)?,
        None if abi() >= RENAMES => restrict_inside_bwrap()?,
        None => {}
    }
    seccomp::apply(alone.is_some())?;
    Ok(block_signals(false)?)
}

/// A domain of its own keeps a command out of the processes that started it, which have the host's mounts.
///
/// Below the session's domain it must have no rule on files. With one, the kernel would take the session's
/// silence for a ban on moving files between folders, and the session's cannot speak, as that forbids mounts.
fn restrict_inside_bwrap() -> Result<(), RulesetError> {
    let ruleset = match abi() {
        SCOPES.. => Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?,
        _ => allowing_moves(Ruleset::default())?,
    };
    ruleset.restrict_self().map(drop)
}

/// Where any domain has rules on files, each refuses moves between folders unless it allows them.
pub(super) fn allowing_moves(ruleset: Ruleset) -> Result<RulesetCreated, RulesetError> {
    ruleset.handle_access(AccessFs::Refer)?.create()?.add_rules(path_beneath_rules(["/"], AccessFs::Refer))
}

fn restrict_alone(Alone { writable, hidden, shown, ports }: &Alone) -> Result<(), Box<dyn Error>> {
    let all: BitFlags<AccessFs> = AccessFs::from_all(ABI::V9) & !AccessFs::IoctlDev;
    let mut readable = shown.clone();
    around(Path::new("/"), hidden, &mut readable);
    let mut ruleset = Ruleset::default()
        .handle_access(all)?
        .handle_access(AccessNet::ConnectTcp)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir | AccessFs::Execute))?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(DEVICES, all & !AccessFs::ResolveUnix))?
        .add_rules(path_beneath_rules(writable, all & !(AccessFs::MakeBlock | AccessFs::MakeChar)))?;
    for port in ports {
        ruleset = ruleset.add_rule(NetPort::new(*port, AccessNet::ConnectTcp))?;
    }
    ruleset.restrict_self()?;

    let kept = ROOTS_CAPABILITIES.iter().fold(CapabilitySet::empty(), |kept, (_, one)| kept | *one);
    let mut sets = rustix::thread::capabilities(None)?;
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        *set &= kept;
    }
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

/// Landlock can only allow. So to hide a path, all that lies beside it and beside each folder above is allowed.
fn around(path: &Path, hidden: &[PathBuf], readable: &mut Vec<PathBuf>) {
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        readable.push(path.to_owned());
    } else if !hidden.iter().any(|hidden| hidden == path) {
        let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
            around(&entry.path(), hidden, readable);
        }
    }
}

/// Blocks all that can be blocked, or nothing.
pub(super) fn block_signals(all: bool) -> io::Result<()> {
    let mut set = std::mem::MaybeUninit::uninit();
    // SAFETY: either call initialises the set before `sigprocmask` reads it, and all are async-signal-safe.
    succeeded(unsafe {
        (if all { libc::sigfillset } else { libc::sigemptyset })(set.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, set.as_ptr(), std::ptr::null_mut())
    })
}
