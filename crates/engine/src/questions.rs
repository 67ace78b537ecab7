//! Puts a question or a plan to the user, and waits for the answer.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use drover_kernel::State;
use drover_protocol::{Answer, Autonomy, Event, Fact, Question};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{Gate, Output, lock};

/// The questions that wait for an answer.
#[derive(Default)]
pub(crate) struct Questions(Mutex<HashMap<String, oneshot::Sender<Answer>>>);

impl Questions {
    /// An answer to nothing that is open is ignored.
    pub(crate) fn answer(&self, id: &str, answer: Answer) {
        if let Some(waiting) = lock(&self.0).remove(id) {
            let _ = waiting.send(answer);
        }
    }
}

pub(crate) async fn ask(gate: &Gate, question: Question, cancel: &CancellationToken) -> Answer {
    if gate.seat().is_none() {
        return Answer::Nobody;
    }
    let id = format!("question-{}", gate.journal().next_seq());
    let (sender, receiver) = oneshot::channel();
    let known =
        if gate.is_preparing().load(Ordering::Relaxed) { gate.journal().read(State::prompts) } else { 0 };
    if gate.authority().is_attended() {
        let wanted = match &question {
            Question::Approval(approval) => format!("drover needs your approval to use {}", approval.tool),
            Question::Choice { .. } | Question::Plan { .. } => "drover has a question for you".into(),
        };
        gate.call_user("permission_prompt", wanted);
    }
    lock(&gate.questions().0).insert(id.clone(), sender);
    let answer = match gate.journal().append(Event::Asked { id: id.clone(), question }) {
        Ok(()) => tokio::select! {
            biased;
            // What the user has written since outranks any answer that is given for them.
            Ok(()) = gate.journal().until(|state| state.prompts() > known) => Some(Answer::Text("See my next message.".into())),
            answer = receiver => answer.ok(),
            () = cancel.cancelled() => None,
        },
        Err(_) => None,
    };
    lock(&gate.questions().0).remove(&id);
    let answer = answer.unwrap_or(Answer::Nobody);
    let _ = gate.journal().append(Event::Answered { id, answer: answer.clone() });
    answer
}

pub(crate) async fn propose(gate: &Gate, title: String, plan: String, cancel: &CancellationToken) -> Output {
    if !gate.in_spec_mode() {
        return Output::error(
            "The session is not in spec mode, so no plan needs approval. Go on with the task.",
        );
    }
    let next = match gate.autonomy() {
        Autonomy::Off => "This run may not change anything, so tell the user to continue with `--auto`.",
        _ => "Carry it out now.",
    };
    match ask(gate, Question::Plan { title: title.clone(), plan: plan.clone() }, cancel).await {
        Answer::Approve | Answer::Always => match save(gate, &title, &plan) {
            Ok(path) => {
                Output::text(format!("The plan is approved, and saved in {}. {next}", path.display()))
                    .with_facts(vec![Fact::PlanApproved { path }])
            }
            Err(error) => Output::denied(format!(
                "The plan was approved but cannot be saved in {}: {error}. Spec mode goes on. Give the plan as \
                 your answer, and tell the user to fix that folder or set specSaveDir.",
                gate.options().spec_folder().display()
            )),
        },
        Answer::Text(words) => {
            Output::text(format!("The plan is not approved. Revise it. The user says:\n{words}"))
                .with_facts(vec![Fact::Told { words: format!("About the plan: {words}") }])
        }
        Answer::Deny => {
            Output::text("The plan is not approved. End your turn, so that the user can say why.")
        }
        Answer::Nobody => Output::denied(
            "The plan is not approved: nobody answered. Spec mode goes on. \
             Give the whole plan as your final answer.",
        ),
    }
}

/// Writes a new file, named for the day and the title, and never over an older plan.
fn save(gate: &Gate, title: &str, plan: &str) -> io::Result<PathBuf> {
    let folder = gate.workspace().resolve(gate.options().spec_folder());
    fs::create_dir_all(&folder)?;
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.map(|word| format!("-{}", word.to_lowercase())).collect::<String>();
    let stem = format!("{}{}", jiff::Zoned::now().date(), &slug[..slug.floor_char_boundary(60)]);
    let mut path = folder.join(format!("{stem}.md"));
    for number in 2.. {
        match fs::File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                path.set_file_name(format!("{stem}-{number}.md"))
            }
            file => {
                let heading = if plan.starts_with("# ") { String::new() } else { format!("# {title}\n\n") };
                writeln!(file?, "{heading}{}", plan.trim_end())?;
                break;
            }
        }
    }
    Ok(path)
}
