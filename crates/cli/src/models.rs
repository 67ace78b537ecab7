//! Chooses the model, and the `models` command that shows the choice.

pub(crate) mod check;

use drover_engine::{AUTO, Options, Tier, is_auto};
use drover_model::{Card, Model, Profile};
use drover_protocol::ProviderOffer;
use serde_json::json;

use crate::args::ModelsCommand;
use crate::exit::{Exit, Failure};
use crate::{auth, place, terminal};

pub(crate) async fn run(command: ModelsCommand) -> Result<Exit, Failure> {
    let settings = place::settings(&place::directory(None)?, &Default::default())?;
    let options = place::options(settings, None)?;
    match command {
        ModelsCommand::List { json } => list(&options, json).await,
        ModelsCommand::Default { json } => usual(&options, json).await,
        ModelsCommand::Check(flags) => check::run(flags).await,
        ModelsCommand::Fetch { name } => fetch(&name, &options).await,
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
        let obstacle = options.model(&card.model).err();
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
    let mut cards = drover_model::cards(&place::variable).await;
    for name in options.settings.named_models().filter(|name| !is_auto(name) && Tier::named(name).is_none()) {
        let card = match options.unchecked_model(name) {
            Ok(model) if cards.iter().any(|card| card.model == model.name()) => continue,
            Ok(mut model) => {
                if options.permit(&model).is_ok() {
                    model.detect_window().await;
                }
                model.card()
            }
            // A bare id is listed under its provider.
            Err(_)
                if cards
                    .iter()
                    .any(|card| card.model == name || card.model.ends_with(&format!("/{name}"))) =>
            {
                continue;
            }
            Err(_) => Card { model: name.into(), ..Card::default() },
        };
        cards.push(card);
    }
    let rows = cards.into_iter().map(line);
    terminal::print_lines((!json).then_some(heading).into_iter().chain(rows))
}

async fn usual(options: &Options, json: bool) -> Result<Exit, Failure> {
    let name = options.settings.main.model.as_deref();
    let line = match (choose(options, name, None, None).await?.as_slice(), json) {
        ([model], true) if !name.is_some_and(is_auto) => {
            json!({"model": model.name(), "profile": model.profile().name, "context_window": model.window()})
                .to_string()
        }
        ([model], false) if !name.is_some_and(is_auto) => model.name().to_owned(),
        (pool, true) => {
            json!({"model": AUTO, "pool": Vec::from_iter(pool.iter().map(Model::name))}).to_string()
        }
        (_, false) => AUTO.into(),
    };
    terminal::print_line(line).map_err(Failure::runtime)?;
    Ok(Exit::Done)
}

/// The models that a client can offer now.
pub(crate) async fn offers(options: &Options) -> Vec<ProviderOffer> {
    let mut offers = drover_model::offers(&place::variable).await;
    let models = options.settings.custom_models.iter().map(|custom| custom.name.clone()).collect();
    offers.push(ProviderOffer { name: "custom".into(), local: true, models });
    offers.iter_mut().for_each(|offer| offer.models.retain(|name| options.model(name).is_ok()));
    offers
}

/// The model of a name or a tier, or with no name the first that this machine is set up for. For `auto`, the pool.
/// `present` is the model in use, if there is one.
pub(crate) async fn choose(
    options: &Options,
    name: Option<&str>,
    present: Option<&str>,
    window: Option<u64>,
) -> Result<Vec<Model>, Failure> {
    let explain = |reason: String| match auth::trouble() {
        Some(trouble) => Failure::usage(format!("{trouble}\n{reason}")),
        None => Failure::usage(reason),
    };
    let discover = async || {
        let error = match drover_model::discover(&place::variable).await {
            Ok(model) => return Ok(model),
            Err(error) => explain(error.to_string()),
        };
        let customs = if is_none_set_up(&error) { &options.settings.custom_models[..] } else { &[] };
        let mut model = customs.iter().find_map(|custom| options.model(&custom.name).ok()).ok_or(error)?;
        model.detect_window().await;
        Ok::<_, Failure>(model)
    };
    // Whose provider's models are the pool, when the settings list none.
    let kin = async || {
        let mut known = present.into_iter().chain(options.settings.main.model.as_deref());
        match known.find_map(|name| options.unchecked_model(name).ok()) {
            None if options.settings.router.pool.is_empty() => discover().await.map(Some),
            known => Ok(known),
        }
    };
    let found = match (name, name.and_then(Tier::named)) {
        (Some(name), _) if is_auto(name) => options.pool(kin().await?.as_ref()),
        (_, Some(tier)) => {
            let kin = if options.named_for(tier).is_some() { None } else { kin().await? };
            options.tier_model(tier, kin.as_ref()).and_then(|name| Ok(vec![options.model(&name)?]))
        }
        (Some(name), None) => options.model(name).map(|model| vec![model]),
        (None, None) => {
            let model = discover().await?;
            options.permit(&model).map(|()| vec![model])
        }
    };
    let mut models = found.map_err(explain)?;
    for model in &mut models {
        match window {
            Some(tokens) => model.set_window(tokens),
            None if name.is_some() => model.detect_window().await,
            None => {}
        }
    }
    Ok(models)
}

/// Whether [`choose`] failed just because this machine has no key and no server yet.
pub(crate) fn is_none_set_up(failure: &Failure) -> bool {
    failure.message.starts_with("No model is set up")
}

pub(crate) fn warn_if_unpriced(model: &Model) {
    if !model.is_priced() {
        let name = model.name();
        terminal::note(&format!(
            "warning: the price of {name} is unknown; the budget holds only if its server reports costs"
        ));
    }
}

pub(crate) fn profile(name: &str) -> Result<&'static Profile, Failure> {
    Profile::named(&name.to_ascii_lowercase()).ok_or_else(|| {
        Failure::usage(format!(
            "there is no profile named {name}. The profiles are: {}",
            Profile::names().join(", ")
        ))
    })
}
