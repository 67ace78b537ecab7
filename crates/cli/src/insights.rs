//! `drover insights`: shows what keeps going wrong in this project's sessions, and applies the remedies that the user accepts.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use drover_config::permissions::{Anchors, Permissions};
use drover_config::{Layer, Source, Sourcebook};
use drover_engine::{Saving, Store, Toolbox};
use drover_eval::insights::{Advice, Change, Friction, Proposal, Survey, advise};
use drover_flow::{Flow, Halt, Journal, Role};
use drover_shield::{Baseline, Scanner};
use serde_json::json;

use crate::args::{AuthorityFlags, PlaceFlags};
use crate::exit::{Exit, Failure};
use crate::place::Place;
use crate::{flows, interrupts, terminal};

const MOST_SESSIONS: usize = 500;
const ADVICE: &str = "advice.jsonl";

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// Also have a model audit your instructions, and propose changes. It is sent those and the evidence
    #[arg(long)]
    propose: bool,
    /// The model that proposes
    #[arg(short, long, requires = "propose")]
    model: Option<String>,
    /// Apply this one of the latest proposals
    #[arg(long, value_name = "N", conflicts_with_all = ["propose", "json"])]
    accept: Option<usize>,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: PlaceFlags,
}

pub(crate) async fn run(Flags { propose, model, accept, json, place }: Flags) -> Result<Exit, Failure> {
    let flags = AuthorityFlags { place, ..AuthorityFlags::default() };
    let place = Place::chosen(&flags, Saving::On)?;
    let key = blake3::hash(place.workspace.root().as_os_str().as_encoded_bytes()).to_hex();
    let folder = place.options.home.join("insights").join(&key[..24]);
    if let Some(number) = accept {
        let advice = Journal::<Advice>::open(&folder.join(ADVICE))?.catch_up()?.pop();
        let proposal = advice.and_then(|mut it| it.event.proposals.drain(..).nth(number.checked_sub(1)?));
        let unknown = || {
            Failure::usage(format!("there is no proposal {number}. `drover insights --propose` makes some"))
        };
        return terminal::print_lines([apply(&proposal.ok_or_else(unknown)?.change, &place)?]);
    }
    let frictions = survey(&place);
    if frictions.is_empty() && !json {
        terminal::note("No friction repeats across this project's sessions.");
    }
    terminal::print_lines(
        frictions
            .iter()
            .zip(1..)
            .map(|(it, number)| if json { json!(it).to_string() } else { describe(it, number) }),
    )?;
    if !propose {
        return Ok(Exit::Done);
    }

    let (files, scratch) = (instructions(&place), tempfile::tempdir().map_err(Failure::runtime)?);
    let flow = Flow::open(scratch.path(), None, &interrupts::watch()?).await?;
    let (crew, daemon) = flows::crew(&place, &flags, crate::eval::CLIENT).await?;
    let advice = flow.step("advice", async |leash| {
        // Away from the project, its instructions are something to read and not to follow.
        let mut role = Role { title: "Insights".into(), ..Role::new(scratch.path(), Advice::BRIEF) };
        (role.options.model, role.options.restrict_tools) = (model, Some(Vec::new()));
        let rules = crate::host::permissions(&place);
        advise(&mut crew.hire(role, leash).await?, &frictions, &files, &rules, &|change| {
            objection(change, &place)
        })
        .await
    });
    let advice = advice.await;
    daemon.shut_down().await;
    let advice = advice?;
    terminal::note(&format!("The advice cost ${:.3}.", flow.cost_usd()));
    Journal::open(&folder.join(ADVICE))?.append(&advice)?;
    let mut lines = Vec::new();
    for flaw in &advice.flaws {
        let verb = if flaw.contradiction { "contradict" } else { "repeat" };
        lines.push(if json {
            json!({"flaw": flaw}).to_string()
        } else {
            format!("These {verb} each other:\n  {:?}\n  {:?}\n", flaw.first, flaw.second)
        });
    }
    for (proposal, number) in advice.proposals.iter().zip(1..) {
        let path = folder.join(format!("proposal-{number}.json"));
        let written =
            proposal.change.variants(&files).map(|variants| std::fs::write(&path, format!("{variants:#}\n")));
        let eval = written
            .transpose()
            .map_err(Halt::at(&path))?
            .map(|()| format!("drover eval run --auto medium --variants {path:?}"));
        lines.push(if json {
            json!({"number": number, "proposal": proposal, "eval": eval}).to_string()
        } else {
            offer(proposal, number, eval)
        });
    }
    terminal::print_lines(lines)
}

/// Of the sessions that people have held in this project, and not of flows' agents.
fn survey(place: &Place) -> Vec<Friction> {
    let (mut survey, known) = (Survey::default(), place.options.secrets.now());
    let scanner = Scanner { stored: &known.mask, baseline: &Baseline::default(), suspects: true };
    let own = Store::new(&place.options.home).list(None).into_iter().filter(|stored| {
        crate::session::is_conversation(stored)
            && stored.directory().is_some_and(|dir| dir.starts_with(place.workspace.root()))
    });
    for stored in own.take(MOST_SESSIONS) {
        let _ = stored.read(|entry| {
            survey.note(&stored.id, &entry, &|text| scanner.redact(text));
            ControlFlow::Continue(())
        });
    }
    survey.finish()
}

fn instructions(place: &Place) -> BTreeMap<String, String> {
    let (options, root) = (&place.options, place.workspace.root());
    let may_read = crate::mcp::gate(place, Toolbox::new(Vec::new())).readable("Read", &[]);
    let files = Sourcebook::new(&options.settings, &options.extensions(), place.workspace.dir(), root)
        .read(&|path, _| may_read(path))
        .files;
    // The model quotes the file, which may differ from what an agent is shown of it.
    let whole = |(path, _): (PathBuf, String)| {
        Some((
            path.strip_prefix(root).unwrap_or(&path).display().to_string(),
            drover_config::read_text(&path).ok()?,
        ))
    };
    files.into_iter().filter_map(whole).collect()
}

fn objection(change: &Change, place: &Place) -> Option<String> {
    match change {
        Change::Profile { profile } => crate::models::profile(profile).err().map(|failure| failure.message),
        Change::Rule { rule, .. } => {
            let layer = Layer::new(Source::Named, "it".into(), json!({"permissions": {"deny": [rule]}}));
            match Permissions::gather(
                &[layer],
                Anchors { workspace: place.workspace.root(), home: None },
                true,
            ) {
                Ok(permissions) => permissions.warnings.into_iter().next(),
                Err(error) => Some(error.to_string()),
            }
        }
        Change::Instructions { .. } => None,
    }
}

fn apply(change: &Change, place: &Place) -> Result<String, Failure> {
    let changed = |path: &Path| format!("{} is changed.", place.workspace.show(path));
    match change {
        Change::Instructions { file, old, new } => {
            let path = place.workspace.root().join(file);
            let text = if path.exists() {
                std::fs::read_to_string(&path).map_err(Halt::at(&path))?
            } else {
                String::new()
            };
            let (ending, plain) =
                (if text.contains("\r\n") { "\r\n" } else { "\n" }, text.replace("\r\n", "\n"));
            let text = Change::applied(old, new, &plain)
                .map_err(|fault| Failure::runtime(format!("{file} has changed since: {fault}")))?;
            drover_config::edit::replace(&path, text.replace('\n', ending).as_bytes())
                .map_err(Halt::at(&path))?;
            Ok(changed(&path))
        }
        Change::Rule { allow, rule } => {
            let path = place.workspace.root().join(".drover/settings.local.json");
            let key = if *allow { "permissions.allow" } else { "permissions.deny" };
            drover_config::edit::append(&path, key, &json!(rule)).map_err(Failure::runtime)?;
            Ok(changed(&path) + if *allow { " It holds once `drover policy trust` has seen it." } else { "" })
        }
        Change::Profile { profile } => {
            Ok(format!("A profile is chosen for each run: pass `--profile {profile}`."))
        }
    }
}

fn describe(Friction { kind, subject, count, sessions, evidence }: &Friction, number: usize) -> String {
    let cases: String = evidence
        .iter()
        .map(|case| format!("   {:.8} #{}  {}\n", case.session_id, case.seq, case.text))
        .collect();
    let kind = json!(kind).as_str().unwrap_or_default().replace('_', " ");
    format!("{number}. {kind}: {subject}, {count} times in {sessions} sessions\n{cases}")
}

fn offer(
    Proposal { frictions, hypothesis, change }: &Proposal,
    number: usize,
    eval: Option<String>,
) -> String {
    let lines =
        |mark: char, text: &str| text.lines().map(|line| format!("\n  {mark} {line}")).collect::<String>();
    let change = match change {
        Change::Instructions { file, old, new } => {
            format!("change {file}{}{}", lines('-', old), lines('+', new))
        }
        Change::Rule { allow, rule } => format!("{} {rule}", if *allow { "allow" } else { "deny" }),
        Change::Profile { profile } => format!("use the {profile} profile"),
    };
    let answers = if frictions.is_empty() { String::new() } else { format!(" (friction {frictions:?})") };
    let eval = eval.map(|command| format!("\n  Test it:   {command}")).unwrap_or_default();
    format!(
        "Proposal {number}: {change}\n  Hypothesis{answers}: {hypothesis}{eval}\n  Accept it: drover insights --accept {number}\n"
    )
}
