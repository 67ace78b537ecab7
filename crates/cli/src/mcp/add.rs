//! `drover mcp add` and `add-json`: checks a definition, and writes it to an `mcp.json`.

use drover_config::mcp::{self, Server, Standing, Transport};
use drover_config::{Dialect, Layer, Source};
use drover_mcp::catalogue;
use serde_json::{Value, json};

use crate::args::PlaceFlags;
use crate::exit::{Exit, Failure};
use crate::terminal;

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// What to call it. `drover mcp list --catalogue` has the names that need nothing more
    name: String,
    /// Its URL, or its command and arguments. Put `--` before a command that has flags
    #[arg(value_name = "URL|COMMAND")]
    target: Vec<String>,
    /// [default: http for a URL, else stdio]
    #[arg(long = "type", alias = "transport", value_name = "TYPE", value_parser = ["stdio", "http", "sse"])]
    kind: Option<String>,
    /// A variable for its command (repeatable)
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for its requests (repeatable)
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Destination {
    /// Whose mcp.json gets it
    #[arg(long, value_enum, default_value_t)]
    scope: Scope,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum Scope {
    #[default]
    User,
    Project,
}

impl Scope {
    pub(super) fn source(self) -> Source {
        match self {
            Self::User => Source::User,
            Self::Project => Source::Project,
        }
    }
}

pub(super) fn from_flags(
    Flags { name, target, kind, env, header, destination }: Flags,
) -> Result<Exit, Failure> {
    let is_url = |word: &String| {
        kind.as_deref().map_or(word.contains("://") && !word.contains(' '), |kind| kind != "stdio")
    };
    let (mut entry, mut docs) = (Value::Null, None);
    match &target[..] {
        [] => {
            let known = catalogue::all().into_iter().find(|known| known.name.eq_ignore_ascii_case(&name));
            let lack = || {
                format!("{name} is not in `drover mcp list --catalogue`, so give its URL or its command too")
            };
            let known = known.ok_or_else(|| Failure::usage(lack()))?;
            (entry, docs) = (known.server, Some(known.docs));
        }
        [url] if is_url(url) => entry = json!({"type": kind.as_deref().unwrap_or("http"), "url": url}),
        [url, ..] if is_url(url) => return Err(Failure::usage("a server with a URL takes no arguments")),
        [command, arguments @ ..] => {
            entry["command"] = command.as_str().into();
            if !arguments.is_empty() {
                entry["args"] = arguments.into();
            }
        }
    }
    let is_remote = entry.get("url").is_some();
    for (flag, key, sign, pairs, fits) in
        [("--env", "env", '=', &env, !is_remote), ("--header", "headers", ':', &header, is_remote)]
    {
        for pair in pairs {
            if !fits {
                return Err(Failure::usage(
                    "--env is for a server with a command, and --header for one with a URL",
                ));
            }
            // The text is not repeated, since it may be a key.
            let (name, value) =
                pair.split_once(sign).filter(|(name, _)| !name.trim().is_empty()).ok_or_else(|| {
                    Failure::usage(format!("{flag} takes a name, then `{sign}`, then the value"))
                })?;
            entry[key][name.trim()] = if is_remote { value.trim() } else { value }.into();
        }
    }
    write(&name, &entry, &destination)?;
    docs.inspect(|docs| terminal::note(&format!("Its documentation: {docs}")));
    Ok(Exit::Done)
}

pub(super) fn from_json(name: &str, json: &str, destination: &Destination) -> Result<Exit, Failure> {
    let given = drover_config::parse_json(json)
        .map_err(|reason| Failure::usage(format!("that is not JSON: {reason}")))?;
    // A maker's page usually shows the whole file.
    let entry = match given[mcp::KEY].as_object() {
        Some(entries) if entries.len() == 1 => entries.values().next(),
        Some(entries) => entries.get(name),
        None => Some(&given),
    };
    write(
        name,
        entry.ok_or_else(|| Failure::usage(format!("that JSON has no server named {name}")))?,
        destination,
    )
    .map(|()| Exit::Done)
}

fn write(name: &str, entry: &Value, Destination { scope }: &Destination) -> Result<(), Failure> {
    if mcp::names::server(name).is_none_or(|label| label != name) {
        return Err(Failure::usage(
            "a server's name has up to 32 letters, digits, hyphens and single underscores",
        ));
    }
    // Nothing is run, so the project's files can be read whether or not they are trusted.
    let place = super::chosen(PlaceFlags { trust: true, ..PlaceFlags::default() })?;
    let (options, settings) = (&place.options, &place.options.settings);
    let is_taken = |layer: &&Layer| {
        (layer.source, layer.dialect) == (scope.source(), Dialect::Drover)
            && layer.plugin.is_none()
            && mcp::defines(layer, name)
    };
    if let Some(Layer { path, .. }) = settings.layers().iter().find(is_taken) {
        return Err(Failure::usage(format!(
            "{} already has {name}. Run `drover mcp remove {name}` first",
            path.display()
        )));
    }
    let folder = match scope {
        Scope::User => options.home.clone(),
        Scope::Project => settings.project.join(".drover"),
    };
    let layer = Layer::new(scope.source(), folder.join(mcp::files::FILE), Value::Null);
    let (server, notes) =
        Server::read(name, entry, &layer, settings, &|variable| options.server_variable(variable));
    let server = server.map_err(|reason| Failure::usage(format!("{name} is not added: {reason}")))?;
    if let Standing::Blocked(reason) = &server.standing {
        return Err(Failure::usage(format!("{name} is not added: {reason}")));
    }
    mcp::files::add(&layer.path, name, entry).map_err(Failure::runtime)?;
    terminal::note(&format!("Added {name} to {}: {}", layer.path.display(), server.target));
    notes.iter().for_each(|note| terminal::note(&format!("warning: {name} {note}")));
    if server.standing == Standing::Disabled {
        terminal::note("It is turned off. /mcp turns it on.");
    }
    if matches!(scope, Scope::Project) {
        terminal::note("It starts once the project is trusted. See `drover policy trust`.");
    }
    if matches!(&server.transport, Transport::Http(remote) | Transport::Sse(remote) if remote.oauth.is_some())
    {
        terminal::note(&format!("If it needs a login, run `drover mcp login {name}`."));
    }
    Ok(())
}
