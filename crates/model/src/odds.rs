//! A yes-or-no question, answered with the probability that the model gave to yes.

use std::sync::Mutex;
use std::sync::atomic::Ordering;

use drover_protocol::{Effort, Message, Part, Progress, Request, Setup, Spend};
use serde_json::Value;

use crate::body::{Extra, encode_with};
use crate::client::Client;
use crate::failure::ModelError;
use crate::wire::{Wire, list, string};

/// Room for a model that cannot be kept from reasoning.
const OUTPUT_CAP: u64 = 2_000;
/// The most alternatives to a token that every server will list.
pub(crate) const ALTERNATIVES: u8 = 5;

/// How likely the answer was to be yes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Odds {
    pub yes: f64,
    /// The server gave no log-probabilities, so `yes` is 1 or 0, by the word alone.
    pub is_bare: bool,
}

impl Client {
    /// `system` must ask for the one word `yes` or `no`. What the reply costs is added to `spend`.
    ///
    /// # Errors
    /// The request fails, or the reply is anything else.
    pub async fn odds(&self, system: &str, question: &str, spend: &mut Spend) -> Result<Odds, ModelError> {
        let refused = &self.0.refused_odds;
        if !refused.load(Ordering::Relaxed)
            && let Ok(answer) = self.put(system, question, Extra::Odds, spend).await
        {
            return answer;
        }
        // Servers word their refusal of an option in too many ways to tell it from other failures.
        self.put(system, question, Extra::None, spend)
            .await
            .inspect(|_| refused.store(true, Ordering::Relaxed))?
    }

    /// The outer error is the request's, and the inner one the answer's.
    async fn put(
        &self,
        system: &str,
        question: &str,
        extra: Extra<'_>,
        spend: &mut Spend,
    ) -> Result<Result<Odds, ModelError>, ModelError> {
        let model = self.model();
        // Reasoning settles the answer before its token is drawn, and most servers then withhold the odds.
        let effort = (extra == Extra::Odds && model.wire() != Wire::Messages).then_some(Effort::Off);
        let setup = Setup { model: model.name().into(), system: system.into(), effort, ..Setup::default() };
        let messages = [Message::User(vec![Part::Text(question.into())])];
        let request = Request {
            cache_key: "",
            setup: &setup,
            messages: &messages,
            max_output_tokens: Some(OUTPUT_CAP),
        };
        let body = encode_with(model, request, &|_| None, extra);

        let tokens = Mutex::new(Vec::new());
        let tokens_so_far = || tokens.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let watch = |event: &Value| {
            let places = [&event["choices"][0]["logprobs"]["content"], &event["logprobs"]];
            tokens_so_far().extend(places.into_iter().flat_map(list).cloned());
        };
        let mut on_progress = |progress| {
            if matches!(progress, Progress::Retrying { .. }) {
                tokens_so_far().clear();
            }
        };
        let reply = self.infer_watching(&body, &mut on_progress, &watch).await?;
        spend.usage += reply.usage;
        spend.cost_usd += reply.cost_usd.unwrap_or(0.0);
        let answer = reply.text.rsplit("</think>").next().and_then(is_yes);
        Ok(answer.map(|answer| weigh(answer, &tokens_so_far())).ok_or_else(|| {
            ModelError::Failed(format!("{} answered with something other than yes or no.", model.name()))
        }))
    }
}

fn is_yes(text: &str) -> Option<bool> {
    let word = text.trim_matches(|c: char| !c.is_ascii_alphanumeric());
    [("yes", true), ("no", false)]
        .iter()
        .find(|(name, _)| word.eq_ignore_ascii_case(name))
        .map(|(_, yes)| *yes)
}

/// Weighs the spellings of yes against those of no, at the token that gave the answer.
fn weigh(answer: bool, tokens: &[Value]) -> Odds {
    let word = |token: &Value| is_yes(string(&token["token"]));
    let chance = |token: &Value| token["logprob"].as_f64().map(|log| log.min(0.0).exp());
    let measured = tokens.iter().rfind(|token| word(token) == Some(answer)).and_then(|drawn| {
        let others = list(&drawn["top_logprobs"]).iter().filter(|other| other["token"] != drawn["token"]);
        let listed: Vec<_> =
            others.chain([drawn]).filter_map(|token| Some((word(token), chance(token)?))).collect();
        let chances = || listed.iter().map(|(_, chance)| *chance);
        // A word that is not listed has at most what is left over, and no more than the least likely that is.
        let unlisted = chances().fold((1.0 - chances().sum::<f64>()).max(0.0), f64::min);
        let [yes, no] = [true, false].map(|side| {
            let spellings = listed.iter().filter(|(word, _)| *word == Some(side));
            spellings.map(|(_, chance)| *chance).reduce(|a, b| a + b).unwrap_or(unlisted)
        });
        chance(drawn).and(Some(yes / (yes + no))).filter(|share| share.is_finite())
    });
    Odds { yes: measured.unwrap_or(answer.into()), is_bare: measured.is_none() }
}
