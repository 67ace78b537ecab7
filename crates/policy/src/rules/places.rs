//! Patterns for files and for hosts.

use core::net::IpAddr;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::wildcard;

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// An absolute glob. One that matches a folder covers all that is in it.
#[derive(Debug, Clone)]
pub struct PathPattern {
    glob: String,
    /// The folders that it names outright.
    base: PathBuf,
    /// Absent when it is all base, which is usual and spares compiling it.
    matcher: Option<GlobMatcher>,
}

impl PathPattern {
    /// # Errors
    /// What is wrong with the glob.
    pub fn new(glob: &str) -> Result<Self, String> {
        let glob = glob.strip_suffix("/**").unwrap_or(glob).trim_end_matches('/');
        let glob = if glob.is_empty() { "/" } else { glob };
        let base =
            Path::new(glob).iter().take_while(|part| !part.to_string_lossy().contains(SPECIAL)).collect();
        let compile = || {
            let mut builder = GlobBuilder::new(glob);
            builder
                .literal_separator(true)
                .backslash_escape(true)
                .case_insensitive(cfg!(target_os = "macos"));
            builder.build().map(|glob| glob.compile_matcher()).map_err(|error| error.kind().to_string())
        };
        let needs_matcher = glob.contains(SPECIAL) || cfg!(target_os = "macos");
        Ok(Self { glob: glob.into(), base, matcher: needs_matcher.then(compile).transpose()? })
    }

    /// A glob that matches this path alone.
    pub fn escape(path: &Path) -> String {
        globset::escape(&path.to_string_lossy().replace('\\', r"\\"))
    }

    pub fn glob(&self) -> &str {
        &self.glob
    }

    /// The path that it names, when it has no wildcards.
    pub fn base(&self) -> &Path {
        &self.base
    }

    pub fn covers(&self, path: &Path) -> bool {
        match &self.matcher {
            Some(matcher) => path.ancestors().any(|path| matcher.is_match(path)),
            None => path.starts_with(&self.base),
        }
    }

    /// Whether some path could be covered by both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.base.starts_with(&other.base) || other.base.starts_with(&self.base)
    }
}

/// A host's name, `*.name` for its subdomains, or `*`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DomainPattern(String);

impl DomainPattern {
    /// Takes a URL for its host too, since people paste those.
    ///
    /// # Errors
    /// It is none of these.
    pub fn new(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (wild, name) = text.strip_prefix("*.").map_or(("", text), |name| ("*.", name));
        let host = match name {
            "*" => Some("*".to_owned()),
            _ if name.parse::<IpAddr>().is_ok() => Some(plain(name)),
            _ if name.contains("://") => host_of(name),
            _ => host_of(&format!("http://{name}")),
        };
        let host = host.filter(|host| host == "*" || !host.contains(['*', ',']));
        host.map(|host| Self(format!("{wild}{host}")))
            .ok_or_else(|| "give a host such as example.com, or *.example.com for its subdomains".into())
    }

    pub fn matches(&self, host: &str) -> bool {
        wildcard(&self.0, host)
    }
}

pub(crate) fn host_of(url: &str) -> Option<String> {
    Some(plain(url::Url::parse(url).ok()?.host_str()?))
}

/// One spelling for each host, with `localhost` for every name of this machine.
fn plain(host: &str) -> String {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    let is_local = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    if host.parse().is_ok_and(is_local) || host.ends_with(".localhost") { "localhost".into() } else { host }
}
