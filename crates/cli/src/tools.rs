//! Narrows the catalogue by the flags, and the `tools` command that shows it.

use drover_engine::{Style, Toolbox};
use drover_model::{Model, Profile};
use drover_protocol::ToolSpec;
use serde_json::json;

use crate::args::{ToolFlags, ToolsCommand};
use crate::exit::{Exit, Failure};
use crate::{models, terminal};

/// The tools that the flags leave, and those of them that the flags want declared.
pub(crate) fn choose(flags: &ToolFlags) -> Result<(Toolbox, Vec<String>), Failure> {
    let all = Toolbox::new(drover_tools::builtin());
    let names = |lists: &[String]| -> Result<Vec<String>, Failure> {
        let known = |name: &str| {
            let unknown = || {
                Failure::usage(format!(
                    "there is no tool named {name}. The tools are: {}",
                    all.names().join(", ")
                ))
            };
            all.find(name).map(|tool| tool.name().to_owned()).ok_or_else(unknown)
        };
        lists
            .iter()
            .flat_map(|list| list.split([',', ' ']))
            .filter(|name| !name.is_empty())
            .map(known)
            .collect()
    };
    let removed = names(&flags.disabled_tools)?;
    let wanted = [names(&flags.restrict_tools)?, names(&flags.additional_tools)?].concat();
    let among = |names: &[String], name: &str| names.iter().any(|listed| listed == name);
    // Without ExitSpecMode, spec mode could never end.
    let allowed =
        |name: &str| flags.restrict_tools.is_empty() || among(&wanted, name) || name == "ExitSpecMode";
    Ok((all.keeping(|name| allowed(name) && !among(&removed, name)), wanted))
}

pub(crate) fn run(command: ToolsCommand) -> Result<Exit, Failure> {
    let (ToolsCommand::List(query) | ToolsCommand::Schemas(query)) = &command;
    // Nothing is contacted, so any key will do.
    let keys = |name: &str| name.ends_with("_API_KEY").then(|| "unused".to_owned());
    let model = Model::resolve(query.model.as_deref().unwrap_or("anthropic/claude-sonnet-5-6"), &keys)
        .map_err(Failure::usage)?;
    let profile = query.profile.as_deref().map_or(Ok(model.profile()), models::profile)?;
    let listing = Listing::new(&query.tools, profile, drover_engine::style(&model, profile))?;
    match command {
        ToolsCommand::List(query) => listing.print(query.json),
        ToolsCommand::Schemas(_) => {
            terminal::print_lines(listing.0.iter().map(|(spec, _)| drover_tools::describe(spec)))
        }
    }
}

/// Each tool, and how the model learns of it.
pub(crate) struct Listing(Vec<(ToolSpec, &'static str)>);

impl Listing {
    pub(crate) fn new(flags: &ToolFlags, profile: &Profile, style: Style) -> Result<Self, Failure> {
        let (toolbox, more) = choose(flags)?;
        let (declared, deferred) = toolbox.declarations(&[profile.tools.as_slice(), &more].concat(), style);
        let among = |specs: &[ToolSpec], name: &str| specs.iter().any(|spec| spec.name == name);
        let row = |tool: &dyn drover_engine::Tool| match tool.name() {
            name if among(&declared, name) => (tool.spec(style), "declared"),
            name if among(&deferred, name) => (tool.spec(style), "deferred"),
            _ => (tool.spec(style), "undeclared"),
        };
        Ok(Self(toolbox.iter().map(row).collect()))
    }

    pub(crate) fn print(&self, json: bool) -> Result<Exit, Failure> {
        terminal::print_lines(self.0.iter().map(|(ToolSpec { name, description, .. }, status)| match json {
            true => json!({"name": name, "status": status, "description": description}).to_string(),
            false => format!(
                "{name:<13} {status:<11} {}",
                terminal::one_line(description.split(". ").next().unwrap_or_default())
            ),
        }))
    }
}
