//! Puts Shield between a command and git, through the command's environment.
//!
//! The environment points git's hooks at links to this program, and puts one more link, named `git`, on `PATH`.
//! A [`hook`] reads what is really about to be committed or pushed, and asks the session over a [`channel`], since
//! only the session has the stored secrets and can reach a model. The [`wrapper`] closes the ways past the hooks.

mod channel;
mod hook;
mod wrapper;

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs, io};

use tempfile::TempDir;

pub use self::channel::{Act, Judge};
pub use self::wrapper::evasion;

/// Holds the path of the session's folder.
const FOLDER_VARIABLE: &str = "DROVER_SHIELD";
/// The repository's own hooks that `--no-verify` asked to skip.
const SKIP_VARIABLE: &str = "DROVER_SHIELD_SKIP";
/// Where git passes `-c` on to its children. It beats every other source of settings.
const SETTINGS_VARIABLE: &str = "GIT_CONFIG_PARAMETERS";
const HOOKS: &str = "hooks";
const CHANNEL: &str = "channel";
/// Holds a folder with a wrapper for each copy of drover.
const WRAPPERS: &str = "git-wrappers";

/// Set once this program is known to answer to the links' names.
static IS_WILLING: OnceLock<()> = OnceLock::new();

/// Returns at once, unless this process was started as `git` or as one of its hooks. Call it first in `main`.
pub fn guard_if_asked() {
    let mut arguments = env::args_os();
    let called = PathBuf::from(arguments.next().unwrap_or_default());
    let name = called.file_name().and_then(OsStr::to_str).unwrap_or_default();
    let ended = match called.ancestors().nth(2) {
        _ if name == "git" => wrapper::run(arguments.collect()),
        Some(folder) if hook::NAMES.contains(&name) => hook::run(folder, name, arguments.collect()),
        _ => return *IS_WILLING.get_or_init(|| ()),
    };
    std::process::exit(ended.unwrap_or_else(|error| {
        eprintln!("drover's Shield could not run {name}: {error}");
        1
    }));
}

/// One session's guard. Dropping it removes its folder and ends its thread.
pub struct Guard {
    folder: TempDir,
    wrapper: PathBuf,
    _channel: channel::Server,
}

impl Guard {
    /// The folder is made outside `workspace`. The wrapper goes in `lasting` if there is one, since build tools
    /// remember where they found git.
    ///
    /// # Errors
    /// The folder cannot be made, or the program has not called [`guard_if_asked`].
    pub fn start(workspace: &Path, lasting: Option<&Path>, judge: impl Judge) -> io::Result<Self> {
        IS_WILLING.get().ok_or_else(|| io::Error::other("this program cannot serve as git's hooks"))?;
        let program = env::current_exe()?.canonicalize()?;
        let usual = env::temp_dir().canonicalize().ok().filter(|base| !base.starts_with(workspace));
        let base = usual.map_or_else(|| Path::new("/tmp").canonicalize(), Ok)?;
        let private = fs::Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("drover-shield-").permissions(private).tempdir_in(base)?;
        // Links work where scripts would not, on a file system that is mounted `noexec`.
        let hooks = folder.path().join(HOOKS);
        fs::create_dir(&hooks)?;
        hook::NAMES.iter().try_for_each(|name| symlink(&program, hooks.join(name)))?;
        let kept = lasting.and_then(|lasting| link_wrapper(&program, lasting).ok());
        let wrapper = kept.map_or_else(|| link_wrapper(&program, folder.path()), Ok)?;
        let channel = channel::Server::start(&folder.path().join(CHANNEL), judge)?;
        Ok(Self { folder, wrapper, _channel: channel })
    }

    /// The one folder that a confined command must be able to write to.
    pub fn channel(&self) -> PathBuf {
        self.folder.path().join(CHANNEL)
    }

    /// git would pass over hooks that have gone, or whose program has, without a word.
    pub fn is_whole(&self) -> bool {
        self.folder.path().join(HOOKS).join("pre-push").exists() && self.wrapper.join("git").exists()
    }

    /// The variables to set for a command.
    pub fn environment(&self) -> Vec<(String, String)> {
        let (folder, inherited) = (self.folder.path(), env::var(SETTINGS_VARIABLE).unwrap_or_default());
        let settings = format!("{inherited} {}", hooks_setting(folder));
        let mut variables = vec![
            (FOLDER_VARIABLE.to_owned(), folder.to_string_lossy().into_owned()),
            (SETTINGS_VARIABLE.to_owned(), settings.trim_start().to_owned()),
        ];
        let path = env::var("PATH").unwrap_or_default();
        let (mut folders, wrapper) = (Vec::from_iter(path.split(':')), self.wrapper.to_string_lossy());
        // No further forward than it must be, since tools such as a virtualenv's look for their own folder first.
        if let Some(place) = folders.iter().position(|folder| is_program(&Path::new(folder).join("git"))) {
            folders.insert(place, &wrapper);
            variables.push(("PATH".into(), folders.join(":")));
        }
        variables
    }
}

fn link_wrapper(program: &Path, base: &Path) -> io::Result<PathBuf> {
    let folder =
        base.join(WRAPPERS).join(&blake3::hash(program.as_os_str().as_encoded_bytes()).to_hex()[..12]);
    env::join_paths([&folder]).map_err(io::Error::other)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    match symlink(program, folder.join("git")) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(folder),
    }
}

/// `PATH` without any drover's wrapper.
fn search_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    env::split_paths(&path)
        .filter(|folder| !folder.parent().is_some_and(|up| up.ends_with(WRAPPERS)))
        .collect()
}

fn real_git() -> Option<PathBuf> {
    search_path().into_iter().map(|folder| folder.join("git")).find(|git| is_program(git))
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// As git itself writes a `-c` option into [`SETTINGS_VARIABLE`].
fn hooks_setting(folder: &Path) -> String {
    let path = folder.join(HOOKS).to_string_lossy().replace('\'', r"'\''").replace('!', r"'\!'");
    format!("'core.hooksPath'='{path}'")
}

/// A command that finds the repository's own hooks, as it would without the guard at `folder`.
fn unguarded(program: impl AsRef<OsStr>, folder: Option<&Path>) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", env::join_paths(search_path()).unwrap_or_else(|_| OsString::new()));
    command.env_remove(SKIP_VARIABLE);
    if let Some((folder, settings)) = folder.zip(env::var(SETTINGS_VARIABLE).ok()) {
        match settings.replace(&hooks_setting(folder), "").trim() {
            "" => command.env_remove(SETTINGS_VARIABLE),
            others => command.env(SETTINGS_VARIABLE, others),
        };
    }
    command
}

/// What git prints, if it succeeds.
fn printed(command: &mut Command) -> io::Result<Option<String>> {
    let output = command.output()?;
    Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into()))
}
