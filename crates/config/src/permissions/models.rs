//! `modelPolicy`: which models may be used, and at which addresses.

use drover_policy::wildcard;

use crate::json::{at, flag, texts};
use crate::layers::Layer;

/// The policies of all layers. A model must satisfy each.
#[derive(Debug, Clone, Copy)]
pub struct ModelPolicy<'a>(pub &'a [Layer]);

impl ModelPolicy<'_> {
    /// `name` is `provider/id`, and `makers_id` is the id without what a gateway or a cloud has done to it.
    /// A custom model is one that is not at its provider's own address.
    ///
    /// # Errors
    /// Why the model may not be used.
    pub fn check(self, name: &str, makers_id: &str, base_url: &str, is_custom: bool) -> Result<(), String> {
        let name_lower = name.to_ascii_lowercase();
        let id = name_lower.split_once('/').map_or(name_lower.as_str(), |(_, id)| id);
        let names = |pattern: &&str| {
            let pattern = pattern.to_ascii_lowercase();
            // Gateways and Bedrock put the maker before the id.
            let bare = |maker: &str| id.rsplit(maker).next().unwrap_or(id);
            [name_lower.as_str(), id, bare("/"), bare("anthropic."), makers_id]
                .iter()
                .any(|text| wildcard(&pattern, text))
        };
        let serves = |start: &&str| {
            let rest = base_url.strip_prefix(start.trim_end_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        for layer in self.0 {
            let objection = || -> Result<Option<String>, String> {
                let only = |key, fits: &dyn Fn(&&str) -> bool| {
                    let listed = texts(&layer.value, key)?;
                    let fails = at(&layer.value, key).is_some() && !listed.iter().any(fits);
                    Ok::<_, String>(fails.then(|| format!("`{key}` has only: {}", listed.join(", "))))
                };
                let blocked = texts(&layer.value, "modelPolicy.blockedModelIds")?.iter().any(names);
                let custom = is_custom && flag(&layer.value, "modelPolicy.allowCustomModels")? == Some(false);
                Ok(blocked
                    .then(|| "it is in `modelPolicy.blockedModelIds`".to_owned())
                    .or(custom.then(|| {
                        format!("it is served at {base_url}, and `modelPolicy.allowCustomModels` is false")
                    }))
                    .or(only("modelPolicy.allowedModelIds", &names)?)
                    .or(only("modelPolicy.allowedBaseUrls", &serves)?))
            };
            if let Some(reason) = objection().map_err(|reason| layer.fault(reason).to_string())? {
                return Err(format!("{} does not allow {name}: {reason}", layer.path.display()));
            }
        }
        Ok(())
    }
}
