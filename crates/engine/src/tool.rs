//! What a tool must provide to be called through the gate.

use drover_host::Workspace;
use drover_host::image::Picture;
use drover_protocol::{Effect, Fact, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::Grant;

/// Something that a model or a script can call.
pub trait Tool: Send + Sync {
    fn name(&self) -> &'static str;

    /// Names that other agents give this tool. All names match without regard to letter case.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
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

    /// Whether it makes calls of its own, whose effects are not known yet. Nothing runs beside it.
    fn makes_calls(&self) -> bool {
        false
    }

    /// Runs it. Once the grant is cancelled it must return promptly, with what it has.
    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output>;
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

    #[must_use]
    pub fn with_facts(self, facts: Vec<Fact>) -> Self {
        Self { facts, ..self }
    }
}
