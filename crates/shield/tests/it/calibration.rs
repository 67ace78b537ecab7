//! Thresholds meet their aims, and are judged on repositories that they were not picked on.

use drover_shield::{Aim, Calibration, Scored, Tally, calibrate};

/// Two repositories, each with these scores.
fn twins(secrets: &[f64], harmless: &[f64], aim: Aim) -> Calibration {
    let labelled =
        || secrets.iter().map(|score| (true, *score)).chain(harmless.iter().map(|score| (false, *score)));
    let of = |name: &'static str| {
        labelled().map(move |(is_secret, score)| Scored { repository: name.into(), is_secret, score })
    };
    calibrate(of("a").chain(of("b")).collect(), aim).unwrap()
}

#[test]
fn risk_takes_the_best_recall_within_its_budget() {
    for (false_alarms, threshold, caught) in
        [(0.0, 0.875, 2), (0.24, 0.875, 2), (0.25, 0.375, 4), (0.9, 0.375, 4)]
    {
        let found = twins(&[1.0, 0.5, 0.0], &[0.75, 0.25, 0.125, 0.0], Aim::Recall { false_alarms });
        assert_eq!((found.threshold, found.held_out.secrets), (Some(threshold), caught), "{false_alarms}");
    }
}

#[test]
fn downgrade_clears_a_secret_only_for_more_than_five_false_alarms() {
    assert_eq!(twins(&[1.0], &[0.5; 5], Aim::Clearing).threshold, None);
    assert_eq!(twins(&[1.0], &[0.5; 6], Aim::Clearing).threshold, Some(0.5));
    assert_eq!(twins(&[0.5], &[0.5, 0.5, 1.0], Aim::Clearing).held_out, Tally { secrets: 0, harmless: 2 });
}

#[test]
fn a_repository_has_no_say_in_the_threshold_that_it_is_judged_by() {
    let lines = [("a", false, 0.5), ("a", true, 0.25), ("b", true, 0.75), ("b", false, 1.0)];
    let lines = lines.map(|(name, is_secret, score)| Scored { repository: name.into(), is_secret, score });
    let found = calibrate(lines.into(), Aim::Clearing).unwrap();
    assert_eq!((found.threshold, found.held_out), (Some(0.875), Tally { secrets: 1, harmless: 1 }));
}
