//! Chooses the model, and the `models` command that shows the choice.

use drover_config::Settings;
use drover_model::Model;
use serde_json::json;

use crate::args::ModelsCommand;
use crate::exit::{Exit, Failure};
use crate::{place, terminal};

pub(crate) async fn run(ModelsCommand::Default { json }: ModelsCommand) -> Result<Exit, Failure> {
    let settings = Settings::load(&place::home()?, None).map_err(Failure::usage)?;
    let model = choose(settings.model.as_deref(), None).await?;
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

/// The named model, or else the first that this machine is set up for.
pub(crate) async fn choose(name: Option<&str>, window: Option<u64>) -> Result<Model, Failure> {
    let found = match name {
        Some(name) => Model::resolve(name, &place::variable),
        None => drover_model::discover(&place::variable).await,
    };
    let mut model = found.map_err(Failure::usage)?;
    match window {
        Some(tokens) => model.set_window(tokens),
        None => model.detect_window().await,
    }
    Ok(model)
}
