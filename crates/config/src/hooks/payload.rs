//! Decides whether a hook is for what is happening, and words that in the hook's dialect.

use drover_protocol::Autonomy;
use serde_json::{Value, json};

use super::{Backdrop, Hook, Moment, ToolCall, Trigger, tool_input};
use crate::dialect::Dialect;
use crate::json::flag;

/// What one run of a hook is given.
#[derive(Debug, Clone, PartialEq)]
pub struct Cue {
    pub payload: Value,
    pub variables: Vec<(String, String)>,
    /// The payload shows one file of a patch as an edit, so a change to its input cannot be applied.
    pub(super) is_stand_in: bool,
}

impl Hook {
    /// None when it is not for this moment, and several for a patch that it knows only as edits.
    pub fn cues(&self, moment: Moment, backdrop: &Backdrop) -> Vec<Cue> {
        let agent_kind = backdrop.agent.as_ref().map_or("", |(_, kind)| kind);
        let subject = match moment {
            _ if moment.trigger() != self.trigger => return Vec::new(),
            // Only Auggie tells its hooks of failures.
            Moment::AfterCall { failed: true, .. } if self.dialect != Dialect::Auggie => return Vec::new(),
            Moment::BeforeCall(call) | Moment::AfterCall { call, .. } => {
                let cue = |(name, view): (String, ToolCall)| Cue {
                    is_stand_in: view.tool != call.tool,
                    ..self.cue(moment, backdrop, Some((&name, &view)))
                };
                return self.views(call).into_iter().map(cue).collect();
            }
            Moment::Stop { in_subagent: true, .. } => Some(agent_kind),
            Moment::Compact { manual, .. } => Some(if manual { "manual" } else { "auto" }),
            Moment::Start { source: word } | Moment::Notice { kind: word, .. } => Some(word),
            Moment::End => Some("other"),
            Moment::Prompt { .. } | Moment::Stop { .. } => None,
        };
        let matches =
            subject.is_none_or(|subject| self.dialect == Dialect::Auggie || self.matcher.matches(subject));
        Vec::from_iter(matches.then(|| self.cue(moment, backdrop, None)))
    }

    /// The call as this hook knows it, with its name for the tool.
    fn views(&self, call: &ToolCall) -> Vec<(String, ToolCall)> {
        let name_of = |tool: &str| {
            let names = self.dialect.names(tool);
            let is_for_kind = !self.matcher.text.starts_with("mcp:") || tool.starts_with("mcp__");
            let matches = is_for_kind && names.iter().any(|name| self.matcher.matches(name));
            names.into_iter().next().filter(|_| matches)
        };
        let command = call.input["command"].as_str().filter(|_| call.tool == "Execute");
        if !self.command_pattern.takes_all()
            && !command.is_some_and(|line| self.command_pattern.is_found_in(line))
        {
            return Vec::new();
        }
        let own = name_of(&call.tool);
        // A hook on edits, such as a formatter, must also see those of models that edit by patch.
        let knows_patches = own.is_some() && self.dialect <= Dialect::Droid;
        let as_edit = ["Edit", "Create"].into_iter().find_map(|tool| Some((tool, name_of(tool)?)));
        match as_edit.filter(|_| call.tool == "ApplyPatch" && !knows_patches) {
            Some((tool, name)) => {
                let input = |path| json!({"file_path": path, "patch": call.input["patch"]});
                let view = |path: &std::path::PathBuf| ToolCall {
                    id: call.id.clone(),
                    tool: tool.into(),
                    input: input(path.to_string_lossy().into_owned()),
                    writes: vec![path.clone()],
                };
                call.writes.iter().map(|path| (name.clone(), view(path))).collect()
            }
            None => Vec::from_iter(own.map(|name| (name, call.clone()))),
        }
    }

    fn cue(&self, moment: Moment, backdrop: &Backdrop, call: Option<(&str, &ToolCall)>) -> Cue {
        let event = match (self.dialect, self.trigger) {
            (Dialect::Auggie, Trigger::UserPromptSubmit) => "PromptSubmit".into(),
            (_, trigger) => format!("{trigger:?}"),
        };
        let mut payload = json!({"hook_event_name": event});
        let mut add = |fields: Value| {
            if let (Some(payload), Value::Object(fields)) = (payload.as_object_mut(), fields) {
                payload.extend(fields);
            }
        };
        if let Some((name, call)) = call {
            add(
                json!({"tool_name": name, "tool_input": tool_input::outward(self.dialect, &call.tool, &call.input)}),
            );
        }
        let call_alone = call.map(|(_, call)| call);
        match self.dialect {
            Dialect::Auggie => self.auggie_fields(moment, backdrop, call_alone, &mut add),
            _ => self.common_fields(moment, backdrop, call_alone, &mut add),
        }
        let project = backdrop.project.to_string_lossy();
        let mut variables: Vec<_> = ["DROVER", "FACTORY", "AUGMENT", "CLAUDE"]
            .map(|tool| (format!("{tool}_PROJECT_DIR"), project.to_string()))
            .into();
        variables.extend(self.plugin.iter().flat_map(|plugin| plugin.variables()));
        if self.dialect == Dialect::Auggie {
            let own = [
                ("CONVERSATION_ID", &*backdrop.session_id),
                ("HOOK_EVENT", &event),
                ("TOOL_NAME", call.map_or("", |call| call.0)),
            ];
            variables.extend(own.map(|(name, value)| (format!("AUGMENT_{name}"), value.to_owned())));
        }
        Cue { payload, variables, is_stand_in: false }
    }

    /// Droid's and Claude Code's, which differ in little.
    fn common_fields(
        &self,
        moment: Moment,
        backdrop: &Backdrop,
        call: Option<&ToolCall>,
        add: &mut impl FnMut(Value),
    ) {
        let log = backdrop.log.as_ref().map(|log| log.to_string_lossy()).unwrap_or_default();
        let mode = match (self.dialect, backdrop.autonomy) {
            (Dialect::Claude, _) if backdrop.in_spec_mode => "plan".into(),
            (Dialect::Claude, _) if backdrop.skips_permissions => "bypassPermissions".into(),
            (Dialect::Claude, Autonomy::Off) => "default".into(),
            (Dialect::Claude, Autonomy::Low) => "acceptEdits".into(),
            (Dialect::Claude, _) => "auto".into(),
            _ if backdrop.in_spec_mode => "spec".into(),
            (_, Autonomy::Off) => "off".into(),
            (_, level) => format!("auto-{}", level.name()),
        };
        add(
            json!({"session_id": backdrop.session_id, "transcript_path": log, "cwd": backdrop.cwd.to_string_lossy(), "permission_mode": mode}),
        );
        backdrop.agent.iter().for_each(|(id, kind)| add(json!({"agent_id": id, "agent_type": kind})));
        call.iter().for_each(|call| add(json!({"tool_use_id": call.id})));
        add(match (moment, call) {
            (Moment::AfterCall { output, .. }, Some(call)) => {
                let mut response = json!({"success": true, "output": output});
                match call.input.get("file_path") {
                    Some(path) => response["filePath"] = path.clone(),
                    None if call.tool == "Execute" => {
                        (response["stdout"], response["stderr"]) = (output.into(), "".into())
                    }
                    None => {}
                }
                json!({"tool_response": response})
            }
            (Moment::BeforeCall(_) | Moment::AfterCall { .. }, _) => Value::Null,
            (Moment::Prompt { text, has_images }, _) => json!({"prompt": text, "has_images": has_images}),
            (Moment::Stop { again, answer, .. }, _) => {
                json!({"stop_hook_active": again, "last_assistant_message": answer})
            }
            (Moment::Compact { manual, instructions }, _) => {
                json!({"trigger": if manual { "manual" } else { "auto" }, "custom_instructions": instructions})
            }
            (Moment::Start { source }, _) => json!({"source": source}),
            (Moment::End, _) => json!({"reason": "other"}),
            (Moment::Notice { kind, message }, _) => json!({"notification_type": kind, "message": message}),
        });
    }

    fn auggie_fields(
        &self,
        moment: Moment,
        backdrop: &Backdrop,
        call: Option<&ToolCall>,
        add: &mut impl FnMut(Value),
    ) {
        let (wants, timestamp) = (|key| flag(&self.metadata, key) == Ok(Some(true)), &backdrop.timestamp);
        add(
            json!({"conversation_id": backdrop.session_id, "workspace_roots": [backdrop.project.to_string_lossy()]}),
        );
        if wants("includeUserContext") {
            add(
                json!({"context": {"modelName": backdrop.model, "toolVersion": env!("CARGO_PKG_VERSION"), "timestamp": timestamp}}),
            );
        }
        if let Some(call) = call.filter(|_| wants("includeMCPMetadata")) {
            let (server, tool) =
                call.tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")).unzip();
            add(
                json!({"mcp_metadata": {"timestamp": timestamp, "mcpDecision": if server.is_some() { "yes" } else { "no" },
                "mcpExecutedToolName": tool, "mcpExecutedToolServerName": server}}),
            );
        }
        match (moment, call) {
            (Moment::AfterCall { output, failed: true, .. }, _) => {
                add(json!({"tool_output": "", "tool_error": output}))
            }
            (Moment::AfterCall { output, .. }, Some(call)) => {
                let change = |path: &std::path::PathBuf| {
                    let kind = if !path.exists() {
                        "delete"
                    } else if call.tool == "Create" {
                        "create"
                    } else {
                        "edit"
                    };
                    let name = path.strip_prefix(&backdrop.project).unwrap_or(path).to_string_lossy();
                    json!({"path": name, "changeType": kind, "content": crate::read_text(path).ok()})
                };
                add(
                    json!({"tool_output": output, "file_changes": call.writes.iter().map(change).collect::<Vec<_>>()}),
                );
            }
            (Moment::Prompt { text, .. }, _) => add(json!({"user_prompt": text})),
            (Moment::Stop { prompt, answer, .. }, _) => {
                add(json!({"agent_stop_cause": "end_turn"}));
                if wants("includeConversationData") {
                    add(
                        json!({"conversation": {"timestamp": timestamp, "userPrompt": prompt, "agentTextResponse": answer}}),
                    );
                }
            }
            (Moment::Notice { kind, message }, _) => {
                add(json!({"notification_type": kind, "notification_message": message}))
            }
            _ => {}
        }
    }
}
