//! `drover shield calibrate`: has a gate's model score labelled lines, and reports the best threshold.

use std::path::{Path, PathBuf};

use drover_config::shield::GateKind;
use drover_engine::shield::{AT_ONCE, ModelGate};
use drover_shield::{Aim, Baseline, Calibration, Candidate, Passage, Scanner, Scored, calibrate};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::json;

use crate::args::PlaceFlags;
use crate::exit::{Exit, Failure};
use crate::terminal;

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    #[arg(value_parser = ["risk", "downgrade"])]
    gate: String,
    /// JSON Lines: {"repository": NAME, "path": PATH, "text": LINE, "secret": true or false}
    file: PathBuf,
    /// PROVIDER/ID [default: the gate's own, from the settings]
    #[arg(short, long)]
    model: Option<String>,
    /// For risk: the share of harmless suspects that it may flag
    #[arg(long, value_name = "SHARE", default_value = "0.01", value_parser = share)]
    false_alarms: f64,
    /// One JSON object: gate, model, threshold, repositories, lines and held_out
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    place: PlaceFlags,
}

#[derive(Deserialize)]
struct Labelled {
    repository: String,
    path: String,
    text: String,
    secret: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("it must be at least 0 and below 1, such as 0.01")
}

pub(super) async fn run(
    Flags { gate, file, model, false_alarms, json, place }: Flags,
) -> Result<Exit, Failure> {
    let (kind, aim) = match gate.as_str() {
        "risk" => (GateKind::Risk, Aim::Recall { false_alarms }),
        _ => (GateKind::Downgrade, Aim::Clearing),
    };
    let options = super::options(&place)?;
    let model = model.or_else(|| Some(options.settings.shield.gate(kind)?.model.clone()));
    let model = model.ok_or_else(|| Failure::usage(format!("the {gate} gate has no model. Pass --model")))?;
    let judge = ModelGate::new(kind, &model, &options).map_err(Failure::usage)?;

    let scanner =
        Scanner { stored: &options.secrets.now().mask, baseline: &Baseline::default(), suspects: true };
    let reaching = |(number, Labelled { repository, path, text, secret })| {
        let mut candidates = scanner.scan(&Passage { path, commit: None, first_line: 1, text }).into_iter();
        let candidate = candidates.find(|candidate| ModelGate::takes(kind, candidate))?;
        Some((number, candidate, Scored { repository, is_secret: secret, score: 0.0 }))
    };
    let labelled = read(&file)?;
    let total = labelled.len();
    let lines: Vec<(usize, Candidate, Scored)> = labelled.into_iter().filter_map(reaching).collect();
    let reach = format!("{} of the {total} lines of {} reach the {gate} gate", lines.len(), file.display());
    let too_few = |reason| Failure::usage(format!("{reach}: {reason}"));
    // Unfit data is found out before any request is paid for.
    calibrate(lines.iter().map(|(.., line)| line.clone()).collect(), aim).map_err(too_few)?;
    terminal::note(&format!("{reach}. Asking {model}."));

    let score =
        async |(number, candidate, line): (usize, Candidate, Scored)| match judge.score(&candidate).await.0 {
            Ok(odds) => Ok((odds.is_bare, Scored { score: odds.yes, ..line })),
            Err(error) => Err(Failure::runtime(format!("cannot score line {number}: {error}"))),
        };
    let (bare, scored): (Vec<bool>, _) =
        stream::iter(lines).map(score).buffered(AT_ONCE).try_collect().await?;
    if bare.contains(&true) {
        terminal::note(&format!(
            "warning: {model} gave no log-probabilities, so its bare yes or no counts as 1 or 0"
        ));
    }
    let found = calibrate(scored, aim).map_err(too_few)?;
    let Calibration { threshold, repositories, lines, held_out } = found;
    if json {
        return terminal::print_lines([json!({"gate": gate, "model": model, "threshold": threshold,
            "repositories": repositories, "lines": lines, "held_out": held_out})]);
    }
    let setting = threshold.map_or(json!(false), |threshold| json!({"model": model, "threshold": threshold}));
    terminal::print_lines([
        format!(
            "With each of {repositories} repositories held out in turn, it {} {} of {} secrets and {} of {} harmless lines.",
            if kind == GateKind::Risk { "flagged" } else { "cleared" },
            held_out.secrets,
            lines.secrets,
            held_out.harmless,
            lines.harmless
        ),
        format!("The best setting for all the lines: \"shield\": {}", json!({&gate: setting})),
    ])
}

/// Each with the number of its line.
fn read(file: &Path) -> Result<Vec<(usize, Labelled)>, Failure> {
    let text = drover_config::read_text(file).map_err(|error| Failure::unreadable(file, error))?;
    // The parser's own message may quote a secret.
    let wrong = |number| {
        let form = "one JSON object, with the strings repository, path and text, and secret as true or false";
        Failure::unreadable(file, format!("line {number} must be {form}"))
    };
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines.map(|(number, line)| Ok((number, serde_json::from_str(line).map_err(|_| wrong(number))?))).collect()
}
