//! Finds the model that a subagent's or a command's file asks for, which may be named for another tool.

use drover_config::ModelChoice;
use drover_model::Model;
use drover_protocol::Effort;

use crate::{Gate, Seat, Tier};

/// Words in other tools' names for models, with the weight of each.
const FAMILIES: [(&str, Tier); 4] =
    [("haiku", Tier::Light), ("sonnet", Tier::Medium), ("opus", Tier::Heavy), ("fable", Tier::Heavy)];

/// `base`, on the model of this full name.
pub(crate) async fn on_model(gate: &Gate, base: Seat, name: &str) -> Result<Seat, String> {
    if name == base.client.model().name() {
        return Ok(base);
    }
    let options = gate.options();
    let mut model = Model::resolve(name, &options.env).map_err(|error| error.to_string())?;
    options.permit(&model)?;
    model.detect_window().await;
    Ok(Seat { profile: model.profile(), client: options.client(model), ..base })
}

/// `base`, changed as a file wishes. What cannot be had is said once, and left as it is.
pub(crate) async fn as_wished(
    gate: &Gate,
    base: Seat,
    owner: &str,
    wish: Option<&str>,
    effort: Option<Effort>,
) -> Seat {
    let base = Seat { effort: effort.or(base.effort), ..base };
    let Some(wish) = wish else { return base };
    let seated = match full_name(gate, base.client.model(), wish) {
        Some(ModelChoice { model: Some(name), effort: usual }) => {
            let stays = base.effort.filter(|_| name == base.client.model().name());
            on_model(gate, Seat { effort: effort.or(usual).or(stays), ..base.clone() }, &name).await
        }
        _ => Err("write it as PROVIDER/ID, or set `subagentModelSettings`".into()),
    };
    seated.unwrap_or_else(|reason| {
        let name = base.client.model().name();
        gate.warn_once(format!("{owner} asks for the model {wish}, and gets {name}: {reason}"));
        base
    })
}

/// A short name never leads to a provider that the user has not chosen, since the file may be a stranger's.
fn full_name(gate: &Gate, present: &Model, wish: &str) -> Option<ModelChoice> {
    let named = |name: String| Some(ModelChoice { model: Some(name), effort: None });
    if wish.contains('/') {
        return named(wish.into());
    }
    let (wish, (provider, id)) =
        (wish.trim_start_matches("custom:").to_ascii_lowercase(), present.name().split_once('/')?);
    let family = FAMILIES.iter().find(|(word, _)| wish.contains(word));
    let tier = family
        .map(|(_, tier)| &gate.options().settings.tiers[*tier as usize])
        .filter(|tier| tier.model.is_some());
    let word = family.map_or(wish.as_str(), |(word, _)| word);
    match tier {
        Some(tier) => Some(tier.clone()),
        None if id.contains(word) => named(present.name().into()),
        None => named(drover_model::latest(provider, word)?),
    }
}
