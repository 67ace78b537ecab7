//! `router sweep`, on tables that are small enough to work out by hand.

use serde_json::{Value, json};

use crate::{assert_has, project};

fn table(rows: impl IntoIterator<Item = (&'static str, Value)>) -> String {
    rows.into_iter()
        .map(|(text, results)| format!("{}\n", json!({"text": text, "results": results})))
        .collect()
}

fn assert_near(point: &Value, expected: [f64; 3]) {
    let found = ["pass_rate", "cost_per_task", "random_mix"].map(|key| point[key].as_f64().unwrap());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9), "{point}");
}

#[test]
fn routing_and_verifying_are_scored_beside_a_random_mix() {
    let project = project([]);
    let easy = ("fix the typo", json!({"small": [1, 1.0], "<large>": [1, 11.0]}));
    let hard = ("find the deadlock", json!({"small": [0, 1.0], "<large>": [true, 11.0]}));
    project.write("t", table((0..10).flat_map(|_| [easy.clone(), hard.clone()])));
    let sweep = project.drover(&["router", "sweep", "t", "--json", "--false-alarms", "0.2"]).exits(0).json();
    assert_eq!(sweep["pools"], json!([["small", "<large>"]]));
    for point in ["balanced", "knee", "keep"] {
        assert_near(&sweep["curves"][0][point], [1.0, 6.0, 0.75]);
    }
    // Half of the failures, and a fifth of the passes, go on to the large model.
    assert_near(&sweep["curves"][1]["balanced"], [0.75, 1.0 + 0.35 * 11.0, 0.5 + 0.35 * 1.1 * 0.5]);
    // The small model passes half, and the large one all that is noticed of the rest.
    assert_eq!(sweep["least_verifier"]["verifier_recall"], 0.94);

    assert_has(&project.drover(&["router", "sweep", "t", "--svg", "plot.svg"]).exits(0).stdout, "K knee");
    assert_has(&project.read("plot.svg"), "&lt;large&gt;");
}

#[test]
fn a_model_that_shines_on_one_fold_is_not_chosen_for_it() {
    let project = project([]);
    let results = |row: usize| json!({"lucky": [row.is_multiple_of(5), 1], "steady": [row == 1, 1]});
    project.write("t", table((0..10).map(|row| ("task", results(row)))));
    let sweep = project.drover(&["router", "sweep", "t", "--json"]).exits(0).json();
    assert_eq!(
        json!([sweep["best_model"]["pass_rate"], sweep["curves"][0]["keep"]["pass_rate"]]),
        json!([0.2, 0.0])
    );
    project.drover(&["router", "sweep", "t", "--svg", "plot.svg"]).exits(0);
}

#[test]
fn a_wrong_table_is_refused_with_its_line() {
    let (project, good) = (project([]), ("task", json!({"a": [1, 1], "b": [0, 2]})));
    for (content, words) in [
        (String::new(), "at least 5 tasks"),
        ("{".into(), "line 1"),
        (table([good.clone(), ("task", json!({"a": [1, 1]}))]), "line 2: its models"),
        (table([("task", json!({"a": [2, 1]}))]), "result of a"),
        (table([("task", json!({"a": [1, -1]}))]), "result of a"),
        (table(vec![good; 5]), "no model c"),
    ] {
        project.write("t", content);
        assert_has(&project.drover(&["router", "sweep", "t", "--pool", "a,c"]).exits(2).stderr, words);
    }
}

/// The expected figures were worked out from the same table without drover.
#[test]
#[ignore = "needs the table of SWE-bench results"]
fn a_cascade_on_real_results_matches_an_independent_count() {
    let table = std::env::var("DROVER_SHARED").expect("DROVER_SHARED") + "/samples/routing/tasks.jsonl";
    let pool = "gpt-5-mini,claude-opus-4-5-20251101";
    let sweep = project([]).drover(&["router", "sweep", &table, "--json", "--pool", pool]).exits(0).json();
    for (curve, expected) in [(1, [0.685, 0.232]), (2, [0.729, 0.331]), (4, [0.772, 0.429])] {
        let point = &sweep["curves"][curve]["balanced"];
        let found = ["pass_rate", "cost_per_task"].map(|key| point[key].as_f64().unwrap());
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.001), "{point}");
    }
}
