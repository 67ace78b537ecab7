//! A server's tool, in the form that the gate takes.

use std::sync::Arc;

use drover_host::Workspace;
use drover_mcp::{Caller, Server};
use drover_protocol::{Effect, ToolSpec};
use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};

use super::{asker, content};
use crate::{Action, Grant, Input, JobPlan, Output, Prepared, Start, Style, Tool};

#[derive(Clone)]
pub(crate) struct Served {
    pub(super) server: Arc<Server>,
    pub(super) tool: drover_mcp::Tool,
}

struct Call {
    served: Served,
    arguments: Map<String, Value>,
}

impl Tool for Served {
    fn name(&self) -> &str {
        &self.tool.spec.name
    }

    fn spec(&self, _style: Style) -> ToolSpec {
        self.tool.spec.clone()
    }

    /// The server checks the arguments against its own schema. Text is refused, since rules could not look into it.
    fn prepare(&self, _called_as: &str, input: Input<'_>, _workspace: &Workspace) -> Prepared {
        let arguments = match input {
            Input::Json(Value::Object(arguments)) => arguments.clone(),
            Input::Json(Value::Null) => Map::new(),
            _ => {
                return Err(format!(
                    "The arguments of {} must be an object, not text or a list.",
                    self.name()
                ));
            }
        };
        Ok(Box::new(Call { served: self.clone(), arguments }))
    }
}

impl Action for Call {
    fn effects(&self) -> Vec<Effect> {
        let Served { server, tool } = &self.served;
        vec![Effect::Mcp {
            server: server.config.name.clone(),
            tool: tool.deed.name().into(),
            arguments: self.arguments.clone().into(),
            risk: tool.risk,
        }]
    }

    fn job(&self) -> Option<JobPlan> {
        Some(JobPlan { description: self.served.name().into(), start: Start::Foreground })
    }

    fn run(self: Box<Self>, grant: Grant) -> BoxFuture<'static, Output> {
        Box::pin(async move {
            let (Served { server, tool }, ask) = (&self.served, asker(grant.gate(), grant.cancel()));
            let mut result = match server
                .perform(&tool.deed, self.arguments, Caller { cancel: grant.cancel(), ask: &ask })
                .await
            {
                Ok(result) => result,
                Err(failure) => return Output::error(failure.about(&server.config.name)),
            };
            let failed = result["isError"] == true;
            if grant.in_script() && !failed {
                let mut value = json!({"content": result.get_mut("content").map_or(json!([]), Value::take)});
                if let Some(structured) = result.get_mut("structuredContent") {
                    value["structuredContent"] = structured.take();
                }
                return Output::value(value);
            }
            let sees = grant.style().images && !failed;
            let output = tokio::task::spawn_blocking(move || content::of_result(&result, sees)).await;
            output.map_or_else(|error| Output::error(error.to_string()), |output| Output { failed, ..output })
        })
    }
}
