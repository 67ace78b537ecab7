//! Writes bubblewrap's command lines, and starts one so that it stays out of the command's way.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::layout::{Layout, State};
use super::{restrict, tmp};
use crate::pattern::is_within;
use crate::placeholder::Placeholder;
use crate::temp::{self, Temp};

pub(super) fn in_new_network(bwrap: &Path, executable: &Path) -> Command {
    let mut command = Command::new(bwrap);
    command.args(["--dev-bind", "/", "/", "--unshare-net", "--"]).arg(executable);
    command
}

struct Options(Vec<OsString>);

impl Options {
    fn add(&mut self, option: &str, values: &[&dyn AsRef<OsStr>]) {
        self.0.push(option.into());
        self.0.extend(values.iter().map(|value| value.as_ref().to_owned()));
    }
}

/// bwrap and its options, up to the `--` before the program. `tmp` lists the entries of the host's `/tmp` to
/// mount in the private one, if there is to be one.
pub(super) fn for_command(
    bwrap: &Path,
    layout: &Layout,
    temp: &Temp,
    tmp: Option<&[PathBuf]>,
    dir: &Path,
) -> io::Result<Vec<OsString>> {
    let mut options = Options(vec![bwrap.into()]);
    if layout.state(Path::new("/")) == State::Writable {
        options.add("--bind", &[&"/", &"/"]);
        options.add("--ro-bind", &[&"/proc", &"/proc"]);
    } else {
        options.add("--ro-bind", &[&"/", &"/"]);
    }
    // A mount point cannot be renamed, even when a later mount covers it, as the workspace's does these.
    // Covered, they do not split it into devices that files cannot be renamed or linked between.
    for folder in layout.pins() {
        options.add("--bind-try", &[&folder, &folder]);
    }
    options.add("--dev", &[&"/dev"]);
    if let Some(entries) = tmp {
        options.add("--ro-bind", &[&temp::SYSTEM, &tmp::HOST]);
        options.add("--bind", &[&temp.view, &temp::SYSTEM]);
        entries.iter().for_each(|entry| options.add("--ro-bind-try", &[entry, entry]));
    }

    let mut seals = Vec::new();
    let mut mount = |source: &Path, at: &Path, state| {
        match state {
            State::Writable if at.starts_with("/dev") => options.add("--dev-bind-try", &[&source, &at]),
            State::Writable => options.add("--bind-try", &[&source, &at]),
            State::ReadOnly if Placeholder::is_at(source) => options.add("--ro-bind", &[&cover(temp)?, &at]),
            State::ReadOnly => options.add("--ro-bind-try", &[&source, &at]),
            State::Hidden if source.is_dir() => {
                options.add("--perms", &[&"0111", &"--tmpfs", &at]);
                seals.push(at.to_owned());
            }
            // The mount allows no devices, so opening this is refused, even to root.
            State::Hidden => options.add("--ro-bind", &[&"/dev/null", &at]),
        }
        io::Result::Ok(())
    };
    for (path, state) in layout.changes() {
        let Some((entries, below)) = tmp.zip(path.strip_prefix(temp::SYSTEM).ok()) else {
            mount(path, path, state)?;
            continue;
        };
        if is_within(path, entries) {
            mount(path, path, state)?;
        }
        if state == State::Hidden {
            mount(path, &Path::new(tmp::HOST).join(below), state)?;
        }
    }
    seals.iter().for_each(|folder| options.add("--remount-ro", &[folder]));

    if rustix::process::geteuid().is_root() {
        if restrict::abi() < restrict::RENAMES {
            // Nothing else would keep root out of bwrap's own process, which has the host's mounts.
            options.add("--unshare-user", &[]);
        }
        options.add("--cap-drop", &[&"ALL"]);
        restrict::ROOTS_CAPABILITIES.iter().for_each(|(name, _)| options.add("--cap-add", &[name]));
    }
    options.add("--chdir", &[&dir, &"--"]);
    Ok(options.0)
}

/// What commands see in a placeholder. `git clean` and `git stash -u` leave a folder of ignored files alone,
/// and would fail on an empty one.
fn cover(temp: &Temp) -> io::Result<PathBuf> {
    let cover = temp.top.join("cover");
    if !cover.join(".gitignore").exists() {
        fs::create_dir_all(&cover)?;
        fs::write(cover.join(".gitignore"), "# The sandbox keeps this path from being created.\n*\n")?;
    }
    Ok(cover)
}

/// Takes out of a wrapper the mounts that would hide what no longer exists, such as another program's socket, since
/// bwrap has none that it skips. Says whether there were any.
pub fn forget_vanished(wrapper: &mut Vec<OsString>) -> bool {
    let is_gone = |at: &OsString| {
        let own = Path::new(at)
            .strip_prefix(tmp::HOST)
            .map_or(at.into(), |below| Path::new(temp::SYSTEM).join(below));
        own.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    };
    let (mut kept, mut rest) = (Vec::new(), &wrapper[..]);
    while let Some(first) = rest.first() {
        let is_hiding = |option: &&[&str]| {
            rest.len() > option.len() && rest[..option.len()] == **option && is_gone(&rest[option.len()])
        };
        let hiding: [&[&str]; 3] =
            [&["--ro-bind", "/dev/null"], &["--perms", "0111", "--tmpfs"], &["--remount-ro"]];
        let skipped = hiding.iter().copied().find(is_hiding).map(|option| option.len() + 1);
        kept.extend(skipped.is_none().then(|| first.clone()));
        rest = &rest[skipped.unwrap_or(1)..];
    }
    std::mem::replace(wrapper, kept).len() > wrapper.len()
}

/// The command for a [`Launch`](crate::Launch)'s wrapper. Add the program to confine, and its arguments.
pub fn wrap(wrapper: &[OsString]) -> io::Result<Command> {
    let (program, arguments) = wrapper.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    let Some(end) = arguments.iter().rposition(|argument| argument == "--") else {
        command.args(arguments);
        return Ok(command);
    };
    // In a file, the paths cannot be matched by the command's own `pkill -f`.
    let mut file = File::from(rustix::fs::memfd_create("options", rustix::fs::MemfdFlags::CLOEXEC)?);
    let options: Vec<_> = arguments[..end].iter().flat_map(|option| [option.as_bytes(), b"\0"]).collect();
    file.write_all(&options.concat())?;
    file.rewind()?;
    command.arg("--args").arg(file.as_raw_fd().to_string()).args(&arguments[end..]);
    let prepare = move || {
        rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty())?;
        // bwrap waits in the command's process group, and must outlast a Ctrl-C that the command survives.
        restrict::block_signals(true)
    };
    // SAFETY: `prepare` makes only async-signal-safe calls, and does not allocate.
    unsafe { command.pre_exec(prepare) };
    Ok(command)
}
