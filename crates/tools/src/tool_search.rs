//! `ToolSearch`: finds tools in the catalogue, and gives them to the model.

use drover_engine::{Action, Company, DISPATCHER, Grant, Input, Output, Prepared, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Effect, Fact, ToolInput, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Names};
use crate::declaration::{description, spec, string};

const QUERY: Names = &["query", "name", "q"];
const MOST_FOUND: usize = 5;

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
        Box::pin(async move { search(&self.0, &grant) })
    }
}

fn search(query: &str, grant: &Grant) -> Output {
    let deferred = grant.deferred_tools();
    let found = rank(query, &deferred);
    let names =
        |tools: &[ToolSpec]| tools.iter().map(|tool| tool.name.as_str()).collect::<Vec<_>>().join(", ");
    if found.is_empty() {
        return Output::text(format!("No further tool matches. They are: {}.", names(&deferred)));
    }
    let described: Vec<_> = found.iter().map(describe).collect();
    if grant.in_script() {
        return Output::value(json!({"tools": described}));
    }
    if !grant.style().late_tools {
        let lines: Vec<_> = described.iter().map(Value::to_string).collect();
        return Output::text(format!("{}\nCall these through {DISPATCHER}.", lines.join("\n")));
    }
    let text = format!("You can now call: {}.", names(&found));
    // A wire may refuse a tool that it is given twice.
    let tools = found.into_iter().filter(|tool| !grant.has_revealed(&tool.name)).collect();
    Output::text(text).with_facts(vec![Fact::Revealed { tools }])
}

/// The tools that the query names, or else those whose names and descriptions have most of its words.
fn rank(query: &str, tools: &[ToolSpec]) -> Vec<ToolSpec> {
    let words: Vec<_> =
        query.split(|c: char| !(c.is_alphanumeric() || c == '_')).filter(|word| !word.is_empty()).collect();
    let named: Vec<_> =
        tools.iter().filter(|tool| words.contains(&tool.name.to_lowercase().as_str())).cloned().collect();
    if !named.is_empty() {
        return named;
    }
    let score = |tool: &ToolSpec| {
        let (name, description) = (tool.name.to_lowercase(), tool.description.to_lowercase());
        let weight =
            |word: &&str| 3 * usize::from(name.contains(word)) + usize::from(description.contains(word));
        words.iter().filter(|word| word.len() > 2).map(weight).sum::<usize>()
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
