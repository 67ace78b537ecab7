//! A mission as a Temporal workflow. The mission's own [`State`] decides, and Temporal's history is its journal.

use std::task::Poll;
use std::time::{Duration, UNIX_EPOCH};

use drover_flow::Halt;
use drover_mission::{Event, Outcome, State, Step};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, poll_fn};
use serde::{Deserialize, Serialize};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, SyncWorkflowContext,
    WorkflowCancellationToken, WorkflowContext, WorkflowContextView, WorkflowResult,
};
use temporalio_workflow::RetryPolicy;

use crate::worker::Steps;

/// A worker that has been silent for this long is taken for dead, and its step goes to another.
const SILENCE: Duration = Duration::from_secs(20);
const LONGEST_STEP: Duration = Duration::from_secs(24 * 60 * 60);
/// How many workers may fail or die on one step before the mission pauses.
const ATTEMPTS: u32 = 5;

#[workflow]
#[derive(Default)]
pub struct Mission {
    state: State,
    news: Vec<String>,
    events: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub mission: drover_protocol::Mission,
    /// The lines of progress that the asker has not heard.
    pub news: Vec<String>,
    pub exit: u8,
}

struct Running<'a> {
    step: Step,
    stop: WorkflowCancellationToken,
    outcome: LocalBoxFuture<'a, Result<Outcome, ActivityExecutionError>>,
}

#[workflow_methods]
impl Mission {
    #[run(name = "drover-mission")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, opening: Vec<Event>) -> WorkflowResult<()> {
        let ctx = &*ctx;
        let record = |event| ctx.state_mut(|mission| mission.apply(ctx.workflow_time(), event));
        opening.into_iter().for_each(record);
        let mut running = Vec::new();
        loop {
            for task in ctx.state(|mission| mission.state.due()) {
                let (step, stop) = (task.step.clone(), ctx.cancellation_token().child_token());
                record(Event::Began { step: step.clone() });
                let options = ActivityOptions::with_start_to_close_timeout(LONGEST_STEP)
                    .heartbeat_timeout(SILENCE)
                    .retry_policy(RetryPolicy::builder().maximum_attempts(ATTEMPTS).build())
                    .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
                    .cancellation_token(stop.clone())
                    .summary(step.to_string());
                let outcome = ctx.execute_activity(Steps::perform, task, options.build()).boxed_local();
                running.push(Running { step, stop, outcome });
            }
            let unwanted = running.iter().filter(|it| !ctx.state(|mission| mission.state.wants(&it.step)));
            unwanted.for_each(|it| it.stop.cancel());
            if running.is_empty() && ctx.state(|mission| mission.state.is_over()) {
                return Ok(());
            }
            let seen = ctx.state(|mission| mission.events);
            let mut change = ctx.wait_condition(move |mission| mission.events != seen).boxed_local();
            // They are polled in a fixed order, so that a replay takes the same path.
            let next = poll_fn(|context| {
                for (place, Running { outcome, .. }) in running.iter_mut().enumerate() {
                    if let Poll::Ready(outcome) = outcome.poll_unpin(context) {
                        return Poll::Ready(Ok(Some((place, outcome))));
                    }
                }
                change.poll_unpin(context).map_ok(|()| None)
            });
            if let Some((place, outcome)) = next.await? {
                record(Event::Ended {
                    step: running.remove(place).step,
                    outcome: outcome.unwrap_or_else(halted),
                });
            }
        }
    }

    /// A worker says how its step's session stands.
    #[signal]
    pub fn hear(&mut self, ctx: &mut SyncWorkflowContext<Self>, event: Event) {
        self.apply(ctx.workflow_time(), event);
    }

    /// The last event is the order. Gives the reason if it is refused.
    #[update]
    pub fn order(&mut self, ctx: &mut SyncWorkflowContext<Self>, events: Vec<Event>) -> Option<String> {
        if let Some(Event::Ordered { order }) = events.last()
            && let Err(reason) = self.state.admit(order)
        {
            return Some(reason);
        }
        events.into_iter().for_each(|event| self.apply(ctx.workflow_time(), event));
        None
    }

    #[query]
    pub fn report(&self, _ctx: &WorkflowContextView, heard: usize) -> Report {
        let news = self.news.get(heard..).unwrap_or_default().into();
        Report { mission: self.state.view(), news, exit: self.state.exit_code() }
    }

    #[query]
    pub fn notes(&self, _ctx: &WorkflowContextView) -> Vec<String> {
        self.state.notes().into()
    }
}

impl Mission {
    fn apply(&mut self, time: Option<std::time::SystemTime>, event: Event) {
        let at = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        self.news.extend(event.news());
        self.state.apply(at.as_millis().try_into().unwrap_or_default(), event);
        self.events += 1;
    }
}

fn halted(error: ActivityExecutionError) -> Outcome {
    let halt = match error {
        ActivityExecutionError::Cancelled(_) => Halt::Interrupted,
        error => Halt::Broken(format!("{:#}", anyhow::Error::from(error))),
    };
    Outcome::Halted { halt }
}
