//! Runs a flow that is plain async code. Each finished step is journalled under a name, and is never taken again.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{Activity, Claim, Halt, Journal, Leash, Result};

const JOURNAL: &str = "steps.jsonl";
const CLAIM: &str = "running";

/// Steps may run side by side, and share the budget.
pub struct Flow {
    journal: Journal<Event>,
    known: RefCell<Known>,
    stop: CancellationToken,
    budget_usd: Option<f64>,
    _claim: Claim,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    Active {
        step: String,
        activity: Activity,
    },
    Finished {
        step: String,
        result: Value,
    },
    /// The step's session gave no answer that holds, so the next try has a new one.
    Failed {
        step: String,
    },
}

#[derive(Default)]
struct Known {
    results: HashMap<String, Value>,
    /// The session of each step.
    sessions: HashMap<String, String>,
    /// The steps whose sessions are not to be taken up again.
    failed: HashSet<String>,
    /// The cost of each session.
    costs: HashMap<String, f64>,
}

impl Flow {
    /// Starts the flow that is kept in `folder`, or takes it up. The budget counts its earlier runs too.
    ///
    /// # Errors
    /// Another process runs it, or its journal cannot be used.
    pub async fn open(folder: &Path, budget_usd: Option<f64>, stop: &CancellationToken) -> Result<Self> {
        let claim = Claim::take(&folder.join(CLAIM)).await?;
        let _claim = claim.ok_or_else(|| Halt::broken("another drover is doing this already"))?;
        let (mut journal, mut known) = (Journal::open(&folder.join(JOURNAL))?, Known::default());
        journal.catch_up()?.into_iter().for_each(|entry| known.apply(entry.event));
        Ok(Self { journal, known: known.into(), stop: stop.child_token(), budget_usd, _claim })
    }

    pub fn is_running(folder: &Path) -> bool {
        Claim::is_taken(&folder.join(CLAIM))
    }

    pub fn cost_usd(&self) -> f64 {
        self.known.borrow().costs.values().fold(0.0, |sum, usd| sum + usd)
    }

    /// The session that a step had last.
    pub fn session(&self, step: &str) -> Option<String> {
        self.known.borrow().sessions.get(step).cloned()
    }

    /// Gives the result that the step `name` has, or else does `work`. A name must cover all that its result rests on.
    ///
    /// # Errors
    /// The work halts, or the journal cannot be written.
    pub async fn step<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        work: impl AsyncFnOnce(Leash<'_>) -> Result<T>,
    ) -> Result<T> {
        if let Some(result) = self.known.borrow().results.get(name).and_then(|it| T::deserialize(it).ok()) {
            return Ok(result);
        }
        let tell = |activity| {
            let event = Event::Active { step: name.into(), activity };
            // A journal that cannot be written stops the flow when the step ends.
            let _ = self.journal.jot(&event);
            self.known.borrow_mut().apply(event);
            if self.is_spent() {
                self.stop.cancel();
            }
        };
        let leash = Leash {
            stop: self.stop.clone(),
            budget_usd: self.budget_usd.map(|usd| usd - self.cost_usd()),
            notes: watch::channel(Vec::new()).1,
            session: self.session(name).filter(|_| !self.known.borrow().failed.contains(name)),
            tell: &tell,
        };
        let outcome = work(leash).await;
        let event = match &outcome {
            Ok(result) => Event::Finished { step: name.into(), result: json!(result) },
            Err(Halt::Unanswered(_)) => Event::Failed { step: name.into() },
            Err(Halt::Interrupted) if self.is_spent() => return Err(Halt::Budget),
            Err(_) => return outcome,
        };
        self.journal.append(&event)?;
        self.known.borrow_mut().apply(event);
        outcome
    }

    fn is_spent(&self) -> bool {
        self.budget_usd.is_some_and(|usd| self.cost_usd() >= usd)
    }
}

impl Known {
    fn apply(&mut self, event: Event) {
        match event {
            Event::Active { step, activity } => {
                self.costs.insert(activity.session.clone(), activity.cost_usd);
                self.failed.remove(&step);
                self.sessions.insert(step, activity.session);
            }
            Event::Finished { step, result } => _ = self.results.insert(step, result),
            Event::Failed { step } => _ = self.failed.insert(step),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_finished_step_is_not_taken_again_and_an_interrupted_one_keeps_its_session_and_cost() {
        let (folder, stop) = (tempfile::tempdir().unwrap(), CancellationToken::new());
        let flow = Flow::open(folder.path(), Some(1.0), &stop).await.unwrap();
        assert_eq!(flow.step("a", async |_| Ok(1)).await, Ok(1));
        let spend = async |leash: Leash<'_>| {
            (leash.tell)(Activity { session: "s".into(), cost_usd: 1.5, doing: String::new() });
            leash.stop.cancelled().await;
            Err::<(), _>(Halt::Interrupted)
        };
        assert_eq!(flow.step("b", spend).await, Err(Halt::Budget));
        assert!(Flow::open(folder.path(), None, &stop).await.is_err());
        drop(flow);

        let flow = Flow::open(folder.path(), Some(2.0), &stop).await.unwrap();
        assert_eq!(flow.step("a", async |_| Ok(2)).await, Ok(1));
        let given = flow.step("b", async |leash| Ok((leash.session, leash.budget_usd))).await;
        assert_eq!(given, Ok((Some("s".into()), Some(0.5))));
    }
}
