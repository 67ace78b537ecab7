//! The headless client: sends a session its operations, and follows it until no turn is left to run.

use std::io::{self, BufRead, Read};

use drover_engine::Session;
use drover_protocol::{Answer, Approval, Effect, Event, Limits, Operation, Prompt, Question, Update};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::sync::CancellationToken;

use super::report::Report;
use crate::exit::{Exit, Failure};
use crate::terminal;

static ASKING: std::sync::Mutex<()> = std::sync::Mutex::new(());
const LONGEST_LINE: u64 = 16 << 20;

pub(super) struct Client<'a> {
    pub(super) report: &'a mut Report,
    pub(super) interrupt: CancellationToken,
    /// The limits and schema from the flags, for prompts that bring none.
    pub(super) usual: Prompt,
    /// Operations come from stdin.
    pub(super) streamed: bool,
    /// The user has allowed changes, which stands for approving a plan when they cannot be asked.
    pub(super) may_change: bool,
    /// Sees each update.
    pub(super) watch: &'a dyn Fn(&Update),
}

/// What the session has yet to finish.
#[derive(Default)]
struct Outstanding {
    /// Prompts and compactions that were sent and are not in the log yet.
    unlogged: usize,
    undelivered: usize,
    in_turn: bool,
    questions: Vec<(String, Question)>,
}

impl Client<'_> {
    pub(super) async fn converse(
        self,
        session: Session,
        mut updates: UnboundedReceiver<Update>,
        opening: Option<Operation>,
    ) -> Result<Exit, Failure> {
        let (operations, inbox) = mpsc::unbounded_channel();
        let (typed, mut input) = mpsc::unbounded_channel();
        opening.into_iter().for_each(|opening| drop(typed.send(opening)));
        if self.streamed {
            std::thread::spawn(move || read_operations(&typed));
        } else {
            drop(typed);
        }

        let mut serving = std::pin::pin!(session.serve(inbox));
        let (mut due, mut exit) = (Outstanding::default(), Exit::Done);
        let (mut listening, mut cancelling) = (true, false);
        while listening || due.unlogged > 0 || due.in_turn || (due.undelivered > 0 && !cancelling) {
            tokio::select! {
                biased;
                () = self.interrupt.cancelled(), if !cancelling => {
                    (listening, cancelling, exit) = (false, true, Exit::Interrupted);
                    let _ = operations.send(Operation::Cancel);
                }
                Some(update) = updates.recv() => {
                    due.follow(&update);
                    (self.watch)(&update);
                    match self.report.update(&update) {
                        Ok(ended) => exit = ended.unwrap_or(exit),
                        // Whoever was reading has gone, so nobody is watching the work.
                        Err(_) => self.interrupt.cancel(),
                    }
                }
                operation = input.recv(), if listening => match operation {
                    Some(operation) => {
                        due.unlogged += usize::from(matches!(operation, Operation::Prompt(_) | Operation::Compact { .. }));
                        let _ = operations.send(self.completed(operation));
                    }
                    None => listening = false,
                },
                served = &mut serving => return served.map(|()| Exit::Failed).map_err(Failure::from),
            }
            for (id, question) in due.questions.extract_if(.., |_| !listening) {
                self.answer(id, question, operations.clone());
            }
        }
        drop(operations);
        serving.await?;
        Ok(exit)
    }

    fn completed(&self, operation: Operation) -> Operation {
        let Operation::Prompt(prompt) = operation else { return operation };
        let limits = Limits {
            max_turns: prompt.limits.max_turns.or(self.usual.limits.max_turns),
            max_budget_usd: prompt.limits.max_budget_usd.or(self.usual.limits.max_budget_usd),
        };
        let output_schema = prompt.output_schema.or_else(|| self.usual.output_schema.clone());
        Operation::Prompt(Prompt { limits, output_schema, ..prompt })
    }

    fn answer(&self, id: String, question: Question, operations: UnboundedSender<Operation>) {
        if self.streamed || !terminal::is_attended() {
            let approved = self.may_change && matches!(question, Question::Plan { .. });
            let _ = operations.send(Operation::Answer {
                id,
                answer: if approved { Answer::Approve } else { Answer::Nobody },
            });
            return;
        }
        // A person who never answers must not keep the session open after an interrupt.
        let operations = operations.downgrade();
        std::thread::spawn(move || {
            let answer = ask_person(&question);
            if let Some(operations) = operations.upgrade() {
                let _ = operations.send(Operation::Answer { id, answer });
            }
        });
    }
}

impl Outstanding {
    fn follow(&mut self, update: &Update) {
        let Update::Entry(entry) = update else { return };
        match &entry.event {
            Event::Prompted(_) => {
                (self.unlogged, self.undelivered) = (self.unlogged.saturating_sub(1), self.undelivered + 1)
            }
            Event::Prepared { dropped: true, .. } => {
                (self.undelivered, self.in_turn) = (self.undelivered.saturating_sub(1), true)
            }
            Event::CompactionAsked { .. } => {
                (self.unlogged, self.in_turn) = (self.unlogged.saturating_sub(1), true)
            }
            Event::Delivered { .. } => (self.undelivered, self.in_turn) = (0, true),
            Event::Asked { id, question } => self.questions.push((id.clone(), question.clone())),
            Event::Answered { id, .. } => self.questions.retain(|(open, _)| open != id),
            Event::Stopped { cause, .. } => {
                // After an interrupt, a prompt that was still queued waits for the next one.
                if *cause == drover_protocol::StopCause::Interrupted {
                    self.undelivered = 0;
                }
                (self.in_turn, self.questions) = (false, Vec::new());
            }
            _ => {}
        }
    }
}

fn ask_person(question: &Question) -> Answer {
    let asked = match question {
        Question::Plan { title, plan } => {
            let heading = if plan.starts_with("# ") { String::new() } else { format!("# {title}\n\n") };
            format!("\n{heading}{plan}\n\nApprove? Type y, or what should change: ")
        }
        Question::Approval(approval) => {
            let always = approval.always.as_ref().map(|what| format!(" a to always allow {what},"));
            let (what, rule) = (describe(approval), &approval.rule);
            format!(
                "\n{what}\nNeeds approval: {rule}.\nType y,{} n, or why not: ",
                always.unwrap_or_default()
            )
        }
        Question::Choice { question, options } => {
            let options: String =
                options.iter().zip(1..).map(|(option, number)| format!("  {number}. {option}\n")).collect();
            format!("\n{question}\n{options}Your answer: ")
        }
    };
    let _one_at_a_time = ASKING.lock();
    let mut line = terminal::ask(&asked);
    while line.as_ref().is_some_and(String::is_empty) {
        line = terminal::ask("Type an answer, or Ctrl-D to give none: ");
    }
    match (line, question) {
        (None, _) => Answer::Nobody,
        (Some(line), Question::Plan { .. }) if matches!(line.to_lowercase().as_str(), "y" | "yes") => {
            Answer::Approve
        }
        (Some(line), Question::Plan { .. }) => Answer::Text(line),
        (Some(line), Question::Approval(_)) => match line.to_lowercase().as_str() {
            "y" | "yes" => Answer::Approve,
            "a" | "always" => Answer::Always,
            "n" | "no" => Answer::Deny,
            _ => Answer::Text(line),
        },
        (Some(line), Question::Choice { options, .. }) => {
            let picked = line.parse::<usize>().ok().and_then(|number| options.get(number.checked_sub(1)?));
            Answer::Text(picked.cloned().unwrap_or(line))
        }
    }
}

fn describe(approval: &Approval) -> String {
    let place = if approval.unconfined { "outside the sandbox, " } else { "" };
    let effects = approval.effects.iter().map(|effect| match effect {
        Effect::Read { path } => format!("Read {}", path.display()),
        Effect::Write { path } => format!("Write {}", path.display()),
        Effect::Run { command, cwd } => format!("Run {place}in {}:\n{command}", cwd.display()),
        Effect::Mcp { server, tool, arguments, .. } => format!("Call {tool} of {server} with {arguments}"),
        Effect::Type { job } => format!("Type into {job}"),
        Effect::Fetch { url } => format!("Fetch {url}"),
        Effect::Connect { host } => format!("Connect to {host}"),
    });
    let who = approval.agent.as_ref().map_or(String::new(), |agent| format!(", for {agent}"));
    let lines = [format!("{}{who}", approval.tool)].into_iter().chain(effects).chain(approval.diff.clone());
    lines.collect::<Vec<_>>().join("\n")
}

/// A line that is not an operation is reported and skipped, so that one slip does not end hours of work.
fn read_operations(typed: &UnboundedSender<Operation>) {
    let mut stdin = io::stdin().lock();
    for number in 1.. {
        let mut line = Vec::new();
        let parsed = match stdin.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
            Ok(0) | Err(_) => return,
            Ok(length) if length as u64 == LONGEST_LINE => {
                let _ = stdin.skip_until(b'\n');
                Err("it is longer than 16 MB".into())
            }
            Ok(_) if line.trim_ascii().is_empty() => continue,
            Ok(_) => drover_config::read_text_from(line.as_slice())
                .map_err(|e| e.to_string())
                .and_then(|line| operation(&line)),
        };
        match parsed {
            Ok(operation) => drop(typed.send(operation)),
            Err(reason) => terminal::note(&format!("warning: line {number} of stdin is ignored: {reason}")),
        }
    }
}

fn operation(line: &str) -> Result<Operation, String> {
    let operation = serde_json::from_str(line).map_err(|error| error.to_string())?;
    if let Operation::Prompt(prompt) = &operation {
        prompt.output_schema.as_ref().map_or(Ok(()), drover_kernel::check_schema)?;
        if prompt.text.trim().is_empty() {
            return Err("the prompt has no text".into());
        }
    }
    Ok(operation)
}
