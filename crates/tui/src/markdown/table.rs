//! Lays a Markdown table out within the screen's width.

use super::inline;
use crate::text::{Ink, Line, Style};

const GUTTER: usize = 2;
const NARROWEST: usize = 4;

/// Absent when the rows are no table.
pub(super) fn render(source: &[String], width: usize) -> Option<Vec<Line>> {
    let [head, rule, body @ ..] = source else { return None };
    let rule = cells(rule);
    if !rule.iter().all(|cell| cell.contains('-') && cell.chars().all(|c| matches!(c, '-' | ':'))) {
        return None;
    }
    let parse =
        |row: &str, style: Style| cells(row).iter().map(|cell| inline(cell, style)).collect::<Vec<_>>();
    let mut rows = vec![parse(head, Ink::Plain.bold())];
    rows.extend(body.iter().map(|row| parse(row, Style::default())));

    let widest =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(Line::width).fold(1, usize::max);
    let mut widths: Vec<_> = (0..rows.iter().map(Vec::len).max()?).map(widest).collect();
    for _ in width..widths.iter().map(|width| width + GUTTER).sum::<usize>().saturating_sub(GUTTER) {
        match widths.iter_mut().max() {
            Some(widest) if *widest > NARROWEST => *widest -= 1,
            _ => break,
        }
    }
    rows.insert(1, widths.iter().map(|width| Line::of("─".repeat(*width), Ink::Muted)).collect());
    Some(rows.iter().flat_map(|row| lay_out(row, &widths, &rule)).collect())
}

fn lay_out(row: &[Line], widths: &[usize], rule: &[String]) -> Vec<Line> {
    let none = Line::default();
    let wrap = |(cell, width): (&Line, &usize)| -> Vec<Line> {
        cell.wrap(*width, &none, &none).into_iter().flat_map(|line| line.rows(*width)).collect()
    };
    let columns: Vec<_> = row.iter().zip(widths).map(wrap).collect();
    let line = |number: usize| {
        let (mut line, mut left) = (Line::default(), 0);
        for (column, (cell, width)) in columns.iter().zip(widths).enumerate() {
            if let Some(text) = cell.get(number) {
                let spare = width.saturating_sub(text.width());
                let shift = match rule.get(column).map(|rule| (rule.starts_with(':'), rule.ends_with(':'))) {
                    Some((true, true)) => spare / 2,
                    Some((false, true)) => spare,
                    _ => 0,
                };
                let padding = " ".repeat((left + shift).saturating_sub(line.width()));
                line = line.and(padding, Ink::Plain).then(text);
            }
            left += width + GUTTER;
        }
        line
    };
    (0..columns.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
}

fn cells(row: &str) -> Vec<String> {
    let row = row.replace("\\|", "\n");
    let inner = row.strip_prefix('|').unwrap_or(&row);
    inner.strip_suffix('|').unwrap_or(inner).split('|').map(|cell| cell.trim().replace('\n', "|")).collect()
}
