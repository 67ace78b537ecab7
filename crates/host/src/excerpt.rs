//! Shortens one line for display, and marks the cut.

/// Stands where part of a line was left out.
pub const LINE_CUT: &str = "[… line cut]";

/// About `width` bytes of `line` as text, placed so that the byte at `focus` is among them.
pub fn clip(line: &[u8], focus: usize, width: usize) -> String {
    if line.len() <= width {
        return String::from_utf8_lossy(line).into_owned();
    }
    let boundary = |at: usize| {
        let starts_character = |at: &usize| line.get(*at).is_none_or(|byte| byte & 0xC0 != 0x80);
        (at.saturating_sub(3)..=at).rev().find(starts_character).unwrap_or(at)
    };
    let start = if focus < width / 2 { 0 } else { boundary((focus - width / 4).min(line.len() - width)) };
    let end = boundary(start + width);
    let mark = |cut: bool| if cut { LINE_CUT } else { "" };
    format!("{}{}{}", mark(start > 0), String::from_utf8_lossy(&line[start..end]), mark(end < line.len()))
}
