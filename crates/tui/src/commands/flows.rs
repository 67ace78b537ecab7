//! The flows, such as `/review` and `/wiki`. Each runs as a command of the user's, so the model hears its result.

use drover_protocol::{ClientMessage, FlowName};

use crate::app::App;

pub(super) fn run(app: &mut App, flow: FlowName, text: &str) {
    match (flow, text) {
        (FlowName::Verify, "") => app.composer.editor.set("/verify "),
        (FlowName::QaTest, "") => app.composer.editor.set("/qa-test "),
        _ => app.send(ClientMessage::RunFlow { flow, text: text.into() }),
    }
}
