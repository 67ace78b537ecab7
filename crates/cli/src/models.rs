//! Chooses the model, and the `models` command that shows the choice.

use drover_model::{Model, Profile};
use serde_json::json;

use crate::args::ModelsCommand;
use crate::exit::{Exit, Failure};
use crate::{auth, place, terminal};

pub(crate) async fn run(ModelsCommand::Default { json }: ModelsCommand) -> Result<Exit, Failure> {
    let settings = place::settings(&place::directory(None)?, &Default::default())?;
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
