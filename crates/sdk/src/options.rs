//! What a session is opened with: its settings, and the functions that the program lends it.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use drover_protocol::{Answer, Autonomy, ClientTool, OpenSession, Question, SessionOptions};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

type Function<A, R> = Arc<dyn Fn(A) -> BoxFuture<'static, R> + Send + Sync>;

/// Which session to open, and how.
#[derive(Clone, Default)]
pub struct Options {
    pub(crate) request: OpenSession,
    pub(crate) lent: Lent,
}

#[derive(Clone, Default)]
pub(crate) struct Lent {
    pub(crate) tools: Vec<Tool>,
    pub(crate) on_question: Option<Function<Question, Answer>>,
    pub(crate) buffers: Option<Arc<dyn Buffers>>,
}

/// An editor's open files, so that the agent sees changes that are not saved yet. Paths are absolute.
pub trait Buffers: Send + Sync {
    /// The text as the editor has it, if it has the file.
    fn read(&self, path: String) -> BoxFuture<'static, Option<String>>;

    /// Saves the buffer, which holds `text`, before the agent changes the file.
    fn save(&self, path: String, text: String) -> BoxFuture<'static, Result<()>>;
}

impl Options {
    /// A new session in this directory.
    pub fn new(cwd: impl AsRef<Path>) -> Self {
        let cwd = std::path::absolute(&cwd).unwrap_or_else(|_| cwd.as_ref().into());
        OpenSession { cwd: Some(cwd.to_string_lossy().into()), ..OpenSession::default() }.into()
    }

    /// The session whose id is `id` or starts with it.
    pub fn resume(id: impl Into<String>) -> Self {
        OpenSession { resume: Some(id.into()), ..OpenSession::default() }.into()
    }

    #[must_use]
    pub fn model(self, name: impl Into<String>) -> Self {
        self.with(|options| options.model = Some(name.into()))
    }

    #[must_use]
    pub fn autonomy(self, level: Autonomy) -> Self {
        self.with(|options| options.autonomy = Some(level))
    }

    /// Sets any other option.
    #[must_use]
    pub fn with(mut self, change: impl FnOnce(&mut SessionOptions)) -> Self {
        change(&mut self.request.options);
        self
    }

    #[must_use]
    pub fn tool(mut self, tool: Tool) -> Self {
        self.request.options.tools.push(tool.declaration.clone());
        self.lent.tools.push(tool);
        self
    }

    /// Answers approvals, plans and choices. Without it, what needs approval is denied.
    #[must_use]
    pub fn on_question<F>(mut self, answer: impl Fn(Question) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        self.lent.on_question = Some(Arc::new(move |question| answer(question).boxed()));
        self.with(|options| options.attended = Some(true))
    }

    #[must_use]
    pub fn buffers(mut self, buffers: impl Buffers + 'static) -> Self {
        self.lent.buffers = Some(Arc::new(buffers));
        self.with(|options| options.buffers = true)
    }
}

impl From<OpenSession> for Options {
    fn from(request: OpenSession) -> Self {
        Self { request, lent: Lent::default() }
    }
}

/// A function that the model and its scripts can call, once the gate has let the call through.
#[derive(Clone)]
pub struct Tool {
    pub(crate) declaration: ClientTool,
    pub(crate) run: Function<Value, Result<Value>>,
}

impl Tool {
    /// The argument's type gives the schema, and must be a struct. The model reads an error.
    pub fn new<A, R, E, F>(
        name: &str,
        description: &str,
        run: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        E: Display,
        F: Future<Output = std::result::Result<R, E>> + Send + 'static,
    {
        let (name, description, input_schema) = (name.into(), description.into(), schema_of::<A>());
        let run = move |arguments| {
            let running = serde_json::from_value(arguments).map(&run).map_err(Error::failed);
            async { serde_json::to_value(running?.await.map_err(Error::failed)?).map_err(Error::failed) }
                .boxed()
        };
        Self {
            declaration: ClientTool { name, description, input_schema, risk: Autonomy::Off },
            run: Arc::new(run),
        }
    }

    /// The lowest autonomy at which it runs unasked. It is `Off` until this is called.
    #[must_use]
    pub fn risk(mut self, risk: Autonomy) -> Self {
        self.declaration.risk = risk;
        self
    }
}

/// Without references, which some providers refuse.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::default().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
