//! How sure a pass rate or a difference is. The task is the unit throughout, since repeats of one are not independent.

const Z_95: f64 = 1.959_964;
const RESAMPLES: usize = 20_000;

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |sum, value| sum + value) / values.len().max(1) as f64
}

/// Wilson's 95% interval. With repeats, it is a little wider than it need be.
pub(crate) fn interval(rate: f64, tasks: usize) -> [f64; 2] {
    let (n, z2) = (tasks as f64, Z_95 * Z_95);
    let spread = Z_95 * (rate * (1.0 - rate) / n + z2 / (4.0 * n * n)).sqrt();
    [-spread, spread].map(|side| ((rate + z2 / (2.0 * n) + side) / (1.0 + z2 / n)).clamp(0.0, 1.0))
}

/// The 95% interval of the mean, from resampled tasks. The same differences always give the same one.
pub(crate) fn bootstrap(differences: &[f64]) -> [f64; 2] {
    let (mut random, n) = (fastrand::Rng::with_seed(1), differences.len());
    let mut resample = |_| (0..n).map(|_| differences[random.usize(..n)]).sum::<f64>() / n as f64;
    let mut means: Vec<_> = (0..RESAMPLES).map(&mut resample).collect();
    means.sort_by(f64::total_cmp);
    [means[RESAMPLES / 40], means[RESAMPLES - 1 - RESAMPLES / 40]]
}

/// How often a difference at least this large, either way, would come if the two variants were the same.
///
/// Then each task's difference would as likely have the other sign. Few are counted out, and many are sampled.
pub(crate) fn chance(differences: &[f64]) -> f64 {
    let telling: Vec<_> = differences.iter().copied().filter(|difference| *difference != 0.0).collect();
    let (seen, mut random) = (telling.iter().sum::<f64>().abs() - 1e-9, fastrand::Rng::with_seed(2));
    let exact = 1_usize.checked_shl(telling.len() as u32).filter(|ways| *ways <= RESAMPLES);
    let is_as_large = |way: &usize| {
        let mut is_flipped =
            |place: usize| if exact.is_some() { way >> place & 1 == 1 } else { random.bool() };
        let signed = telling.iter().enumerate().map(|(place, it)| if is_flipped(place) { -it } else { *it });
        signed.sum::<f64>().abs() >= seen
    };
    let count = (0..exact.unwrap_or(RESAMPLES)).filter(is_as_large).count() as f64;
    exact.map_or((count + 1.0) / (RESAMPLES as f64 + 1.0), |ways| count / ways as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tasks(wins: usize, losses: usize, ties: usize) -> Vec<f64> {
        [vec![1.0; wins], vec![-1.0; losses], vec![0.0; ties]].concat()
    }

    #[test]
    fn the_figures_are_those_of_the_textbook() {
        assert_eq!(interval(0.8, 10).map(|end| (end * 1e4).round()), [4902.0, 9433.0]);
        assert_eq!(interval(0.0, 20).map(|end| (end * 1e4).round()), [0.0, 1611.0]);
        // With one repeat, these are the sign test's.
        assert_eq!(
            [chance(&tasks(5, 0, 9)), chance(&tasks(9, 1, 0)), chance(&tasks(0, 0, 4))],
            [2.0 / 32.0, 22.0 / 1024.0, 1.0]
        );
        assert!((chance(&tasks(20, 10, 5)) - 0.0987).abs() < 0.006);
        let [low, high] = bootstrap(&tasks(30, 10, 60));
        assert!((low - 0.08).abs() < 0.015 && (high - 0.32).abs() < 0.015, "{low} {high}");
    }
}
