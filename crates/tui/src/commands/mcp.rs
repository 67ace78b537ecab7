//! `/mcp`: how the MCP servers stand, what they offer, and turning them on and off.

use drover_protocol::{ClientMessage, McpAction, McpServer, McpStatus, Query, Report};

use crate::app::App;
use crate::dialog::{Choice, Dialog};
use crate::figures::count;
use crate::text::{Ink, Line};

pub(super) fn menu(app: &mut App, _: &str) {
    app.query(Query::McpServers, |app, report| {
        let Report::McpServers(servers) = report else { return };
        if servers.is_empty() {
            return app.hint("There are no MCP servers. Add one with `drover mcp add`");
        }
        let choice = |server: McpServer| {
            let tools = if server.status == McpStatus::Connected {
                format!(", {}", count(server.tools.len(), "tool"))
            } else {
                String::new()
            };
            Choice::opening(&server.name.clone(), format!("{}{tools}", server.status.name()), move |_| {
                actions(&server)
            })
        };
        app.offer(Dialog::menu("MCP servers", servers.into_iter().map(choice).collect()));
    });
}

fn actions(server: &McpServer) -> Dialog {
    let act = |label: &str, note: &str, action: McpAction, news: &'static str| {
        let name = server.name.clone();
        Choice::new(label, note, move |app| {
            app.send(ClientMessage::ManageMcpServer { name: name.clone(), action });
            app.hint(format!("{name} {news}"));
        })
    };
    let shown = server.clone();
    let mut choices =
        vec![Choice::new("Show", "its definition, tools and prompts", move |app| show(app, &shown))];
    match server.status {
        McpStatus::Blocked => {}
        McpStatus::Disabled => choices.push(act("Enable", "", McpAction::Enable, "is starting")),
        _ => choices.extend([
            act("Restart", "", McpAction::Restart, "is restarting"),
            act("Disable", "in later sessions too", McpAction::Disable, "is turned off"),
        ]),
    }
    let body = (!server.detail.is_empty()).then(|| Line::default().and_message(&server.detail, Ink::Warn));
    Dialog::menu(&format!("{}: {}", server.name, server.status.name()), choices)
        .with_body(body.into_iter().collect())
}

fn show(app: &mut App, server: &McpServer) {
    let row = |name: &str, note: &str, description: &str| {
        let gist = description.lines().next().unwrap_or_default();
        Line::of(name, Ink::Accent).and(format!(" {note} "), Ink::Muted).and(gist, Ink::Plain)
    };
    let mut rows = vec![
        Line::of(format!("{} {}", server.transport, server.target), Ink::Plain),
        Line::of(&server.path, Ink::Muted),
    ];
    rows.extend(
        server
            .tools
            .iter()
            .map(|tool| row(&tool.name, &format!("(risk {})", tool.risk.name()), &tool.description)),
    );
    rows.extend(
        server
            .prompts
            .iter()
            .map(|prompt| row(&format!("/{}", prompt.name), &prompt.arguments, &prompt.description)),
    );
    let (indent, hanging) = (Line::of("  ", Ink::Plain), Line::of("    ", Ink::Plain));
    let rows = rows.iter().flat_map(|row| row.wrap(app.width, &indent, &hanging));
    app.show([Line::of(&server.name, Ink::Plain.bold())].into_iter().chain(rows).collect());
}
