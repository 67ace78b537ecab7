//! Runs one of the daemon's sessions with the interface's own host, and with what its client has lent it.

use std::path::Path;
use std::sync::Arc;

use drover_engine::{Action, Editor, Grant, Input, JobPlan, Output, Prepared, Start, Style, Tool};
use drover_host::Workspace;
use drover_protocol::{Callback, ClientTool, Effect, RpcError, SessionOptions, ToolInput, ToolSpec};
use drover_server::{Hosting, Outlet};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, LocalBoxFuture};
use serde_json::{Value, json};

use crate::args::{AuthorityFlags, ModelFlags, PlaceFlags, SpecFlags, ToolFlags};
use crate::exit::Failure;
use crate::host::{Client, Host, Outfit};
use crate::place::Place;
use crate::tools;

/// The server that rules and approvals name for a client's tool.
const LENDER: &str = "client";
const LONGEST_NAME: usize = 64;

pub(super) fn host(
    Hosting { stored, cwd, options, inbox, outlet }: Hosting,
    place: &impl Fn(&AuthorityFlags) -> Result<Place, Failure>,
) -> LocalBoxFuture<'static, Result<(), String>> {
    let (outfit, SessionOptions { autonomy, trust, mcp_servers, .. }) = (outfit(&options, &outlet), options);
    let asked = PlaceFlags { cwd: Some(cwd), trust, servers: mcp_servers, ..PlaceFlags::default() };
    let flags = AuthorityFlags { auto: autonomy, place: asked, ..AuthorityFlags::default() };
    let (place, own) = (place(&flags), outlet.clone());
    let run = async move {
        let (outfit, client) = (outfit?, Client(Box::new(move |message| own.send(message))));
        let mut host = Host::new(place?, flags, outfit, Some(stored), client);
        host.start().await?;
        host.serve(inbox, || outlet.ready()).await
    };
    run.map(|outcome| outcome.map_err(|failure| failure.message)).boxed_local()
}

fn outfit(options: &SessionOptions, outlet: &Outlet) -> Result<Outfit, Failure> {
    let (mut toolbox, mut more_tools) = tools::choose(&ToolFlags {
        disabled_tools: options.disabled_tools.clone().unwrap_or_default(),
        // An empty list leaves no tools, where no list leaves all.
        restrict_tools: options.restrict_tools.iter().flat_map(|names| [names.join(",")]).collect(),
        ..ToolFlags::default()
    })?;
    for tool in &options.tools {
        let refuse =
            |reason: &str| Failure::usage(format!("the tool {:?} cannot be added: {reason}", tool.name));
        let is_word = tool.name.starts_with(|c: char| c.is_ascii_alphabetic())
            && tool.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || tool.name.len() > LONGEST_NAME {
            return Err(refuse(
                "a name starts with a letter, and has up to 64 letters, digits and underscores",
            ));
        }
        let is_reserved = tool.name.starts_with(drover_config::mcp::names::PREFIX)
            || tool.name.eq_ignore_ascii_case(drover_engine::DISPATCHER)
            || drover_engine::Toolbox::new(drover_tools::builtin()).find(&tool.name).is_some();
        if is_reserved || toolbox.find(&tool.name).is_some() {
            return Err(refuse("another tool has that name"));
        }
        drover_kernel::check_schema(&tool.input_schema).map_err(|reason| refuse(&reason))?;
        if tool.input_schema["type"] != "object" {
            return Err(refuse("its schema must have the type `object`"));
        }
        more_tools.push(tool.name.clone());
        toolbox.add(Arc::new(Lent { tool: Arc::new(tool.clone()), outlet: outlet.clone() }));
    }
    Ok(Outfit {
        model: ModelFlags {
            model: options.model.clone(),
            reasoning_effort: options.effort,
            profile: options.profile.clone(),
            ..ModelFlags::default()
        },
        spec: SpecFlags { use_spec: options.spec, ..SpecFlags::default() },
        toolbox,
        more_tools,
        addition: options.append_system_prompt.clone(),
        is_attended: options.attended.unwrap_or_default(),
        editor: options.buffers.then(|| editor(outlet)),
    })
}

fn editor(outlet: &Outlet) -> Editor {
    let (reader, saver, name) =
        (outlet.clone(), outlet.clone(), |path: &Path| path.to_string_lossy().into_owned());
    Editor::new(
        move |path| {
            let (outlet, callback) =
                (reader.clone(), Callback::ReadBuffer { session: reader.session(), path: name(path) });
            async move { Some(outlet.call(callback).await.ok()?.as_str()?.to_owned()) }.boxed()
        },
        move |path, text| {
            let (outlet, callback) =
                (saver.clone(), Callback::SaveBuffer { session: saver.session(), path: name(path), text });
            async move { outlet.call(callback).await.map(drop).map_err(|error| error.message) }.boxed()
        },
    )
}

/// A tool that the client runs.
#[derive(Clone)]
struct Lent {
    tool: Arc<ClientTool>,
    outlet: Outlet,
}

struct Call {
    lent: Lent,
    arguments: Value,
}

impl Tool for Lent {
    fn name(&self) -> &str {
        &self.tool.name
    }

    fn is_lent(&self) -> bool {
        true
    }

    fn spec(&self, _style: Style) -> ToolSpec {
        let ClientTool { name, description, input_schema: schema, .. } = ClientTool::clone(&self.tool);
        ToolSpec { name, description, input: ToolInput::Json { schema } }
    }

    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = match input {
            Input::Json(Value::Null) => json!({}),
            Input::Json(arguments) => arguments.clone(),
            Input::Text(text) => text.into(),
        };
        drover_kernel::conform(&self.tool.input_schema, &arguments)
            .map_err(|faults| format!("The arguments of {} are not valid:\n{faults}", self.name()))?;
        Ok(Box::new(Call { lent: self.clone(), arguments }))
    }
}

impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let ClientTool { name, risk, .. } = &*self.lent.tool;
        vec![Effect::Mcp {
            server: LENDER.into(),
            tool: name.clone(),
            arguments: self.arguments.clone(),
            risk: *risk,
        }]
    }

    fn job(&self) -> Option<JobPlan> {
        Some(JobPlan { description: self.lent.name().into(), start: Start::Foreground })
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        let Self { lent: Lent { tool, outlet }, arguments } = *self;
        Box::pin(async move {
            let call = outlet.call(Callback::CallTool {
                session: outlet.session(),
                name: tool.name.clone(),
                arguments,
            });
            match grant.cancel().run_until_cancelled(call).await {
                None => Output::error("Interrupted. Its outcome is unknown."),
                Some(Err(RpcError { code: RpcError::DISCONNECTED, .. })) => {
                    Output::error("The program that provides this tool has left. Its outcome is unknown.")
                }
                Some(Err(error)) => Output::error(error.message),
                Some(Ok(value)) if grant.in_script() => Output::value(value),
                Some(Ok(Value::String(text))) => Output::text(text),
                Some(Ok(value)) => Output::text(value.to_string()),
            }
        })
    }
}
