//! Where keys and build caches usually are.
//!
//! A place starts with `~` or `$VARIABLE`. It is left out when the variable is unset and has no default.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

type Variables<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// The system's own folder for caches, which some tools use on macOS in place of `XDG_CACHE_HOME`.
const CACHES: &str = if cfg!(target_os = "macos") { "~/Library/Caches" } else { "$XDG_CACHE_HOME" };

const VARIABLE_DEFAULTS: &[(&str, &str)] = &[
    ("XDG_CACHE_HOME", "~/.cache"),
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_DATA_HOME", "~/.local/share"),
    ("BUN_INSTALL_CACHE_DIR", "~/.bun/install/cache"),
    ("CARGO_HOME", "~/.cargo"),
    ("CCACHE_DIR", "$CACHES/ccache"),
    ("CLOUDSDK_CONFIG", "~/.config/gcloud"),
    ("COMPOSER_CACHE_DIR", "$CACHES/composer"),
    ("DENO_DIR", "$CACHES/deno"),
    ("DOCKER_CONFIG", "~/.docker"),
    ("GH_CONFIG_DIR", "$XDG_CONFIG_HOME/gh"),
    ("GOCACHE", "$CACHES/go-build"),
    ("GOMODCACHE", "$GOPATH/pkg/mod"),
    ("GOPATH", "~/go"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("HF_HOME", "$XDG_CACHE_HOME/huggingface"),
    ("NPM_CONFIG_CACHE", "~/.npm"),
    ("NUGET_PACKAGES", "~/.nuget/packages"),
    ("PIP_CACHE_DIR", "$CACHES/pip"),
    ("POETRY_CACHE_DIR", "$CACHES/pypoetry"),
    ("UV_CACHE_DIR", "$XDG_CACHE_HOME/uv"),
    ("YARN_CACHE_FOLDER", "$CACHES/yarn"),
];

/// `~/.npmrc`, `pip.conf` and their like are not here: an install needs the registry and token that they hold.
const CREDENTIAL_STORES: &[&str] = &[
    "~/.ssh",
    "~/.gnupg",
    "$GNUPGHOME",
    "~/.netrc",
    "~/.git-credentials",
    "$XDG_CONFIG_HOME/git/credentials",
    "$GH_CONFIG_DIR/hosts.yml",
    "$XDG_CONFIG_HOME/glab-cli",
    "$XDG_CONFIG_HOME/hub",
    "~/.aws",
    "$AWS_SHARED_CREDENTIALS_FILE",
    "~/.azure",
    "$CLOUDSDK_CONFIG",
    "$GOOGLE_APPLICATION_CREDENTIALS",
    "~/.oci",
    "$XDG_CONFIG_HOME/doctl",
    "$XDG_CONFIG_HOME/rclone",
    "~/.kube",
    "$DOCKER_CONFIG/config.json",
    "$XDG_CONFIG_HOME/containers/auth.json",
    "~/.terraform.d/credentials.tfrc.json",
    "~/.pulumi/credentials.json",
    "~/.vault-token",
    "~/.pgpass",
    "~/.my.cnf",
    "$CARGO_HOME/credentials",
    "$CARGO_HOME/credentials.toml",
    "~/.pypirc",
    "~/.gem/credentials",
    "$HF_HOME/token",
    "$HF_HOME/stored_tokens",
    "~/.password-store",
    "$XDG_CONFIG_HOME/op",
    "$XDG_CONFIG_HOME/sops/age",
    "$XDG_DATA_HOME/keyrings",
    "$XDG_DATA_HOME/kwalletd",
    "~/Library/Keychains",
    "~/.mozilla",
    "$XDG_CONFIG_HOME/google-chrome",
    "$XDG_CONFIG_HOME/chromium",
    "~/Library/Application Support/Firefox",
    "~/Library/Application Support/Google/Chrome",
    "~/.claude/.credentials.json",
    "~/.codex/auth.json",
    "~/.gemini/oauth_creds.json",
    "$XDG_CONFIG_HOME/github-copilot",
    "~/.bash_history",
    "~/.zsh_history",
];

/// Programs, and the folders that they fill. None holds settings or is on `PATH`.
const BUILD_CACHES: &[(&[&str], &[&str])] = &[
    (&["cargo"], &["$CARGO_HOME/registry", "$CARGO_HOME/git", "$CARGO_TARGET_DIR"]),
    (&["npm"], &["$NPM_CONFIG_CACHE"]),
    (&["pnpm"], &["$XDG_DATA_HOME/pnpm/store", "$CACHES/pnpm"]),
    (&["yarn"], &["$YARN_CACHE_FOLDER"]),
    (&["bun"], &["$BUN_INSTALL_CACHE_DIR"]),
    (&["deno"], &["$DENO_DIR"]),
    (&["pip", "pip3", "python3"], &["$PIP_CACHE_DIR"]),
    (&["uv"], &["$UV_CACHE_DIR"]),
    (&["poetry"], &["$POETRY_CACHE_DIR"]),
    (&["go"], &["$GOCACHE", "$GOMODCACHE", "$GOPATH/pkg/sumdb"]),
    (&["mvn"], &["~/.m2/repository"]),
    (&["dotnet"], &["$NUGET_PACKAGES"]),
    (&["composer"], &["$COMPOSER_CACHE_DIR"]),
    (&["ccache"], &["$CCACHE_DIR"]),
    (&["zig"], &["$XDG_CACHE_HOME/zig"]),
    // These are writable only once they exist: they are files, or their tool need not be on `PATH`.
    (&[], &["$CARGO_HOME/.package-cache", "$CARGO_HOME/.package-cache-mutate"]),
    (&[], &["$CACHES/node-gyp", "~/.yarn/berry", "~/Library/pnpm/store", "~/.m2/wrapper"]),
    (&[], &["$GRADLE_USER_HOME/caches", "$GRADLE_USER_HOME/daemon", "$GRADLE_USER_HOME/native"]),
    (&[], &["$GRADLE_USER_HOME/wrapper", "$GRADLE_USER_HOME/.tmp"]),
];

/// A workspace may hold these, as a home folder or a repository of dotfiles does.
const GIT_SETTINGS: &[&str] = &["~/.gitconfig", "$XDG_CONFIG_HOME/git/config", "$GIT_CONFIG_GLOBAL"];

/// Only those that exist: git would stop at a placeholder.
pub(crate) fn git_settings(variables: Variables<'_>) -> Vec<PathBuf> {
    GIT_SETTINGS.iter().filter_map(|place| locate(place, variables)).filter(|file| file.is_file()).collect()
}

pub(crate) fn credential_stores(variables: Variables<'_>) -> Vec<PathBuf> {
    CREDENTIAL_STORES.iter().filter_map(|place| locate(place, variables)).collect()
}

/// Those that exist, and those of installed programs, which the sandbox will create.
pub(crate) fn build_caches(variables: Variables<'_>) -> Vec<PathBuf> {
    let path = variables("PATH").unwrap_or_default();
    let is_installed = |program: &&str| std::env::split_paths(&path).any(|dir| dir.join(program).is_file());
    let home = locate("~", variables);
    let mut caches = Vec::new();
    for (programs, places) in BUILD_CACHES {
        let found = places.iter().filter_map(|place| locate(place, variables));
        // A variable that names the home folder or one above it must not open all of that.
        let found = found.filter(|cache| !home.as_ref().is_some_and(|home| home.starts_with(cache)));
        caches.extend(found.filter(|cache| cache.exists() || programs.iter().any(is_installed)));
    }
    caches
}

pub(crate) fn locate(place: &str, variables: Variables<'_>) -> Option<PathBuf> {
    let (start, rest) = place.split_once('/').unwrap_or((place, ""));
    let name = start.strip_prefix('$').unwrap_or("HOME");
    let base = if name == "CACHES" {
        locate(CACHES, variables)?
    } else {
        // npm reads its variables in either case.
        let set = variables(name).or_else(|| variables(&name.to_lowercase())).map(PathBuf::from);
        let default = || locate(VARIABLE_DEFAULTS.iter().find(|row| row.0 == name)?.1, variables);
        set.filter(|path| path.is_absolute()).or_else(default)?
    };
    Some(base.components().chain(Path::new(rest).components()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn caches_follow_their_variables_and_leave_out_programs_and_settings() {
        let bin = tempfile::tempdir().unwrap();
        for program in ["cargo", "npm", "uv", "ccache"] {
            std::fs::write(bin.path().join(program), "").unwrap();
        }
        let variables = |name: &str| match name {
            "PATH" => Some(bin.path().into()),
            "HOME" | "CCACHE_DIR" => Some("/no/home".into()),
            "CARGO_HOME" => Some("/no/cargo".into()),
            "npm_config_cache" => Some("/no/npm".into()),
            "XDG_CACHE_HOME" => Some("relative".into()),
            _ => None,
        };
        let expected = ["/no/cargo/registry", "/no/cargo/git", "/no/npm", "/no/home/.cache/uv"];
        assert_eq!(build_caches(&variables), expected.map(PathBuf::from));
        assert!(credential_stores(&variables).contains(&"/no/cargo/credentials.toml".into()));
    }
}
