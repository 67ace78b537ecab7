//! Runs a mission in this process: begins what is due, journals what comes of it, and stops what is no longer wanted.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_flow::{Claim, Halt, Leash, Result};
use drover_protocol::{MissionOrder, MissionState};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::state::Next;
use crate::{Event, Outcome, Stored, Task};

/// How often the journal is read for the orders of other processes.
const HEARING: Duration = Duration::from_millis(200);

/// Takes a mission's steps.
#[expect(async_fn_in_trait, reason = "a mission runs on one thread")]
pub trait Performer {
    async fn perform(&self, task: &Task, leash: Leash<'_>) -> Outcome;

    /// Removes the worktree of this name.
    async fn clear(&self, _name: String) {}

    /// Removes the worktrees whose names are not kept.
    async fn tidy(&self, _is_kept: impl Fn(&str) -> bool) {}
}

impl Stored {
    /// Returns when the mission has no step to take. `interrupt` pauses it, and `tell` is given its progress.
    ///
    /// # Errors
    /// Another process runs it, or its journal cannot be written.
    pub async fn run(
        &mut self,
        site: &impl Performer,
        interrupt: &CancellationToken,
        tell: &dyn Fn(String),
    ) -> Result<()> {
        let mut claim = Claim::take(&self.claim_file()).await?;
        if claim.is_none() {
            return Err(Halt::broken("another drover runs this mission"));
        }
        while claim.is_some() {
            self.drive(site, interrupt, tell).await?;
            // The trees of unfinished features hold work that is nowhere else.
            let is_unfinished =
                |id: &str| self.state.features.get(id).is_some_and(|it| it.next != Next::Nothing);
            let is_complete = self.state.standing() == MissionState::Completed;
            site.tidy(|name| {
                !is_complete && (is_unfinished(name) || name.starts_with('_') && !self.state.is_over())
            })
            .await;
            // An order that came meanwhile found this process running, and started no other.
            drop(claim.take());
            self.catch_up(tell)?;
            if self.state.is_active() && !interrupt.is_cancelled() {
                claim = Claim::take(&self.claim_file()).await?;
            }
        }
        Ok(())
    }

    async fn drive(
        &mut self,
        site: &impl Performer,
        interrupt: &CancellationToken,
        tell: &dyn Fn(String),
    ) -> Result<()> {
        let ((reports, mut events), notes) = (mpsc::unbounded_channel(), watch::Sender::new(Vec::new()));
        let (mut steps, mut stops, mut is_interrupted) = (FuturesUnordered::new(), BTreeMap::new(), false);
        self.journal.jot(&Event::Woke)?;
        loop {
            self.catch_up(tell)?;
            notes.send_if_modified(|known| {
                let heard = known.len();
                known.extend_from_slice(&self.state.notes[heard..]);
                known.len() > heard
            });
            for task in self.state.due() {
                let (stop, notes, reports) = (CancellationToken::new(), notes.subscribe(), reports.clone());
                self.journal.jot(&Event::Began { step: task.step.clone() })?;
                stops.insert(task.step.clone(), stop.clone());
                steps.push(
                    async move {
                        let tell =
                            &|activity| _ = reports.send(Event::Active { step: task.step.clone(), activity });
                        let leash = Leash {
                            stop,
                            budget_usd: task.budget_usd,
                            notes,
                            session: task.session.clone(),
                            tell,
                        };
                        let outcome = site.perform(&task, leash).await;
                        let _ = reports.send(Event::Ended { step: task.step.clone(), outcome });
                    }
                    .boxed_local(),
                );
            }
            self.catch_up(tell)?;
            stops.iter().filter(|(step, _)| !self.state.wants(step)).for_each(|(_, stop)| stop.cancel());
            if stops.is_empty() && steps.is_empty() && !self.state.is_active() {
                return Ok(());
            }
            tokio::select! {
                biased;
                Some(event) = events.recv() => {
                    let Event::Ended { step, outcome } = &event else {
                        self.journal.jot(&event)?;
                        continue;
                    };
                    stops.remove(step);
                    if let Outcome::Proposed { plan } = outcome {
                        self.write_plan(plan)?;
                    }
                    self.journal.append(&event)?;
                    if let Outcome::Merged { .. } = outcome {
                        steps.push(site.clear(step.subject.clone()).boxed_local());
                    }
                }
                () = interrupt.cancelled(), if !is_interrupted => {
                    is_interrupted = true;
                    self.journal.append(&Event::Ordered { order: MissionOrder::Pause })?;
                }
                Some(()) = steps.next() => {}
                () = tokio::time::sleep(HEARING) => {}
            }
        }
    }
}
