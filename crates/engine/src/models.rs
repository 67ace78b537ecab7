//! Turns a name into a model that the settings permit: a provider's, a custom one, or a tier's.

use drover_config::custom::{CustomModel, fill};
use drover_model::{Custom, Helper, Model};

use crate::{Options, Tier};

/// The name that leaves the choice to the router.
pub const AUTO: &str = "auto";
/// What a custom model's key is masked as.
const KEY_NAME: &str = "MODEL_KEY";

/// Whether `name` is [`AUTO`], in any letter case.
pub fn is_auto(name: &str) -> bool {
    name.eq_ignore_ascii_case(AUTO)
}

impl Options {
    /// The model of a full name, a catalogue's id or a `custom:` name. It contacts nothing.
    ///
    /// # Errors
    /// There is no such model, it lacks a key, or `modelPolicy` forbids it.
    pub fn model(&self, name: &str) -> Result<Model, String> {
        let model = self.unchecked_model(name)?;
        self.permit(&model).map(|()| model)
    }

    /// As [`model`](Self::model), whatever `modelPolicy` says.
    ///
    /// # Errors
    /// There is no such model, or it lacks a key.
    pub fn unchecked_model(&self, name: &str) -> Result<Model, String> {
        let all = &self.settings.custom_models;
        match CustomModel::find(all, name) {
            Some(custom) => {
                self.custom(custom).map_err(|reason| format!("{} cannot be used: {reason}", custom.name))
            }
            None if CustomModel::is_name(name) => {
                let names: Vec<_> = all.iter().map(|custom| custom.name.as_str()).collect();
                let has = if names.is_empty() { "no entry".into() } else { names.join(", ") };
                Err(format!("{name} is not in `customModels`, which has {has}"))
            }
            None => Model::resolve(name, &self.env).map_err(|error| error.to_string()),
        }
    }

    /// The router's models, cheapest first: `router.pool`, or else those of the provider of `present`.
    ///
    /// # Errors
    /// One that the user named cannot be had, or none is left.
    pub fn pool(&self, present: Option<&Model>) -> Result<Vec<Model>, String> {
        let router = &self.settings.router;
        let names = if router.pool.is_empty() {
            present.map(Model::ladder).unwrap_or_default()
        } else {
            router.pool.clone()
        };
        let (mut pool, mut refusal) = (Vec::<Model>::new(), None);
        for name in names.iter().filter(|name| !router.excludes(name)) {
            let model = self.unchecked_model(name).map_err(|reason| format!("`router.pool`: {reason}"))?;
            let is_excluded = [model.name(), &model.true_name(), &model.makers_id()]
                .iter()
                .any(|name| router.excludes(name));
            match self.permit(&model) {
                Err(reason) => refusal = Some(reason),
                Ok(()) if is_excluded || pool.iter().any(|known| known.name() == model.name()) => {}
                Ok(()) => pool.push(model),
            }
        }
        if pool.is_empty() {
            let reason = refusal.unwrap_or_else(|| "`router.exclude` names them all".into());
            return Err(format!("the router has no model to choose from: {reason}"));
        }
        Ok(pool)
    }

    /// The name of the model for a weight of work: the one that the settings give it, or else the pool's.
    ///
    /// # Errors
    /// As for [`pool`](Self::pool).
    pub fn tier_model(&self, tier: Tier, present: Option<&Model>) -> Result<String, String> {
        if let Some(name) = self.named_for(tier) {
            return Ok(name.into());
        }
        let pool = self.pool(present)?;
        Ok(pool[[0, pool.len() / 2, pool.len() - 1][tier as usize]].name().into())
    }

    /// The model that `subagentModelSettings` names for the tier.
    pub fn named_for(&self, tier: Tier) -> Option<&str> {
        self.settings.tiers[tier as usize]
            .model
            .as_deref()
            .filter(|name| !is_auto(name) && Tier::named(name).is_none())
    }

    /// As [`model`](Self::model), where `light`, `medium` and `heavy` are names too.
    ///
    /// # Errors
    /// As for [`model`](Self::model) and [`pool`](Self::pool).
    pub fn model_near(&self, name: &str, present: &Model) -> Result<Model, String> {
        match Tier::named(name) {
            Some(tier) => self.model(&self.tier_model(tier, Some(present))?),
            None => self.model(name),
        }
    }

    /// What may stand in for `model`, in order: itself elsewhere, `fallbackModels`, and then `others`.
    pub(crate) fn stand_ins(
        &self,
        model: &Model,
        others: impl Iterator<Item = Model>,
    ) -> Vec<Result<Model, String>> {
        if self.settings.never_fails_over {
            return Vec::new();
        }
        let customs = self.settings.custom_models.iter().map(|custom| custom.name.clone());
        let found = customs.chain(model.names_elsewhere()).filter_map(|name| self.model(&name).ok());
        let twins = found.filter(|twin| model.yields_to(twin));
        let listed = self.settings.fallbacks.iter().map(|name| self.model_near(name, model));
        let mut all: Vec<_> = listed.chain(twins.chain(others).map(Ok)).collect();
        all.sort_by_key(|other| !other.as_ref().is_ok_and(|other| model.is_twin(other)));
        all
    }

    /// Has every custom model's key masked, since the agent may read the file that holds it.
    pub(crate) fn hide_model_keys(&self) {
        let written = self.settings.custom_models.iter().flat_map(CustomModel::secrets);
        for secret in written.filter_map(|text| self.filled(text).ok()) {
            // Without a header's `Bearer`.
            self.secrets.hide(KEY_NAME, secret.rsplit(' ').next().unwrap_or_default());
        }
    }

    fn filled(&self, text: &str) -> Result<String, String> {
        fill(text, &|name| (self.env)(name).or_else(|| self.server_variable(name)))
    }

    fn custom(&self, entry: &CustomModel) -> Result<Model, String> {
        let filled = |text: &Option<String>| text.as_deref().map(|text| self.filled(text)).transpose();
        let headers = entry.headers.iter().map(|(name, value)| Ok((name.clone(), self.filled(value)?)));
        let helper = entry.key_helper.as_ref().map(|(line, life)| {
            let secrets = self.secrets.clone();
            Helper::new(line, *life, move |key| secrets.hide(KEY_NAME, key))
        });
        let custom = Custom {
            name: entry.name.clone(),
            provider: entry.provider,
            id: entry.model.clone(),
            base_url: filled(&entry.base_url)?,
            key: if helper.is_some() { None } else { filled(&entry.api_key)? },
            helper,
            aws_region: filled(&entry.aws_region)?,
            aws_profile: filled(&entry.aws_profile)?,
            aws_export: entry.aws_export.clone(),
            headers: headers.collect::<Result<_, String>>()?,
            fields: entry.fields.clone(),
            window: entry.window,
            max_output: entry.max_output,
            is_blind: entry.is_blind,
        };
        Model::custom(custom, &self.env)
    }
}
