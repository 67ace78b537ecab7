//! `/mission` and `/missions`: the interview, the approval, and Mission Control.

use std::time::{Duration, Instant};

use drover_protocol::{
    ClientMessage, Evidence, Feature, Milestone, Mission, MissionOrder, MissionState, Query, Report, Stage,
    Worker,
};

use crate::app::{App, Errand};
use crate::dialog::{Choice, Dialog};
use crate::figures::{clock, count, dollars, now};
use crate::pager::Pager;
use crate::text::{Ink, Line, flat};
use crate::transcript::Item;
use crate::transcript::call::last_lines;

const CONTROL: &str = "Mission Control";
/// A mission runs in a process of its own, so it is asked how it stands, for as long as it is at work.
const POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Watch {
    known: Vec<Mission>,
    /// The one that Mission Control last showed.
    shown: Option<String>,
    /// When the user last started one, in milliseconds since the Unix epoch.
    started_at: Option<i64>,
    pub(crate) due: Option<Instant>,
}

pub(super) fn start(app: &mut App, goal: &str) {
    if goal.is_empty() {
        return app.open(Dialog::question("A new mission", "What should it build?", start));
    }
    app.missions.started_at = Some(now());
    app.send(ClientMessage::StartMission { goal: goal.into() });
}

pub(super) fn menu(app: &mut App, _: &str) {
    app.query(Query::Missions, |app, report| {
        let Report::Missions(missions) = report else { return };
        let choice = |mission: Mission| {
            let (title, preview) = (mission.title.clone(), heading(&mission).into_iter().skip(1).collect());
            Choice::opening(&title, standing(mission.state).0, move |_| deeds(&mission)).previewing(preview)
        };
        let new = Choice::new("Start a new one…", "", |app| start(app, ""));
        app.offer(Dialog::menu("Missions", missions.into_iter().map(choice).chain([new]).collect()));
    });
}

/// Tells the user of each mission that has come to a new state.
pub(crate) fn receive(app: &mut App, missions: &[Mission]) {
    let before = std::mem::replace(&mut app.missions.known, missions.to_vec());
    for mission in missions {
        let is_own = || app.missions.started_at.is_some_and(|at| mission.created_at >= at);
        if before
            .iter()
            .find(|old| old.id == mission.id)
            .map_or_else(is_own, |old| old.state != mission.state)
        {
            announce(app, mission);
        }
    }
    let shown = missions.iter().find(|mission| Some(&mission.id) == app.missions.shown.as_ref());
    if let (Some(mission), Some(pager)) = (shown, &mut app.overlay.pager) {
        pager.refresh(CONTROL, control(mission));
    }
    let is_busy = |it: &Mission| {
        matches!(it.state, MissionState::Planning | MissionState::Running) || !it.workers.is_empty()
    };
    app.missions.due = missions.iter().any(is_busy).then(|| Instant::now() + POLL);
}

fn announce(app: &mut App, mission: &Mission) {
    let (id, branch) = (&mission.id, &mission.branch);
    let (ink, news) = match mission.state {
        MissionState::Planning => {
            return app.conversation.note(Ink::Muted, format!("Mission {id} is being planned…"));
        }
        MissionState::Running => {
            return app
                .conversation
                .note(Ink::Muted, format!("Mission {id} is running, even if you leave. See /missions."));
        }
        MissionState::Cancelled => {
            return app.conversation.note(Ink::Muted, format!("Mission {id} is cancelled."));
        }
        MissionState::AwaitingInput | MissionState::AwaitingApproval => {
            app.call_back("A mission is waiting for you");
            return consult(app, mission);
        }
        MissionState::Paused => (Ink::Warn, format!("Mission {id} is paused: {}", mission.reason)),
        MissionState::Completed if branch.is_empty() => {
            (Ink::Good, format!("Mission {id} is complete. {}", mission.reason))
        }
        MissionState::Completed => (Ink::Good, format!("Mission {id} is complete, on the branch {branch}.")),
    };
    app.call_back(&flat(&news));
    app.conversation.note(ink, news);
}

/// Shows the planner's questions or its plan, and asks for the user's answer.
fn consult(app: &mut App, mission: &Mission) {
    let questions =
        mission.questions.iter().zip(1..).map(|(question, number)| format!("{number}. {question}\n"));
    let (heading, text, dialog) = match mission.state {
        MissionState::AwaitingInput => (
            "The planner asks",
            questions.collect(),
            say(mission, &format!("Your answers, for {}", named(mission)), steer),
        ),
        _ => ("The mission's plan", mission.plan.clone(), approval(mission)),
    };
    app.offer(deferrable(dialog.about(Item::Document { heading: heading.into(), text })));
}

fn deferrable(dialog: Dialog) -> Dialog {
    dialog.surprising().on_escape("decide later", |app| app.hint("/missions brings it back"))
}

fn named(mission: &Mission) -> String {
    format!("\"{}\"", flat(&mission.title))
}

fn resume(mission: &Mission, label: &str) -> Choice {
    order(mission, label, MissionOrder::Resume { budget_usd: None, plan: Some(mission.plan.clone()) })
}

fn approval(mission: &Mission) -> Dialog {
    let (own, edited) = (mission.clone(), mission.clone());
    let edit = move |app: &mut App| {
        app.errand =
            edited.plan_file.as_ref().map(|path| Errand::EditFile { path: path.into(), reload: false });
        app.offer_first(deferrable(approval(&edited)));
    };
    let choices = vec![
        resume(mission, "Approve it, and start"),
        Choice::new("Edit it first", "in your editor", edit),
        Choice::opening("Ask for changes…", "", move |_| say(&own, "What should change?", steer)),
        order(mission, "Cancel the mission", MissionOrder::Cancel),
    ];
    Dialog::menu(&format!("Go ahead with the plan for {}?", named(mission)), choices)
}

fn deeds(mission: &Mission) -> Dialog {
    let (watched, consulted) = (mission.clone(), mission.clone());
    let watch = Choice::new("Watch it", CONTROL, move |app| {
        app.missions.shown = Some(watched.id.clone());
        app.overlay.pager = Some(Pager::of(CONTROL, control(&watched)));
    });
    let words = |label: &str, title: &'static str, make: fn(String) -> MissionOrder| {
        let own = mission.clone();
        Choice::opening(label, "", move |_| say(&own, title, make))
    };
    let own = mission.clone();
    let cancel = Choice::opening("Cancel it…", "", move |_| {
        Dialog::menu(
            "End it for good? Its branch stays",
            vec![order(&own, "Cancel it", MissionOrder::Cancel)],
        )
    });
    let replan = words("Re-plan…", "What should change?", |text| MissionOrder::Replan { text });
    let tell = words("Steer…", "What should every agent know?", steer);
    let choices = match mission.state {
        MissionState::AwaitingInput | MissionState::AwaitingApproval => {
            vec![Choice::new("Answer the planner", "", move |app| consult(app, &consulted)), watch, cancel]
        }
        MissionState::Planning | MissionState::Running => {
            vec![watch, tell, replan, order(mission, "Pause it", MissionOrder::Pause), cancel]
        }
        MissionState::Paused => {
            vec![watch, resume(mission, "Resume it"), tell, replan, cancel]
        }
        MissionState::Completed => vec![watch, replan],
        MissionState::Cancelled => vec![watch],
    };
    Dialog::menu(&flat(&mission.title), choices)
}

fn steer(text: String) -> MissionOrder {
    MissionOrder::Steer { text }
}

fn say(mission: &Mission, title: &str, make: fn(String) -> MissionOrder) -> Dialog {
    let id = mission.id.clone();
    Dialog::question(title, "", move |app, text| {
        app.send(ClientMessage::OrderMission { id: id.clone(), order: make(text.into()) });
    })
}

fn order(mission: &Mission, label: &str, order: MissionOrder) -> Choice {
    let message = ClientMessage::OrderMission { id: mission.id.clone(), order };
    Choice::new(label, "", move |app| app.send(message.clone()))
}

fn standing(state: MissionState) -> (&'static str, Ink) {
    match state {
        MissionState::Planning => ("planning", Ink::Accent),
        MissionState::AwaitingInput => ("waits for your answers", Ink::Warn),
        MissionState::AwaitingApproval => ("waits for your approval", Ink::Warn),
        MissionState::Running => ("running", Ink::Accent),
        MissionState::Paused => ("paused", Ink::Warn),
        MissionState::Completed => ("complete", Ink::Good),
        MissionState::Cancelled => ("cancelled", Ink::Muted),
    }
}

fn heading(mission: &Mission) -> Vec<Line> {
    let (state, ink) = standing(mission.state);
    let features: Vec<_> = mission.milestones.iter().flat_map(|milestone| &milestone.features).collect();
    let figures = [
        format!(
            "{} of {}",
            features.iter().filter(|it| it.stage == Stage::Done).count(),
            count(features.len(), "feature")
        ),
        dollars(mission.cost_usd)
            + &mission.budget_usd.map(|usd| format!(" of {}", dollars(usd))).unwrap_or_default(),
        clock(mission.elapsed_ms.cast_signed()),
        count(mission.conflicts as usize, "conflict"),
    ];
    let mut lines = vec![
        Line::of(flat(&mission.title), Ink::Plain.bold()).and(format!("  {state}"), ink),
        Line::of(figures.join(" · "), Ink::Muted),
        Line::of(&mission.branch, Ink::Code),
    ];
    lines.extend(mission.reason.lines().take(1).map(|reason| Line::of(reason, Ink::Warn)));
    lines
}

fn control(mission: &Mission) -> Vec<Item> {
    let worker = |Worker { step, doing, since, .. }: &Worker| {
        let facts = format!("  {}  {}", clock(now() - since), flat(doing));
        mark(Stage::Working).and(step, Ink::Plain).and(facts, Ink::Muted)
    };
    let workers =
        [Line::of("At work", Ink::Plain.bold())].into_iter().chain(mission.workers.iter().map(worker));
    let workers = (!mission.workers.is_empty()).then(|| workers.collect());
    [heading(mission)]
        .into_iter()
        .chain(workers)
        .chain(mission.milestones.iter().map(milestone))
        .map(Item::Lines)
        .collect()
}

fn milestone(Milestone { name, stage, features, evidence, remarks }: &Milestone) -> Vec<Line> {
    let indented = |depth: usize, line: Line| Line::of("  ".repeat(depth), Ink::Plain).then(&line);
    let mut lines = vec![mark(*stage).and(name, Ink::Plain.bold())];
    for Feature { id, stage, attempts, cost_usd, flags, setback, evidence, .. } in features {
        let facts = format!("  {} · {}", count(*attempts as usize, "attempt"), dollars(*cost_usd));
        lines.push(indented(
            1,
            mark(*stage).and(id, Ink::Plain).and(if *attempts > 0 { &facts } else { "" }, Ink::Muted),
        ));
        let setback = setback.lines().take(1).map(|line| Line::of(line, Ink::Warn));
        let flags = flags.iter().map(|flag| Line::of(format!("flagged: {flag}"), Ink::Warn));
        lines.extend(
            setback.chain(flags).chain(evidence.iter().flat_map(check)).map(|line| indented(2, line)),
        );
    }
    let failed = evidence.iter().filter(|check| !check.passed).flat_map(check);
    let remarks = remarks.iter().map(|remark| Line::of(flat(remark), Ink::Muted));
    lines.extend(failed.chain(remarks).map(|line| indented(1, line)));
    lines
}

fn check(Evidence { command, passed, output }: &Evidence) -> Vec<Line> {
    let mark = if *passed { Line::of("✓ ", Ink::Muted) } else { Line::of("✗ ", Ink::Bad) };
    let output =
        last_lines(output, 4).filter(|_| !passed).map(|line| Line::of(format!("  {line}"), Ink::Muted));
    [mark.and(command, Ink::Muted)].into_iter().chain(output).collect()
}

fn mark(stage: Stage) -> Line {
    match stage {
        Stage::Pending => Line::of("○ ", Ink::Muted),
        Stage::Working | Stage::Checking => Line::of("● ", Ink::Accent),
        Stage::Done => Line::of("✓ ", Ink::Good),
    }
}
