//! Picks a model gate's threshold from labelled scores, and estimates how it will do on repositories it has not seen.

use std::collections::BTreeSet;

use serde::Serialize;

/// Clearing one secret costs as much as clearing this many false alarms gains.
const COST_OF_A_LEAK: i64 = 5;

/// What a threshold is chosen for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aim {
    /// To flag the most secrets, and at most this share of the harmless lines.
    Recall { false_alarms: f64 },
    /// To clear the most false alarms, less the cost of the secrets that are cleared with them.
    Clearing,
}

/// A labelled line. A gate acts on it when its score reaches the threshold.
#[derive(Debug, Clone, PartialEq)]
pub struct Scored {
    pub repository: String,
    pub is_secret: bool,
    pub score: f64,
}

/// A count of lines by their label.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub secrets: u32,
    pub harmless: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Calibration {
    /// Picked on all the lines. Absent when the gate does best by never acting.
    pub threshold: Option<f64>,
    pub repositories: usize,
    pub lines: Tally,
    /// The lines acted on when each repository is judged by a threshold picked on the others.
    pub held_out: Tally,
}

/// # Errors
/// The lines cannot show how a threshold does.
pub fn calibrate(mut lines: Vec<Scored>, aim: Aim) -> Result<Calibration, String> {
    lines.sort_by(|a, b| b.score.total_cmp(&a.score));
    let repositories: BTreeSet<_> = lines.iter().map(|line| &line.repository).collect();
    let all = Tally::default().plus(&lines);
    if repositories.len() < 2 || all.secrets == 0 || all.harmless == 0 {
        return Err(format!(
            "it needs secrets and harmless lines from two repositories or more, and has {} and {} from {}",
            all.secrets,
            all.harmless,
            repositories.len()
        ));
    }
    let held_out = repositories.iter().fold(Tally::default(), |tally, held| {
        let (own, others): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line.repository == **held);
        let threshold = pick(&others, aim).unwrap_or(f64::INFINITY);
        tally.plus(own.into_iter().filter(|line| line.score >= threshold))
    });
    let threshold = pick(&Vec::from_iter(&lines), aim);
    Ok(Calibration { threshold, repositories: repositories.len(), lines: all, held_out })
}

/// `lines` has the highest score first. Of equally good thresholds the highest wins, since it acts least.
fn pick(lines: &[&Scored], aim: Aim) -> Option<f64> {
    let all = Tally::default().plus(lines.iter().copied());
    let (mut acted, mut best) = (Tally::default(), (0, None));
    // A threshold of 0 would act whatever the model said.
    for tied in lines.chunk_by(|a, b| a.score == b.score).filter(|tied| tied[0].score > 0.0) {
        acted = acted.plus(tied.iter().copied());
        let worth = match aim {
            Aim::Recall { false_alarms }
                if f64::from(acted.harmless) / f64::from(all.harmless.max(1)) > false_alarms =>
            {
                break;
            }
            Aim::Recall { .. } => i64::from(acted.secrets),
            Aim::Clearing => i64::from(acted.harmless) - COST_OF_A_LEAK * i64::from(acted.secrets),
        };
        if worth > best.0 {
            // Half way to the next score leaves a margin on both sides.
            let next =
                lines.get((acted.secrets + acted.harmless) as usize).map_or(tied[0].score, |line| line.score);
            best = (worth, Some(tied[0].score.midpoint(next).max(next.next_up()).min(tied[0].score)));
        }
    }
    best.1
}

impl Tally {
    fn plus<'a>(mut self, lines: impl IntoIterator<Item = &'a Scored>) -> Self {
        for line in lines {
            *if line.is_secret { &mut self.secrets } else { &mut self.harmless } += 1;
        }
        self
    }
}
