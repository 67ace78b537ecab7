//! `mcpPolicy`: which addresses and commands may be servers. A name proves nothing, so it is never what is matched.

use drover_policy::wildcard;
use serde_json::Value;
use url::Url;

use super::Transport;
use crate::Layer;
use crate::json::{at, flag, texts};

const LIST: &str = "mcpPolicy.allowlist";

/// Why a server may not start. It must satisfy the policy of every layer, and a broken policy allows nothing.
pub(super) fn objection(layers: &[Layer], transport: &Transport) -> Option<String> {
    layers.iter().find_map(|layer| {
        let allows = || {
            if at(&layer.value, "mcpPolicy").is_some_and(|policy| !policy.is_object()) {
                return Err("`mcpPolicy` must be an object".to_owned());
            }
            let mut keys = at(&layer.value, "mcpPolicy")
                .and_then(Value::as_object)
                .into_iter()
                .flat_map(|policy| policy.keys());
            if let Some(key) =
                keys.find(|key| !["enabled", "allowlist"].iter().any(|known| key.eq_ignore_ascii_case(known)))
            {
                return Err(format!("`mcpPolicy` has `{key}`, but takes only `enabled` and `allowlist`"));
            }
            let is_on = flag(&layer.value, "mcpPolicy.enabled")?.unwrap_or(at(&layer.value, LIST).is_some());
            Ok(!is_on || texts(&layer.value, LIST)?.iter().any(|entry| covers(entry, transport)))
        };
        match allows() {
            Ok(true) => None,
            Ok(false) => Some(format!("`{LIST}` in {} does not allow it", layer.path.display())),
            Err(reason) => Some(layer.fault(reason).to_string()),
        }
    })
}

fn covers(entry: &str, transport: &Transport) -> bool {
    match transport {
        _ if entry == "*" => true,
        Transport::Http(remote) | Transport::Sse(remote) => {
            Url::parse(&remote.url).is_ok_and(|url| covers_url(entry, &url))
        }
        // As a command, a pattern for hosts would take any file whose name ends so.
        Transport::Stdio(_) if entry.starts_with("*.") => false,
        Transport::Stdio(program) => shlex::split(entry).is_some_and(|words| {
            let fits = |(pattern, word): (&String, &String)| {
                let matches = match pattern.strip_suffix("@*") {
                    Some(package) => word
                        .rsplit_once('@')
                        .is_some_and(|(name, version)| wildcard(package, name) && is_version(version)),
                    None => wildcard(pattern, word),
                };
                pattern == word || matches && !word.split('/').any(|part| part == "..")
            };
            (1..=program.words.len()).contains(&words.len()) && words.iter().zip(&program.words).all(fits)
        }),
    }
}

/// After `@`, npm also takes another package, a repository, a folder or an archive.
fn is_version(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '^')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-+^".contains(c))
        && ![".tgz", ".tar", ".gz"].iter().any(|ending| text.to_ascii_lowercase().ends_with(ending))
}

fn covers_url(entry: &str, url: &Url) -> bool {
    let Some(start) = Url::parse(entry).ok().filter(Url::has_host) else {
        let (host, entry) = (url.host_str().unwrap_or_default(), entry.to_ascii_lowercase());
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        return wildcard(&entry, host) || wildcard(&entry, &with_port);
    };
    let rest = url.path().strip_prefix(start.path().trim_end_matches(['/', '*']));
    (start.scheme(), start.port()) == (url.scheme(), url.port())
        && start.host_str().zip(url.host_str()).is_some_and(|(pattern, host)| wildcard(pattern, host))
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
