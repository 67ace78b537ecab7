//! `ToolSearch`: finds tools in the catalogue, and gives them to the model.

use drover_config::mcp::names;
use drover_engine::{Action, Company, DISPATCHER, Grant, Input, Output, Prepared, Stock, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, Fact, ToolInput, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Names};
use crate::declaration::{description, spec, string};

const QUERY: Names = &["query", "name", "q"];
const MOST_FOUND: usize = 5;
/// A list of all of a server's tools has their descriptions as far as this allows.
const OUTLINE_BYTES: usize = 8000;

pub(crate) struct ToolSearch;

impl Tool for ToolSearch {
    fn name(&self) -> &'static str {
        "ToolSearch"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["tool_search"]
    }

    fn spec(&self, style: Style) -> ToolSpec {
        spec(
            self.name(),
            description(include_str!("descriptions/tool_search.md"), style),
            json!({"query": string()}),
            json!({}),
        )
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let query = Arguments::new("ToolSearch", QUERY, input).required_text(QUERY)?.to_lowercase();
        Ok(Box::new(Search(query)))
    }
}

struct Search(String);

impl Action for Search {
    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    /// Each search must see what the one before it revealed.
    fn company(&self) -> Option<Company> {
        Some(Company::Alone)
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move { search(&self.0, &grant).await })
    }
}

async fn search(query: &str, grant: &Grant) -> Output {
    let words: Vec<_> = query
        .split(|c: char| !(c.is_alphanumeric() || "_-".contains(c)))
        .filter(|word| !word.is_empty())
        .collect();
    let means = |word: &str, label: &str| {
        let server = names::split(word).map_or(word.trim_start_matches(names::PREFIX), |(server, _)| server);
        server.eq_ignore_ascii_case(label)
    };
    let mut tools = grant.deferred_tools();
    // A tool of drover's own that is asked for by name does not wait for any server.
    let is_own = words.iter().all(|word| tools.iter().any(|tool| tool.name.eq_ignore_ascii_case(word)))
        && !words.is_empty();
    let stock = if is_own {
        Vec::new()
    } else {
        grant.stock(|label| words.iter().any(|word| means(word, label))).await
    };
    let served = || stock.iter().flat_map(|server| &server.tools);
    tools.extend(served().map(|tool| tool.spec.clone()));

    let is_whole = |server: &&Stock| matches!(words[..], [word] if means(word, &server.label) && names::split(word).is_none_or(|(_, tool)| tool.is_empty()));
    let whole = stock.iter().find(is_whole);
    let found = whole.map_or_else(
        || rank(&words, &tools),
        |server| server.tools.iter().map(|tool| tool.spec.clone()).collect(),
    );
    if grant.in_script() {
        // A program can use a server's schemas as they are.
        let exact = |spec: &ToolSpec| match served().find(|tool| tool.spec.name == spec.name) {
            Some(tool) => {
                json!({"name": spec.name, "description": spec.description, "input_schema": tool.input_schema, "output_schema": tool.output_schema})
            }
            None => describe(spec),
        };
        return Output::value(json!({"tools": found.iter().map(exact).collect::<Vec<_>>()}));
    }
    let mut notes: Vec<_> = stock.iter().filter_map(|server| server.absence.clone()).collect();
    for server in stock.iter().filter(|server| !server.instructions.is_empty()) {
        let has_hit = server.tools.iter().any(|tool| found.contains(&tool.spec));
        if has_hit && (grant.introduces(&server.label) || whole.is_some()) {
            notes.push(format!("The server {} says: {}", server.label, server.instructions));
        }
    }
    let mut output = match found.len() {
        0 => {
            let servers = stock
                .iter()
                .filter(|server| !server.tools.is_empty())
                .map(|server| format!("those of {}", server.label));
            let all: Vec<_> =
                grant.deferred_tools().into_iter().map(|tool| tool.name).chain(servers).collect();
            Output::text(format!("No further tool matches. They are: {}.", all.join(", ")))
        }
        count if count > MOST_FOUND && whole.is_some() => outline(&found),
        _ => hand_over(found, grant),
    };
    output.text = [vec![output.text], notes].concat().join("\n");
    output
}

fn outline(tools: &[ToolSpec]) -> Output {
    let room = OUTLINE_BYTES / tools.len();
    let line = |ToolSpec { name, description, .. }: &ToolSpec| {
        let gist = description.lines().next().and_then(|line| line.split(". ").next()).unwrap_or_default();
        if gist.len() + name.len() > room { format!("{name}\n") } else { format!("{name}: {gist}\n") }
    };
    Output::text(
        tools.iter().map(line).collect::<String>() + "Search for those that you need, by name, to load them.",
    )
}

fn hand_over(found: Vec<ToolSpec>, grant: &Grant) -> Output {
    let style = grant.style();
    if !style.late_tools
        || !style.unforeseen_tools && found.iter().any(|tool| names::split(&tool.name).is_some())
    {
        let lines: Vec<_> = found.iter().map(|tool| describe(tool).to_string()).collect();
        return Output::text(format!("{}\nCall these through {DISPATCHER}.", lines.join("\n")));
    }
    let names: Vec<_> = found.iter().map(|tool| tool.name.as_str()).collect();
    let text = format!("You can now call: {}.", names.join(", "));
    // A wire may refuse a tool that it is given twice.
    let tools = found.into_iter().filter(|tool| !grant.has_revealed(&tool.name)).collect();
    Output::text(text).with_facts(vec![Fact::Revealed { tools }])
}

/// The tools that the query names, or else those whose names and descriptions have most of its words.
fn rank(words: &[&str], tools: &[ToolSpec]) -> Vec<ToolSpec> {
    let is_named = |tool: &&ToolSpec| {
        let name = tool.name.to_lowercase();
        // A server's tool goes by its own name too, unless that is a plain word among others.
        let own = names::split(&name)
            .map(|(_, own)| own)
            .filter(|own| own.contains(['_', '-']) || words.len() == 1);
        words.iter().any(|word| *word == name || Some(*word) == own)
    };
    let named: Vec<_> = tools.iter().filter(is_named).cloned().collect();
    if !named.is_empty() {
        return named;
    }
    let parts: Vec<_> = words
        .iter()
        .flat_map(|word| word.split(['_', '-']))
        .filter(|part| part.len() > 2 && *part != "mcp")
        .collect();
    let score = |tool: &ToolSpec| {
        let (name, description) = (tool.name.to_lowercase(), tool.description.to_lowercase());
        let weight =
            |part: &&str| 3 * usize::from(name.contains(part)) + usize::from(description.contains(part));
        parts.iter().map(weight).sum::<usize>()
    };
    let mut scored: Vec<_> = tools.iter().map(|tool| (score(tool), tool)).collect();
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    let best = scored.first().map_or(0, |(score, _)| *score);
    let close = scored.into_iter().take(MOST_FOUND).filter(|(score, _)| *score > 0 && score * 2 >= best);
    close.map(|(_, tool)| tool.clone()).collect()
}

/// A tool as JSON, for a model or a program to read.
pub fn describe(tool: &ToolSpec) -> Value {
    let schema = match &tool.input {
        ToolInput::Json { schema } => schema.clone(),
        ToolInput::Text { .. } => json!({"type": "string"}),
    };
    json!({"name": tool.name, "description": tool.description, "input_schema": schema})
}
