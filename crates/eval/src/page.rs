//! A report as one HTML page with charts, which loads and runs nothing.

use crate::report::{Row, share};
use crate::{Report, head};

const START: &str = include_str!("page.html");

impl Report {
    pub fn page(&self) -> String {
        let line = |cells: &[String], tag: &str| {
            format!(
                "<tr>{}</tr>",
                cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", text(cell))).collect::<String>()
            )
        };
        let cells = self.cells();
        let table: String =
            cells.iter().zip(0..).map(|(cells, at)| line(cells, if at == 0 { "th" } else { "td" })).collect();
        let verdicts: String = self.verdicts().map(|verdict| format!("<p>{}</p>", text(&verdict))).collect();
        let rates =
            self.chart(|row| (row.pass_rate, format!("{:.0}%", row.pass_rate * 100.0), Some(row.interval)));
        let dearest =
            self.rows.iter().filter_map(|row| row.cost_usd_per_pass).fold(f64::MIN_POSITIVE, f64::max);
        let costs = self.chart(|row| match row.cost_usd_per_pass {
            Some(0.0) => (0.0, "no price".into(), None),
            Some(usd) => (usd / dearest, format!("${usd:.3}"), None),
            None => (0.0, "no pass".into(), None),
        });
        format!(
            "{START}<table>{table}</table>{verdicts}<h2>Tasks passed, with the 95% interval</h2>{rates}\
            <h2>Cost of a passed task</h2>{costs}<h2>Each task</h2><table>{}</table></main>\n",
            self.grid()
        )
    }

    /// A bar for each variant. `bar` gives its length from 0 to 1, its label, and any interval.
    fn chart(&self, bar: impl Fn(&Row) -> (f64, String, Option<[f64; 2]>)) -> String {
        let draw = |row: &Row| {
            let (length, label, interval) = bar(row);
            let whisker = interval.map(|[low, high]| {
                format!(r#"<path d="M{0} 3v4M{0} 5H{1}M{1} 3v4"/>"#, low * 100.0, high * 100.0)
            });
            format!(
                r#"<span>{}</span><svg viewBox="0 0 100 10" preserveAspectRatio="none"><rect width="{}" height="10"/>{}</svg><b>{label}</b>"#,
                text(&row.variant),
                length * 100.0,
                whisker.unwrap_or_default()
            )
        };
        format!(r#"<div class="chart">{}</div>"#, self.rows.iter().map(draw).collect::<String>())
    }

    fn grid(&self) -> String {
        let names: String = self.rows.iter().map(|row| format!("<th>{}</th>", text(&row.variant))).collect();
        let line = |task: &crate::Task| {
            let cell = |row: &Row| match row.by_task.get(&task.id) {
                Some(trials) => {
                    let class =
                        [(0.0, "failed"), (1.0, "passed")].into_iter().find(|(end, _)| *end == share(trials));
                    let passes = trials.iter().filter(|trial| trial.passed).count();
                    format!(
                        r#"<td class="{}">{passes} of {}</td>"#,
                        class.map_or("mixed", |it| it.1),
                        trials.len()
                    )
                }
                None => "<td>-</td>".into(),
            };
            let title = head(task.request.lines().next().unwrap_or_default(), 80);
            format!(
                "<tr><td><code>{}</code> {}</td>{}</tr>",
                text(&task.id),
                text(&title),
                self.rows.iter().map(cell).collect::<String>()
            )
        };
        format!("<tr><th>Task</th>{names}</tr>{}", self.tasks.iter().map(line).collect::<String>())
    }
}

fn text(raw: &str) -> String {
    let mut escaped = String::new();
    let _ = pulldown_cmark_escape::escape_html(&mut escaped, raw);
    escaped
}
