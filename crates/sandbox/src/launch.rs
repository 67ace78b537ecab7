//! What it takes to start one confined command, and what must last until that command is gone.

use std::ffi::OsString;
use std::path::Path;

use crate::Sandbox;
use crate::placeholder::Placeholder;
use crate::tripwire::Tripwire;

/// Lower and upper case each have programs that read only them. SOCKS is served on the same port, but
/// `ALL_PROXY` does not say so, because some HTTP clients refuse to start when it does.
const PROXY_VARIABLES: [&str; 11] = [
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "CARGO_HTTP_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
const BYPASS_VARIABLES: [&str; 3] = ["no_proxy", "NO_PROXY", "npm_config_noproxy"];
/// Java reads none of the others.
const JAVA_VARIABLES: [&str; 2] = ["GRADLE_OPTS", "MAVEN_OPTS"];
/// A look for a newer npm or pip would raise a question about a host that the command has no need of.
const NO_UPDATE_CHECKS: [(&str, &str); 2] =
    [("npm_config_update_notifier", "false"), ("PIP_DISABLE_PIP_VERSION_CHECK", "1")];
pub(crate) const LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0";

/// One command's way into the sandbox.
///
/// It works only below a process that [`Sandbox::spawn`] started, which hands `wrapper` to [`wrap`](crate::wrap).
#[derive(Debug)]
pub struct Launch {
    pub wrapper: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub lease: Lease,
}

/// Keeps a command's protections in place. Drop it once the command and all that it started are gone.
#[derive(Debug, Default)]
pub struct Lease {
    pub(crate) placeholders: Vec<Placeholder>,
    pub(crate) tripwires: Vec<Tripwire>,
    pub(crate) sandbox: Option<Sandbox>,
}

impl Lease {
    /// Undoes what the command has done so far to the protected paths that could only be watched.
    pub fn enforce(&self) {
        self.tripwires.iter().for_each(Tripwire::reset);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.enforce();
        self.placeholders.clear();
        if let Some(sandbox) = &self.sandbox {
            sandbox.command_ended();
        }
    }
}

/// Points programs at the proxy and the private temp folder. `bypass` lists the hosts to reach directly.
pub(crate) fn environment(port: u16, bypass: &str, temp: &Path) -> Vec<(OsString, OsString)> {
    let proxy = format!("http://127.0.0.1:{port}");
    let mut env: Vec<(&str, OsString)> =
        vec![("DROVER_SANDBOX", "1".into()), ("NODE_USE_ENV_PROXY", "1".into()), ("TMPDIR", temp.into())];
    env.extend(PROXY_VARIABLES.map(|name| (name, proxy.clone().into())));
    env.extend(NO_UPDATE_CHECKS.map(|(name, value)| (name, value.into())));
    env.extend(BYPASS_VARIABLES.map(|name| (name, bypass.into())));
    env.extend(JAVA_VARIABLES.map(|name| {
        let mut options = std::env::var_os(name).unwrap_or_default();
        for scheme in ["http", "https"] {
            options.push(format!(" -D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
        }
        options.push(" -Daether.connector.http.useSystemProperties=true");
        if cfg!(target_os = "macos") {
            // Seatbelt does not take 127.0.0.1 for loopback on Java's usual IPv6 sockets.
            options.push(" -Djava.net.preferIPv4Stack=true");
        }
        (name, options)
    }));
    env.into_iter().map(|(name, value)| (name.into(), value)).collect()
}
