//! `drover script run`: takes a saved script through the gate, with no model.

use std::sync::Arc;

use drover_engine::{Gate, Journal, Saving, Style, Toolbox};
use drover_protocol::{Call, CallInput, Event, Outcome, Update};
use drover_tools::ScriptTool;
use serde_json::json;

use crate::args::ScriptCommand;
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::{interrupts, terminal};

const CALL_ID: &str = "script";
const STYLE: Style =
    Style { terse: false, freeform: false, line_numbers: false, images: false, max_result_bytes: 30_000 };

pub(crate) async fn run(
    ScriptCommand::Run { file, input, authority }: ScriptCommand,
) -> Result<Exit, Failure> {
    let code = drover_config::read_text(&file).map_err(|error| Failure::unreadable(&file, error))?;
    let inputs: serde_json::Map<_, _> = input.into_iter().map(|(name, text)| (name, text.into())).collect();
    let call = Call {
        id: CALL_ID.into(),
        name: "Script".into(),
        input: CallInput::Json(json!({"code": code, "inputs": inputs})),
    };

    let place = Place::new(&authority, Saving::Off)?;
    let interrupt = interrupts::watch()?;
    let reader_gone = interrupt.clone();
    let script =
        ScriptTool::printing_to(move |text| terminal::print(text).unwrap_or_else(|_| reader_gone.cancel()));
    // The first tool with a name is the one that answers to it.
    let tools = [Arc::new(script) as _].into_iter().chain(drover_tools::builtin()).collect();
    let journal = Journal::unsaved(place.workspace.dir())?;
    let mut updates = journal.follow();
    let gate = Gate::new(journal, place.workspace.clone(), Toolbox::new(tools), place.policy.clone(), STYLE);

    let follow = async {
        let mut denied = false;
        while let Some(update) = updates.recv().await {
            let Update::Entry(entry) = update else { continue };
            let Event::CallEnded { id, outcome, text, .. } = &entry.event else { continue };
            denied |= *outcome == Outcome::Denied;
            if id != CALL_ID {
                continue;
            }
            if !text.is_empty() {
                terminal::note(text);
            }
            return match outcome {
                Outcome::Interrupted => Exit::Interrupted,
                _ if denied => Exit::Denied,
                Outcome::Ok => Exit::Done,
                Outcome::Failed | Outcome::Denied => Exit::Failed,
            };
        }
        Exit::Failed
    };
    let calls = [call];
    let ran = tokio::try_join!(gate.run(&calls, &interrupt), async { Ok(follow.await) });
    place.workspace.shutdown().await;
    Ok(ran?.1)
}
