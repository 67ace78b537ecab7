//! Puts to a model what the rules cannot settle. When a model fails, the rules' own verdict stands.

use std::time::Duration;

use drover_config::shield::GateKind;
use drover_model::{Client, Odds};
use drover_protocol::Spend;
use drover_shield::{Candidate, Certainty, Finding};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::Options;

/// These bound what each gate can add to one commit.
const MOST_QUESTIONS: usize = 40;
const PATIENCE: Duration = Duration::from_secs(60);
/// How many questions are open at once.
pub const AT_ONCE: usize = 4;

/// One gate and its model.
pub struct ModelGate<'a> {
    kind: GateKind,
    client: Client,
    options: &'a Options,
}

/// What is left of a scan's candidates.
#[derive(Default)]
pub struct Review {
    pub findings: Vec<Finding>,
    /// What the user should know: findings that were cleared, and gates that failed.
    pub notes: Vec<String>,
    pub spend: Spend,
}

impl<'a> ModelGate<'a> {
    /// # Errors
    /// There is no such model, or the settings forbid it.
    pub fn new(kind: GateKind, model: &str, options: &'a Options) -> Result<Self, String> {
        let model = options.model(model)?;
        Ok(Self { kind, client: options.client(model), options })
    }

    /// Whether the candidate is this gate's to judge. A stored secret is neither's.
    pub fn takes(kind: GateKind, candidate: &Candidate) -> bool {
        candidate.certainty == if kind == GateKind::Risk { Certainty::Suspect } else { Certainty::Finding }
    }

    /// How sure the model is that the gate should act: flag for Risk, clear for Downgrade.
    pub async fn score(
        &self,
        Candidate { finding, excerpt, .. }: &Candidate,
    ) -> (Result<Odds, String>, Spend) {
        let (mut question, mut spend) = (json!({"path": finding.path, "line": excerpt}), Spend::default());
        let system = match self.kind {
            GateKind::Risk => include_str!("../prompts/shield/risk.md"),
            GateKind::Downgrade => {
                question["rule"] = finding.rule.as_str().into();
                include_str!("../prompts/shield/downgrade.md")
            }
        };
        let question = self.options.secrets.now().mask.text(&question.to_string()).into_owned();
        let odds = self.client.odds(system.trim_end(), &question, &mut spend).await;
        let to_act = |odds: Odds| {
            if self.kind == GateKind::Risk { odds } else { Odds { yes: 1.0 - odds.yes, ..odds } }
        };
        (odds.map(to_act).map_err(|error| error.to_string()), spend)
    }
}

/// The findings that stand once the configured gates have had their say, in the candidates' order.
pub async fn review(options: &Options, candidates: Vec<Candidate>) -> Review {
    let mut review =
        Review { spend: Spend { source: "shield".into(), ..Spend::default() }, ..Review::default() };
    let mut stands: Vec<_> =
        candidates.iter().map(|candidate| candidate.certainty != Certainty::Suspect).collect();
    for kind in GateKind::BOTH {
        let mut own: Vec<_> =
            candidates.iter().zip(&mut stands).filter(|(one, _)| ModelGate::takes(kind, one)).collect();
        let Some(settings) = options.settings.shield.gate(kind).filter(|_| !own.is_empty()) else { continue };
        let mut unjudged = own.len();
        let mut reason = format!("It takes at most {MOST_QUESTIONS} at a time.");
        own.truncate(MOST_QUESTIONS);
        match ModelGate::new(kind, &settings.model, options) {
            Err(error) => reason = error,
            Ok(gate) => {
                let mut scores = stream::iter(own)
                    .map(async |(candidate, stands)| (candidate, stands, gate.score(candidate).await))
                    .buffer_unordered(AT_ONCE);
                let deadline = Instant::now() + PATIENCE;
                let late = || format!("{} took over {} s.", settings.model, PATIENCE.as_secs());
                while let Ok(Some((candidate, stands, (score, spend)))) =
                    timeout_at(deadline, scores.next()).await.inspect_err(|_| reason = late())
                {
                    review.spend.usage += spend.usage;
                    review.spend.cost_usd += spend.cost_usd;
                    let Ok(odds) = score.map_err(|error| reason = error) else { continue };
                    unjudged -= 1;
                    *stands ^= odds.yes >= settings.threshold;
                    if kind == GateKind::Downgrade && !*stands {
                        review.notes.push(format!("Shield's downgrade gate cleared {}", candidate.finding));
                    }
                }
            }
        }
        if unjudged > 0 {
            let name = kind.name();
            review.notes.push(format!("Shield's {name} gate did not judge {unjudged} value(s), so the rules' verdict stands. {reason}"));
        }
    }
    review.findings = candidates
        .into_iter()
        .zip(stands)
        .filter(|(_, stands)| *stands)
        .map(|(one, _)| one.finding)
        .collect();
    review
}
