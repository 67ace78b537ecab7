//! Turns styles into escape sequences that suit the terminal's background.

use std::fmt::Write;

use crate::text::{Ink, Line, Style, Tint};

pub(crate) type Rgb = [u8; 3];

pub(crate) const DARK: Rgb = [24, 24, 27];
pub(crate) const LIGHT: Rgb = [255, 255, 255];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Depth {
    None,
    Indexed,
    True,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Theme {
    depth: Depth,
    /// While this is unknown nothing is tinted, since a tint might hide the text on it.
    pub(crate) background: Option<Rgb>,
}

impl Theme {
    pub(crate) fn from_environment() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let depth = match variable("COLORTERM").as_str() {
            _ if !variable("NO_COLOR").is_empty() => Depth::None,
            "truecolor" | "24bit" => Depth::True,
            _ => Depth::Indexed,
        };
        let index = variable("COLORFGBG").rsplit(';').next().and_then(|index| index.parse::<u8>().ok());
        Self { depth, background: index.map(|index| if matches!(index, 7 | 15) { LIGHT } else { DARK }) }
    }

    /// Writes `line` on a screen of this many columns, and leaves no style in force.
    pub(crate) fn paint(self, line: &Line, columns: usize, out: &mut String) {
        for (text, style) in line.spans() {
            let tint = if style.tint == Tint::None { line.fill } else { style.tint };
            match self.codes(Style { tint, ..style }).as_str() {
                "" => out.push_str(text),
                codes => drop(write!(out, "\x1b[0{codes}m{text}\x1b[m")),
            }
        }
        // Erasing adds no spaces to a copy. At the very edge it would take the last character with it.
        if let Some(colour) = self.tint(line.fill)
            && (line.width() == 0 || !line.width().is_multiple_of(columns))
        {
            let _ = write!(out, "\x1b[0{colour}m\x1b[K\x1b[m");
        }
    }

    fn codes(self, mut style: Style) -> String {
        let tint = self.tint(style.tint);
        if tint.is_none() {
            style.underline |= matches!(style.tint, Tint::AddedWord | Tint::RemovedWord);
            style.ink = match style.tint {
                Tint::Added | Tint::AddedWord => Ink::Good,
                Tint::Removed | Tint::RemovedWord => Ink::Bad,
                _ => style.ink,
            };
        }
        let attributes = [
            (style.bold || (style.ink == Ink::Code && self.depth == Depth::None), ";1"),
            (style.ink == Ink::Muted, ";2"),
            (style.italic, ";3"),
            (style.underline, ";4"),
            (style.tint == Tint::Match, ";7"),
            (style.strike, ";9"),
        ];
        let codes: String = attributes.iter().filter(|(on, _)| *on).map(|(_, code)| *code).collect();
        codes + self.ink(style.ink) + &tint.unwrap_or_default()
    }

    /// The user's own palette on dark. On light, many palettes' yellow and cyan cannot be read.
    fn ink(self, ink: Ink) -> &'static str {
        let (dark, light) = match ink {
            _ if self.depth == Depth::None => return "",
            Ink::Plain | Ink::Muted => return "",
            Ink::Accent | Ink::Code => (";36", ";38;5;30"),
            Ink::Good => (";32", ";38;5;28"),
            Ink::Bad => (";31", ";38;5;160"),
            Ink::Warn => (";33", ";38;5;130"),
            Ink::Keyword => (";35", ";38;5;91"),
            Ink::Name => (";94", ";38;5;26"),
        };
        if self.is_light() { light } else { dark }
    }

    fn tint(self, tint: Tint) -> Option<String> {
        let background = self.background.filter(|_| self.depth != Depth::None)?;
        let (hue, percent, dark, light): (Rgb, u32, u8, u8) = match tint {
            Tint::None | Tint::Match => return None,
            Tint::Prompt => ([128, 134, 150], 18, 236, 254),
            Tint::Code => ([128, 134, 150], 9, 234, 255),
            Tint::Added => ([46, 170, 80], 16, 22, 194),
            Tint::AddedWord => ([46, 170, 80], 40, 28, 157),
            Tint::Removed => ([245, 80, 75], 15, 52, 224),
            Tint::RemovedWord => ([245, 80, 75], 38, 88, 217),
        };
        let mix = |i: usize| (u32::from(background[i]) * (100 - percent) + u32::from(hue[i]) * percent) / 100;
        Some(match self.depth {
            Depth::True => format!(";48;2;{};{};{}", mix(0), mix(1), mix(2)),
            _ => format!(";48;5;{}", if self.is_light() { light } else { dark }),
        })
    }

    fn is_light(self) -> bool {
        self.background.is_some_and(|[r, g, b]| 3 * u32::from(r) + 6 * u32::from(g) + u32::from(b) > 1_280)
    }
}
