//! A model's relatives: its provider's cheaper and dearer models, and itself at other providers.

use crate::Model;
use crate::catalogue::find;

/// Each provider's models, from light work to heavy.
const LADDERS: [(&str, &[&str]); 4] = [
    ("anthropic", &["claude-haiku-5-5", "claude-sonnet-5-5", "claude-opus-5-6"]),
    ("openai", &["gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra"]),
    ("gemini", &["gemini-3.8-flash", "gemini-4-neon"]),
    (
        "openrouter",
        &["anthropic/claude-haiku-5.5", "anthropic/claude-sonnet-5.5", "anthropic/claude-opus-5.6"],
    ),
];
/// What OpenRouter calls each maker, where it keeps the maker's ids.
const MAKERS: [(&str, &str); 3] = [("anthropic", "anthropic"), ("openai", "openai"), ("gemini", "google")];

impl Model {
    /// The full names of its provider's models, cheapest first. Itself alone, if those are not known.
    pub fn ladder(&self) -> Vec<String> {
        let own =
            |(provider, _): &&(&str, _)| *provider == self.endpoint.provider.name && self.extras().is_none();
        match LADDERS.iter().find(own) {
            Some((provider, ids)) => ids.iter().map(|id| format!("{provider}/{id}")).collect(),
            None => vec![self.name().into()],
        }
    }

    /// Its full names at its maker and at OpenRouter. A cloud's ids depend on the account, so none is guessed.
    pub fn names_elsewhere(&self) -> Vec<String> {
        let Some(facts) = find(self.id()).filter(|facts| facts.price.is_some()) else { return Vec::new() };
        let id = self.makers_id();
        let dotted = id.rsplit_once('-').filter(|(_, minor)| id.starts_with("claude-") && minor.len() == 1);
        let dotted = dotted.map_or(id.clone(), |(major, minor)| format!("{major}.{minor}"));
        let maker = MAKERS.iter().find(|(provider, _)| *provider == facts.provider);
        let routed = maker.map(|(_, maker)| format!("openrouter/{maker}/{dotted}"));
        [format!("{}/{id}", facts.provider)].into_iter().chain(routed).collect()
    }

    /// Whether `other` is the same model at another address.
    pub fn is_twin(&self, other: &Self) -> bool {
        self.makers_id() == other.makers_id() && self.base_url() != other.base_url()
    }

    /// Whether `other` may stand in without being listed. A key that happens to be set is no leave to take a
    /// conversation out of the user's own cloud or gateway.
    pub fn yields_to(&self, other: &Self) -> bool {
        self.is_twin(other) && (other.is_private() || !self.is_private())
    }

    /// Whether it is reached at an address or in a cloud account of the user's own.
    fn is_private(&self) -> bool {
        self.is_custom() || self.endpoint.account.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing here is contacted.
    fn model(name: &str) -> Model {
        let env = |name: &str| match name {
            "AWS_REGION" => Some("eu-west-1".into()),
            "OPENAI_BASE_URL" => Some("http://127.0.0.1:1/v1".into()),
            _ => name.ends_with("_API_KEY").then(|| "key".into()),
        };
        Model::resolve(name, &env).unwrap()
    }

    #[test]
    fn a_conversation_may_enter_the_users_own_servers_and_never_leave_them() {
        let (maker, routed) = ("anthropic/claude-sonnet-5-5", "openrouter/anthropic/claude-sonnet-5.5");
        let (cloud, gateway) =
            ("bedrock/eu.anthropic.claude-sonnet-5-5-v1:0", "openai-chat/claude-sonnet-5-5");
        assert_eq!(model(cloud).names_elsewhere(), [maker, routed]);
        for (from, to, expected) in [
            (maker, routed, true),
            (routed, maker, true),
            (maker, cloud, true),
            (cloud, gateway, true),
            (cloud, maker, false),
            (gateway, routed, false),
            (maker, maker, false),
            (maker, "openrouter/anthropic/claude-opus-5.6", false),
        ] {
            assert_eq!(model(from).yields_to(&model(to)), expected, "{from} to {to}");
        }
    }
}
