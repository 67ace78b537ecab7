//! Subagents that users define: frontmatter, then the prompt.

use drover_protocol::Effort;
use serde_json::Value;

use crate::dialect::native_tools;
use crate::documents::{effort, gist, model, one_line, slug};
use crate::extensions::Origin;
use crate::frontmatter::{Fault, Frontmatter};

/// Fields of other tools that change what an agent does, and that drover does not follow.
const IGNORED: [&str; 3] = ["hooks", "memory", "initialPrompt"];

/// A subagent's definition, in drover's terms.
#[derive(Debug, Clone)]
pub struct AgentFile {
    pub name: String,
    pub description: String,
    pub origin: Origin,
    pub prompt: String,
    /// As it was written, perhaps for another tool.
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// Names in which `*` stands for any text.
    pub tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    /// When given, the only servers whose tools it has.
    pub mcp_servers: Option<Vec<String>>,
    pub output_schema: Option<Value>,
    /// Its prompt stands in place of drover's.
    pub replaces_prompt: bool,
    pub has_rules: bool,
    pub has_skills: bool,
    /// Skills whose bodies it starts with.
    pub skills: Vec<String>,
    pub read_only: bool,
    pub worktree: bool,
    pub max_turns: Option<u32>,
}

impl AgentFile {
    /// # Errors
    /// Why a file with this text would not load whole.
    pub fn check(text: &str) -> Result<(), String> {
        let (dialect, source, mut faults) = (crate::Dialect::Drover, crate::Source::Project, Vec::new());
        let origin = Origin { path: Default::default(), dialect, source, plugin: None, shadowed_by: None };
        let parsed = Self::parse("", text, origin, &mut faults);
        parsed.err().or(faults.pop()).map_or(Ok(()), |fault| Err(fault.reason))
    }

    /// `name` comes from its path. What is left out goes to `notes`.
    pub(crate) fn parse(
        name: &str,
        text: &str,
        origin: Origin,
        notes: &mut Vec<Fault>,
    ) -> Result<Self, Fault> {
        let front = Frontmatter::parse(text)?;
        if front.body.is_empty() {
            return Err(Fault { line: 1, reason: "it has no prompt below the frontmatter".into() });
        }
        for key in IGNORED {
            notes.extend(front.field(&[key])?.map(|field| field.fault("is not supported, and is left out")));
        }
        let mut tools = |keys: &[&str]| -> Result<Option<Vec<String>>, Fault> {
            let Some(field) = front.field(keys)? else { return Ok(None) };
            let (known, unknown): (Vec<_>, Vec<_>) =
                field.list().into_iter().partition(|name| !native_tools(name).is_empty());
            if !unknown.is_empty() {
                notes
                    .push(field.fault(&format!("names what drover has no tool for: {}", unknown.join(", "))));
            }
            if let Some(name) = known.iter().find(|name| name.contains('(')) {
                notes.push(field.fault(&format!(
                    "has {name}, which counts as the whole tool. Limit its use with a rule"
                )));
            }
            Ok(Some(known.iter().flat_map(|name| native_tools(name)).collect()))
        };
        let (allowed, disallowed) = (tools(&["tools"])?, tools(&["disallowedTools", "disabled_tools"])?);
        let is = |key, word: &str| Ok(front.word(&[key])?.is_some_and(|own| own.eq_ignore_ascii_case(word)));
        let count = |field: &crate::frontmatter::Field| {
            field
                .word()
                .parse()
                .ok()
                .filter(|count| *count > 0)
                .ok_or_else(|| field.fault("must be a number above 0"))
        };
        Ok(Self {
            name: origin.qualified(&slug(&front.word(&["name"])?.unwrap_or_else(|| name.into()))),
            description: one_line(&front.text(&["description"])?.unwrap_or_else(|| gist(front.body))),
            prompt: front.body.into(),
            model: model(&front)?,
            effort: effort(&front)?,
            tools: allowed.unwrap_or_else(|| vec!["*".into()]),
            disallowed_tools: disallowed.unwrap_or_default(),
            mcp_servers: servers(&front, notes)?,
            output_schema: schema(&front)?,
            replaces_prompt: front.flag(&["replaceSystemPrompt"])?.unwrap_or(false),
            has_rules: front.flag(&["includeRules"])?.unwrap_or(true),
            has_skills: front.flag(&["includeSkills"])?.unwrap_or(true),
            skills: front.list(&["skills"])?.unwrap_or_default(),
            read_only: is("permissionMode", "plan")?,
            worktree: is("isolation", "worktree")?,
            max_turns: front.field(&["maxTurns"])?.map(count).transpose()?,
            origin,
        })
    }
}

fn servers(front: &Frontmatter, notes: &mut Vec<Fault>) -> Result<Option<Vec<String>>, Fault> {
    let Some(field) = front.field(&["mcpServers"])? else { return Ok(None) };
    let items = match field.value() {
        Ok(Value::Array(items)) => items,
        Ok(inline @ Value::Object(_)) => vec![inline],
        _ => return Ok(Some(field.list())),
    };
    if !items.iter().all(Value::is_string) {
        notes
            .push(field.fault(
                "defines a server, which is left out. Add it with `drover mcp add`, and name it here",
            ));
    }
    let names = items.iter().flat_map(|item| match item {
        Value::Object(inline) => inline.keys().cloned().collect(),
        name => Vec::from_iter(name.as_str().map(str::to_owned)),
    });
    Ok(Some(names.collect()))
}

fn schema(front: &Frontmatter) -> Result<Option<Value>, Fault> {
    let Some(field) = front.field(&["outputSchema"])? else { return Ok(None) };
    let schema = match field.value()? {
        Value::String(text) => crate::parse_json(&text).unwrap_or_default(),
        value => value,
    };
    if schema.is_object() {
        Ok(Some(schema))
    } else {
        Err(field.fault("must be a JSON Schema, in YAML or JSON"))
    }
}
