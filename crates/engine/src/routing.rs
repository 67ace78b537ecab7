//! Does for the kernel's router what takes I/O: asks the planner, runs the check, and logs each choice.

use std::time::Duration;

use drover_host::process::{Command, Ending};
use drover_kernel::router::{Candidate, Router};
use drover_kernel::{State, clip};
use drover_model::Model;
use drover_protocol::{Effort, Event, Message, NoticeKind, Part, Progress, Request, Setup, Spend};
use tokio_util::sync::CancellationToken;

use crate::{Gate, LogError, Seat};

/// The longest that a turn waits for the planner.
const PLANNER_PATIENCE: Duration = Duration::from_secs(2);
const PLANNER_TASK_BYTES: usize = 6_000;
/// Room for a model that cannot be kept from reasoning.
const PLANNER_OUTPUT_TOKENS: u64 = 1_000;
const CHECK_PATIENCE: Duration = Duration::from_secs(15 * 60);
/// The end of a check's output is where its verdict is.
const KEPT_OUTPUT_BYTES: usize = 1 << 20;
const SHOWN_OUTPUT_BYTES: usize = 6_000;

/// The router of one session.
pub(crate) struct Routing<'a> {
    gate: &'a Gate,
    seats: &'a [Seat],
    pool: Vec<Candidate>,
}

impl<'a> Routing<'a> {
    /// `seats` is not empty.
    pub(crate) fn new(gate: &'a Gate, seats: &'a [Seat]) -> Self {
        let candidate = |model: &Model| Candidate {
            model: model.name().into(),
            price: model.price(),
            window: model.window(),
            sees_images: model.accepts_images(),
            cache_life_ms: model.cache_life().as_secs() * 1_000,
        };
        Self { gate, seats, pool: seats.iter().map(|seat| candidate(seat.client.model())).collect() }
    }

    /// Logs the choice that is due, if any, and gives its seat.
    pub(crate) async fn choose(&self) -> Result<Option<&'a Seat>, LogError> {
        let (journal, router) = (self.gate.journal(), self.router());
        let planner = self.gate.options().settings.router.planner.as_ref();
        let advice = match planner.filter(|_| journal.read(|state| router.wants_advice(state))) {
            Some(planner) => self.advice(planner).await?,
            None => None,
        };
        let now = jiff::Timestamp::now().as_millisecond();
        let Some(route) = journal.read(|state| router.choose(state, now, advice)) else { return Ok(None) };
        let seat = self.seats.iter().find(|seat| seat.name() == route.model);
        journal.append(Event::Routed(route)).map(|()| seat)
    }

    /// Checks the work of a turn that is about to end, if that is due. Returns whether the turn goes on.
    pub(crate) async fn rejects(&self, cancel: &CancellationToken) -> Result<bool, LogError> {
        let (journal, router) = (self.gate.journal(), self.router());
        let verify = self.gate.options().settings.router.verify.as_ref();
        let Some(line) = verify.filter(|_| journal.read(|state| router.wants_check(state))) else {
            return Ok(false);
        };
        journal.progress(Progress::Verifying { command: line.clone() });
        match self.check(line, cancel).await {
            // The loop then ends it as interrupted.
            _ if cancel.is_cancelled() => return Ok(true),
            Ok(None) => {
                let accepted = journal.read(|state| router.accept(state, line));
                accepted.map_or(Ok(()), |route| journal.append(Event::Routed(route)))?;
            }
            Ok(Some(output)) => {
                let text = format!(
                    "The work does not pass `{line}`. Find out why and put it right. Its output:\n{output}"
                );
                journal.append(Event::Noticed { kind: NoticeKind::FailedCheck, text })?;
                return Ok(true);
            }
            Err(reason) => journal.warn(format!("the work is unchecked, since `router.verify` {reason}")),
        }
        Ok(false)
    }

    fn router(&self) -> Router<'_> {
        let settings = &self.gate.options().settings.router;
        Router { pool: &self.pool, preference: settings.preference(), verifies: settings.verify.is_some() }
    }

    /// The output of the check, if it fails. It runs what the agent wrote, so it is confined as the agent is.
    async fn check(&self, line: &str, cancel: &CancellationToken) -> Result<Option<String>, String> {
        let (launch, workspace) = (self.gate.launch_check(line, cancel).await?, self.gate.workspace());
        let command = Command {
            timeout: CHECK_PATIENCE,
            env: &launch.env,
            confinement: launch.confinement.as_ref(),
            ..Command::new(line, workspace.root())
        };
        let mut output = Vec::new();
        let collect = |_, bytes: &[u8]| {
            output.extend(bytes);
            if output.len() > 2 * KEPT_OUTPUT_BYTES {
                output.drain(..KEPT_OUTPUT_BYTES);
            }
        };
        let finished = workspace.shell().run(command, cancel, collect).await;
        let verdict = match finished.map_err(|error| format!("could not be run. {error}"))?.ending {
            Ending::Exited(0) => return Ok(None),
            // The shell's own codes: no model can mend a mistake in the settings.
            Ending::Exited(126 | 127) => {
                return Err(format!(
                    "could not be run: {}",
                    clip(String::from_utf8_lossy(&output).trim(), 300)
                ));
            }
            Ending::Exited(code) => format!("[Exit code {code}]"),
            Ending::TimedOut | Ending::Interrupted => {
                format!("[Stopped after {} s]", CHECK_PATIENCE.as_secs())
            }
        };
        let masked =
            self.gate.options().secrets.now().mask.text(&String::from_utf8_lossy(&output)).into_owned();
        Ok(Some(format!("{}\n{verdict}", workspace.spill().fit(masked, SHOWN_OUTPUT_BYTES).trim_end())))
    }

    /// The place in the pool that the planner names in time.
    async fn advice(&self, planner: &str) -> Result<Option<usize>, LogError> {
        let answer = match tokio::time::timeout(PLANNER_PATIENCE, self.ask(planner)).await {
            Ok(Ok((text, spend))) => {
                self.gate.charge(spend)?;
                let number = text.trim().trim_matches(['*', '`', '.']).parse::<usize>().ok();
                let number = number.filter(|number| (1..=self.pool.len()).contains(number));
                number.ok_or_else(|| "it did not answer with a model's number".to_owned())
            }
            Ok(Err(reason)) => Err(reason),
            Err(_) => Err(format!("it gave no answer in {} s", PLANNER_PATIENCE.as_secs())),
        };
        let warn = |reason: &String| {
            self.gate.warn_once(format!("the router goes on without its planner: {reason}"))
        };
        Ok(answer.inspect_err(warn).ok().map(|number| number - 1))
    }

    async fn ask(&self, planner: &str) -> Result<(String, Spend), String> {
        let options = self.gate.options();
        let client = options.client(options.model_near(planner, self.seats[0].client.model())?);
        let (model, settings) = (client.model(), &options.settings.router);
        let mut system = format!(
            "{}\nOn a scale from 0 (save the most) to 1 (get the best), the user is at {}.\nThe models, cheapest first:",
            include_str!("prompts/route.md"),
            settings.preference()
        );
        system.extend(
            (1..).zip(&self.pool).map(|(number, candidate)| format!("\n{number}. {}", candidate.model)),
        );
        system.extend(
            settings.guidance.iter().map(|guidance| format!("\n\nFollow this guidance:\n{guidance}")),
        );
        let task = |state: &State| {
            format!("<task>\n{}\n</task>", clip(state.keepsakes().last_words(), PLANNER_TASK_BYTES))
        };
        let messages = [Message::User(vec![Part::Text(self.gate.journal().read(task))])];
        let effort = (!model.card().efforts.is_empty()).then_some(Effort::Off);
        let setup = Setup { model: model.name().into(), system, effort, ..Setup::default() };
        let request = Request {
            cache_key: "",
            setup: &setup,
            messages: &messages,
            max_output_tokens: Some(PLANNER_OUTPUT_TOKENS),
        };
        let body = drover_model::encode(model, request, &|_| None);
        // The turn is waiting, so the first failure is the last.
        let (failures, mut failure) = tokio::sync::mpsc::unbounded_channel();
        let mut report = |progress| {
            if let Progress::Retrying { reason, .. } = progress {
                let _ = failures.send(reason);
            }
        };
        let reply = tokio::select! {
            biased;
            Some(reason) = failure.recv() => return Err(reason),
            reply = client.infer(&body, &mut report) => reply.map_err(|error| error.to_string())?,
        };
        let spend = Spend {
            source: "router".into(),
            usage: reply.usage,
            cost_usd: reply.cost_usd.unwrap_or_default(),
        };
        Ok((reply.text, spend))
    }
}
