//! `drover script run`: takes a saved script through the gate, with no model.

use std::sync::{Arc, Mutex};

use drover_engine::{Gate, Journal, Saving, Toolbox};
use drover_protocol::{Call, CallInput, Event, Outcome, Progress, Update};
use drover_tools::ScriptTool;
use serde_json::json;

use crate::args::ScriptCommand;
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::{interrupts, terminal};

const CALL_ID: &str = "script";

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

    let place = Place::chosen(&authority, Saving::Off)?;
    place.warn();
    let interrupt = interrupts::watch()?;
    let unwritten = Arc::new(Mutex::new(Ok(())));
    let (stop, failure) = (interrupt.clone(), Arc::clone(&unwritten));
    let script = ScriptTool::printing_to(move |text| {
        if let (error @ Err(_), Ok(mut failure)) = (terminal::print(text), failure.lock()) {
            *failure = error;
            stop.cancel();
        }
    });
    // The first tool with a name is the one that answers to it.
    let tools = [Arc::new(script) as _].into_iter().chain(drover_tools::builtin()).collect();
    let journal = Journal::unsaved(place.workspace.dir());
    let mut updates = journal.follow();
    let gate = Gate::new(place.equip(journal, Toolbox::new(tools)), None);

    let follow = async {
        let mut denied = false;
        while let Some(update) = updates.recv().await {
            if let Update::Progress(Progress::Warning { message }) = &update {
                terminal::note(&format!("warning: {message}"));
            }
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
    for job in gate.jobs().list().iter().filter(|handle| !handle.job.service) {
        interrupt.run_until_cancelled(job.ended()).await;
    }
    gate.stop_servers().await;
    place.workspace.shutdown().await;
    if let Ok(mut written) = unwritten.lock() {
        terminal::printed(std::mem::replace(&mut *written, Ok(())))?;
    }
    Ok(ran?.1)
}
