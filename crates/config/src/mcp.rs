//! The MCP servers that the settings name, in the one form that every dialect is translated to.

mod allowlist;
pub mod files;
pub mod names;
mod variables;

use std::path::{Path, PathBuf};
use std::time::Duration;

use drover_policy::wildcard;
use serde_json::Value;

use self::variables::Variables;
use crate::json::{flag, get, set, texts};
use crate::{Layer, Problem, Settings, Source};

pub const KEY: &str = "mcpServers";
/// The list of servers that are turned off, wherever they are defined.
pub const DISABLED: &str = "disabledMcpServers";

/// Gives the value of a variable that a definition names.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// All that the settings define, the strongest first.
#[derive(Debug, Default)]
pub struct Servers {
    pub all: Vec<Server>,
    pub problems: Vec<Problem>,
}

/// One definition, with its variables filled in.
#[derive(Clone)]
pub struct Server {
    pub name: String,
    /// What stands for it in the names of its tools.
    pub label: String,
    /// The command line or the URL as it was written, so without the value of any variable.
    pub target: String,
    pub transport: Transport,
    pub standing: Standing,
    /// The file that turns it off, if one does.
    pub turned_off_by: Option<PathBuf>,
    /// How long a call may be silent.
    pub timeout: Option<Duration>,
    pub path: PathBuf,
    pub source: Source,
    enabled_tools: Option<Vec<String>>,
    disabled_tools: Vec<String>,
}

/// Whether a server may start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
    Enabled,
    Disabled,
    /// The user cannot turn it on, for this reason.
    Blocked(String),
    /// This file has a stronger definition of the same name.
    Shadowed(PathBuf),
}

#[derive(Clone)]
pub enum Transport {
    Stdio(Program),
    /// Streamable HTTP.
    Http(Remote),
    Sse(Remote),
}

/// A server that drover runs.
#[derive(Clone)]
pub struct Program {
    /// The command, then its arguments.
    pub words: Vec<String>,
    pub env: Vec<(String, String)>,
    pub dir: PathBuf,
    /// It runs in the sandbox.
    pub confined: bool,
}

/// A server that runs elsewhere.
#[derive(Clone)]
pub struct Remote {
    pub url: String,
    pub headers: Vec<(String, String)>,
    /// Absent when it is turned off, or a header authorises the requests.
    pub oauth: Option<OAuth>,
}

/// What a login needs that it cannot discover.
#[derive(Clone, Default)]
pub struct OAuth {
    pub scopes: Vec<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub issuer: Option<String>,
    pub callback_port: Option<u16>,
}

impl Servers {
    pub fn gather(settings: &Settings, lookup: Lookup) -> Self {
        let (mut servers, mut broken) = (Self::default(), Vec::<(String, &Layer)>::new());
        for layer in settings.layers() {
            for key in ["allowedMcpServers", "deniedMcpServers"]
                .into_iter()
                .filter(|key| get(&layer.value, key).is_some())
            {
                servers
                    .problems
                    .push(layer.problem(key, format!("`{key}` has no effect. Use `mcpPolicy.allowlist`")));
            }
            let entries = match get(&layer.value, KEY) {
                Some(Value::Object(entries)) => entries,
                Some(_) => {
                    let reason = format!("`{KEY}` must be an object that maps names to servers");
                    servers.problems.push(layer.problem(KEY, reason));
                    continue;
                }
                None => continue,
            };
            for (name, entry) in entries.iter().filter(|(name, _)| !name.starts_with(['$', '/'])) {
                let (read, notes) = Server::read(name, entry, layer, settings, lookup);
                let about = |words: String| layer.problem(name, format!("the MCP server {name} {words}"));
                match read {
                    Ok(server) => {
                        let mut server = servers.place(server);
                        // The stronger entry may have been meant to hold this one back.
                        let stronger =
                            broken.iter().find(|(label, _)| label.eq_ignore_ascii_case(&server.label));
                        if let Some((_, layer)) = stronger.filter(|_| server.standing == Standing::Enabled) {
                            server.standing =
                                Standing::Blocked(format!("its entry in {} is broken", layer.path.display()));
                        }
                        let is_used = server.standing == Standing::Enabled;
                        servers.problems.extend(notes.into_iter().filter(|_| is_used).map(about));
                        servers.all.push(server);
                    }
                    Err(reason) => {
                        servers.problems.push(about(format!("is left out: {reason}")));
                        broken.extend(names::server(name).map(|label| (label, layer)));
                    }
                }
            }
        }
        servers
    }

    fn place(&self, server: Server) -> Server {
        match self.all.iter().find(|stronger| stronger.label.eq_ignore_ascii_case(&server.label)) {
            Some(stronger) => Server { standing: Standing::Shadowed(stronger.path.clone()), ..server },
            None => server,
        }
    }

    /// Those that no other shadows.
    pub fn in_force(&self) -> impl Iterator<Item = &Server> {
        self.all.iter().filter(|server| !matches!(server.standing, Standing::Shadowed(_)))
    }
}

impl Server {
    /// One entry of `layer`, and a clause for each thing in it that will not work as written.
    pub fn read(
        name: &str,
        entry: &Value,
        layer: &Layer,
        settings: &Settings,
        lookup: Lookup,
    ) -> (Result<Self, String>, Vec<String>) {
        let variables = Variables::new(layer, settings, lookup);
        let read = Self::parse(name, entry, layer, settings, &variables);
        let unset = variables.unset().into_iter().map(|variable| {
            format!(
                "names ${{{variable}}}, which is not set. Export it, or store it with `drover secrets set`"
            )
        });
        let helper =
            get(entry, "headersHelper").map(|_| "has `headersHelper`, which drover does not run".into());
        (read, unset.chain(helper).collect())
    }

    fn parse(
        name: &str,
        entry: &Value,
        layer: &Layer,
        settings: &Settings,
        variables: &Variables,
    ) -> Result<Self, String> {
        if !entry.is_object() {
            return Err("it must be an object with a `command` or a `url`".into());
        }
        let label = names::server(name).ok_or("its name needs a letter or a digit")?;
        let (transport, target) = Transport::parse(entry, settings, variables)?;
        let mut timeout = None;
        set(&mut timeout, entry, "timeoutMs", "a number of milliseconds above 0", |value| {
            value.as_u64().filter(|number| *number > 0).map(Duration::from_millis)
        })?;
        let list =
            |key| Ok::<Vec<String>, String>(texts(entry, key)?.into_iter().map(str::to_owned).collect());
        let is_off = flag(entry, "disabled")? == Some(true) || flag(entry, "enabled")? == Some(false);
        let lists = [DISABLED, "disabledMcpjsonServers"];
        let turned_off = |layer: &&Layer| {
            lists.iter().flat_map(|key| texts(&layer.value, key)).flatten().any(|off| off == name)
        };
        // A list that cannot be read may have been meant for any server.
        let unreadable = |layer: &Layer| {
            lists.iter().find_map(|key| Some(layer.fault(texts(&layer.value, key).err()?).to_string()))
        };
        let objection = allowlist::objection(settings.layers(), &transport)
            .or_else(|| settings.layers().iter().find_map(unreadable));
        let switch = settings.layers().iter().find(turned_off).or(Some(layer).filter(|_| is_off));
        let standing = match (objection, switch) {
            (Some(reason), _) => Standing::Blocked(reason),
            (None, Some(layer)) if layer.source == Source::Managed => {
                Standing::Blocked(format!("{} turns it off", layer.path.display()))
            }
            (None, Some(_)) => Standing::Disabled,
            (None, None) => Standing::Enabled,
        };
        Ok(Self {
            name: name.into(),
            label,
            target,
            transport,
            standing,
            turned_off_by: switch.map(|layer| layer.path.clone()),
            timeout,
            path: layer.path.clone(),
            source: layer.source,
            enabled_tools: get(entry, "enabledTools").map(|_| list("enabledTools")).transpose()?,
            disabled_tools: list("disabledTools")?,
        })
    }

    /// Whether its own lists leave this tool, by the name that the server gives it.
    pub fn offers(&self, tool: &str) -> bool {
        let is_among = |names: &Vec<String>| names.iter().any(|name| wildcard(name, tool));
        self.enabled_tools.as_ref().is_none_or(is_among) && !is_among(&self.disabled_tools)
    }
}

/// The values may be secrets.
impl std::fmt::Debug for Server {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_tuple("Server").field(&self.name).field(&self.target).field(&self.standing).finish()
    }
}

impl Transport {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Stdio(_) => "stdio",
            Self::Http(_) => "http",
            Self::Sse(_) => "sse",
        }
    }

    /// With the target as it was written.
    fn parse(entry: &Value, settings: &Settings, variables: &Variables) -> Result<(Self, String), String> {
        let url = text(entry, &["url", "serverUrl", "httpUrl"])?;
        let usual = if url.is_some() && get(entry, "command").is_none() { "http" } else { "stdio" };
        let kind = text(entry, &["type", "transport"])?.unwrap_or(usual);
        let remote = || {
            let url = url.ok_or_else(|| format!("its `type` is {kind}, so it needs a `url`"))?;
            Ok::<_, String>((Remote::parse(url, entry, variables)?, url.to_owned()))
        };
        match kind.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "stdio" => {
                Program::parse(entry, settings, variables).map(|(program, line)| (Self::Stdio(program), line))
            }
            "http" | "streamablehttp" => remote().map(|(remote, url)| (Self::Http(remote), url)),
            "sse" => remote().map(|(remote, url)| (Self::Sse(remote), url)),
            _ => Err(format!("its `type` is {kind}, but must be stdio, http or sse")),
        }
    }
}

impl Program {
    fn parse(entry: &Value, settings: &Settings, variables: &Variables) -> Result<(Self, String), String> {
        let command = text(entry, &["command"])?.ok_or("it needs a `command`, or a `url`")?;
        let arguments = match get(entry, "args") {
            Some(Value::Array(items)) => {
                items.iter().map(|item| scalar(item, "args")).collect::<Result<_, _>>()?
            }
            Some(other) => return Err(format!("`args` is {other}, but must be a list")),
            None => Vec::new(),
        };
        // People put a whole line in `command`. A path may have spaces too.
        let is_line = arguments.is_empty() && !settings.project.join(variables.fill(command)).exists();
        let written = shlex::split(command).filter(|words| is_line && words.len() > 1);
        let written = written.unwrap_or_else(|| [vec![command.to_owned()], arguments].concat());
        let mut words: Vec<_> = written.iter().map(|word| variables.fill(word)).collect();
        words[0] = variables.path(&written[0]);
        let env = [variables.own(), pairs(entry, "env", variables)?].concat();
        if words.iter().chain(env.iter().map(|(_, value)| value)).any(|text| text.contains('\0')) {
            return Err("it has a NUL character, which no program can be given".into());
        }
        let dir = text(entry, &["cwd"])?
            .map_or(settings.project.clone(), |dir| settings.project.join(Path::new(&variables.path(dir))));
        // A switch that cannot be read confines.
        let all_confined = |layer: &Layer| {
            !matches!(flag(&layer.value, "sandbox.confineMcpServers"), Ok(None | Some(false)))
        };
        let confined = flag(entry, "sandbox")? == Some(true) || settings.layers().iter().any(all_confined);
        let shown = |word: &String| {
            if word.contains(' ') || word.is_empty() { format!("{word:?}") } else { word.clone() }
        };
        Ok((Self { words, env, dir, confined }, written.iter().map(shown).collect::<Vec<_>>().join(" ")))
    }
}

impl Remote {
    fn parse(written: &str, entry: &Value, variables: &Variables) -> Result<Self, String> {
        let url = url::Url::parse(&variables.fill(written))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| format!("its `url` is {written}, but must be an http or https address"))?;
        let headers = pairs(entry, "headers", variables)?;
        let is_authorised = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        let oauth = match get(entry, "oauth") {
            Some(Value::Bool(false)) => None,
            Some(oauth @ Value::Object(_)) => Some(OAuth::parse(oauth, variables)?),
            Some(Value::Bool(true)) | None => Some(OAuth::default()),
            Some(_) => return Err("`oauth` must be an object, or false".into()),
        };
        Ok(Self { url: url.into(), headers, oauth: oauth.filter(|_| !is_authorised) })
    }
}

impl OAuth {
    fn parse(oauth: &Value, variables: &Variables) -> Result<Self, String> {
        let filled = |key| Ok::<_, String>(text(oauth, &[key])?.map(|text| variables.fill(text)));
        let mut callback_port = None;
        set(&mut callback_port, oauth, "callbackPort", "a port's number", |port| {
            port.as_u64()?.try_into().ok()
        })?;
        Ok(Self {
            scopes: texts(oauth, "scopes")?
                .iter()
                .flat_map(|scopes| scopes.split_whitespace())
                .map(str::to_owned)
                .collect(),
            client_id: filled("clientId")?,
            client_secret: filled("clientSecret")?,
            client_metadata_url: filled("clientMetadataUrl")?,
            issuer: filled("authorizationServerIssuer")?,
            callback_port,
        })
    }
}

/// Whether a layer has an entry of this name, sound or not.
pub fn defines(layer: &Layer, name: &str) -> bool {
    get(&layer.value, KEY).and_then(|entries| get(entries, name)).is_some()
}

/// The first of these keys that has some text.
fn text<'a>(object: &'a Value, keys: &[&str]) -> Result<Option<&'a str>, String> {
    let Some((key, value)) = keys.iter().find_map(|key| Some((key, get(object, key)?))) else {
        return Ok(None);
    };
    let text = value.as_str().ok_or_else(|| format!("`{key}` must be a string"))?.trim();
    Ok(Some(text).filter(|text| !text.is_empty()))
}

fn scalar(value: &Value, key: &str) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("`{key}` may hold only strings")),
    }
}

fn pairs(entry: &Value, key: &str, variables: &Variables) -> Result<Vec<(String, String)>, String> {
    let Some(value) = get(entry, key) else { return Ok(Vec::new()) };
    let pairs =
        value.as_object().ok_or_else(|| format!("`{key}` must be an object that maps names to strings"))?;
    let given = pairs.iter().filter(|(_, value)| !value.is_null());
    given.map(|(name, value)| Ok((name.clone(), variables.fill(&scalar(value, key)?)))).collect()
}
