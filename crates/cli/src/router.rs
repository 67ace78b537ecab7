//! The `router` command: replays the policy of `--model auto` over a table of results.

mod plot;
mod sweep;
mod table;

use std::path::PathBuf;

use serde_json::json;

use self::sweep::{KEPT, Point, Sweep, Verified};
use self::table::Table;
use crate::exit::{Exit, Failure};
use crate::terminal;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Replay the router over a table of results, and plot pass rate against cost per passed task
    Sweep {
        /// JSON Lines, each {"text": TASK, "results": {MODEL: [PASSED, COST]}}
        table: PathBuf,
        /// The table's models to route among, cheapest first [default: its thriftiest and its best]
        #[arg(long, value_name = "MODELS", value_delimiter = ',')]
        pool: Vec<String>,
        /// The share of good work that the verifier rejects
        #[arg(long, value_name = "SHARE", default_value = "0", value_parser = share)]
        false_alarms: f64,
        /// Also draw the plot in this file
        #[arg(long, value_name = "PATH")]
        svg: Option<PathBuf>,
        /// One JSON object, with every point
        #[arg(long)]
        json: bool,
    },
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("it must be a number from 0 to 1")
}

pub(crate) fn run(Command::Sweep { table, pool, false_alarms, svg, json }: Command) -> Result<Exit, Failure> {
    let cannot = |reason| Failure::usage(format!("cannot use {}: {reason}", table.display()));
    let table = Table::read(&table).map_err(cannot)?;
    let pool = pool.iter().map(|name| table.column(name)).collect::<Result<Vec<_>, _>>().map_err(cannot)?;
    let sweep = Sweep::of(&table, &pool, false_alarms);
    if let Some(path) = svg {
        std::fs::write(&path, plot::svg(&sweep))
            .map_err(|error| Failure::runtime(format!("cannot write {}: {error}", path.display())))?;
    }
    terminal::print_lines(if json { vec![json!(sweep).to_string()] } else { report(&sweep) })
}

fn report(sweep: &Sweep) -> Vec<String> {
    let (best, percent) = (&sweep.best_model, |share: f64| format!("{:.1}%", share * 100.0));
    let mut lines = vec![
        format!("{} tasks. Each is scored by choices that were made on the other four fifths.", sweep.tasks),
        format!(
            "Best fixed model, in hindsight: {}, {} at ${:.3} a task.",
            best.model,
            percent(best.score.pass_rate),
            best.score.cost_per_task
        ),
    ];
    lines.extend(sweep.pools.iter().map(|pool| format!("Pool: {}", pool.join(", "))));
    lines.push(String::new());
    lines.extend(plot::text(sweep));
    let row = |cells: [&str; 9]| {
        let [verifier, point, pass, cost, per_pass, kept, saving, mix, fixed] = cells;
        format!(
            "{verifier:<10}{point:<11}{pass:>6}{cost:>8}{per_pass:>8}{kept:>9}{saving:>8}{mix:>8}{fixed:>8}"
        )
    };
    lines.push(String::new());
    lines.push(row(["VERIFIER", "POINT", "PASS", "$/TASK", "$/PASS", "OF BEST", "SAVING", "MIX", "FIXED"]));
    for curve in &sweep.curves {
        let knee = (format!("knee {:.2}", curve.knee.preference.unwrap_or_default()), &curve.knee);
        for (name, Point { score, random_mix, fixed_model, .. }) in
            [("balanced".into(), &curve.balanced), knee, (format!("keep {:.0}%", KEPT * 100.0), &curve.keep)]
        {
            let ratio = |own: f64, bests: f64| (bests > 0.0).then(|| own / bests);
            let shown = |share: Option<f64>| share.map_or("-".into(), percent);
            lines.push(row([
                &curve.label(),
                &name,
                &percent(score.pass_rate),
                &format!("{:.3}", score.cost_per_task),
                &score.cost_per_pass.map_or("-".into(), |cost| format!("{cost:.3}")),
                &shown(ratio(score.pass_rate, best.score.pass_rate)),
                &shown(ratio(score.cost_per_task, best.score.cost_per_task).map(|share| 1.0 - share)),
                &percent(*random_mix),
                &shown(*fixed_model),
            ]));
        }
    }
    let goal = format!("{:.0}% of the best model's pass rate", KEPT * 100.0);
    lines.push(match &sweep.least_verifier {
        Some(Verified { verifier_recall, score }) => format!(
            "\nTo keep {goal} when balanced, a verifier must notice {:.0}% of failures. That costs ${:.3} a task.",
            verifier_recall * 100.0,
            score.cost_per_task
        ),
        None => format!("\nNo verifier keeps {goal} when balanced."),
    });
    lines.push(format!(
        "\nVERIFIER is the share of failures that it is assumed to notice. It rejects {} of good work.\n\
         At the same cost, MIX is a random mix of the pool's two ends, and FIXED the best single model.\n\
         The knee and the needed verifier are picked in hindsight.",
        percent(sweep.false_alarms)
    ));
    lines
}
