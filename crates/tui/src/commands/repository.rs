//! The commands that are about the whole repository: its readiness and its wiki.

use drover_protocol::{ClientMessage, Query, Report};

use crate::app::App;
use crate::text::{Ink, Line, message};

pub(super) fn readiness(app: &mut App, _: &str) {
    app.query(Query::Readiness { focus: String::new() }, |app, report| {
        if let Report::Readiness { text, .. } = report {
            app.show(message(&Line::default(), &text, Ink::Plain, app.width));
        }
    });
}

/// The session itself mends, so the user approves and can undo it as any other turn.
pub(super) fn mend(app: &mut App, focus: &str) {
    app.query(Query::Readiness { focus: focus.into() }, |app, report| match report {
        Report::Readiness { remedy: Some(prompt), .. } => app.send(ClientMessage::Prompt(prompt.into())),
        _ => app.hint("Nothing of that fails"),
    });
}

pub(super) fn wiki(app: &mut App, _: &str) {
    app.send(ClientMessage::WriteWiki);
    app.hint("Writing the wiki, while this session stays open…");
}
