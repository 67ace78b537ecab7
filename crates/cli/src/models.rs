//! Chooses the model, and the `models` command that shows the choice.

use drover_config::Settings;
use drover_engine::Options;
use drover_model::{Card, Model, Profile};
use serde_json::json;

use crate::args::ModelsCommand;
use crate::exit::{Exit, Failure};
use crate::{auth, place, terminal};

pub(crate) async fn run(command: ModelsCommand) -> Result<Exit, Failure> {
    let settings = place::settings(&place::directory(None)?, &Default::default())?;
    match command {
        ModelsCommand::List { json } => list(&place::options(settings, None)?, json).await,
        ModelsCommand::Default { json } => usual(&settings, json).await,
        ModelsCommand::Fetch { name } => fetch(&name, &place::options(settings, None)?).await,
    }
}

async fn fetch(name: &str, options: &Options) -> Result<Exit, Failure> {
    drover_tools::retrieval::model_folder(name, &options.home).map_err(Failure::usage)?;
    let fetched = drover_tools::retrieval::fetch_model(name, options, |url| {
        terminal::note(&format!("Fetching {}{}", url.origin().ascii_serialization(), url.path()));
    });
    let folder =
        fetched.await.map_err(|reason| Failure::runtime(format!("cannot fetch {name}: {reason}")))?;
    let (file, setting) = (options.home.join("settings.json"), json!({"embeddings": {"model": name}}));
    terminal::note(&format!("To search with it, put this in {}: {setting}", file.display()));
    terminal::print_lines([folder.display()])
}

async fn list(options: &Options, json: bool) -> Result<Exit, Failure> {
    let line = |card: Card| {
        let model = Model::resolve(&card.model, &place::variable).map_err(|error| error.to_string());
        let obstacle = model.and_then(|model| options.permit(&model)).err();
        if json {
            let mut row = json!(card);
            (row["usable"], row["reason"]) = (obstacle.is_none().into(), obstacle.into());
            return row.to_string();
        }
        let window = card.context_window.map_or("?".into(), |tokens| format!("{}k", tokens / 1000));
        let price = card
            .input_price
            .zip(card.output_price)
            .map_or("?".into(), |(input, output)| format!("${input} / ${output}"));
        let standing =
            obstacle.as_deref().map_or("ready", |reason| reason.split(". ").next().unwrap_or(reason));
        format!("{:<42} {window:>6}  {price:<14} {:<31} {standing}", card.model, card.efforts.join(" "))
    };
    let heading = format!("{:<42} {:>6}  {:<14} {:<31} NOW", "MODEL", "WINDOW", "IN / OUT, 1M", "EFFORTS");
    let rows = drover_model::cards(&place::variable).await.into_iter().map(line);
    terminal::print_lines((!json).then_some(heading).into_iter().chain(rows))
}

async fn usual(settings: &Settings, json: bool) -> Result<Exit, Failure> {
    let model = choose(settings.main.model.as_deref(), None).await?;
    let line = match json {
        true => {
            json!({"model": model.name(), "profile": model.profile().name, "context_window": model.window()})
                .to_string()
        }
        false => model.name().to_owned(),
    };
    terminal::print_line(line).map_err(Failure::runtime)?;
    Ok(Exit::Done)
}

/// The named model; or, with no name or `auto`, the first that this machine is set up for.
pub(crate) async fn choose(name: Option<&str>, window: Option<u64>) -> Result<Model, Failure> {
    let found = match name.filter(|name| *name != "auto") {
        Some(name) => Model::resolve(name, &place::variable),
        None => drover_model::discover(&place::variable).await,
    };
    let mut model = found.map_err(|error| match auth::trouble() {
        Some(trouble) => Failure::usage(format!("{trouble}\n{error}")),
        None => Failure::usage(error),
    })?;
    match window {
        Some(tokens) => model.set_window(tokens),
        None => model.detect_window().await,
    }
    Ok(model)
}

/// Whether [`choose`] failed just because this machine has no key and no server yet.
pub(crate) fn is_none_set_up(failure: &Failure) -> bool {
    failure.message.starts_with("No model is set up")
}

pub(crate) fn profile(name: &str) -> Result<&'static Profile, Failure> {
    Profile::named(&name.to_ascii_lowercase()).ok_or_else(|| {
        Failure::usage(format!(
            "there is no profile named {name}. The profiles are: {}",
            Profile::names().join(", ")
        ))
    })
}
