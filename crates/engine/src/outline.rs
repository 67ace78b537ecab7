//! Skims a saved session for what the user said, without parsing the bulk of its log.

use std::fs::File;
use std::io::{BufRead, BufReader};

use drover_kernel::Ancestry;
use drover_protocol::{Entry, Event, SessionOutline};

use crate::Stored;

/// An entry's type follows two numbers, at the start of its line.
const HEAD_BYTES: usize = 96;
/// How much of a prompt or an answer an outline keeps.
const EXCERPT_BYTES: usize = 600;

impl Stored {
    /// An unreadable log gives an outline with no turns.
    pub fn outline(&self) -> SessionOutline {
        let excerpt = |text: &str| text[..text.floor_char_boundary(EXCERPT_BYTES)].to_owned();
        let updated_at = jiff::Timestamp::try_from(self.updated).unwrap_or_default().as_millisecond();
        let mut outline = SessionOutline { id: self.id.clone(), updated_at, ..SessionOutline::default() };
        for event in self.skim(&["prompted", "renamed", "stopped"]) {
            match event {
                Event::Prompted(prompt) => {
                    outline.turns += 1;
                    outline.last_prompt = excerpt(&prompt.text);
                    if outline.title.is_empty() {
                        outline.title.clone_from(&outline.last_prompt);
                    }
                }
                Event::Renamed { title } => outline.title = title,
                Event::Stopped { summary, .. } => outline.last_answer = excerpt(&summary.answer),
                _ => {}
            }
        }
        outline
    }

    /// The user's prompts, oldest first.
    pub fn prompts(&self) -> Vec<String> {
        let text = |event| if let Event::Prompted(prompt) = event { Some(prompt.text) } else { None };
        self.skim(&["prompted"]).into_iter().filter_map(text).collect()
    }

    /// The conversation's events of these types. A name outlives a rewind.
    fn skim(&self, types: &[&str]) -> Vec<Event> {
        let Ok(file) = File::open(self.log_path()) else { return Vec::new() };
        let (mut log, mut line, mut entries) = (BufReader::new(file), Vec::new(), Vec::new());
        while log.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            let head = String::from_utf8_lossy(&line[..line.len().min(HEAD_BYTES)]);
            let kind = head.split_once(r#""type":""#).and_then(|(_, rest)| rest.split('"').next());
            if kind.is_some_and(|kind| kind == "rewound" || types.contains(&kind)) {
                entries.extend(serde_json::from_slice::<Entry>(&line));
            }
            line.clear();
        }
        let ancestry = Ancestry::of(&entries);
        let stands =
            |entry: &Entry| ancestry.holds(entry.seq) || matches!(entry.event, Event::Renamed { .. });
        entries.into_iter().filter(stands).map(|entry| entry.event).collect()
    }
}
