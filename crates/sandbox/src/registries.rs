//! Finds the hosts that the user's own package managers are set to use.
//!
//! Nothing here reads or runs what is in the workspace. A command can write to cargo's cache, though, so a host
//! that is found here is only ever offered to the user by name.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use crate::defaults::locate;
use crate::normalize_host;

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
enum Source {
    Variables(&'static [&'static str]),
    File(&'static str),
    /// The first of these programs that is installed, and its arguments.
    Ask(&'static [&'static str], &'static [&'static str]),
    /// cargo cannot be asked for its default, but notes where each index that it has fetched downloads from.
    CargoIndexes,
}
use Source::{Ask, CargoIndexes, File, Variables};

/// A manager, where its settings are, and what a line there holds if it names a registry.
const SOURCES: &[(&str, Source, &[&str])] = &[
    ("cargo", File("$CARGO_HOME/config.toml"), &["registry", "index"]),
    ("cargo", File("$CARGO_HOME/config"), &["registry", "index"]),
    ("cargo", Variables(&["CARGO_REGISTRIES_"]), &["_INDEX="]),
    ("cargo", CargoIndexes, &[""]),
    ("npm", Ask(&["npm"], &["config", "list", "--json"]), &["registry\":"]),
    ("pnpm", Ask(&["pnpm"], &["config", "get", "registry"]), &[""]),
    ("yarn", Ask(&["yarn"], &["config", "get", "registry"]), &[""]),
    ("yarn", File("~/.yarnrc.yml"), &["npmRegistryServer"]),
    ("pip", Ask(&["pip", "pip3"], &["config", "list"]), &["index-url", "find-links"]),
    ("pip", Ask(&["pip", "pip3"], &["download", "--help"]), &["--index-url"]),
    ("uv", Variables(&["UV_INDEX", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL"]), &[""]),
    ("uv", File("$XDG_CONFIG_HOME/uv/uv.toml"), &["url"]),
    ("go", Ask(&["go"], &["env", "GOPROXY"]), &[""]),
    ("gem", Ask(&["gem"], &["sources", "--list"]), &[""]),
    ("maven", File("~/.m2/settings.xml"), &["<url>"]),
    ("conda", File("~/.condarc"), &["- ", "channel_alias"]),
];

/// A manager that is asked must not go online, or load code from wherever these point.
const OFFLINE: [(&str, &str); 4] = [
    ("COREPACK_ENABLE_NETWORK", "0"),
    ("GOTOOLCHAIN", "local"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("npm_config_update_notifier", "false"),
];
const WITHHELD: [&str; 5] = ["NODE_OPTIONS", "NODE_PATH", "PYTHONPATH", "RUBYLIB", "RUBYOPT"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Registry {
    pub manager: &'static str,
    /// As [`normalize_host`] gives it.
    pub host: String,
}

/// Each host once. This runs the managers, which takes up to three seconds.
pub async fn registries(workspace: &Path) -> Vec<Registry> {
    let reading: Vec<_> = SOURCES.iter().map(|row| tokio::spawn(read(row.1, workspace.to_owned()))).collect();
    let mut found = Vec::<Registry>::new();
    for ((manager, _, signs), text) in SOURCES.iter().zip(reading) {
        for host in hosts(&text.await.ok().flatten().unwrap_or_default(), signs) {
            if found.iter().all(|known| known.host != host) {
                found.push(Registry { manager, host });
            }
        }
    }
    found
}

async fn read(source: Source, workspace: PathBuf) -> Option<String> {
    let place = |place| locate(place, &|name| std::env::var_os(name));
    match source {
        Variables(prefixes) => {
            let all =
                std::env::vars_os().map(|(name, value)| format!("{}={}\n", name.display(), value.display()));
            Some(all.filter(|line| prefixes.iter().any(|prefix| line.starts_with(prefix))).collect())
        }
        File(file) => fs::read_to_string(place(file).filter(|file| !file.starts_with(&workspace))?).ok(),
        CargoIndexes => {
            let indexes = fs::read_dir(place("$CARGO_HOME/registry/index")?).ok()?.flatten();
            let described = indexes.filter_map(|index| {
                let config = Some(index.path().join("config.json")).filter(|config| config.is_file())?;
                let config = fs::read_to_string(config).ok()?;
                let download = config.split_once("\"dl\"")?.1.split('"').nth(1)?.to_owned();
                Some(format!("https://{} {download}\n", index.file_name().to_str()?.rsplit_once('-')?.0))
            });
            Some(described.collect())
        }
        Ask(programs, arguments) => {
            let folders = trusted_path(&workspace);
            let mut command = Command::new(programs.iter().find_map(|name| find_program(name, &folders))?);
            command.args(arguments).current_dir("/").env("PATH", std::env::join_paths(&folders).ok()?);
            for name in WITHHELD {
                command.env_remove(name);
            }
            // pip's help would wrap in the middle of an address.
            command.envs(OFFLINE).env("COLUMNS", "1000").stdin(Stdio::null()).kill_on_drop(true);
            let output = tokio::time::timeout(PATIENCE, command.output()).await.ok()?.ok()?;
            output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
        }
    }
}

pub(crate) fn find_program(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    folders.iter().map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// The folders on `PATH` that lie outside the workspace.
pub(crate) fn trusted_path(workspace: &Path) -> Vec<PathBuf> {
    let path: OsString = std::env::var_os("PATH").unwrap_or_default();
    // A workspace at the root holds the system's own programs too.
    let is_inside = |folder: &Path| workspace.parent().is_some() && folder.starts_with(workspace);
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute() && !is_inside(folder));
    folders.filter(|folder| folder.canonicalize().is_ok_and(|real| !is_inside(&real))).collect()
}

fn hosts(text: &str, signs: &[&str]) -> Vec<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    let lines = lines.filter(|line| signs.iter().any(|sign| line.contains(sign)));
    let addresses = lines.flat_map(|line| line.split("://").skip(1));
    let host = |address: &str| {
        let authority = address.split(|c: char| c.is_whitespace() || "/\\\"',|<)".contains(c)).next()?;
        normalize_host(url::Url::parse(&format!("http://{authority}")).ok()?.host_str()?)
    };
    addresses.filter_map(host).filter(|host| !host.contains(['*', '$', '{'])).collect()
}

#[cfg(test)]
mod tests {
    use super::hosts;

    #[test]
    fn hosts_are_read_without_their_passwords_or_comments() {
        let text = "# index = \"https://old.test\"\nindex = \"sparse+https://me:pw@A.test:8443/x/\"\n\
            proxy = \"http://proxy.test\"\nindex https://b.test,http://127.0.0.1:9|direct file:///x https://${HOST}/";
        assert_eq!(hosts(text, &["index"]), ["a.test", "b.test", "localhost"]);
    }
}
