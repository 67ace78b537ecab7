//! The commands that show how the session stands.

use drover_protocol::{Check, ClientMessage, ContextUse, Query, Report, Usage};

use crate::app::App;
use crate::dialog::{Choice, Dialog};
use crate::figures::{clock, dollars, now, percent, tokens};
use crate::pager::Pager;
use crate::text::{Ink, Line, message};
use crate::transcript::Item;
use crate::transcript::call::last_lines;
use crate::transcript::fold::RunningJob;

/// The window is drawn as a grid of this many squares a side, so each is one percent.
const GRID: usize = 10;

pub(super) fn diff(app: &mut App, _: &str) {
    app.query(Query::Changes { turn: 1 }, |app, report| match report {
        Report::Changes { files, .. } if !files.is_empty() => {
            app.overlay.pager = Some(Pager::of("Changes", files.into_iter().map(Item::Change).collect()));
        }
        _ => app.hint("This session has changed no file"),
    });
}

pub(super) fn context(app: &mut App, _: &str) {
    app.query(Query::Context, |app, report| {
        if let Report::Context(usage) = report {
            app.show(context_picture(&usage));
        }
    });
}

fn context_picture(usage: &ContextUse) -> Vec<Line> {
    let tools = usage.tools.iter().map(|(_, tokens)| tokens).sum();
    let used = usage.system + tools + usage.history + usage.results;
    // The history is compacted before it fills the window, so that point is the whole.
    let window = usage.threshold.max(used);
    // Each part has its own shape, for screens without colour.
    let parts = [
        ("■", Ink::Keyword, "System prompt", usage.system),
        ("▲", Ink::Warn, "Tools", tools),
        ("●", Ink::Accent, "Messages", usage.history),
        ("◆", Ink::Good, "Tool results", usage.results),
        ("·", Ink::Muted, "Free", window - used),
    ];
    let mut squares = parts.map(|(.., size)| (percent(size, window) as usize).max((size > 0).into()));
    let others = squares.iter().sum::<usize>() - squares[4];
    squares[4] = (GRID * GRID).saturating_sub(others);
    let mut cells = parts
        .iter()
        .zip(squares)
        .flat_map(|((shape, ink, ..), count)| std::iter::repeat_n((*shape, *ink), count));

    let size = usage.window.map_or("of unknown size".into(), tokens);
    let mut legend = vec![Line::default()];
    legend.extend(parts.iter().map(|(shape, ink, name, size)| {
        Line::of(shape, *ink)
            .and(format!(" {name:<14}"), Ink::Plain)
            .and(format!("{:>7} {:>3}%", tokens(*size), percent(*size, window)), Ink::Muted)
    }));
    let limits =
        [format!("Compacted past {}", tokens(usage.threshold)), format!("The model's window is {size}")];
    legend.push(Line::default());
    legend.extend(limits.map(|limit| Line::of(limit, Ink::Muted)));
    let row = |number: usize| {
        let grid = cells
            .by_ref()
            .take(GRID)
            .fold(Line::of(" ", Ink::Plain), |row, (shape, ink)| row.and(format!(" {shape}"), ink));
        legend
            .get(number)
            .filter(|entry| entry.width() > 0)
            .map_or(grid.clone(), |entry| grid.and("    ", Ink::Plain).then(entry))
    };
    let title =
        Line::of("Context", Ink::Plain.bold()).and(format!("  about {} tokens", tokens(used)), Ink::Muted);
    [title, Line::default()].into_iter().chain((0..GRID).map(row)).collect()
}

pub(super) fn cost(app: &mut App, _: &str) {
    let spending = &app.conversation.spending;
    let row = |source: &str, usage: &Usage, cost: f64| {
        let (input, output) = (tokens(usage.prompt_tokens()), tokens(usage.output_tokens));
        let cached = percent(usage.cache_read_input_tokens, usage.prompt_tokens());
        format!("  {source:<20}{input:>8}{cached:>7}%{output:>8}{:>10}", dollars(cost))
    };
    let heading = format!("{:18}{:>8}{:>8}{:>8}{:>10}", "", "input", "cached", "output", "cost");
    let mut lines = vec![Line::of("Cost", Ink::Plain.bold()).and(heading, Ink::Muted)];
    let sources = spending.sources.iter().filter(|_| spending.sources.len() > 1);
    lines.extend(sources.map(|(source, usage, cost)| Line::of(row(source, usage, *cost), Ink::Plain)));
    let (usage, cost) = spending.total();
    lines.push(Line::of(row("total", &usage, cost), Ink::Plain.bold()));
    lines.extend(
        spending.unpriced.then(|| Line::of("  Replies with no known price count as free.", Ink::Muted)),
    );
    app.show(lines);
}

pub(super) fn jobs(app: &mut App, _: &str) {
    let choice = |RunningJob { job, began, output, .. }: &RunningJob| {
        let (id, preview) =
            (job.id.clone(), last_lines(output, 6).map(|line| Line::of(line, Ink::Muted)).collect());
        let confirm = move |_: &App| {
            let (title, id) = (format!("Stop {id}?"), id.clone());
            Dialog::menu(
                &title,
                vec![Choice::new("Stop it", "", move |app| {
                    app.send(ClientMessage::StopJob { id: id.clone() })
                })],
            )
        };
        Choice::opening(&job.description, format!("{} · {}", job.id, clock(now() - began)), confirm)
            .previewing(preview)
    };
    match app.conversation.jobs.iter().map(choice).collect::<Vec<_>>() {
        choices if choices.is_empty() => app.hint("No job is running"),
        choices => app.open(Dialog::menu("Running jobs; choose one to stop it", choices)),
    }
}

pub(super) fn doctor(app: &mut App, _: &str) {
    app.hint("Checking…");
    app.query(Query::Doctor, |app, report| {
        let Report::Doctor(checks) = report else { return };
        let widest = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
        let rows = |Check { name, ok, detail }: &Check| {
            let mark = if *ok { Line::of("  ✓ ", Ink::Good) } else { Line::of("  ! ", Ink::Warn) };
            message(
                &mark.and(format!("{name:<widest$}  "), Ink::Plain),
                detail,
                if *ok { Ink::Muted } else { Ink::Warn },
                app.width,
            )
        };
        app.show(
            [Line::of("Doctor", Ink::Plain.bold())].into_iter().chain(checks.iter().flat_map(rows)).collect(),
        );
    });
}
