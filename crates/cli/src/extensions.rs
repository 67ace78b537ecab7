//! `drover skills`, `commands` and `agents`, and the same inventory for the interface.

use drover_config::documents::{Document, Kind};
use drover_config::{Extensions, Origin};
use drover_engine::{AGENTS, Options, Saving, skills};
use drover_kernel::BYTES_PER_TOKEN;
use drover_protocol::{Extension, ExtensionKind};
use serde_json::json;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::terminal;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List them, with what each costs in tokens and the files that it shadows
    List {
        /// One JSON object a line: name, description, path, tokens, body_tokens and shadows
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        place: PlaceFlags,
    },
}

pub(crate) fn run(kind: ExtensionKind, Command::List { json, place }: Command) -> Result<Exit, Failure> {
    let place = Place::chosen(&AuthorityFlags { place, ..AuthorityFlags::default() }, Saving::On)?;
    place.warn();
    let line = |Extension { name, description, path, tokens, body_tokens, shadows, .. }| {
        if json {
            let row = json!({"name": name, "description": description, "path": path, "tokens": tokens, "body_tokens": body_tokens, "shadows": shadows});
            return row.to_string();
        }
        let show = |path: &String| place.workspace.show(path.as_ref());
        let shadows: String = shadows.iter().map(|path| format!("\n  shadows {}", show(path))).collect();
        let (path, description) =
            (path.as_ref().map_or("built in".into(), show), terminal::one_line(&description));
        format!(
            "{name}  {path}  ~{tokens} tokens a request, ~{body_tokens} when used\n  {description}{shadows}"
        )
    };
    let rows: Vec<_> =
        inventory(&place.options).into_iter().filter(|item| item.kind == kind).map(line).collect();
    if rows.is_empty() && !json {
        terminal::note(
            "There are none. Skills are .drover/skills/NAME/SKILL.md, and commands .drover/commands/NAME.md.",
        );
    }
    terminal::print_lines(rows)
}

/// The skills, commands, agents and hooks that are in force.
pub(crate) fn inventory(options: &Options) -> Vec<Extension> {
    let extensions = options.extensions();
    let hooks = options.hooks().all.iter().map(|hook| Extension {
        kind: ExtensionKind::Hook,
        name: format!("{:?} {}", hook.trigger, hook.matcher.text).trim_end().into(),
        description: hook.target().into(),
        path: Some(hook.path.display().to_string()),
        ..Extension::default()
    });
    documents(&extensions).chain(agents(&extensions)).chain(hooks).collect()
}

/// A rule that the model may ask for is a skill to it, and one that only the user can is a command.
fn documents(extensions: &Extensions) -> impl Iterator<Item = Extension> {
    let listed = extensions.active().filter(|document| document.is_listed());
    let mut lines = skills::entries(listed.map(|skill| (skill.name.as_str(), skill.description.as_str())));
    let is_called =
        |document: &&Document| document.kind != Kind::Rule || !document.always && document.paths.is_empty();
    extensions.active().filter(is_called).map(move |document| Extension {
        kind: if document.kind == Kind::Skill || document.is_listed() {
            ExtensionKind::Skill
        } else {
            ExtensionKind::Command
        },
        name: document.name.clone(),
        description: document.description.clone(),
        arguments: document.user_invocable.then(|| document.argument_hint.clone().unwrap_or_default()),
        tokens: tokens(if document.is_listed() { lines.next().map_or(0, |line| line.len()) } else { 0 }),
        body_tokens: tokens(document.bytes),
        ..from_file(&document.origin, extensions.documents.iter().map(|other| &other.origin))
    })
}

fn agents(extensions: &Extensions) -> impl Iterator<Item = Extension> {
    let active = extensions.agents.iter().filter(|agent| agent.origin.shadowed_by.is_none());
    let lines =
        skills::entries(active.clone().map(|agent| (agent.name.as_str(), agent.description.as_str())));
    let own = active.zip(lines.chain(std::iter::repeat(String::new()))).map(|(agent, line)| Extension {
        kind: ExtensionKind::Agent,
        name: agent.name.clone(),
        description: agent.description.clone(),
        tokens: tokens(line.len()),
        body_tokens: tokens(agent.prompt.len()),
        ..from_file(&agent.origin, extensions.agents.iter().map(|other| &other.origin))
    });
    let built_in = AGENTS.iter().filter(|agent| extensions.agents.iter().all(|own| own.name != agent.name));
    own.chain(built_in.map(|agent| Extension {
        kind: ExtensionKind::Agent,
        name: agent.name.into(),
        description: agent.purpose.into(),
        tokens: tokens(agent.name.len() + agent.purpose.len()),
        body_tokens: tokens(agent.prompt.len()),
        ..Extension::default()
    }))
}

fn from_file<'a>(origin: &Origin, all: impl Iterator<Item = &'a Origin>) -> Extension {
    let shadowed = all.filter(|other| other.shadowed_by.as_ref() == Some(&origin.path));
    let shadows = shadowed.map(|other| other.path.display().to_string()).collect();
    Extension { path: Some(origin.path.display().to_string()), shadows, ..Extension::default() }
}

fn tokens(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(BYTES_PER_TOKEN)
}
