//! `drover mcp serve`: offers code search, and the agent, to another agent, over stdin and stdout.

use drover_engine::{Style, Tool, Toolbox};
use drover_protocol::{Call, CallInput, Event, Outcome, ToolInput, Update};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use super::agent::{self, Agent};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::search;

const STYLE: Style = Style {
    terse: true,
    freeform: false,
    line_numbers: false,
    images: false,
    late_tools: false,
    unforeseen_tools: false,
    max_result_bytes: usize::MAX,
};

struct Service {
    place: Place,
    toolbox: Toolbox,
    agent: Option<Agent>,
}

pub(super) async fn run(place: Place, agent: Option<Agent>) -> Result<Exit, Failure> {
    place.warn();
    let toolbox = Toolbox::new(drover_tools::builtin()).keeping(|name| name == search::TOOL);
    search::index_in_background(&place, &super::gate(&place, toolbox.clone()));
    let daemon = agent.as_ref().map(|agent| agent.daemon.clone());
    let served = match (Service { place, toolbox, agent }).serve(rmcp::transport::stdio()).await {
        Ok(running) => running.waiting().await.map(|_| Exit::Done).map_err(Failure::runtime),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(Exit::Done),
        Err(error) => Err(Failure::runtime(format!("the client does not speak MCP: {error}"))),
    };
    if let Some(daemon) = daemon {
        daemon.shut_down().await;
    }
    served
}

impl ServerHandler for Service {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("drover", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let declare = |tool: &dyn Tool| {
            let spec = tool.spec(STYLE);
            let ToolInput::Json { schema: Value::Object(schema) } = spec.input else { return None };
            let tool = rmcp::model::Tool::new(spec.name, spec.description, schema);
            Some(tool.with_annotations(ToolAnnotations::new().read_only(true)))
        };
        let tools = self.toolbox.iter().filter_map(declare).chain(self.agent.as_ref().map(Agent::declare));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    /// Each call has a gate of its own, so rules and masking hold as for a model, and no log grows.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if let Some(agent) = self.agent.as_ref().filter(|_| request.name == agent::NAME) {
            let arguments = request.arguments.unwrap_or_default().into();
            return Ok(agent.call(self.place.workspace.dir(), arguments, context).await.into());
        }
        if self.toolbox.find(&request.name).is_none() {
            return Err(ErrorData::invalid_params(format!("there is no tool named {}", request.name), None));
        }
        let input = CallInput::Json(request.arguments.unwrap_or_default().into());
        let calls = [Call { id: "call".into(), name: request.name.into(), input }];
        let gate = super::gate(&self.place, self.toolbox.clone());
        let mut updates = gate.journal().follow();
        gate.run(&calls, &context.ct)
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        while let Ok(update) = updates.try_recv() {
            if let Update::Entry(entry) = update
                && let Event::CallEnded { outcome, text, .. } = &entry.event
            {
                let result =
                    if *outcome == Outcome::Ok { CallToolResult::success } else { CallToolResult::error };
                return Ok(result(vec![ContentBlock::text(text)]).into());
            }
        }
        Err(ErrorData::internal_error("the call gave no result", None))
    }
}
