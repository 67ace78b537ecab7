//! `drover expert`: lists experts, runs one by hand, and shows what they have done.

mod environment;
mod ready;
mod run;
mod watch;

use std::path::{Path, PathBuf};

use drover_config::experts::{Environment, Expert};
use drover_expert::{History, Run, Standing};
use drover_shield::{Kind, Store};
use jiff::Timestamp;
use serde_json::{Value, json};

use self::run::Errand;
pub(crate) use self::watch::watch;
use crate::exit::{Exit, Failure};
use crate::{interrupts, place, terminal};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// List your experts and their triggers. Exit 1 if a file does not load
    List {
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Copy one of drover's own experts into your folder, to work on this repository
    Add {
        /// Which one
        #[arg(ignore_case = true, value_parser = ready::names())]
        name: String,
    },
    /// Run one now, in this process
    Run {
        /// The expert's name
        name: String,
        /// What to do this time, besides what its file says
        task: Option<String>,
        /// Give it this JSON file, as if a webhook had brought it
        #[arg(long, value_name = "PATH")]
        payload: Option<PathBuf>,
        /// One JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show the events that came, and what became of each, newest first
    History {
        /// Only this expert's
        name: Option<String>,
        /// How many to show
        #[arg(long, value_name = "N", default_value = "50")]
        limit: usize,
        /// One JSON object a line
        #[arg(long)]
        json: bool,
    },
}

pub(crate) async fn run(command: Command) -> Result<Exit, Failure> {
    let home = place::home()?;
    match command {
        Command::List { json } => {
            let (experts, problems) = drover_expert::load(&home);
            problems.iter().for_each(|problem| terminal::note(&format!("error: {problem}")));
            for expert in &experts {
                let warn = |want| terminal::note(&format!("warning: {}: {want}", expert.agent.name));
                wants(expert, &home)?.into_iter().for_each(warn);
            }
            if experts.is_empty() && problems.is_empty() && !json {
                terminal::note(&format!(
                    "There are no experts in {}.",
                    drover_config::experts::folder(&home).display()
                ));
            }
            let exit = terminal::print_lines(experts.iter().map(|expert| outline(expert, json)))?;
            Ok(if problems.is_empty() { exit } else { Exit::Failed })
        }
        Command::Add { name } => ready::add(&name, &home),
        Command::Run { name, task, payload, json } => {
            let read = |path: &PathBuf| {
                let text = drover_config::read_text(path).map_err(|error| error.to_string());
                text.and_then(|text| drover_config::parse_json(&text))
                    .map_err(|reason| Failure::unreadable(path, reason))
            };
            let (expert, payload) = (find(&name)?, payload.as_ref().map_or(Ok(Value::Null), read)?);
            let errand = Errand { task: task.unwrap_or_default(), ..Errand::default() };
            let run = errand.carry_out(&expert, "manual".into(), &payload, &interrupts::watch()?).await?;
            run.ending
                .branch
                .iter()
                .for_each(|branch| terminal::note(&format!("Its commits are on the branch {branch}.")));
            match (json, run.ending.state) {
                (true, _) => _ = terminal::print_lines([json!(run)])?,
                (_, Standing::Completed) => _ = terminal::print_lines([&run.ending.result])?,
                _ => terminal::note(&format!("error: {}", run.ending.result)),
            }
            Ok(match run.ending.state {
                Standing::Completed => Exit::Done,
                Standing::Interrupted => Exit::Interrupted,
                _ => Exit::Failed,
            })
        }
        Command::History { name, limit, json } => {
            let history = History::open(&home)?;
            let runs = history
                .runs()
                .filter(|run| name.as_ref().is_none_or(|name| run.expert.eq_ignore_ascii_case(name)));
            terminal::print_lines(
                runs.take(limit).map(|run| if json { json!(run).to_string() } else { row(&run) }),
            )
        }
    }
}

/// What a sound file names, and this machine lacks.
fn wants(
    Expert { directory, environment, secret, .. }: &Expert,
    home: &Path,
) -> Result<Vec<String>, Failure> {
    let mut wants = Vec::new();
    if !matches!(environment, Environment::Computer(_)) && !directory.is_dir() {
        wants.push(format!("its directory {} does not exist", directory.display()));
    }
    if let Some(name) = secret
        && !Store::new(home).list(Kind::Secret)?.into_iter().any(|(stored, _)| stored == *name)
    {
        wants.push(format!("its webhooks are refused until you run `drover secrets set {name}`"));
    }
    Ok(wants)
}

fn find(name: &str) -> Result<Expert, Failure> {
    let (experts, problems) = drover_expert::load(&place::home()?);
    let problem =
        problems.iter().find(|it| it.path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(name)));
    let unknown = || format!("there is no expert called {name}. `drover expert list` shows them");
    let expert = experts.into_iter().find(|expert| expert.agent.name.eq_ignore_ascii_case(name));
    expert.ok_or_else(|| Failure::usage(problem.map_or_else(unknown, ToString::to_string)))
}

fn outline(expert: &Expert, json: bool) -> String {
    let Expert { agent, directory, autonomy, workers, .. } = expert;
    let environment = match &expert.environment {
        Environment::Local => "local".into(),
        Environment::Worktree => "worktree".into(),
        Environment::Computer(name) => format!("computer {name}"),
        Environment::Container { engine, image } => format!("{engine} {image}"),
    };
    let triggers = expert
        .triggers
        .iter()
        .map(|it| format!("{} {}", it.kind.name(), it.pattern).replace("webhook *", "webhook"));
    let triggers: Vec<_> = triggers.collect();
    let next = drover_expert::next_time(expert, Timestamp::now());
    if json {
        return json!({
            "name": agent.name, "description": agent.description, "path": agent.origin.path.to_string_lossy(),
            "directory": directory.to_string_lossy(), "environment": environment, "autonomy": autonomy,
            "triggers": triggers, "workers": workers, "next_run_at": next.map(Timestamp::as_millisecond),
        })
        .to_string();
    }
    let next = next.map(|time| format!("; next at {}", clock(time))).unwrap_or_default();
    let triggers = if triggers.is_empty() { "no trigger".into() } else { triggers.join(", ") };
    let (name, description, level) = (&agent.name, &agent.description, autonomy.name());
    format!(
        "{name}  {description}\n  {}, {environment}, autonomy {level}\n  {triggers}{next}",
        directory.display()
    )
}

fn row(Run { expert, trigger, subject, received_at, ending, .. }: &Run) -> String {
    let time = clock(Timestamp::from_millisecond(*received_at).unwrap_or_default());
    let about = terminal::one_line(&format!("{trigger} {}", subject.as_deref().unwrap_or_default()));
    let session = ending
        .session_id
        .as_ref()
        .map(|id| format!(", session {id:.8}, ${:.2}", ending.cost_usd))
        .unwrap_or_default();
    let state = format!("{:?}", ending.state).to_lowercase();
    format!("{time}  {expert}  {about}  {state}{session}  {}", terminal::one_line(&ending.result))
}

fn clock(time: Timestamp) -> String {
    time.to_zoned(jiff::tz::TimeZone::system()).strftime("%F %R").to_string()
}
