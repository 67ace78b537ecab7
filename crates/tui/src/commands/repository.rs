//! `/readiness` and `/readiness-fix`.

use drover_protocol::{ClientMessage, FlowName, Query, Report};

use crate::app::App;
use crate::text::{Ink, Line, message};

/// With flags it may need a model or the forge, and is the command.
pub(super) fn readiness(app: &mut App, text: &str) {
    if !text.is_empty() {
        return super::flows::run(app, FlowName::Readiness, text);
    }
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
        _ => app.decline("Nothing of that fails"),
    });
}
