//! `session rewind`: previews a rewind, asks, and does it.

use std::collections::HashSet;

use drover_checkpoint::{Action, Status};
use drover_engine::{Reach, Rewind, RewindError, Stored, Target};
use drover_host::Workspace;

use crate::args::RewindFlags;
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::terminal::{self, one_line};

/// How many files the preview shows the difference of.
const MOST_DIFFS: usize = 20;

pub(super) fn run(stored: &Stored, flags: &RewindFlags) -> Result<Exit, Failure> {
    if let Some((parent, _)) = flags.id.split_once('/') {
        return Err(Failure::usage(format!("a subagent goes back with its parent. Rewind {parent}")));
    }
    let place = Place::for_looking(super::directory_of(stored)?)?;
    let workspace = Workspace::clone(&place.workspace);
    let target = flags.turn.map_or(Target::Undo, Target::Turn);
    let reach = Reach { conversation: !flags.files_only, files: flags.files || flags.files_only };
    let checkpoints = place.options.checkpoints(workspace.root());
    let rewind =
        Rewind::prepare(stored, workspace.clone(), checkpoints, target, reach).map_err(
            |error| match error {
                RewindError::NoSuchTurn(_) | RewindError::NothingToUndo => Failure::usage(error),
                _ => Failure::runtime(error),
            },
        )?;
    terminal::print_lines(preview(&rewind, &workspace, target, flags.force))?;

    let agrees = || {
        terminal::ask("Go ahead? [y/N] ")
            .is_some_and(|line| matches!(line.to_lowercase().as_str(), "y" | "yes"))
    };
    if !(flags.yes || (terminal::is_attended() && agrees())) {
        return terminal::print_lines(["That was a preview, and nothing was changed. --yes does it."]);
    }
    // The turn is gone once the conversation has gone back, so a second try has to start with an undo.
    let must_undo = rewind.reach.conversation && target != Target::Undo && !rewind.plan.steps.is_empty();
    let retry = match (must_undo, rewind.reach.files) {
        (false, _) => "",
        (true, true) => " To force a conflict, undo first and rewind again with --force.",
        (true, false) => " To put files back too, undo first and rewind again with --files.",
    };
    let planned = if rewind.reach.files { rewind.plan.steps.len() } else { 0 };
    let applied = rewind.apply(flags.force).map_err(Failure::runtime)?;
    let failed: HashSet<_> = applied.failed.iter().map(|(path, _)| path).collect();
    let done = applied
        .changes
        .iter()
        .map(|change| &change.path)
        .filter(|path| !failed.contains(path))
        .collect::<HashSet<_>>()
        .len();
    let failures =
        applied.failed.iter().map(|(path, reason)| format!("failed    {}: {reason}", workspace.show(path)));
    let left = planned.saturating_sub(done);
    let retry = if must_undo && !failed.is_empty() { " To try again, undo first." } else { retry };
    let undo = format!(
        "`drover session rewind {} --undo` undoes this.{}",
        flags.id,
        if left > 0 || planned == 0 { retry } else { "" }
    );
    terminal::print_lines(
        failures.chain([format!("Rewound. {done} path(s) went back, and {left} did not. {undo}")]),
    )?;
    Ok(if left == 0 { Exit::Done } else { Exit::Failed })
}

fn preview(rewind: &Rewind, workspace: &Workspace, target: Target, force: bool) -> Vec<String> {
    let mut lines = vec![match (rewind.reach.conversation, target) {
        (false, _) => "The conversation stays as it is.".into(),
        (true, Target::Undo) => "The conversation returns to where it was before the last rewind.".into(),
        (true, Target::Turn(number)) => format!("The conversation goes back to just before turn {number}."),
    }];
    lines.extend(rewind.dropped_prompts.iter().map(|prompt| format!("drop      {}", one_line(prompt))));
    let steps = &rewind.plan.steps;
    if !rewind.reach.files {
        lines.extend(
            (!steps.is_empty()).then(|| {
                format!("{} changed path(s) stay as they are. --files puts them back.", steps.len())
            }),
        );
        return lines;
    }
    for (index, step) in steps.iter().enumerate() {
        let path = workspace.show(&step.path);
        let verb = match step.action {
            Action::Restore => "restore",
            Action::Recreate => "recreate",
            Action::Delete => "delete",
        };
        lines.push(match &step.status {
            Status::Clean => format!("{verb:<9} {path}"),
            Status::Conflict(reason) if force => format!("{verb:<9} {path}, by force: {reason}"),
            Status::Conflict(reason) => {
                format!("conflict  {path}: {reason}. It stays, unless you give --force")
            }
            Status::Impossible(reason) => format!("cannot    {path}: {reason}"),
        });
        let diff = (index < MOST_DIFFS).then(|| rewind.plan.diff(&rewind.checkpoints, step)).flatten();
        lines.extend(diff.iter().flat_map(|diff| diff.lines()).map(|line| format!("    {line}")));
    }
    lines
}
