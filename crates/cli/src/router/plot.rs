//! Draws a sweep's pass rates against its costs per passed task, as text and as SVG.

use super::sweep::{Score, Sweep};

const COLUMNS: usize = 68;
const ROWS: usize = 18;
/// For each curve, its mark in text and its colour. The colours can be told apart by the colour-blind.
const INKS: [(char, &str); 5] =
    [('.', "#555555"), ('-', "#e69f00"), ('+', "#009e73"), ('x', "#0072b2"), ('*', "#cc79a7")];
/// The drawing's left, top, width and height.
const AREA: (f64, f64, f64, f64) = (70.0, 20.0, 520.0, 380.0);

/// The range of each axis.
struct Frame {
    cost: (f64, f64),
    pass: (f64, f64),
}

impl Frame {
    fn around(sweep: &Sweep) -> Self {
        let points = sweep.curves.iter().flat_map(|curve| &curve.points).map(|point| point.score);
        let scores: Vec<_> = points.chain([sweep.best_model.score]).collect();
        let costs = scores.iter().filter_map(|score| score.cost_per_pass);
        let passes = || scores.iter().map(|score| score.pass_rate);
        let (least, most) = (passes().fold(1.0, f64::min), passes().fold(0.0, f64::max));
        Self {
            cost: (0.0, costs.fold(0.001, f64::max) * 1.04),
            pass: ((least - 0.01).max(0.0), (most + 0.01).min(1.0)),
        }
    }

    /// From 0 to 1, rightwards and downwards. Absent when nothing passed.
    fn place(&self, score: &Score) -> Option<(f64, f64)> {
        let across = score.cost_per_pass? / self.cost.1;
        Some((across, (self.pass.1 - score.pass_rate) / (self.pass.1 - self.pass.0)))
    }

    fn pass_at(&self, down: f64) -> f64 {
        100.0 * (self.pass.1 - down * (self.pass.1 - self.pass.0))
    }
}

pub(super) fn text(sweep: &Sweep) -> Vec<String> {
    let (frame, mut grid) = (Frame::around(sweep), [[' '; COLUMNS]; ROWS]);
    let curves = || sweep.curves.iter().zip(INKS);
    let marks =
        curves().flat_map(|(curve, (mark, _))| curve.points.iter().map(move |point| (point.score, mark)));
    let knees = sweep.curves.iter().map(|curve| (curve.knee.score, 'K'));
    for (score, mark) in marks.chain(knees).chain([(sweep.best_model.score, 'B')]) {
        if let Some((across, down)) = frame.place(&score) {
            let cell =
                |share: f64, cells: usize| ((share * (cells - 1) as f64).round() as usize).min(cells - 1);
            grid[cell(down, ROWS)][cell(across, COLUMNS)] = mark;
        }
    }
    let row = |(number, cells): (usize, &[char; COLUMNS])| {
        let pass = frame.pass_at(number as f64 / (ROWS - 1) as f64);
        format!("{pass:>5.1}% |{}", String::from_iter(cells).trim_end())
    };
    let mut lines: Vec<_> = grid.iter().enumerate().map(row).collect();
    let legend: Vec<_> = curves().map(|(curve, (mark, _))| format!("{mark} {}", curve.label())).collect();
    lines.extend([
        format!("       +{}", "-".repeat(COLUMNS)),
        format!("        ${}{:^58}${:.2}", frame.cost.0, "cost per passed task", frame.cost.1),
        format!("Verifier: {}   K knee   B best fixed model", legend.join("   ")),
    ]);
    lines
}

pub(super) fn svg(sweep: &Sweep) -> String {
    let (frame, (left, top, width, height)) = (Frame::around(sweep), AREA);
    let (right, bottom) = (left + width, top + height);
    let at =
        |score: &Score| frame.place(score).map(|(across, down)| (left + across * width, top + down * height));
    let label = |x: f64, y: f64, anchor: &str, colour: &str, text: &str| {
        let text: String = text.chars().filter(|c| !c.is_control()).collect();
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" fill="{colour}">{text}</text>"#)
    };
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 460" font-family="sans-serif" font-size="13">"#.into(),
        r#"<rect width="800" height="460" fill="white"/>"#.into(),
        label(left + width / 2.0, bottom + 45.0, "middle", "black", "Pass rate against cost per passed task"),
    ];
    for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
        let (x, y) = (left + share * width, top + share * height);
        parts.extend([
            format!(r#"<path d="M{x} {top}V{bottom}M{left} {y}H{right}" stroke="gainsboro"/>"#),
            label(x, bottom + 20.0, "middle", "black", &format!("${:.2}", share * frame.cost.1)),
            label(left - 8.0, y + 4.0, "end", "black", &format!("{:.1}%", frame.pass_at(share))),
        ]);
    }
    let mut legend = Vec::new();
    for (curve, (_, colour)) in sweep.curves.iter().zip(INKS) {
        let points = curve.points.iter().filter_map(|point| at(&point.score));
        let points: String = points.map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        parts
            .push(format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#));
        parts.extend(at(&curve.knee.score).map(|(x, y)| {
            format!(
                r#"<circle cx="{x:.1}" cy="{y:.1}" r="6" fill="white" stroke="{colour}" stroke-width="2"/>"#
            )
        }));
        let name = curve
            .verifier_recall
            .map_or("no verifier".into(), |_| format!("verifier notices {}", curve.label()));
        legend.push((colour, name));
    }
    for fixed in sweep.models.iter().filter(|fixed| fixed.score.pass_rate >= frame.pass.0) {
        let Some((x, y)) = at(&fixed.score).filter(|(x, _)| *x <= right) else { continue };
        parts.push(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3"/>"#));
        if fixed.model == sweep.best_model.model {
            parts.push(label(x + 6.0, y + 18.0, "start", "black", &fixed.model));
        }
    }
    legend.extend([("black", "○ knee".into()), ("black", "• a fixed model".into())]);
    for (line, (colour, name)) in (0..).zip(legend) {
        parts.push(label(right + 20.0, bottom - 125.0 + 20.0 * f64::from(line), "start", colour, &name));
    }
    parts.join("\n") + "\n</svg>\n"
}
