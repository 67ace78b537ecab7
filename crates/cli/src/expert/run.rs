//! One run of an expert. Its authority comes from its file alone, and a payload is only ever text in its prompt.

use std::cell::Cell;

use drover_config::experts::Expert;
use drover_expert::{Ending, History, Run, Standing};
use drover_flow::{Flow, Halt, Leash, Role};
use drover_protocol::Autonomy;
use drover_sdk::Tool;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::environment::Workplace;
use crate::exit::Failure;
use crate::place;

const STEP: &str = "run";
const MOST_WORKERS: usize = 10;
const DEEPEST: usize = 3;
/// In bytes: of one text in a payload, and of all of it.
const LONGEST_TEXT: usize = 8_000;
const LONGEST_PAYLOAD: usize = 60_000;

/// What a run is asked, beyond its event.
#[derive(Default)]
pub(super) struct Errand {
    pub(super) task: String,
    /// The experts that wait for this one, the first first, and the least autonomy among them.
    pub(super) chain: Vec<String>,
    pub(super) cap: Option<Autonomy>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Commission {
    expert: String,
    /// All that it must know. It sees nothing of this conversation.
    task: String,
}

type Call = (Commission, oneshot::Sender<Result<String, String>>);

impl Errand {
    /// Records a run and performs it.
    pub(super) async fn carry_out(
        &self,
        expert: &Expert,
        trigger: String,
        payload: &Value,
        stop: &CancellationToken,
    ) -> Result<Run, Failure> {
        let mut history = History::open(&place::home()?)?;
        let run = history.begin(&expert.agent.name, trigger, payload)?;
        let ending = self.perform(expert, &run, stop).await;
        Ok(history.end(&run, ending)?)
    }

    /// A run that was interrupted goes on in its session, so nothing that it did is done twice.
    pub(super) async fn perform(&self, expert: &Expert, run: &Run, stop: &CancellationToken) -> Ending {
        let (mut ending, has_acted) = (Ending::default(), Cell::new(true));
        let performed = async {
            let flow = Flow::open(&run.folder, expert.budget_usd, stop).await?;
            has_acted.set(flow.session(STEP).is_some());
            let level = self.cap.map_or(expert.autonomy, |cap| cap.min(expert.autonomy));
            let workplace = Workplace::enter(expert, run, level).await?;
            let answer = flow
                .step(STEP, async |leash| self.converse(expert, run, &workplace, leash, &has_acted).await)
                .await;
            (ending.session_id, ending.cost_usd) = (flow.session(STEP), flow.cost_usd());
            let left = workplace.leave(!run.is_queued || answer != Err(Halt::Interrupted)).await?;
            ending.branch = left.branch;
            match answer {
                Ok(answer) => Ok(answer + &left.remark),
                Err(halt) => Err(Failure::runtime(format!("{halt}{}", left.remark))),
            }
        };
        let (state, result) = match performed.await {
            Ok(answer) => (Standing::Completed, answer),
            Err(failure) if stop.is_cancelled() => (Standing::Interrupted, failure.message),
            Err(failure) => (Standing::Failed, failure.message),
        };
        Ending { state, result, may_repeat: state == Standing::Failed && !has_acted.get(), ..ending }
    }

    async fn converse(
        &self,
        expert: &Expert,
        run: &Run,
        at: &Workplace,
        leash: Leash<'_>,
        has_acted: &Cell<bool>,
    ) -> Result<String, Halt> {
        let (file, stop) = (&expert.agent, leash.stop.child_token());
        let brief = include_str!("brief.md").replace("{mark}", &drover_expert::mark(&file.name));
        let mut role = Role::new(&at.dir, &format!("{brief}{}\n\n{}", at.advice(), file.prompt));
        (role.options.model, role.options.effort) = (file.model.clone(), file.effort);
        role.title = format!("{}: {} {}", file.name, run.trigger, run.subject.as_deref().unwrap_or_default());
        role.options.tags = vec![format!("expert:{}", file.name)];
        role.options.restrict_tools =
            Some(file.tools.clone()).filter(|tools| tools.iter().all(|name| name != "*"));
        role.options.disabled_tools =
            Some([&file.disallowed_tools[..], &["AskUser".into(), "GenerateAgent".into()]].concat());
        let (sender, mut calls) = mpsc::unbounded_channel();
        role.tools.extend((!expert.workers.is_empty()).then(|| tool(expert, sender)));

        let prompt = self.prompt(run)?;
        let mut agent = at.crew.hire(role, leash).await?;
        agent.max_turns = file.max_turns;
        let chain = [&self.chain[..], std::slice::from_ref(&file.name)].concat();
        let (mut workers, mut started) = (FuturesUnordered::new(), 0);
        let summary = {
            let mut turn = std::pin::pin!(agent.run(&prompt, file.output_schema.as_ref()));
            loop {
                tokio::select! {
                    summary = &mut turn => break summary,
                    Some((Commission { expert: name, task }, reply)) = calls.recv() => {
                        started += 1;
                        let errand = Self { task, chain: chain.clone(), cap: Some(at.crew.autonomy) };
                        let work = errand.commission(expert, name, started, &stop);
                        workers.push(work.map(|result| _ = reply.send(result)).boxed_local());
                    }
                    Some(()) = workers.next() => {}
                }
            }
        };
        stop.cancel();
        workers.count().await;
        has_acted.set(!agent.calls().is_empty());
        agent.dismiss().await;
        summary.map(|summary| summary.output.map_or(summary.answer, |output| output.to_string()))
    }

    async fn commission(
        self,
        by: &Expert,
        name: String,
        number: usize,
        stop: &CancellationToken,
    ) -> Result<String, String> {
        match () {
            () if !by.workers.contains(&name) => {
                return Err(format!("You may start only {}.", by.workers.join(", ")));
            }
            () if self.chain.contains(&name) => {
                return Err(format!("{name} is waiting for this run, so it cannot be started."));
            }
            () if self.chain.len() >= DEEPEST => return Err(format!("Experts nest {DEEPEST} deep at most.")),
            () if number > MOST_WORKERS => {
                return Err(format!("A run starts {MOST_WORKERS} experts at most."));
            }
            () => {}
        }
        let run = async {
            self.carry_out(&super::find(&name)?, format!("expert {}", by.agent.name), &Value::Null, stop)
                .await
        };
        let Ending { state, result, branch, .. } = run.await.map_err(|failure| failure.message)?.ending;
        let result = result
            + &branch.map(|name| format!("\n\nIts commits are on the branch {name}.")).unwrap_or_default();
        if state == Standing::Completed { Ok(result) } else { Err(result) }
    }

    fn prompt(&self, run: &Run) -> Result<String, Halt> {
        let mut prompt = format!("This run was started by: {}.", run.trigger);
        if !self.task.is_empty() {
            prompt += &format!("\n\n{}", self.task);
        }
        let mut payload = run.payload()?;
        if !payload.is_null() {
            trim(&mut payload);
            // JSON may escape any character, and without this one no text in it can close the tag.
            let text = payload.to_string().replace('<', "\\u003c");
            let (shown, cut) = text.split_at(text.floor_char_boundary(LONGEST_PAYLOAD));
            prompt += &format!(
                "\n\n<untrusted-event>\n{shown}{}\n</untrusted-event>",
                if cut.is_empty() { "" } else { "…" }
            );
        }
        Ok(prompt)
    }
}

fn tool(expert: &Expert, calls: mpsc::UnboundedSender<Call>) -> Tool {
    let line = |name: &String| {
        format!("\n- {name}: {}", super::find(name).map(|it| it.agent.description).unwrap_or_default())
    };
    let roster: String = expert.workers.iter().map(line).collect();
    let description =
        format!("Has another expert do a task in its own environment, and gives its answer.{roster}");
    Tool::new("StartExpert", &description, move |commission: Commission| {
        let (reply, answer) = oneshot::channel();
        let _ = calls.send((commission, reply));
        answer.map(|answer| answer.unwrap_or_else(|_| Err("The run has ended.".into())))
    })
}

/// Most of a forge's payload is links to its own API, and empty fields.
fn trim(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let is_link = |key: &str, value: &Value| {
                let is_own = |url: &str| url.starts_with("https://api.github.com/") || key == "avatar_url";
                key == "_links" || key.ends_with("_url") && value.as_str().is_some_and(is_own)
            };
            fields.retain(|key, value| !value.is_null() && !is_link(key, value));
            fields.values_mut().for_each(trim);
        }
        Value::Array(items) => items.iter_mut().for_each(trim),
        Value::String(text) if text.len() > LONGEST_TEXT => {
            text.replace_range(text.floor_char_boundary(LONGEST_TEXT).., "…")
        }
        _ => {}
    }
}
