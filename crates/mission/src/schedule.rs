//! Chooses the steps that are due, and gives each all that it needs to be performed on any machine.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::event::{Attempt, Kind};
use crate::plan::{Feature, Milestone};
use crate::state::{Next, Phase};
use crate::{Charter, Plan, State, Step};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    pub step: Step,
    pub charter: Charter,
    /// The session that the step had before it was interrupted.
    pub session: Option<String>,
    /// What is left of the budget.
    pub budget_usd: Option<f64>,
    /// The last merge, or before that the base.
    pub(crate) merged: String,
    pub(crate) plan: Plan,
    pub(crate) job: Job,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Job {
    Plan {
        talk: Vec<String>,
        /// The planner's session so far.
        after: Option<String>,
        /// The features that are merged.
        done: Vec<String>,
    },
    Work {
        feature: Feature,
        last: Option<Attempt>,
        /// What the workers of the features that it builds on said.
        handoffs: Vec<String>,
    },
    Merge {
        feature: Feature,
        commit: String,
    },
    Check {
        commands: Vec<String>,
    },
    Review(Scope),
    Trial(Scope),
}

/// What a validator judges.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub(crate) features: Vec<Feature>,
    /// The commits between which the milestone was built.
    pub(crate) since: String,
    pub(crate) commit: String,
    pub(crate) flags: Vec<String>,
    pub(crate) handoffs: Vec<String>,
}

impl State {
    /// The tasks to begin now.
    pub fn due(&self) -> Vec<Task> {
        // A step that is being stopped may still hold a worktree that its successor needs.
        let is_taken = |step: &Step| {
            let is_rival = |own: &Step| {
                own.kind == step.kind && (step.kind == Kind::Merge || own.subject == step.subject)
            };
            self.running.keys().any(is_rival)
        };
        let free = self.charter.parallel.saturating_sub(self.running.len());
        self.ready()
            .into_iter()
            .filter(|step| !is_taken(step))
            .take(free)
            .filter_map(|step| self.task(step))
            .collect()
    }

    /// Whether a running step should go on.
    pub fn wants(&self, step: &Step) -> bool {
        self.ready().contains(step)
    }

    /// The steps that could run, the most pressing first. There is one merge at most.
    fn ready(&self) -> Vec<Step> {
        let step = |kind, subject: &str, number| Step { kind, subject: subject.into(), number };
        let milestone = match (&self.planning.phase, self.current()) {
            _ if self.stop.is_some() => return Vec::new(),
            (Phase::Due, _) => return vec![step(Kind::Plan, "", self.planning.number)],
            (Phase::Approved, Some(milestone)) => milestone,
            _ => return Vec::new(),
        };
        let next = |id: &String| self.features[id].next;
        let steps = |kind, wanted| {
            let may_start = move |feature: &&Feature| {
                next(&feature.id) == wanted && feature.after.iter().all(|id| next(id) == Next::Nothing)
            };
            self.features_of(milestone)
                .filter(may_start)
                .map(move |it| step(kind, &it.id, self.features[&it.id].number))
        };
        let merge = steps(Kind::Merge, Next::Merge).min_by_key(|merge| !self.running.contains_key(merge));
        let building: Vec<_> = merge.into_iter().chain(steps(Kind::Work, Next::Work)).collect();
        let validation = &self.milestones[&milestone.name];
        let kinds = match validation.checked {
            _ if !building.is_empty() => return building,
            None => vec![Kind::Check],
            Some(_) => self.validators().filter(|kind| !validation.verdicts.contains_key(kind)).collect(),
        };
        kinds.into_iter().map(|kind| step(kind, &milestone.name, validation.round)).collect()
    }

    fn task(&self, step: Step) -> Option<Task> {
        let plan = self.plan.clone().unwrap_or_default();
        let feature =
            || self.features_of(self.current()?).find(|feature| feature.id == step.subject).cloned();
        let last = || self.features.get(&step.subject)?.last.clone();
        let job = match step.kind {
            Kind::Plan => {
                let done = self.features.iter().filter(|(_, progress)| progress.next == Next::Nothing);
                let (talk, after) = (self.planning.talk.clone(), self.planning.session.clone());
                Job::Plan { talk, after, done: done.map(|(id, _)| id.clone()).collect() }
            }
            Kind::Work => {
                Job::Work { handoffs: self.handoffs(&feature()?.after), feature: feature()?, last: last() }
            }
            Kind::Merge => Job::Merge { feature: feature()?, commit: last()?.commit },
            Kind::Check => {
                let reached = plan.milestones.iter().position(|milestone| milestone.name == step.subject)?;
                let features = plan.milestones[..=reached].iter().flat_map(|milestone| &milestone.features);
                Job::Check { commands: plan.commands(features) }
            }
            Kind::Review => Job::Review(self.scope(self.current()?)?),
            Kind::Trial => Job::Trial(self.scope(self.current()?)?),
        };
        let session = self.sessions.get(&step).map(|activity| activity.session.clone());
        let budget_usd = self.charter.budget_usd.map(|usd| usd - self.cost_usd());
        let merged = self.merged.as_ref().unwrap_or(&self.charter.base).clone();
        Some(Task { step, charter: self.charter.clone(), session, budget_usd, merged, plan, job })
    }

    fn scope(&self, milestone: &Milestone) -> Option<Scope> {
        let before =
            self.plan.as_ref()?.milestones.iter().take_while(|own| own.name != milestone.name).last();
        let since = before.and_then(|before| self.milestones[&before.name].checked.clone());
        let features: Vec<_> = self.features_of(milestone).cloned().collect();
        let flags = features.iter().flat_map(|Feature { id, .. }| {
            let progress = &self.features[id];
            let flags = progress.last.iter().flat_map(|last| &last.flags).skip(progress.flags_ruled);
            flags.map(move |flag| format!("{flag} (in {id})"))
        });
        Some(Scope {
            since: since.unwrap_or_else(|| self.charter.base.clone()),
            commit: self.milestones[&milestone.name].checked.clone()?,
            flags: flags.collect(),
            handoffs: self.handoffs(features.iter().map(|feature| &feature.id)),
            features,
        })
    }

    fn handoffs<'a>(&self, ids: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let handoff = |id| Some(format!("{id}: {}", self.features.get(id)?.last.as_ref()?.handoff));
        ids.into_iter().filter_map(handoff).collect()
    }
}

impl Plan {
    /// What must pass once these features are in: the setup, the plan's checks, and then theirs. Each comes once.
    pub(crate) fn commands<'a>(&'a self, features: impl IntoIterator<Item = &'a Feature>) -> Vec<String> {
        let (all, mut seen) = (self.setup.iter().chain(&self.checks), HashSet::new());
        all.chain(features.into_iter().flat_map(Feature::checks))
            .filter(|it| seen.insert(*it))
            .cloned()
            .collect()
    }
}
