//! Draws what the tools showed as SVG, which a page shows and plays with no other program.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_tools::Frame;

/// The browser's window. A terminal's screen fits in it.
const SIZE: [usize; 2] = [1280, 800];
const ROW: usize = 25;
const MARGIN: usize = 24;
const CAPTION: usize = 56;
const SECONDS_EACH: usize = 3;

/// A terminal's screen, less its empty rows at the end.
pub(crate) fn still(screen: &str) -> String {
    picture(screen.trim_end().lines().count() * ROW + 2 * MARGIN, &rows(screen))
}

/// Each frame in turn with its caption, for ever. What does not animate shows the first.
pub(crate) fn show<'a>(frames: &[Frame], captions: impl Iterator<Item = &'a str>) -> String {
    let ([width, height], count) = (SIZE, frames.len());
    let slide = |(at, (frame, caption)): (usize, (&Frame, &str))| {
        let seen = match frame {
            Frame::Screen(screen) => rows(screen),
            Frame::Png(bytes) => format!(
                r#"<image width="{width}" height="{height}" href="data:image/png;base64,{}"/>"#,
                STANDARD.encode(bytes)
            ),
        };
        let turns = Vec::from_iter((0..count).map(|turn| if turn == at { "visible" } else { "hidden" }));
        format!(
            r#"<g visibility="{}"><animate attributeName="visibility" values="{}" dur="{}s" repeatCount="indefinite"/>{seen}{}</g>"#,
            turns[0],
            turns.join(";"),
            count * SECONDS_EACH,
            text(height + CAPTION - MARGIN + 4, &format!("{}/{count}  {caption}", at + 1))
        )
    };
    let bar = format!(r##"<rect y="{height}" width="100%" height="{CAPTION}" fill="#30363d"/>"##);
    picture(
        height + CAPTION,
        &(bar + &frames.iter().zip(captions).enumerate().map(slide).collect::<String>()),
    )
}

fn picture(height: usize, body: &str) -> String {
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{height}" viewBox="0 0 {0} {height}" font-family="monospace" font-size="20" fill="#e6edf3"><rect width="100%" height="100%" fill="#0d1117"/>{body}</svg>{1}"##,
        SIZE[0], '\n'
    )
}

fn rows(screen: &str) -> String {
    let filled = screen.lines().zip(1..).filter(|(row, _)| !row.trim().is_empty());
    filled.map(|(row, number)| text(MARGIN + number * ROW - 6, row.trim_end())).collect()
}

fn text(y: usize, words: &str) -> String {
    let is_no_xml = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let words = words.replace(is_no_xml, " ").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("\n<text x=\"{MARGIN}\" y=\"{y}\" xml:space=\"preserve\">{words}</text>")
}
