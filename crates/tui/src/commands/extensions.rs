//! `/skills`, `/agents`, `/hooks` and `/plugins`.

use std::path::PathBuf;

use drover_protocol::{
    ClientMessage, Extension, ExtensionKind, PluginDeed, PluginOutline, PluginRequest, Query, Report,
};

use crate::app::{App, Errand};
use crate::dialog::{Choice, Dialog};
use crate::figures::tokens;
use crate::text::{Ink, Line};

pub(super) fn skills(app: &mut App, _: &str) {
    pick(app, "Skills and commands", &[ExtensionKind::Skill, ExtensionKind::Command], |_| {
        ask("Write a new skill…", "What is the skill for?", |wish| {
            format!("{}{wish}", include_str!("skill.md"))
        })
    });
}

pub(super) fn agents(app: &mut App, wish: &str) {
    let prompt = |wish: &str| format!("{}{wish}", include_str!("agent.md"));
    if !wish.is_empty() {
        return app.send(ClientMessage::Prompt(prompt(wish).into()));
    }
    pick(app, "Subagents", &[ExtensionKind::Agent], move |_| {
        ask("Write a new subagent…", "What should it do?", prompt)
    });
}

pub(super) fn hooks(app: &mut App, _: &str) {
    pick(app, "Hooks", &[ExtensionKind::Hook], |app| {
        let file = app.settings_file.with_file_name("hooks.json");
        Choice::new("Add a hook…", "opens your hooks.json", move |app| edit(app, file.clone(), true))
    });
}

pub(super) fn plugins(app: &mut App, _: &str) {
    app.query(Query::Plugins, |app, report| {
        let Report::Plugins(plugins) = report else { return };
        let add = Choice::opening("Add a marketplace…", "", |_| {
            Dialog::question("Add a marketplace", "A folder, a git URL or OWNER/REPO", |app, place| {
                request(app, PluginDeed::AddMarketplace, place.trim());
            })
        });
        let choices =
            plugins.into_iter().map(|plugin| plugin_choice(plugin, app.width)).chain([add]).collect();
        app.offer(Dialog::search("Plugins", choices));
    });
}

/// Shows what a plugin would run, and asks again if the user agrees.
pub(crate) fn confirm_plugin(app: &mut App, request: PluginRequest) {
    let heading = Line::of(
        format!("{} runs these, with your rights:", crate::text::flat(&request.subject)),
        Ink::Plain.bold(),
    );
    // What is agreed to is never cut.
    let runs = request.agreed.iter().map(|run| Line::of(run, Ink::Plain));
    app.show([heading].into_iter().chain(runs).collect());
    let agree = Choice::new("Yes", "", move |app| app.send(ClientMessage::Plugin(request.clone())));
    let choices = vec![agree.on_key('y'), Choice::new("No", "", |_| {}).on_key('n')];
    // The Enter that chose to install may come twice.
    app.offer(Dialog::menu("Go ahead?", choices).starting_at(1));
}

/// A list of what is of these kinds, which ends with a way to make another.
fn pick(
    app: &mut App,
    title: &'static str,
    kinds: &'static [ExtensionKind],
    another: impl FnOnce(&App) -> Choice + 'static,
) {
    app.query(Query::Extensions, move |app, report| {
        let Report::Extensions(all) = report else { return };
        let wanted = all.into_iter().filter(|item| kinds.contains(&item.kind));
        let choices = wanted.map(|item| choice(item, app)).chain([another(app)]).collect();
        app.offer(Dialog::search(title, choices));
    });
}

fn choice(item: Extension, app: &App) -> Choice {
    let near =
        |path: &String| path.strip_prefix(&format!("{}/", app.dir.display())).unwrap_or(path).to_owned();
    let cost =
        format!("about {} tokens a request, and {} when used", tokens(item.tokens), tokens(item.body_tokens));
    let mut facts = vec![item.path.as_ref().map_or("Built in".into(), near)];
    facts.extend((item.kind != ExtensionKind::Hook).then_some(cost));
    facts.extend(item.shadows.iter().map(|path| format!("shadows {}", near(path))));
    let facts = facts.iter().map(|fact| (fact.as_str(), Ink::Muted));
    let preview =
        paragraphs([(item.description.as_str(), Ink::Plain)].into_iter().chain(facts), app.width - 4);
    Choice::opening(&item.name.clone(), item.description.clone(), move |_| deeds(&item)).previewing(preview)
}

fn deeds(Extension { kind, name, path, arguments, .. }: &Extension) -> Dialog {
    let opening = match kind {
        ExtensionKind::Agent => Some(format!("Have the {name} subagent ")),
        _ => arguments.as_ref().map(|_| format!("/{name} ")),
    };
    let hint = arguments.as_deref().unwrap_or_default();
    let using = opening.map(|text| Choice::new("Use it", hint, move |app| app.composer.editor.set(&text)));
    let is_hook = *kind == ExtensionKind::Hook;
    let editing = path
        .clone()
        .map(|path| Choice::new("Edit its file", "", move |app| edit(app, path.clone().into(), is_hook)));
    Dialog::menu(name, using.into_iter().chain(editing).collect())
}

/// A choice that has the model make something from the user's description.
fn ask(
    label: &'static str,
    placeholder: &'static str,
    prompt: impl Fn(&str) -> String + Copy + 'static,
) -> Choice {
    Choice::opening(label, "from your description", move |_| {
        Dialog::question(label.trim_end_matches('…'), placeholder, move |app, wish| {
            app.send(ClientMessage::Prompt(prompt(wish).into()));
        })
    })
}

fn edit(app: &mut App, path: PathBuf, reload: bool) {
    app.errand = Some(Errand::EditFile { path, reload });
}

fn plugin_choice(
    PluginOutline { id, description, installed, standing }: PluginOutline,
    width: usize,
) -> Choice {
    let preview = paragraphs([(description.as_str(), Ink::Plain)].into_iter(), width - 4);
    let deeds: &[_] = match installed {
        true => &[("Update", PluginDeed::Update), ("Uninstall", PluginDeed::Uninstall)],
        false => &[("Install", PluginDeed::Install)],
    };
    let menu = move |id: &String| {
        let choice = |&(label, deed): &(&str, PluginDeed)| {
            let id = id.clone();
            Choice::new(label, "", move |app| request(app, deed, &id))
        };
        Dialog::menu(id, deeds.iter().map(choice).collect())
    };
    Choice::opening(&id.clone(), standing, move |_| menu(&id)).previewing(preview)
}

fn request(app: &mut App, deed: PluginDeed, subject: &str) {
    app.send(ClientMessage::Plugin(PluginRequest { deed, subject: subject.into(), agreed: Vec::new() }));
    app.hint("One moment…");
}

fn paragraphs<'a>(texts: impl Iterator<Item = (&'a str, Ink)>, width: usize) -> Vec<Line> {
    let (first, hanging) = (Line::default(), Line::of("  ", Ink::Plain));
    texts
        .flat_map(|(text, ink)| Line::of(crate::text::flat(text), ink).wrap(width, &first, &hanging))
        .collect()
}
