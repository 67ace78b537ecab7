//! `/permissions` and `/settings`.

use drover_protocol::{Autonomy, ClientMessage, Query, Report};

use crate::Preferences;
use crate::app::{App, Errand};
use crate::dialog::{Choice, Dialog};
use crate::preferences::{NOTIFICATIONS, THEMES};
use crate::text::{Ink, Line};

/// Each level of autonomy, and what runs unasked at it.
pub(crate) const LEVELS: [(Autonomy, &str); 4] = [
    (Autonomy::Off, "only reads run unasked"),
    (Autonomy::Low, "edits run unasked"),
    (Autonomy::Medium, "builds, tests and commits too"),
    (Autonomy::High, "everything, even pushes"),
];

pub(super) fn permissions(app: &mut App, _: &str) {
    app.query(Query::Permissions, |app, report| {
        let (Report::Permissions(rules), Some(status)) = (report, app.status.clone()) else { return };
        let (indent, hanging) = (Line::of("  ", Ink::Plain), Line::of("    ", Ink::Plain));
        let rules = rules.iter().flat_map(|rule| {
            Line::default().and_message(rule, Ink::Plain).wrap(app.width, &indent, &hanging)
        });
        app.show([Line::of("Permissions", Ink::Plain.bold())].into_iter().chain(rules).collect());
        if !status.unchecked {
            let allowed = LEVELS.into_iter().filter(|(level, _)| *level <= status.autonomy_cap);
            let choice = |(level, meaning): (Autonomy, &str)| {
                Choice::new(level.name(), meaning, move |app| {
                    app.status.iter_mut().for_each(|status| status.mode_changes += 1);
                    app.send(ClientMessage::SetAutonomy(level));
                })
            };
            app.offer(
                Dialog::menu("Autonomy for this session", allowed.map(choice).collect())
                    .starting_at(status.autonomy as usize),
            );
        }
    });
}

pub(super) fn menu(app: &mut App, _: &str) {
    let Preferences { theme, notifications, .. } = app.preferences;
    let model = app.status.as_ref().map(|status| status.chosen().to_owned()).unwrap_or_default();
    let choices = vec![
        Choice::opening("Theme", theme, move |_| values("theme", THEMES, theme, |chosen| &mut chosen.theme)),
        Choice::opening("Notifications", notifications, move |_| {
            values("notifications", NOTIFICATIONS, notifications, |chosen| &mut chosen.notifications)
        }),
        Choice::new("Start with this model", model.clone(), move |app| {
            if app.save_setting("model", &model) {
                app.hint(format!("New sessions start with {model}"));
            }
        }),
        Choice::new("Edit the file", "rules and the rest; keys change at the next start", |app| {
            app.errand = Some(Errand::EditFile { path: app.settings_file.clone(), reload: true });
        }),
    ];
    app.open(Dialog::menu("Settings", choices));
}

fn values(
    key: &'static str,
    names: [&'static str; 3],
    current: &str,
    slot: fn(&mut Preferences) -> &mut &'static str,
) -> Dialog {
    let choice = |name: &'static str| {
        Choice::new(name, "", move |app| {
            *slot(&mut app.preferences) = name;
            if app.save_setting(key, name) {
                app.hint(format!("Saved: {key} is {name}"));
            }
        })
    };
    let selected = names.iter().position(|name| *name == current).unwrap_or(0);
    Dialog::menu(&format!("Set {key}"), names.map(choice).into()).starting_at(selected)
}
