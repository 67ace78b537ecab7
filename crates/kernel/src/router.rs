//! The policy of `--model auto`: which model of the pool gets a turn, and when a stronger one takes over.

mod difficulty;
mod watch;

use drover_protocol::{Price, Route, RouteCause, Setup, Usage};

pub use self::difficulty::{Difficulty, difficulty, is_correction};
pub(crate) use self::watch::Watch;
use crate::{State, threshold};

/// What one more request of a turn is expected to add to the context, and how much of that is output.
const GROWTH_TOKENS: u64 = 2_000;
const OUTPUT_TOKENS: u64 = 600;
/// How likely a later turn is to need the model that was left, and so to write its cache again.
const CHANCE_OF_RETURN: f64 = 0.5;
/// A task under this difficulty starts on the cheapest model, however long the pool.
const PLAINLY_EASY: f64 = 0.25;

/// A model of the pool.
#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    pub model: String,
    pub price: Option<Price>,
    pub window: Option<u64>,
    pub sees_images: bool,
    pub cache_life_ms: u64,
}

/// The user's wishes.
#[derive(Debug, Clone, Copy)]
pub struct Router<'a> {
    /// Cheapest first, and never empty.
    pub pool: &'a [Candidate],
    /// From 0, always the cheapest, to 1, always the best.
    pub preference: f64,
    /// A command checks the work of all but the best.
    pub verifies: bool,
}

/// The place in a pool of `size` that suits a task. A check halves the risk of trying a cheap model first.
pub fn rung(difficulty: f64, preference: f64, verifies: bool, size: usize) -> usize {
    let difficulty = if difficulty < PLAINLY_EASY { 0.0 } else { difficulty };
    let need = difficulty * if verifies { 0.5 } else { 1.0 } + 2.0 * preference - 1.0;
    ((need.max(0.0) * size as f64) as usize).min(size.saturating_sub(1))
}

impl Router<'_> {
    /// Whether the next choice is of a turn's first model, on which a planner may advise.
    pub fn wants_advice(&self, state: &State) -> bool {
        let is_settled = state.watch().struggle().is_some() || carries_on(state);
        // Either end of the preference leaves nothing to advise on.
        let has_choice = self.pool.len() > 1 && self.preference > 0.0 && self.preference < 1.0;
        has_choice && !state.watch().is_routed() && !is_settled
    }

    /// Whether files have been changed by a model that is not the best. A stand-in is never taken for the best.
    pub fn wants_check(&self, state: &State) -> bool {
        let (watch, stronger) =
            (state.watch(), self.present(state).and_then(|present| self.above(state, present)));
        // While the stronger models are down, the same stand-in would be checked for ever.
        let has_tries = watch.failed_checks() + 1 < self.pool.len();
        self.verifies
            && watch.has_changed()
            && has_tries
            && (stronger.is_some() || watch.stand_in().is_some())
    }

    /// What to log when the work has passed `command`.
    pub fn accept(&self, state: &State, command: &str) -> Option<Route> {
        Some(self.route(
            self.present(state)?,
            RouteCause::Verified,
            format!("its work passes `{command}`"),
            0.0,
        ))
    }

    /// The choice that is due before the next request, if any. `advice` is the planner's place in the pool.
    pub fn choose(&self, state: &State, now_ms: i64, advice: Option<usize>) -> Option<Route> {
        let (watch, present) = (state.watch(), self.present(state));
        if let Some((present, struggle)) = present.zip(watch.struggle()) {
            let stand_in = self.pool.iter().position(|it| Some(it.model.as_str()) == watch.stand_in());
            match self.above(state, present.max(stand_in.unwrap_or(present))) {
                Some(next) => {
                    let reason = format!(
                        "it takes over from {}, since {struggle}",
                        watch.stand_in().unwrap_or(&self.pool[present].model)
                    );
                    let cost = self.rewrite(state, now_ms, present, next);
                    return Some(self.route(next, RouteCause::Escalation, reason, cost));
                }
                None if !watch.is_routed() && self.fits(state, present) => {
                    let reason = format!("{struggle}, and the pool has nothing stronger");
                    return Some(self.route(present, RouteCause::Task, reason, 0.0));
                }
                None => {}
            }
        }
        (!watch.is_routed()).then(|| self.open(state, now_ms, present, advice))
    }

    fn open(&self, state: &State, now_ms: i64, present: Option<usize>, advice: Option<usize>) -> Route {
        let task = difficulty(state.keepsakes().last_words());
        let present = present.filter(|present| self.fits(state, *present));
        let (suited, cause, mut reason) = match (advice.filter(|place| *place < self.pool.len()), present) {
            (_, Some(present)) if carries_on(state) => {
                (present, RouteCause::Task, "the prompt carries on with the last task".into())
            }
            _ if self.pool.len() == 1 => {
                (0, RouteCause::Task, "it is the pool's only model. List others in `router.pool`".into())
            }
            (Some(place), _) => (place, RouteCause::Planner, "the planner advises it".into()),
            _ => {
                let place = rung(task.score, self.preference, self.verifies, self.pool.len());
                let is_usual = place == rung(task.score, 0.5, self.verifies, self.pool.len());
                (
                    place,
                    RouteCause::Task,
                    if is_usual {
                        task.to_string()
                    } else {
                        format!("`router.preference` asks for it, though {task}")
                    },
                )
            }
        };
        let mut nearest = (suited..self.pool.len()).chain((0..suited).rev());
        let wanted = nearest.find(|place| self.fits(state, *place)).unwrap_or(suited);
        if wanted != suited {
            reason += &format!(", but {} cannot take this context", self.pool[suited].model);
        }
        let Some(present) = present.filter(|present| *present != wanted) else {
            return self.route(wanted, cause, reason, 0.0);
        };
        let (cost, gain) = self.weigh(state, now_ms, present, wanted, task.score);
        if cost > 0.0 && cost >= gain {
            let (other, tokens) = (&self.pool[wanted].model, state.context_tokens());
            let reason = format!(
                "{other} would suit, but leaving {tokens} cached tokens costs about ${cost:.2} to gain ${:.2}",
                gain.max(0.0)
            );
            return self.route(present, RouteCause::Cache, reason, cost);
        }
        self.route(wanted, cause, reason, cost)
    }

    /// What a switch is expected to cost, and to gain.
    fn weigh(&self, state: &State, now_ms: i64, from: usize, to: usize, difficulty: f64) -> (f64, f64) {
        let requests = (2.0 + 14.0 * difficulty) as u64;
        let turn = |place: usize| {
            self.pool[place].price.map_or(0.0, |price| cached_turn(&price, state.context_tokens(), requests))
        };
        let cost = self.rewrite(state, now_ms, from, to);
        if to > from {
            // At the middle preference, a better model is worth as much again as it costs.
            let worth = if self.preference < 1.0 {
                turn(to) * self.preference / (1.0 - self.preference)
            } else {
                f64::MAX
            };
            return (cost, worth);
        }
        let back =
            self.rewrite(state, now_ms, from, from) * CHANCE_OF_RETURN * (2.0 * self.preference).min(1.0);
        (cost + back, turn(from) - turn(to))
    }

    /// What `to` charges to write the context, over reading it. It is nothing if `from` must write it too.
    fn rewrite(&self, state: &State, now_ms: i64, from: usize, to: usize) -> f64 {
        let is_warm = state.watch().is_cache_warm(now_ms, self.pool[from].cache_life_ms);
        let (Some(price), true, Some(_)) = (self.pool[to].price, is_warm, self.pool[from].price) else {
            return 0.0;
        };
        let tokens = state.context_tokens();
        price.of(&Usage { cache_creation_input_tokens: tokens, ..Usage::default() })
            - price.of(&Usage { cache_read_input_tokens: tokens, ..Usage::default() })
    }

    /// The place of the model that has been working, or of the one that it stands in for.
    fn present(&self, state: &State) -> Option<usize> {
        let model = state.watch().worker()?;
        self.pool.iter().position(|candidate| candidate.model == model)
    }

    fn above(&self, state: &State, present: usize) -> Option<usize> {
        (present + 1..self.pool.len()).find(|place| self.fits(state, *place))
    }

    fn fits(&self, state: &State, place: usize) -> bool {
        let Candidate { window, sees_images, .. } = self.pool[place];
        fits(state, window, sees_images)
    }

    fn route(&self, place: usize, cause: RouteCause, reason: String, switch_cost_usd: f64) -> Route {
        let (chosen, top) = (&self.pool[place], &self.pool[self.pool.len() - 1]);
        Route {
            model: chosen.model.clone(),
            cause,
            reason,
            price: chosen.price,
            switch_cost_usd,
            top_model: top.model.clone(),
            top_price: top.price,
        }
    }
}

/// Whether a model can take the context as it is.
pub fn fits(state: &State, window: Option<u64>, sees_images: bool) -> bool {
    let room = threshold(&Setup { window, compaction_limit: Some(u64::MAX), ..Setup::default() });
    state.context_tokens() <= room && (sees_images || state.keepsakes().images().is_empty())
}

fn carries_on(state: &State) -> bool {
    state.watch().worker().is_some() && difficulty::is_assent(state.keepsakes().last_words())
}

/// The cost of a turn that starts with `tokens` in the cache.
fn cached_turn(price: &Price, tokens: u64, requests: u64) -> f64 {
    let request = |number: u64| Usage {
        cache_read_input_tokens: tokens.saturating_add(number * GROWTH_TOKENS),
        cache_creation_input_tokens: GROWTH_TOKENS,
        output_tokens: OUTPUT_TOKENS,
        input_tokens: 0,
    };
    (0..requests).map(|number| price.of(&request(number))).sum()
}

#[cfg(test)]
mod tests;
