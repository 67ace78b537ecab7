//! What users are told of a model when they choose one.

use serde::Serialize;

use crate::catalogue::{self, Reasoning, nearest_level};
use crate::provider::PROVIDERS;
use crate::{Env, Model, offers};

/// Prices are in US dollars per million tokens.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Card {
    /// `provider/id`.
    pub model: String,
    pub context_window: Option<u64>,
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub cache_read_price: Option<f64>,
    /// The levels that it tells apart, where those are known.
    pub efforts: Vec<&'static str>,
}

/// The current models of every provider, and those that the user's own servers have. Only those are contacted.
pub async fn cards(env: Env<'_>) -> Vec<Card> {
    let (offers, mut cards) = (offers(env).await, Vec::new());
    // What a model is does not depend on having its key.
    let with_any_key = |var: &str| if var.ends_with("_API_KEY") { Some("none".into()) } else { env(var) };
    for provider in PROVIDERS {
        let offered = offers
            .iter()
            .filter(|offer| offer.local && offer.name == provider.name)
            .flat_map(|offer| offer.models.clone());
        let others = catalogue::current(provider.name).filter(|id| Some(*id) != provider.default_model);
        let known =
            provider.default_model.into_iter().chain(others).map(|id| format!("{}/{id}", provider.name));
        cards.extend(known.filter_map(|name| Some(Model::resolve(&name, &with_any_key).ok()?.card())));
        for mut model in offered.filter_map(|name| Model::resolve(&name, env).ok()) {
            model.detect_window().await;
            cards.push(model.card());
        }
    }
    cards
}

impl Model {
    pub fn card(&self) -> Card {
        let levels = if let Some(Reasoning::Levels(levels)) = self.reasoning() { levels } else { &[] };
        let spelled = levels.iter().filter_map(|level| nearest_level(levels, *level));
        Card {
            model: self.name().into(),
            context_window: self.window(),
            input_price: self.price().map(|price| price.input),
            output_price: self.price().map(|price| price.output),
            cache_read_price: self.price().map(|price| price.cache_read),
            efforts: spelled.map(|level| if level == "none" { "off" } else { level }).collect(),
        }
    }
}
