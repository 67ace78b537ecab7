//! Folds a mission's events. Every judgement about what follows from what is here.

use std::collections::BTreeMap;

use drover_flow::{Activity, Halt};
use drover_protocol::{Evidence, MissionOrder, MissionState};

use crate::event::{Attempt, Kind, failures};
use crate::plan::{Assertion, Feature, Milestone};
use crate::{Charter, Event, Outcome, Plan, Step};

#[derive(Debug, Default)]
pub struct State {
    pub(crate) charter: Charter,
    pub(crate) plan: Option<Plan>,
    pub(crate) planning: Planning,
    pub(crate) stop: Option<Stop>,
    pub(crate) features: BTreeMap<String, Progress>,
    pub(crate) milestones: BTreeMap<String, Validation>,
    pub(crate) notes: Vec<String>,
    /// Each with when it began.
    pub(crate) running: BTreeMap<Step, i64>,
    /// The latest session of each step that has had one.
    pub(crate) sessions: BTreeMap<Step, Activity>,
    /// What each session has cost, and what it worked on.
    pub(crate) costs: BTreeMap<String, (Step, f64)>,
    /// The commit of the last merge.
    pub(crate) merged: Option<String>,
    pub(crate) conflicts: u32,
    pub(crate) created_at: i64,
    pub(crate) elapsed_ms: u64,
    pub(crate) last_at: i64,
    fixes_made: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Planning {
    pub(crate) phase: Phase,
    pub(crate) number: u32,
    /// All that the user and the planner have said to each other since the last approval.
    pub(crate) talk: Vec<String>,
    /// The planner's, while that talk lasts.
    pub(crate) session: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Due,
    Asked(Vec<String>),
    Proposed(Plan),
    Approved,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Stop {
    ByUser,
    Budget,
    Failure(String),
    Cancelled,
}

#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) next: Next,
    pub(crate) number: u32,
    pub(crate) attempts: u32,
    /// Since the user last resumed. A conflict is none, since each needs another feature to have been merged.
    failures: u32,
    pub(crate) last: Option<Attempt>,
    /// How many of its flags a reviewer has ruled on.
    pub(crate) flags_ruled: usize,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub(crate) enum Next {
    #[default]
    Work,
    Merge,
    Nothing,
}

#[derive(Debug, Default)]
pub(crate) struct Validation {
    pub(crate) round: u32,
    failures: u32,
    pub(crate) fixes: Vec<Feature>,
    /// The commit whose checks have passed in this round.
    pub(crate) checked: Option<String>,
    /// What each validator has found in this round.
    pub(crate) verdicts: BTreeMap<Kind, Vec<Feature>>,
    pub(crate) evidence: Vec<Evidence>,
    pub(crate) remarks: Vec<String>,
    pub(crate) has_passed: bool,
}

impl State {
    pub fn charter(&self) -> &Charter {
        &self.charter
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn cost_usd(&self) -> f64 {
        self.costs.values().fold(0.0, |sum, (_, usd)| sum + usd)
    }

    pub fn standing(&self) -> MissionState {
        match (&self.stop, &self.planning.phase) {
            (Some(Stop::Cancelled), _) => MissionState::Cancelled,
            (_, Phase::Approved) if self.current().is_none() => MissionState::Completed,
            (Some(_), _) => MissionState::Paused,
            (None, Phase::Due) => MissionState::Planning,
            (None, Phase::Asked(_)) => MissionState::AwaitingInput,
            (None, Phase::Proposed(_)) => MissionState::AwaitingApproval,
            (None, Phase::Approved) => MissionState::Running,
        }
    }

    /// It has steps to take.
    pub fn is_active(&self) -> bool {
        matches!(self.standing(), MissionState::Planning | MissionState::Running)
    }

    pub fn is_over(&self) -> bool {
        matches!(self.standing(), MissionState::Completed | MissionState::Cancelled)
    }

    /// For a command that has waited until it had no step to take.
    pub fn exit_code(&self) -> u8 {
        match self.stop.as_ref().filter(|_| self.standing() != MissionState::Completed) {
            None => 0,
            Some(Stop::Failure(_)) => 1,
            Some(Stop::Budget) => 3,
            Some(Stop::ByUser | Stop::Cancelled) => 130,
        }
    }

    /// # Errors
    /// Why the order would do nothing.
    pub fn admit(&self, order: &MissionOrder) -> Result<(), String> {
        let spent = self.cost_usd();
        match order {
            _ if self.stop == Some(Stop::Cancelled) => Err("the mission was cancelled".into()),
            MissionOrder::Steer { text } | MissionOrder::Replan { text } if text.trim().is_empty() => {
                Err("say what should change".into())
            }
            MissionOrder::Replan { .. } if self.charter.reading.is_some() => {
                Err("an audit's plan is every file, and cannot be changed".into())
            }
            MissionOrder::Replan { .. } => Ok(()),
            _ if self.is_over() && self.charter.reading.is_some() => Err("the audit is complete".into()),
            _ if self.is_over() => Err("the mission is complete. `replan` can add to it".into()),
            MissionOrder::Resume { .. } if self.standing() == MissionState::AwaitingInput => {
                Err("the planner waits for answers. Give them with `steer`".into())
            }
            MissionOrder::Resume { plan: Some(seen), .. }
                if *seen != self.latest_plan().map(Plan::to_string).unwrap_or_default() =>
            {
                Err("the plan has been revised since you saw it. Open the mission again to read it".into())
            }
            MissionOrder::Resume { budget_usd, .. }
                if budget_usd.or(self.charter.budget_usd).is_some_and(|usd| usd <= spent) =>
            {
                Err(format!("the mission has spent ${spent:.2}. Give it a larger --max-budget-usd"))
            }
            _ => Ok(()),
        }
    }

    pub fn apply(&mut self, at: i64, event: Event) {
        let since = std::mem::replace(&mut self.last_at, at);
        if !self.running.is_empty()
            && matches!(event, Event::Began { .. } | Event::Active { .. } | Event::Ended { .. })
        {
            self.elapsed_ms += at.saturating_sub(since).max(0).unsigned_abs();
        } else if !self.running.is_empty() {
            // An order may come long after the runner has died, so it must not count the wait.
            self.last_at = since;
        }
        match event {
            Event::Chartered(charter) => (self.charter, self.created_at) = (*charter, at),
            Event::Planned { plan } => self.adopt(plan),
            Event::Ordered { order } if self.admit(&order).is_ok() => self.obey(order),
            Event::Ordered { .. } => {}
            Event::Woke => self.running.clear(),
            Event::Began { step } => _ = self.running.insert(step, at),
            Event::Active { step, activity } => {
                if step.kind == Kind::Plan && self.is_current(&step) {
                    self.planning.session = Some(activity.session.clone());
                }
                self.costs.insert(activity.session.clone(), (step.clone(), activity.cost_usd));
                self.sessions.insert(step, activity);
            }
            Event::Ended { step, outcome } => {
                self.running.remove(&step);
                if self.is_current(&step) {
                    self.settle(step, outcome);
                }
            }
        }
        if self.charter.budget_usd.is_some_and(|usd| self.cost_usd() >= usd) {
            self.stop.get_or_insert(Stop::Budget);
        }
    }

    /// The first milestone that has not passed.
    pub(crate) fn current(&self) -> Option<&Milestone> {
        let has_passed = |name| self.milestones.get(name).is_some_and(|it| it.has_passed);
        self.plan.as_ref()?.milestones.iter().find(|milestone| !has_passed(&milestone.name))
    }

    /// With its fixes.
    pub(crate) fn features_of<'a>(&'a self, milestone: &'a Milestone) -> impl Iterator<Item = &'a Feature> {
        milestone.features.iter().chain(&self.milestones[&milestone.name].fixes)
    }

    /// Whether nothing has happened since the step began that makes its outcome stale.
    fn is_current(&self, Step { kind, subject, number }: &Step) -> bool {
        let awaits =
            |next| self.features.get(subject).is_some_and(|it| (it.next, it.number) == (next, *number));
        match kind {
            Kind::Plan => self.planning.phase == Phase::Due && self.planning.number == *number,
            Kind::Work => awaits(Next::Work),
            Kind::Merge => awaits(Next::Merge),
            _ => self.milestones.get(subject).is_some_and(|it| it.round == *number && !it.has_passed),
        }
    }

    fn obey(&mut self, order: MissionOrder) {
        match order {
            MissionOrder::Pause => _ = self.stop.get_or_insert(Stop::ByUser),
            MissionOrder::Cancel => self.stop = Some(Stop::Cancelled),
            MissionOrder::Resume { budget_usd, .. } => {
                (self.stop, self.charter.budget_usd) = (None, budget_usd.or(self.charter.budget_usd));
                self.features.values_mut().for_each(|progress| progress.failures = 0);
                self.milestones.values_mut().for_each(|validation| validation.failures = 0);
                if let Phase::Proposed(plan) = &self.planning.phase {
                    self.adopt(plan.clone());
                }
            }
            MissionOrder::Steer { text } if self.planning.phase == Phase::Approved => self.notes.push(text),
            MissionOrder::Steer { text } | MissionOrder::Replan { text } => {
                self.planning.talk.push(format!("The user says: {text}"));
                (self.stop, self.planning.phase) = (None, Phase::Due);
                self.planning.number += 1;
            }
        }
    }

    /// What is done stays done. What has changed is worked on or validated afresh.
    fn adopt(&mut self, plan: Plan) {
        let old = self.plan.take().unwrap_or_default();
        for feature in plan.features() {
            let progress = self.features.entry(feature.id.clone()).or_default();
            if progress.next != Next::Nothing
                && old.features().any(|own| own.id == feature.id && own != feature)
            {
                (progress.next, progress.failures) = (Next::Work, 0);
                progress.number += 1;
            }
        }
        for milestone in &plan.milestones {
            let validation = self.milestones.entry(milestone.name.clone()).or_default();
            if !old.milestones.contains(milestone) || old.checks != plan.checks && !validation.has_passed {
                validation.start_again();
                // A fix answers to the plan that it was made for. If it is still needed, it is found again.
                validation.fixes.retain(|fix| self.features[&fix.id].next == Next::Nothing);
            }
        }
        self.plan = Some(plan);
        self.planning =
            Planning { phase: Phase::Approved, number: self.planning.number + 1, ..Planning::default() };
    }

    fn settle(&mut self, step: Step, outcome: Outcome) {
        let subject = step.subject.clone();
        match outcome {
            Outcome::Asked { questions } => {
                self.planning.talk.push(format!("You asked:\n{}", questions.join("\n")));
                self.planning.phase = Phase::Asked(questions);
            }
            Outcome::Proposed { plan } if self.charter.asks || self.plan.is_some() => {
                self.planning.phase = Phase::Proposed(plan);
            }
            Outcome::Proposed { plan } => self.adopt(plan),
            Outcome::Worked(attempt) if attempt.found.is_some() => {
                let progress = self.progress(&subject);
                (progress.next, progress.last, progress.attempts) = (Next::Nothing, Some(attempt), 1);
                let is_read = self.features.values().all(|progress| progress.next == Next::Nothing);
                self.milestones.values_mut().for_each(|validation| validation.has_passed = is_read);
            }
            Outcome::Worked(attempt) => {
                let (progress, setback, needs_user) =
                    (self.progress(&subject), attempt.setback.clone(), attempt.needs_user);
                (progress.next, progress.last) = (Next::Merge, Some(attempt));
                progress.attempts += 1;
                if !setback.is_empty() {
                    self.fail(&subject, setback, needs_user);
                }
            }
            Outcome::Merged { commit, evidence } => {
                self.merged = Some(commit.clone());
                let progress = self.progress(&subject);
                let last = progress.last.get_or_insert_default();
                (progress.next, last.commit, last.evidence) = (Next::Nothing, commit, evidence);
            }
            Outcome::Conflicted { files } => {
                self.conflicts += 1;
                let setback =
                    format!("It conflicts with what was merged meanwhile, in {}.", files.join(", "));
                self.progress(&subject).send_back(setback);
            }
            Outcome::Rejected { evidence } => {
                let setback = format!("Once merged, in a clean checkout, {}", failures(&evidence));
                self.progress(&subject).last.get_or_insert_default().evidence = evidence;
                self.fail(&subject, setback, false);
            }
            Outcome::Checked { commit, evidence } => {
                let fixes = Vec::from_iter(fix_for(&evidence));
                let validation = self.validation(&subject);
                (validation.checked, validation.evidence) = (Some(commit), evidence);
                validation.remarks.clear();
                if !fixes.is_empty() || self.validators().next().is_none() {
                    self.close_round(&subject, fixes);
                }
            }
            Outcome::Validated { fixes, remarks } => self.hear(&step, fixes, remarks),
            Outcome::Halted { halt: Halt::Interrupted } => {}
            Outcome::Halted { halt: Halt::Budget } => _ = self.stop.get_or_insert(Stop::Budget),
            Outcome::Halted { halt } => {
                if matches!(halt, Halt::Unanswered(_)) {
                    self.sessions.remove(&step);
                    self.planning.session = None;
                }
                self.stop.get_or_insert(Stop::Failure(format!("{step}: {halt}")));
            }
        }
    }

    pub(crate) fn validators(&self) -> impl Iterator<Item = Kind> {
        let wanted = [(Kind::Review, !self.charter.skips_review), (Kind::Trial, !self.charter.skips_trial)];
        wanted.into_iter().filter_map(|(kind, is_wanted)| is_wanted.then_some(kind))
    }

    fn hear(&mut self, Step { kind, subject, .. }: &Step, fixes: Vec<Feature>, remarks: Vec<String>) {
        if *kind == Kind::Review {
            for progress in self.features.values_mut().filter(|progress| progress.next == Next::Nothing) {
                progress.flags_ruled = progress.last.as_ref().map_or(0, |last| last.flags.len());
            }
        }
        let (wanted, validation) = (self.validators().count(), self.validation(subject));
        validation.verdicts.insert(*kind, fixes);
        validation.remarks.extend(remarks);
        if validation.verdicts.len() >= wanted {
            let fixes = std::mem::take(&mut validation.verdicts).into_values().flatten().collect();
            self.close_round(subject, fixes);
        }
    }

    fn close_round(&mut self, milestone: &str, mut fixes: Vec<Feature>) {
        let Some(first) = fixes.first().map(|fix| fix.description.clone()) else {
            self.validation(milestone).has_passed = true;
            return;
        };
        for fix in &mut fixes {
            self.fixes_made += 1;
            // No id in a plan has a dot.
            fix.id = format!("fix.{}", self.fixes_made);
            self.progress(&fix.id);
        }
        let (retries, validation) = (self.charter.retries, self.validation(milestone));
        validation.start_again();
        validation.fixes.extend(fixes);
        validation.failures += 1;
        let failures = validation.failures;
        if failures > retries {
            let reason =
                format!("the milestone {milestone} has failed validation {failures} time(s). {first}");
            self.stop.get_or_insert(Stop::Failure(reason));
        }
    }

    fn fail(&mut self, feature: &str, setback: String, needs_user: bool) {
        let (retries, progress) = (self.charter.retries, self.progress(feature));
        progress.failures += 1;
        let (failures, reason) =
            (progress.failures, format!("{feature} has failed {} time(s). {setback}", progress.failures));
        progress.send_back(setback);
        if needs_user || failures > retries {
            self.stop.get_or_insert(Stop::Failure(reason));
        }
    }

    fn progress(&mut self, feature: &str) -> &mut Progress {
        self.features.entry(feature.into()).or_default()
    }

    fn validation(&mut self, milestone: &str) -> &mut Validation {
        self.milestones.entry(milestone.into()).or_default()
    }
}

impl Progress {
    fn send_back(&mut self, setback: String) {
        (self.next, self.last.get_or_insert_default().setback) = (Next::Work, setback);
        self.number += 1;
    }
}

impl Validation {
    fn start_again(&mut self) {
        (self.checked, self.has_passed) = (None, false);
        self.verdicts.clear();
        self.round += 1;
    }
}

/// One for all that fail, since they often have one cause.
fn fix_for(evidence: &[Evidence]) -> Option<Feature> {
    let checks: Vec<_> =
        evidence.iter().filter(|check| !check.passed).map(|check| check.command.clone()).collect();
    (!checks.is_empty()).then(|| Feature {
        description: format!("With every feature so far merged, {}", failures(evidence)),
        assertions: vec![Assertion { claim: "These checks pass again.".into(), checks }],
        ..Feature::default()
    })
}
