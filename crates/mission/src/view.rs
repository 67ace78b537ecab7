//! A mission's state as its user sees it.

use drover_protocol::{Feature, Milestone, Mission, MissionState, Stage, Worker};

use crate::event::Kind;
use crate::state::{Next, Phase, Stop};
use crate::{Plan, State, plan};

const LONGEST_TITLE: usize = 100;

impl State {
    /// The plan that waits for approval, or else the one in force.
    pub(crate) fn latest_plan(&self) -> Option<&Plan> {
        match &self.planning.phase {
            Phase::Proposed(plan) => Some(plan),
            _ => self.plan.as_ref(),
        }
    }

    pub fn view(&self) -> Mission {
        let (charter, plan, state) = (&self.charter, self.latest_plan(), self.standing());
        let goal = charter.goal.lines().next().unwrap_or_default().chars().take(LONGEST_TITLE).collect();
        let reason = match self.stop.as_ref().filter(|_| state == MissionState::Paused) {
            Some(Stop::Budget) => "the budget is spent".into(),
            Some(Stop::Failure(reason)) => reason.clone(),
            Some(Stop::ByUser) => "you paused it".into(),
            Some(Stop::Cancelled) | None => String::new(),
        };
        let worker = |(step, since): (&crate::Step, &i64)| {
            let activity = self.sessions.get(step).cloned();
            let (session, doing) = activity.map(|it| (Some(it.session), it.doing)).unwrap_or_default();
            Worker { step: step.to_string(), session, doing, since: *since }
        };
        Mission {
            id: charter.id.clone(),
            title: plan.map(|plan| plan.title.clone()).filter(|title| !title.is_empty()).unwrap_or(goal),
            state,
            reason,
            questions: if let Phase::Asked(questions) = &self.planning.phase {
                questions.clone()
            } else {
                Vec::new()
            },
            repository: charter.repository.clone(),
            branch: if charter.reading.is_some() { String::new() } else { charter.branch() },
            plan: plan.map(Plan::to_string).unwrap_or_default(),
            plan_file: None,
            milestones: plan.iter().flat_map(|plan| &plan.milestones).map(|it| self.milestone(it)).collect(),
            workers: self.running.iter().map(worker).collect(),
            created_at: self.created_at,
            elapsed_ms: self.elapsed_ms,
            cost_usd: self.cost_usd(),
            budget_usd: charter.budget_usd,
            parallel: charter.parallel,
            conflicts: self.conflicts,
        }
    }

    fn milestone(&self, plan::Milestone { name, features }: &plan::Milestone) -> Milestone {
        let unbegun = Default::default();
        let validation = self.milestones.get(name).unwrap_or(&unbegun);
        let features: Vec<_> = features.iter().chain(&validation.fixes).map(|it| self.feature(it)).collect();
        let stage = match () {
            () if features.iter().all(|feature| feature.stage == Stage::Pending) => Stage::Pending,
            () if features.iter().any(|feature| feature.stage != Stage::Done) => Stage::Working,
            () if validation.has_passed => Stage::Done,
            () => Stage::Checking,
        };
        let (evidence, remarks) = (validation.evidence.clone(), validation.remarks.clone());
        Milestone { name: name.clone(), stage, features, evidence, remarks }
    }

    fn feature(&self, plan::Feature { id, description, .. }: &plan::Feature) -> Feature {
        let unbegun = Default::default();
        let progress = self.features.get(id).unwrap_or(&unbegun);
        let is_own = |step: &crate::Step| step.kind == Kind::Work && step.subject == *id;
        let mut sessions: Vec<_> = self.costs.iter().filter(|(_, (step, _))| is_own(step)).collect();
        sessions.sort_by_key(|(_, (step, _))| step.number);
        let last = progress.last.clone().unwrap_or_default();
        Feature {
            id: id.clone(),
            description: description.clone(),
            stage: match progress.next {
                Next::Nothing => Stage::Done,
                Next::Merge => Stage::Checking,
                Next::Work if self.running.keys().any(is_own) => Stage::Working,
                Next::Work => Stage::Pending,
            },
            attempts: progress.attempts,
            commit: Some(last.commit).filter(|commit| !commit.is_empty()),
            handoff: last.handoff,
            setback: last.setback,
            flags: last.flags,
            evidence: last.evidence,
            cost_usd: sessions.iter().fold(0.0, |sum, (_, (_, usd))| sum + usd),
            sessions: sessions.into_iter().map(|(session, _)| session.clone()).collect(),
        }
    }
}

/// How a mission stands and what its user can do next, with no control characters. `program` takes its orders.
pub fn describe(mission: &Mission, program: &str) -> String {
    let Mission { id, title, branch, cost_usd, conflicts, parallel, reason, .. } = mission;
    let budget = mission.budget_usd.map(|usd| format!(" of ${usd:.2}")).unwrap_or_default();
    let seconds = mission.elapsed_ms / 1000;
    let mut lines = vec![
        format!("Mission {id}: {title}"),
        format!(
            "{}m {}s, ${cost_usd:.2}{budget}, {conflicts} conflict(s), {parallel} at a time",
            seconds / 60,
            seconds % 60
        ),
    ];
    let mark = |stage| match stage {
        Stage::Pending => '·',
        Stage::Working | Stage::Checking => '▸',
        Stage::Done => '✓',
    };
    for Milestone { name, stage, features, remarks, .. } in &mission.milestones {
        lines.push(format!("\n{} {name}", mark(*stage)));
        for Feature { id, stage, attempts, evidence, setback, flags, handoff, .. } in features {
            let passed = evidence.iter().filter(|check| check.passed).count();
            let facts = match branch.is_empty() {
                true => format!("  {handoff}"),
                false => format!("  {passed} of {} check(s), {attempts} attempt(s)", evidence.len()),
            };
            lines.push(format!("  {} {id}{}", mark(*stage), if *attempts > 0 { &facts } else { "" }));
            lines.extend(setback.lines().next().map(|line| format!("      {line}")));
            lines.extend(flags.iter().map(|flag| format!("      flagged: {flag}")));
        }
        lines.extend(remarks.iter().map(|remark| format!("  note: {remark}")));
    }
    lines.push(String::new());
    lines.extend(mission.workers.iter().map(|Worker { step, doing, .. }| format!("{step}  {doing}")));
    lines.extend(mission.questions.iter().map(|question| format!("? {question}")));
    let plan = mission
        .plan_file
        .as_ref()
        .map_or(format!("\n{}", mission.plan), |file| format!("The plan is in {file}"));
    let has_merged = mission.milestones.iter().flat_map(|it| &it.features).any(|it| it.stage == Stage::Done);
    lines.push(match mission.state {
        MissionState::Planning => "It is being planned.".into(),
        MissionState::AwaitingInput => format!("Answer with `{program} steer {id} \"…\"`."),
        MissionState::AwaitingApproval => {
            format!("{plan}\nApprove it with `{program} resume {id}`, or ask for changes with `steer`.")
        }
        MissionState::Running if branch.is_empty() => "It is running.".into(),
        MissionState::Completed if branch.is_empty() => format!("It is complete. {reason}"),
        MissionState::Cancelled if branch.is_empty() => "It was cancelled.".into(),
        MissionState::Running => format!("It is running, on the branch {branch}."),
        MissionState::Paused => format!("It is paused: {reason}\nGo on with `{program} resume {id}`."),
        MissionState::Completed => format!("It is complete. The work is on the branch {branch}."),
        MissionState::Cancelled if !has_merged => format!("It was cancelled, with nothing merged. {reason}"),
        MissionState::Cancelled => {
            format!("It was cancelled. What was merged is on the branch {branch}. {reason}")
        }
    });
    lines.join("\n").trim_end().replace(|c: char| c.is_control() && c != '\n', " ")
}
