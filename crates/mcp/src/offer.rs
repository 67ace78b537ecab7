//! What a server offers, with a name, a schema and a risk for each tool.

use std::collections::HashMap;

use drover_config::mcp::{self, names};
use drover_protocol::{Autonomy, ToolInput, ToolSpec};
use serde_json::{Map, Value, json};

use crate::{clipped, schema};

const LONGEST_DESCRIPTION: usize = 4000;

#[derive(Debug, Default)]
pub struct Offer {
    pub tools: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    /// What the server says of how to use it.
    pub instructions: String,
    /// Why each tool that could not be adapted is missing, as a clause that names it.
    pub dropped: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Tool {
    pub spec: ToolSpec,
    pub deed: Deed,
    pub risk: Autonomy,
    /// The schemas of its arguments and of its structured result, as the server wrote them.
    pub input_schema: Value,
    pub output_schema: Option<Value>,
}

/// What a tool asks of its server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Deed {
    /// Calls the tool that the server knows by this name.
    Call(String),
    ListResources,
    ReadResource,
}

#[derive(Debug, Clone)]
pub struct Prompt {
    /// The server's own name for it.
    pub name: String,
    pub description: String,
    /// Each argument's name, and whether it is required.
    pub arguments: Vec<(String, bool)>,
}

impl Offer {
    pub(crate) fn new(
        server: &mcp::Server,
        tools: &[Value],
        prompts: &[Value],
        has_resources: bool,
        instructions: &str,
    ) -> Self {
        let mut listed = Vec::new();
        for tool in tools {
            listed.extend(tool["name"].as_str().map(|name| (Deed::Call(name.into()), tool.clone())));
        }
        if has_resources {
            listed.extend(resource_tools());
        }
        let usual = |deed: &Deed| names::tool(&server.label, deed.name());
        let mut namesakes: HashMap<String, Vec<&Deed>> = HashMap::new();
        for (deed, _) in &listed {
            namesakes.entry(usual(deed)).or_default().push(deed);
        }
        let mut offer = Self {
            prompts: prompts.iter().filter_map(Prompt::of).collect(),
            instructions: clipped(instructions, LONGEST_DESCRIPTION),
            ..Self::default()
        };
        for (deed, tool) in listed.iter().filter(|(deed, _)| server.offers(deed.name())) {
            // Of those that come to one name, it stays with the one that needed no change, whatever their order.
            let name = match (usual(deed), deed) {
                (name, _) if namesakes[&name].len() == 1 => name,
                (name, Deed::Call(own)) if name == names::prefix(&server.label) + own => name,
                _ => names::distinct(&server.label, deed.name()),
            };
            match Tool::of(name, deed, tool) {
                Ok(tool) => offer.tools.push(tool),
                Err(reason) => offer
                    .dropped
                    .push(format!("its tool {} is left out: {reason}", clipped(deed.name(), 200))),
            }
        }
        offer
    }

    /// Letter case counts only where two names differ in nothing else.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        let exact = self.tools.iter().find(|tool| tool.spec.name == name);
        exact.or_else(|| self.tools.iter().find(|tool| tool.spec.name.eq_ignore_ascii_case(name)))
    }
}

impl Tool {
    fn of(name: String, deed: &Deed, tool: &Value) -> Result<Self, String> {
        let hints = &tool["annotations"];
        let description =
            [&tool["description"], &tool["title"], &hints["title"]].into_iter().find_map(Value::as_str);
        let description = clipped(
            description.filter(|text| !text.trim().is_empty()).unwrap_or(deed.name()),
            LONGEST_DESCRIPTION,
        );
        let risk = match () {
            () if hints["readOnlyHint"] == true && hints["openWorldHint"] == true => Autonomy::Low,
            () if hints["readOnlyHint"] == true => Autonomy::Off,
            () if hints["destructiveHint"] == false => Autonomy::Medium,
            () => Autonomy::High,
        };
        let input = ToolInput::Json { schema: schema::adapt(&tool["inputSchema"])? };
        Ok(Self {
            spec: ToolSpec { name, description, input },
            deed: deed.clone(),
            risk,
            input_schema: tool["inputSchema"].clone(),
            output_schema: tool.get("outputSchema").cloned(),
        })
    }
}

impl Deed {
    /// The name by which the server's settings and the user know it.
    pub fn name(&self) -> &str {
        match self {
            Self::Call(name) => name,
            Self::ListResources => "list_resources",
            Self::ReadResource => "read_resource",
        }
    }
}

/// Resources are reached through two tools of the server's, so that rules and hooks for the server cover them.
fn resource_tools() -> [(Deed, Value); 2] {
    let tool = |description: &str, schema: Value| json!({"description": description, "inputSchema": schema, "annotations": {"readOnlyHint": true}});
    let by_uri = json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]});
    [
        (
            Deed::ListResources,
            tool("List this server's resources and URI templates.", json!({"type": "object"})),
        ),
        (Deed::ReadResource, tool("Read one of this server's resources.", by_uri)),
    ]
}

impl Prompt {
    fn of(prompt: &Value) -> Option<Self> {
        let argument =
            |argument: &Value| Some((argument["name"].as_str()?.to_owned(), argument["required"] == true));
        Some(Self {
            name: prompt["name"].as_str()?.into(),
            description: clipped(prompt["description"].as_str().unwrap_or_default(), LONGEST_DESCRIPTION),
            arguments: prompt["arguments"].as_array().into_iter().flatten().filter_map(argument).collect(),
        })
    }

    /// What the user types after the slash and the server's name.
    pub fn command(&self) -> String {
        self.name.split_whitespace().collect::<Vec<_>>().join("_")
    }

    /// Its arguments as a usage line has them.
    pub fn usage(&self) -> String {
        let shown = |(name, is_required): &(String, bool)| {
            if *is_required { format!("<{name}>") } else { format!("[{name}]") }
        };
        self.arguments.iter().map(shown).collect::<Vec<_>>().join(" ")
    }

    /// Gives the words of `line` to the arguments: `name=value` by name, the others in order, and the rest to the last.
    ///
    /// # Errors
    /// The name of a required argument that is missing.
    pub fn bind(&self, line: &str) -> Result<Map<String, Value>, String> {
        let words = shlex::split(&line.replace('#', "\0"))
            .map(|words| words.iter().map(|word| word.replace('\0', "#")).collect());
        let words: Vec<String> =
            words.unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect());
        let (mut bound, mut unnamed) = (Map::new(), Vec::new());
        for word in &words {
            match word.split_once('=').filter(|(name, _)| self.arguments.iter().any(|(own, _)| own == name)) {
                Some((name, value)) => drop(bound.insert(name.into(), value.into())),
                None => unnamed.push(word.as_str()),
            }
        }
        let open: Vec<_> = self.arguments.iter().filter(|(name, _)| !bound.contains_key(name)).collect();
        for (index, (name, is_required)) in open.iter().enumerate() {
            let value = match unnamed.get(index..).unwrap_or_default() {
                [] if *is_required => return Err(name.clone()),
                [] => continue,
                [_, _, ..] if self.arguments.len() == 1 => line.to_owned(),
                rest if index + 1 == open.len() => rest.join(" "),
                [word, ..] => (*word).to_owned(),
            };
            bound.insert(name.clone(), value.into());
        }
        Ok(bound)
    }
}
