//! Narrows the catalogue by the flags, and the `tools` command that shows it.

use drover_config::mcp::names;
use drover_engine::{Saving, Style, Toolbox};
use drover_model::{Model, Profile};
use drover_protocol::ToolSpec;
use serde_json::json;

use crate::args::{AuthorityFlags, ToolFlags, ToolsCommand};
use crate::exit::{Exit, Failure};
use crate::place::Place;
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
            let served = Some(names::meant_by(name)).filter(|served| !served.is_empty());
            all.find(name).map(|tool| vec![tool.name().to_owned()]).or(served).ok_or_else(unknown)
        };
        lists
            .iter()
            .flat_map(|list| list.split([',', ' ']))
            .filter(|name| !name.is_empty())
            .map(known)
            .collect::<Result<Vec<_>, _>>()
            .map(|names| names.concat())
    };
    let removed = names(&flags.disabled_tools)?;
    let wanted = [names(&flags.restrict_tools)?, names(&flags.additional_tools)?].concat();
    // Without ExitSpecMode, spec mode could never end, and without ToolSearch no server's tool is found.
    let search = wanted.iter().any(|name| name.starts_with(names::PREFIX)).then(|| "ToolSearch".into());
    let only = (!flags.restrict_tools.is_empty())
        .then(|| [&wanted[..], &["ExitSpecMode".into()], search.as_slice()].concat());
    let keep = move |name: &str| {
        only.as_ref().is_none_or(|only| only.iter().any(|pattern| names::grants(pattern, name)))
            && !removed.iter().any(|pattern| drover_policy::wildcard(pattern, name))
    };
    Ok((all.keeping(keep), wanted))
}

pub(crate) async fn run(command: ToolsCommand) -> Result<Exit, Failure> {
    let (ToolsCommand::List(query) | ToolsCommand::Schemas(query)) = &command;
    // Nothing is contacted, so any key will do.
    let keys = |name: &str| name.ends_with("_API_KEY").then(|| "unused".to_owned());
    let place = Place::chosen(&AuthorityFlags::default(), Saving::Off)?;
    let name = query.model.as_deref().unwrap_or("anthropic/claude-sonnet-5-6");
    let model = Model::resolve(name, &keys).or_else(|_| place.options.unchecked_model(name));
    let model = model.map_err(Failure::usage)?;
    let profile = query.profile.as_deref().map_or(Ok(model.profile()), models::profile)?;
    let listing = Listing::new(&query.tools, profile, drover_engine::style(&model, profile), &place).await?;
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
    /// Starts the MCP servers, to learn their tools.
    pub(crate) async fn new(
        flags: &ToolFlags,
        profile: &Profile,
        style: Style,
        place: &Place,
    ) -> Result<Self, Failure> {
        let (toolbox, more) = choose(flags)?;
        let gate = crate::mcp::gate(place, toolbox.clone());
        let stock = gate.stock(|_| true).await;
        gate.stop_servers().await;
        stock
            .iter()
            .filter_map(|server| server.absence.as_ref())
            .for_each(|absence| terminal::note(&format!("warning: {absence}")));
        let search = (!stock.is_empty()).then(|| "ToolSearch".into());
        let (declared, deferred) = toolbox.declarations(
            &[profile.tools.as_slice(), &more, search.as_slice()].concat(),
            style,
            !stock.is_empty(),
        );
        let among = |specs: &[ToolSpec], name: &str| specs.iter().any(|spec| spec.name == name);
        let row = |tool: &dyn drover_engine::Tool| match tool.name() {
            name if among(&declared, name) => (tool.spec(style), "declared"),
            name if among(&deferred, name) => (tool.spec(style), "deferred"),
            _ => (tool.spec(style), "undeclared"),
        };
        let served = stock.into_iter().flat_map(|server| server.tools).map(|tool| (tool.spec, "deferred"));
        Ok(Self(toolbox.iter().map(row).chain(served).collect()))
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
