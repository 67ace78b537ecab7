//! Finds the model that a subagent's or a command's file asks for, which may be named for another tool.

use drover_config::ModelChoice;
use drover_config::custom::CustomModel;
use drover_model::Model;
use drover_protocol::Effort;

use crate::{Gate, Seat, Tier, is_auto};

/// Words in other tools' names for models, with the weight of each.
const FAMILIES: [(&str, Tier); 4] =
    [("haiku", Tier::Light), ("sonnet", Tier::Medium), ("opus", Tier::Heavy), ("fable", Tier::Heavy)];

/// `base`, on the model of this name or tier.
pub(crate) async fn on_model(gate: &Gate, base: Seat, name: &str) -> Result<Seat, String> {
    if name == base.name() {
        return Ok(base.fixed());
    }
    let model = gate.options().model_near(name, base.client.model())?;
    Ok(on(gate, base, model).await)
}

pub(crate) async fn on(gate: &Gate, base: Seat, mut model: Model) -> Seat {
    if model.name() == base.name() {
        return base.fixed();
    }
    model.detect_window().await;
    Seat { profile: model.profile(), client: gate.options().client(model), ..base.fixed() }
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
    let Some(wish) = wish.filter(|wish| !is_auto(wish)) else { return base };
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
    let options = gate.options();
    let of_tier = |tier: Tier| ModelChoice {
        model: options.tier_model(tier, Some(present)).ok(),
        effort: options.settings.tiers[tier as usize].effort,
    };
    if let Some(tier) = Tier::named(wish) {
        return Some(of_tier(tier));
    }
    if wish.contains('/') || CustomModel::find(&options.settings.custom_models, wish).is_some() {
        return named(wish.into());
    }
    let wish = wish.trim_start_matches("custom:").to_ascii_lowercase();
    let (provider, id) = present.name().split_once('/').unwrap_or(("custom", present.name()));
    let family = FAMILIES.iter().find(|(word, _)| wish.contains(word));
    let tier =
        family.map(|(_, tier)| *tier).filter(|tier| options.settings.tiers[*tier as usize].model.is_some());
    let word = family.map_or(wish.as_str(), |(word, _)| word);
    match tier {
        Some(tier) => Some(of_tier(tier)),
        None if id.contains(word) => named(present.name().into()),
        None => named(drover_model::latest(provider, word)?),
    }
}
