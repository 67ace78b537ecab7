//! Skills, slash commands and rules. They are one kind of document, and differ in what brings each into play.

mod expansion;

use std::path::{Path, PathBuf};

use drover_policy::PathPattern;
use drover_protocol::Effort;

pub use self::expansion::{Expansion, Invocation, Piece};
use crate::dialect::Dialect;
use crate::extensions::Origin;
use crate::frontmatter::{Fault, Frontmatter};

/// How much of a body stands in for a missing description.
const GIST_BYTES: usize = 200;

/// Where a document was found, which decides its defaults.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Skill,
    Command,
    Rule,
}

/// What is known of a document before it is used. Its body is read afresh each time.
#[derive(Debug, Clone)]
pub struct Document {
    pub kind: Kind,
    pub name: String,
    pub description: String,
    pub origin: Origin,
    pub argument_hint: Option<String>,
    /// It is `/name`.
    pub user_invocable: bool,
    /// The model may load it.
    pub model_invocable: bool,
    /// It is in every request.
    pub always: bool,
    /// It enters the context when a file that matches is first touched.
    pub paths: Vec<PathPattern>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// Rules in Claude Code's syntax, for the turn that it starts.
    pub allowed_tools: Vec<String>,
    /// The names of its positional arguments.
    pub(crate) parameters: Vec<String>,
    /// It is a program, whose output is the prompt.
    pub(crate) is_program: bool,
    /// The size of its body.
    pub bytes: usize,
}

impl Document {
    /// `name` comes from its path, and `root` is the workspace's.
    pub(crate) fn parse(
        kind: Kind,
        name: &str,
        text: &str,
        origin: Origin,
        root: &Path,
    ) -> Result<Self, Fault> {
        let front = Frontmatter::parse(text)?;
        let is_program = kind == Kind::Command && text.starts_with("#!");
        if front.body.is_empty() && kind != Kind::Rule && front.text(&["description"])?.is_none() {
            return Err(Fault { line: 1, reason: "it is empty".into() });
        }
        // A skill in a folder of Claude Code's is called by that folder, and its `name` is only a label.
        let is_self_named =
            kind == Kind::Skill && (origin.dialect != Dialect::Claude || origin.plugin.is_some());
        let name = front.word(&["name"])?.filter(|_| is_self_named).unwrap_or_else(|| name.into());
        let described = front.text(&["description"])?;
        let occasion = front.text(&["when_to_use"])?.map(|when| format!(" {when}")).unwrap_or_default();
        let paths = patterns(&front, root)?;
        let (always, requested) = match kind {
            Kind::Rule => activation(&front, described.is_some(), !paths.is_empty())?,
            _ => (false, !is_program),
        };
        let barred = front.flag(&["disable-model-invocation", "hide-from-slash-command-tool"])?;
        Ok(Self {
            kind,
            name: origin.qualified(&slug(&name)),
            description: one_line(&(described.unwrap_or_else(|| gist(front.body)) + &occasion)),
            argument_hint: front.text(&["argument-hint"])?,
            user_invocable: front.flag(&["user-invocable"])?.unwrap_or(!always),
            model_invocable: requested && barred != Some(true),
            always,
            paths: if kind == Kind::Rule && !always { paths } else { Vec::new() },
            model: model(&front)?,
            effort: effort(&front)?,
            allowed_tools: front.list(&["allowed-tools"])?.unwrap_or_default(),
            parameters: front.list(&["arguments"])?.unwrap_or_default(),
            is_program,
            bytes: front.body.len(),
            origin,
        })
    }

    /// Whether the model is told of it. Commands are for people, and would only cost tokens there.
    pub fn is_listed(&self) -> bool {
        self.model_invocable && self.kind != Kind::Command
    }

    /// The folder that holds its other files.
    pub fn folder(&self) -> PathBuf {
        self.origin.path.parent().unwrap_or(Path::new("/")).into()
    }

    /// # Errors
    /// The file has gone or been spoiled since it was found.
    pub fn body(&self) -> Result<String, String> {
        let read = |()| crate::read_text(&self.origin.path).map_err(|error| error.to_string());
        let text = crate::text::check_definition(&self.origin.path).and_then(read);
        let body = |text: String| {
            Frontmatter::parse(&text).map(|front| front.body.into()).map_err(|fault| fault.reason)
        };
        text.and_then(body).map_err(|reason| format!("cannot read {}: {reason}", self.origin.path.display()))
    }
}

/// Whether a rule is always on, and whether the model may ask for it.
fn activation(front: &Frontmatter, described: bool, scoped: bool) -> Result<(bool, bool), Fault> {
    let Some(field) = front.field(&["type"])? else {
        return Ok(match front.flag(&["alwaysApply"])? {
            Some(true) => (true, false),
            Some(false) => (false, described && !scoped),
            None => (!scoped, false),
        });
    };
    match field.word().to_ascii_lowercase().replace(['-', ' '], "_").as_str() {
        "always_apply" | "always" => Ok((true, false)),
        "agent_requested" | "auto" => Ok((false, true)),
        "manual" => Ok((false, false)),
        other => {
            Err(field.fault(&format!("is {other}, but must be always_apply, agent_requested or manual")))
        }
    }
}

fn patterns(front: &Frontmatter, root: &Path) -> Result<Vec<PathPattern>, Fault> {
    let Some(field) = front.field(&["paths", "globs"])? else { return Ok(Vec::new()) };
    let pattern = |glob: String| {
        let anywhere = if glob.trim_end_matches('/').contains('/') { "" } else { "**/" };
        let glob = glob.trim_start_matches("./").trim_start_matches('/');
        PathPattern::new(&format!("{}/{anywhere}{glob}", PathPattern::escape(root)))
            .map_err(|reason| field.fault(&format!("has the invalid pattern {glob}: {reason}")))
    };
    field.list().into_iter().map(pattern).collect()
}

pub(crate) fn model(front: &Frontmatter) -> Result<Option<String>, Fault> {
    Ok(front.word(&["model"])?.filter(|name| !name.eq_ignore_ascii_case("inherit")))
}

pub(crate) fn effort(front: &Frontmatter) -> Result<Option<Effort>, Fault> {
    let Some(field) = front.field(&["reasoningEffort", "effort", "thinking"])? else { return Ok(None) };
    match field.word().to_ascii_lowercase().as_str() {
        "inherit" | "dynamic" | "true" => Ok(None),
        "false" => Ok(Some(Effort::Off)),
        word => serde_json::from_value(word.into()).map_err(|_| {
            field.fault(&format!("is {word}, but must be off, minimal, low, medium, high, xhigh or max"))
        }),
    }
}

/// A name that can be typed after a slash, and used for a file.
pub fn slug(name: &str) -> String {
    let words: Vec<_> = name.split_whitespace().collect();
    let kept =
        words.join("-").to_lowercase().replace(|c: char| !(c.is_alphanumeric() || "-_:.".contains(c)), "");
    kept[..kept.floor_char_boundary(100)].into()
}

/// The first paragraph that is not a heading, or else the heading.
pub(crate) fn gist(body: &str) -> String {
    let body = if body.starts_with("#!") { body.split_once('\n').unwrap_or_default().1 } else { body };
    let lines = body.lines().map(str::trim).skip_while(|line| line.is_empty() || line.starts_with('#'));
    let paragraph: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let heading = || body.trim_start_matches(['#', ' ', '\n']).lines().next().unwrap_or_default().to_owned();
    let text = if paragraph.is_empty() { heading() } else { paragraph.join(" ") };
    text[..text.floor_char_boundary(GIST_BYTES)].into()
}

/// Descriptions that were written on one line often spell their line breaks out.
pub(crate) fn one_line(text: &str) -> String {
    text.replace("\\n", " ").split_whitespace().collect::<Vec<_>>().join(" ")
}
