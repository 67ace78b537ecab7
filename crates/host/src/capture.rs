//! Collects a stream of any length in bounded memory and disk, and ends with text of bounded length.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;

use crate::Spill;
use crate::spill::Draft;

/// The spill file holds this much of a stream's start, which goes to disk as it arrives,
const FILE_HEAD: u64 = 6 << 20;
/// and this much of its end, which waits in memory.
const FILE_TAIL: usize = 2 << 20;
const STEP: usize = 64 << 10;
/// How much text a cut gives up to fall between lines.
const LINE_SLACK: usize = 200;
const MAX_CONTINUATION: usize = 3;

/// The streaming form of [`Spill::fit`]. The result does not depend on how the stream was divided.
#[derive(Debug)]
pub struct Capture {
    spill: Spill,
    limit: usize,
    /// The stream's end, while it may be the start of a stored secret.
    held: Vec<u8>,
    total: u64,
    start: Vec<u8>,
    recent: VecDeque<u8>,
    draft: Option<io::Result<Draft>>,
    /// Of the bytes that have left `recent`, those that went to the draft and those that are lost.
    written: u64,
    dropped: u64,
}

impl Capture {
    /// `limit` is the most bytes that [`finish`](Self::finish) returns. More than 2 MiB counts as 2 MiB.
    pub fn new(spill: Spill, limit: usize) -> Self {
        let (limit, start, recent) = (limit.min(FILE_TAIL), Vec::new(), VecDeque::new());
        Self { spill, limit, held: Vec::new(), total: 0, start, recent, draft: None, written: 0, dropped: 0 }
    }

    /// Appends text or raw bytes. A character may be split between two calls.
    pub fn push(&mut self, bytes: impl AsRef<[u8]>) {
        let known = self.spill.secrets.now();
        if known.mask.is_empty() && self.held.is_empty() {
            return self.append(bytes.as_ref());
        }
        let masked = known.mask.chunk(&mut self.held, bytes.as_ref());
        self.append(&masked);
    }

    fn append(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(STEP) {
            self.total += piece.len() as u64;
            self.start.extend_from_slice(&piece[..piece.len().min(self.limit - self.start.len())]);
            self.retire((self.recent.len() + piece.len()).saturating_sub(FILE_TAIL));
            if self.recent.len() + piece.len() > STEP {
                // Growth by doubling could overshoot, and a ring touches all the memory that it has.
                self.recent.reserve_exact(FILE_TAIL - self.recent.len());
            }
            self.recent.extend(piece);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.total == 0
    }

    /// As [`finish`](Self::finish), for a stream that goes on. It starts again from here.
    pub fn take_so_far(&mut self) -> String {
        let next = Self { held: std::mem::take(&mut self.held), ..Self::new(self.spill.clone(), self.limit) };
        std::mem::replace(self, next).finish()
    }

    /// All of the text if it fits, or else its head and tail around a marker that names the spill file.
    pub fn finish(mut self) -> String {
        let held = std::mem::take(&mut self.held);
        self.append(&self.spill.secrets.now().mask.bytes(&held));
        let start = String::from_utf8_lossy(&self.start).into_owned();
        if self.total <= self.limit as u64 && start.len() <= self.limit {
            return start;
        }
        let marker = match self.save() {
            Ok(path) => {
                let part =
                    if self.dropped == 0 { "All of it is" } else { "The first 6 MB and last 2 MB are" };
                format!(
                    "[Cut here: {} bytes in all. {part} in {} to read or grep]",
                    self.total,
                    path.display()
                )
            }
            Err(error) => format!("[Cut here: {} bytes in all. Saving the rest failed: {error}]", self.total),
        };
        let Some(room) = self.limit.checked_sub(marker.len() + 2) else {
            return marker[..marker.floor_char_boundary(self.limit)].to_owned();
        };
        let recent = self.recent.make_contiguous();
        let end = String::from_utf8_lossy(&recent[recent.len().saturating_sub(self.limit)..]);
        let head = head(&start, room / 2);
        format!("{head}\n{marker}\n{}", tail(&end, room - head.len()))
    }

    /// Moves the oldest `count` bytes out of memory: to the draft while it has room, and then nowhere.
    fn retire(&mut self, count: usize) {
        if count == 0 {
            return;
        }
        let mut keep = count.min(FILE_HEAD.saturating_sub(self.written) as usize);
        while self.dropped == 0
            && keep < count
            && self.written + (keep as u64) < FILE_HEAD + MAX_CONTINUATION as u64
            && continues_character(self.recent[keep])
        {
            keep += 1;
        }
        if keep > 0 {
            let (first, second) = self.recent.as_slices();
            let from_first = keep.min(first.len());
            let draft = self.draft.get_or_insert_with(|| self.spill.draft());
            if let Ok(file) = draft
                && let Err(error) =
                    file.write(&first[..from_first]).and_then(|()| file.write(&second[..keep - from_first]))
            {
                *draft = Err(error);
            }
        }
        self.written += keep as u64;
        self.dropped += (count - keep) as u64;
        self.recent.drain(..count);
    }

    fn save(&mut self) -> io::Result<PathBuf> {
        let mut draft = self.draft.take().unwrap_or_else(|| self.spill.draft())?;
        let mut rest = &*self.recent.make_contiguous();
        if self.dropped > 0 {
            let split =
                rest.iter().take(MAX_CONTINUATION).take_while(|byte| continues_character(**byte)).count();
            rest = &rest[split..];
            draft.write(format!("\n[{} bytes were not kept]\n", self.dropped + split as u64).as_bytes())?;
        }
        draft.write(rest)?;
        self.spill.keep(draft)
    }
}

fn continues_character(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

fn head(text: &str, room: usize) -> &str {
    let head = &text[..text.floor_char_boundary(room)];
    head.rfind('\n')
        .filter(|end| head.len() - end <= LINE_SLACK.min(room / 4))
        .map_or(head, |end| &head[..end])
}

fn tail(text: &str, room: usize) -> &str {
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(room))..];
    tail.find('\n').filter(|end| *end < LINE_SLACK.min(room / 4)).map_or(tail, |end| &tail[end + 1..])
}
