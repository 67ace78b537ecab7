//! What a tool must provide to be called through the gate.

use drover_host::Workspace;
use drover_host::image::Picture;
use drover_host::process::Leftover;
use drover_protocol::{Effect, Fact, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::Grant;

/// Something that a model or a script can call.
pub trait Tool: Send + Sync {
    fn name(&self) -> &str;

    /// Names that other agents give this tool. All names match without regard to letter case.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }

    /// The parameters that have several names, each with drover's first. Bare text stands for the first of them.
    fn spellings(&self) -> &'static [&'static [&'static str]] {
        &[]
    }

    /// It is seldom needed, so it is deferred until the model searches for it.
    fn is_rare(&self) -> bool {
        false
    }

    /// A client provides it, and may declare it otherwise when the session is resumed.
    fn is_lent(&self) -> bool {
        false
    }

    /// The declaration that the model reads.
    fn spec(&self, style: Style) -> ToolSpec;

    /// Checks the arguments, and changes nothing. `called_as` is the name that the caller used.
    ///
    /// # Errors
    /// A message for the model that names the wrong argument.
    fn prepare(&self, called_as: &str, input: Input<'_>, workspace: &Workspace) -> Prepared;
}

/// A valid call, or why the call is not valid.
pub type Prepared = Result<Box<dyn Action>, String>;

/// A call with valid arguments that has not run yet.
pub trait Action: Send {
    /// All that running it may do. The gate decides on these alone.
    fn effects(&self) -> Vec<Effect>;

    /// The change that it would make to files, as a unified diff.
    fn preview(&self, _workspace: &Workspace) -> Option<String> {
        None
    }

    /// The model asks for it to run outside the sandbox.
    fn is_unconfined(&self) -> bool {
        false
    }

    /// What may run beside it, when its effects do not tell.
    fn company(&self) -> Option<Company> {
        None
    }

    /// How it would run as a job. Absent for a call that is always quick.
    fn job(&self) -> Option<JobPlan> {
        None
    }

    /// Runs it. Once the grant is cancelled it must return promptly, with what it has.
    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output>;
}

/// The calls of one reply that a call may overlap with. Only neighbours ever do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Company {
    Reads,
    Subagents,
    Alone,
}

/// A call that can go on in the background.
#[derive(Debug, Clone)]
pub struct JobPlan {
    /// The tool and what it was given, in a few words.
    pub description: String,
    pub start: Start,
}

/// When the model gets its turn back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// When the call ends, or has run so long that it becomes a job.
    Foreground,
    /// At once. The turn does not end before the job has.
    Background,
    /// At once. Nothing waits for the job.
    Service,
}

/// The arguments of a call.
#[derive(Debug, Clone, Copy)]
pub enum Input<'a> {
    Json(&'a Value),
    /// The raw text of a free-form call.
    Text(&'a str),
}

/// How tools present themselves to one model.
#[derive(Debug, Clone, Copy)]
pub struct Style {
    /// Descriptions are as short as they can be, and optional parameters are few.
    pub terse: bool,
    /// The wire has free-form tools.
    pub freeform: bool,
    /// `Read` numbers lines unless told otherwise.
    pub line_numbers: bool,
    /// The model can see pictures.
    pub images: bool,
    /// The wire can add a tool in the middle of a conversation.
    pub late_tools: bool,
    /// It can add even one that the first request did not mention, as a server's tool is.
    pub unforeseen_tools: bool,
    /// The most text that one result may hold. The gate spills anything longer.
    pub max_result_bytes: usize,
}

/// What a call produced.
#[derive(Default)]
pub struct Output {
    /// What the model reads. In a script: the error to throw, or the value when `value` is absent.
    pub text: String,
    /// What a script receives. Only needed when [`Grant::in_script`].
    pub value: Option<Value>,
    pub pictures: Vec<Picture>,
    pub facts: Vec<Fact>,
    pub failed: bool,
    /// It failed for want of the user's approval.
    pub denied: bool,
    /// Processes that it left running, which become a job.
    pub leftover: Option<Leftover>,
}

impl Output {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn value(value: Value) -> Self {
        Self { value: Some(value), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { failed: true, ..Self::text(text) }
    }

    pub fn denied(text: impl Into<String>) -> Self {
        Self { denied: true, ..Self::error(text) }
    }

    #[must_use]
    pub fn with_facts(self, facts: Vec<Fact>) -> Self {
        Self { facts, ..self }
    }
}
