//! `Skill`: loads one of the user's skills, or searches them.

use drover_engine::{Action, Company, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, Fact, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::json;

use crate::arguments::{Arguments, Names};
use crate::declaration::{spec, string};

const NAME: Names = &["skill", "name", "command"];
const ARGUMENTS: Names = &["args", "arguments"];

pub(crate) struct Skill;

impl Tool for Skill {
    fn name(&self) -> &'static str {
        "Skill"
    }

    fn spellings(&self) -> &'static [Names] {
        &[NAME, ARGUMENTS]
    }

    fn spec(&self, _style: Style) -> ToolSpec {
        let optional = json!({"skill": string(), "args": string(), "query": string()});
        spec(
            self.name(),
            "Load a skill by name, or search all skills with query.".into(),
            json!({}),
            optional,
        )
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = Arguments::new("Skill", NAME, input);
        Ok(Box::new(match (arguments.text(NAME)?, arguments.text(&["query"])?) {
            (Some(name), _) => {
                Request::Load { name, arguments: arguments.text(ARGUMENTS)?.unwrap_or_default() }
            }
            (None, Some(query)) => Request::Search(query),
            (None, None) => return Err(arguments.missing(NAME)),
        }))
    }
}

enum Request {
    Load { name: String, arguments: String },
    Search(String),
}

impl Action for Request {
    /// Each command in a skill passes the gate by itself.
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn company(&self) -> Option<Company> {
        Some(Company::Alone)
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            match *self {
                Self::Load { name, arguments } => {
                    let facts =
                        vec![Fact::LoadedSkill { name: name.trim().trim_start_matches('/').to_lowercase() }];
                    let loaded = grant.load_skill(&name, &arguments).await;
                    loaded.map_or_else(Output::error, |body| Output::text(body).with_facts(facts))
                }
                Self::Search(query) => match grant.find_skills(&query).trim_end() {
                    "" => Output::text("No skill matches."),
                    found => Output::text(found),
                },
            }
        })
    }
}
