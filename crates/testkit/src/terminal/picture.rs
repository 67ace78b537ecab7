//! Draws a terminal's cells as SVG.

use std::fmt::Write;

use alacritty_terminal::grid::Dimensions;
use alacritty_terminal::index::Line;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::term::{Term, TermMode};
use alacritty_terminal::vte::ansi::{Color, NamedColor, Rgb};

/// A cell's width and height, and the margin, in pixels.
const CELL: (f64, f64) = (8.4, 19.0);
const MARGIN: f64 = 18.0;
const FONT: &str = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";

/// A terminal's colours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Palette {
    Dark,
    Light,
}

impl Palette {
    /// The colour with this index, where those past 255 are the emulator's named ones.
    pub(super) fn colour(self, index: usize) -> Rgb {
        let (background, foreground, basic) = match self {
            Self::Dark => {
                (0x16181d, 0xd8dce4, [0x30343c, 0xf0787e, 0x8fce82, 0xe6c06e, 0x72aef5, 0xcb94ea, 0x5ec8d4])
            }
            Self::Light => {
                (0xffffff, 0x24282e, [0x24282e, 0xcd3131, 0x00bc00, 0xb5ba00, 0x0451a5, 0xbc05bc, 0x0598bc])
            }
        };
        let step = |level: usize| if level == 0 { 0 } else { 55 + 40 * level };
        let hex = match index {
            ..16 => basic.get(index % 8).copied().unwrap_or(foreground),
            16..232 => {
                step((index - 16) / 36) << 16 | step((index - 16) / 6 % 6) << 8 | step((index - 16) % 6)
            }
            232..256 => (8 + 10 * (index - 232)) * 0x010101,
            _ if index == NamedColor::Background as usize => background,
            _ => foreground,
        };
        let [.., r, g, b] = hex.to_be_bytes();
        Rgb { r, g, b }
    }

    /// A cell's ink and paper.
    fn of(self, cell: &Cell) -> (Rgb, Rgb) {
        let [ink, paper] = [cell.fg, cell.bg].map(|colour| match colour {
            Color::Named(name) => self.colour(name as usize),
            Color::Indexed(index) => self.colour(index.into()),
            Color::Spec(rgb) => rgb,
        });
        if cell.flags.contains(Flags::INVERSE) { (paper, ink) } else { (ink, paper) }
    }
}

pub(super) fn draw<T>(term: &Term<T>, palette: Palette, whole: bool) -> String {
    let top = if whole { term.topmost_line().0 } else { 0 };
    let mut rows: Vec<&[Cell]> =
        (top..=term.bottommost_line().0).map(|row| &term.grid()[Line(row)][..]).collect();
    while rows.pop_if(|row| row.iter().all(|cell| cell.c == ' ')).is_some() {}
    let (x, y) = (|column: usize| MARGIN + column as f64 * CELL.0, |row: usize| MARGIN + row as f64 * CELL.1);
    let (width, height) = (x(term.columns()) + MARGIN, y(rows.len()) + MARGIN);
    let (ink, background) = palette.of(&Cell::default());
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" \
         viewBox=\"0 0 {width:.0} {height:.0}\" font-family=\"{FONT}\" font-size=\"14\">\n\
         <rect width=\"100%\" height=\"100%\" rx=\"10\" fill=\"{background}\"/>\n"
    );
    let patch = |svg: &mut String, (left, top): (f64, f64), (width, height): (f64, f64), paint: String| {
        let place = format!("x=\"{left:.1}\" y=\"{top}\" width=\"{width:.1}\" height=\"{height}\"");
        let _ = writeln!(svg, "<rect {place} {paint} shape-rendering=\"crispEdges\"/>");
    };
    for (row, cells) in rows.into_iter().enumerate() {
        for (column, run) in runs(cells, |a, b| palette.of(a).1 == palette.of(b).1) {
            if let paper = palette.of(&run[0]).1
                && paper != background
            {
                patch(
                    &mut svg,
                    (x(column), y(row)),
                    (run.len() as f64 * CELL.0, CELL.1),
                    format!("fill=\"{paper}\""),
                );
            }
        }
        // Each word is placed by itself, and so is each character that a font may draw at another width.
        let is_one = |a: &Cell, b: &Cell| {
            (a.fg, a.flags) == (b.fg, b.flags)
                && (a.c.is_ascii_graphic() && b.c.is_ascii_graphic() || a.c == b.c && a.c == '─')
        };
        for (column, run) in runs(cells, is_one).filter(|(_, run)| run[0].c != ' ') {
            let (paint, length) = (paint(&run[0], palette), run.len() as f64 * CELL.0);
            match run[0].c {
                '─' => patch(&mut svg, (x(column), y(row) + 9.0), (length, 1.0), paint),
                '│' => patch(&mut svg, (x(column) + 4.0, y(row)), (1.0, CELL.1), paint),
                _ => {
                    let text: String = run.iter().map(|cell| cell.c).collect();
                    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                    let fit =
                        if run.len() > 1 { format!(" textLength=\"{length:.1}\"") } else { String::new() };
                    let _ = writeln!(
                        svg,
                        "<text x=\"{:.1}\" y=\"{}\"{fit} {paint}>{text}</text>",
                        x(column),
                        y(row) + 14.0
                    );
                }
            }
        }
    }
    if term.mode().contains(TermMode::SHOW_CURSOR) {
        let at = term.grid().cursor.point;
        patch(
            &mut svg,
            (x(at.column.0), y((at.line.0 - top) as usize)),
            (2.0, CELL.1),
            format!("fill=\"{ink}\""),
        );
    }
    svg + "</svg>\n"
}

/// Neighbours that belong together, and the column at which they start.
fn runs(
    cells: &[Cell],
    together: impl FnMut(&Cell, &Cell) -> bool,
) -> impl Iterator<Item = (usize, &[Cell])> {
    cells
        .chunk_by(together)
        .scan(0, |column, run| Some((std::mem::replace(column, *column + run.len()), run)))
}

fn paint(cell: &Cell, palette: Palette) -> String {
    let attributes = [
        (Flags::DIM, " opacity=\".58\""),
        (Flags::BOLD, " font-weight=\"bold\""),
        (Flags::ITALIC, " font-style=\"italic\""),
        (Flags::UNDERLINE, " text-decoration=\"underline\""),
    ];
    let set = attributes.into_iter().filter(|(flag, _)| cell.flags.contains(*flag));
    set.fold(format!("fill=\"{}\"", palette.of(cell).0), |paint, (_, attribute)| paint + attribute)
}
