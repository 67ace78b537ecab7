//! The commands that resume, name, rewind and export sessions.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::Write;
use std::rc::Rc;

use drover_protocol::{ClientMessage, FileDiff, Opening, Query, Report, SessionOutline};

use crate::app::App;
use crate::composer::resolve;
use crate::dialog::{Choice, Dialog};
use crate::diff::Diff;
use crate::figures::{ago, count};
use crate::text::{Ink, Line, flat};

pub(super) fn fork(app: &mut App, _: &str) {
    if app.conversation.turn.is_some() {
        return app.hint("A session is forked between turns. Wait, or interrupt it");
    }
    app.change_session(ClientMessage::Open(Opening::Fork), "Forked");
}

pub(super) fn resume(app: &mut App, id: &str) {
    if !id.is_empty() {
        return app.change_session(ClientMessage::Open(Opening::Resume { id: id.into() }), "Resumed");
    }
    app.query(Query::Sessions, |app, report| {
        let Report::Sessions(sessions) = report else { return };
        let open = app.status.as_ref().and_then(|status| status.session_id.as_ref());
        let choices: Vec<_> =
            sessions.into_iter().filter(|session| Some(&session.id) != open).map(session_choice).collect();
        match choices.is_empty() {
            true => app.hint("This directory has no other session"),
            false => app.offer(Dialog::search("Resume a session", choices)),
        }
    });
}

fn session_choice(
    SessionOutline { id, title, updated_at, turns, last_prompt, last_answer }: SessionOutline,
) -> Choice {
    let mut preview = vec![Line::of("❯ ", Ink::Accent).and(flat(&last_prompt), Ink::Plain).clip(200)];
    preview
        .extend(last_answer.lines().filter(|line| !line.is_empty()).map(|line| Line::of(line, Ink::Muted)));
    let note = format!("{} · {}", ago(updated_at), count(turns, "turn"));
    Choice::new(&title, note, move |app| resume(app, &id)).previewing(preview)
}

pub(super) fn rename(app: &mut App, title: &str) {
    if title.is_empty() {
        return app.open(Dialog::question("Name this session", "A few words to find it by", rename));
    }
    app.send(ClientMessage::Rename { title: flat(title) });
    app.hint(format!("This session is now \"{}\"", flat(title)));
}

pub(super) fn rewind(app: &mut App, _: &str) {
    let turns = app.conversation.prompts.len();
    if turns == 0 {
        return app.hint("There is nothing to rewind yet");
    }
    let choice = |(index, text): (usize, &String)| {
        Choice::opening(text, format!("turn {}", index + 1), move |_| reach(index + 1))
    };
    let choices = app.conversation.prompts.iter().enumerate().rev().map(choice).collect();
    app.open(Dialog::search("Go back to just before", choices));

    // Each preview reads the log and the disk, so only one is asked for at a time.
    let progress = Rc::new(RefCell::new((HashSet::new(), false)));
    let watcher = Rc::new(move |app: &mut App| {
        let (asked, is_waiting) = &mut *progress.borrow_mut();
        let Some(index) = app.overlay.dialogs.first().and_then(Dialog::selection) else { return };
        if *is_waiting || !asked.insert(index) {
            return;
        }
        *is_waiting = true;
        let progress = Rc::clone(&progress);
        app.query(Query::Changes { turn: turns - index }, move |app, report| {
            progress.borrow_mut().1 = false;
            let (Report::Changes { files, .. }, Some(watcher)) = (report, app.overlay.watcher.clone()) else {
                return;
            };
            if let Some(choice) = app.overlay.dialogs.first_mut().and_then(|dialog| dialog.choice_mut(index))
            {
                choice.preview = changes(&files);
            }
            watcher(app);
        });
    });
    watcher(app);
    app.overlay.watcher = Some(watcher);
}

fn changes(files: &[FileDiff]) -> Vec<Line> {
    let row = |FileDiff { path, diff, obstacle }: &FileDiff| {
        let obstacle = obstacle.as_ref().map(|reason| format!("  stays: {reason}")).unwrap_or_default();
        Line::of(path, Ink::Plain).then(&Diff::parse(path, diff).tally()).and(obstacle, Ink::Warn)
    };
    let heading = match files.len() {
        0 => "No file has changed since.".into(),
        paths => format!("{} changed since:", count(paths, "path")),
    };
    [Line::of(heading, Ink::Muted)].into_iter().chain(files.iter().take(20).map(row)).collect()
}

fn reach(turn: usize) -> Dialog {
    let choice = |label, conversation: bool, files: bool| {
        Choice::new(label, "", move |app| {
            if let Some(prompt) =
                app.conversation.prompts.get(turn - 1).filter(|_| conversation && app.composer.is_empty())
            {
                app.composer.editor.set(prompt);
            }
            app.change_session(ClientMessage::Rewind { turn, conversation, files }, "Rewound");
        })
    };
    let choices = vec![
        choice("The conversation and the files", true, true),
        choice("Only the conversation", true, false),
        choice("Only the files", false, true),
    ];
    let warning =
        Line::of("Running jobs are stopped. Files that you have changed since stay as they are.", Ink::Muted);
    Dialog::menu(&format!("What goes back to before turn {turn}?"), choices).with_body(vec![warning])
}

pub(super) fn export(app: &mut App, name: &str) {
    let Some(id) = app.status.as_ref().and_then(|status| status.session_id.as_ref()) else {
        return app.hint("There is no saved session to export");
    };
    let name = if name.is_empty() {
        format!("drover-{}.md", &id[..id.floor_char_boundary(8)])
    } else {
        name.trim_matches(['"', '\'']).into()
    };
    let path = resolve(&app.dir, &name);
    let html = path
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"));
    app.query(Query::Export { html }, move |app, report| {
        let Report::Export(text) = report else { return };
        match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes())) {
            Ok(()) => app.conversation.note(Ink::Muted, format!("Exported to {name}")),
            Err(error) => app
                .conversation
                .note(Ink::Bad, format!("Cannot write {name}: {error}. Give /export another name.")),
        }
    });
}
