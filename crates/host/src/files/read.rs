//! Reads a file: as a bounded page for the model, or exactly as it is for a script.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use drover_protocol::Fact;
use tokio_util::sync::CancellationToken;

use super::change::count;
use super::{FileError, Problem, disk};
use crate::edit::split_bom;
use crate::excerpt::clip;
use crate::image::{self, ImageError, Picture};
use crate::interruptible::Interruptible;
use crate::{WHOLE_LIMIT, Workspace};

const LINE_WIDTH: usize = 4000;
/// What is kept free on a page for the note that ends it.
const NOTE_ROOM: usize = 120;
const BUFFER: usize = 64 << 10;
/// As in git, a NUL this near the start marks a file as binary.
const SNIFFED: usize = 8000;
/// UTF-16 has no NUL until its first ASCII character.
const UTF16_BOMS: [&[u8]; 2] = [b"\xFF\xFE", b"\xFE\xFF"];
const IMAGE_LIMIT: usize = 64 << 20;

/// Which lines to read, and in what form.
#[derive(Debug, Clone, Copy, Default)]
pub struct Lines {
    pub skip: usize,
    pub take: Option<usize>,
    /// Each line starts with its number and a tab.
    pub numbered: bool,
}

/// How much text may come back.
#[derive(Debug, Clone, Copy)]
pub enum Page {
    /// At most this many bytes, with long lines cut, LF endings, and a note on how to go on.
    Bounded(usize),
    /// The lines exactly as they are, or an error when they come to more than [`WHOLE_LIMIT`].
    Exact,
}

#[derive(Debug)]
pub enum Contents {
    Text {
        text: String,
        /// Absent for a file that is too large to take whole, or that stays stale.
        seen: Option<Fact>,
        /// An exact page has U+FFFD in place of bytes that are not UTF-8.
        lossy: bool,
    },
    Picture(Picture),
}

struct Rendered {
    text: String,
    /// The lines that it holds, counting from 0, up to the first that was cut.
    shown: Range<usize>,
    lossy: bool,
}

/// Judges a file by its first bytes.
pub(super) fn is_text(start: &[u8]) -> bool {
    !image::is_image(start)
        && !start[..start.len().min(SNIFFED)].contains(&0)
        && !UTF16_BOMS.iter().any(|bom| start.starts_with(bom))
}

impl Workspace {
    pub fn read(
        &self,
        path: &Path,
        lines: Lines,
        page: Page,
        cancel: &CancellationToken,
    ) -> Result<Contents, FileError> {
        self.read_contents(path, lines, page, cancel).map_err(|problem| {
            self.blame(path, if cancel.is_cancelled() { Problem::Interrupted } else { problem })
        })
    }

    fn read_contents(
        &self,
        path: &Path,
        lines: Lines,
        page: Page,
        cancel: &CancellationToken,
    ) -> Result<Contents, Problem> {
        let (file, metadata) = disk::open(path, File::options().read(true))?;
        let mut reader = BufReader::with_capacity(BUFFER, Interruptible(file, cancel));
        let start = reader.fill_buf()?;
        if image::is_image(start) {
            return match disk::read_up_to(reader, metadata.len(), IMAGE_LIMIT) {
                Err(Problem::TooLarge) => Err(ImageError::TooLarge.into()),
                bytes => Ok(Contents::Picture(image::prepare(bytes?)?)),
            };
        }
        // A command's output may hold NULs, and the model was told that it can read the spill file.
        if !is_text(start) && !path.starts_with(self.resolve(self.spill().folder())) {
            return Err(Problem::Binary);
        }

        let render = |reader: &mut dyn BufRead, total| match page {
            Page::Bounded(limit) => Ok(bounded(reader, lines, limit, total)?),
            Page::Exact => exact(reader, lines),
        };
        let (Rendered { text, lossy, .. }, seen) = if metadata.len() > WHOLE_LIMIT as u64 {
            (render(&mut reader, None)?, None)
        } else {
            let content = match self.overlaid(path) {
                Some(text) => text.into_bytes(),
                None => disk::read_up_to(reader, metadata.len(), WHOLE_LIMIT)?,
            };
            let total = content.lines_with_terminator().count();
            let rendered = render(&mut content.as_slice(), Some(total))?;
            let seen = self.ledger().read(self.script(), path, &content, rendered.shown.clone(), total);
            (rendered, seen)
        };
        if let Some(script) = self.script().filter(|_| lossy) {
            self.ledger().note_lossy(script, path);
        }
        Ok(Contents::Text { text, seen, lossy })
    }
}

/// Returns how many lines there were to skip.
fn skip(reader: &mut dyn BufRead, lines: usize) -> io::Result<usize> {
    let mut skipped = 0;
    while skipped < lines && reader.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

fn exact(reader: &mut dyn BufRead, lines: Lines) -> Result<Rendered, Problem> {
    let skipped = skip(reader, lines.skip)?;
    let mut reader = reader.take(WHOLE_LIMIT as u64 + 1);
    let mut content = Vec::new();
    let mut shown = skipped..skipped;
    for index in 0..lines.take.unwrap_or(usize::MAX) {
        if reader.fill_buf()?.is_empty() {
            break;
        }
        if lines.numbered {
            content.extend_from_slice(format!("{}\t", skipped + index + 1).as_bytes());
        }
        reader.read_until(b'\n', &mut content)?;
        shown.end += 1;
    }
    if reader.limit() == 0 {
        Err(Problem::TooLarge)
    } else {
        Ok(Rendered {
            text: String::from_utf8_lossy(&content).into_owned(),
            shown,
            lossy: !content.is_utf8(),
        })
    }
}

fn bounded(
    reader: &mut dyn BufRead,
    lines: Lines,
    limit: usize,
    total: Option<usize>,
) -> io::Result<Rendered> {
    let skipped = skip(reader, lines.skip)?;
    let mut shown = skipped..skipped;
    if reader.fill_buf()?.is_empty() {
        let text = match skipped {
            0 => "[The file is empty.]".to_owned(),
            _ => format!("[The offset is past the end: the file has {}.]", count(skipped, "line")),
        };
        return Ok(Rendered { text, shown, lossy: false });
    }
    let room = limit.saturating_sub(NOTE_ROOM);
    // A quarter, since an invalid byte takes three as text, and the first line has to fit.
    let width = LINE_WIDTH.min(room / 4);
    let (mut text, mut line, mut last) = (String::new(), Vec::new(), skipped);
    loop {
        if reader.fill_buf()?.is_empty() {
            text.pop();
            return Ok(Rendered { text, shown, lossy: false });
        }
        if lines.take.is_some_and(|take| last - skipped >= take) {
            break;
        }
        line.clear();
        // A little more than is shown, to see a BOM, the ending, or that the line goes on.
        reader.take(width as u64 + 8).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        let body = ByteSlice::lines(line.as_slice()).next().unwrap_or_default();
        let body = if last == 0 { split_bom(body).1 } else { body };
        let uncut = body.len() <= width;
        let body = clip(body, 0, width);
        let number = if lines.numbered { format!("{}\t", last + 1) } else { String::new() };
        if last > skipped && text.len() + number.len() + body.len() >= room {
            break;
        }
        text.extend([&number, &body, "\n"]);
        if uncut && shown.end == last {
            shown.end += 1;
        }
        last += 1;
    }
    let of_total = total.map(|total| format!(" of {total}")).unwrap_or_default();
    let _ = write!(text, "[Lines {}-{last}{of_total}. Use offset {last} to go on.]", skipped + 1);
    Ok(Rendered { text, shown, lossy: false })
}
