//! The tour's page and its pictures. Another crate records them.

use std::fs;

use drover_flow::{Halt, Result};
use serde_json::Value;

use crate::meta::{Toured, Written};
use crate::writers::replace;
use crate::{TOUR, Writing, markdown};

const PICTURES: &str = "tour";

/// Each file is a name and its bytes.
pub struct Recorded {
    pub script: Value,
    pub captions: Vec<String>,
    pub stills: Vec<(String, Vec<u8>)>,
    /// The first is a moving picture.
    pub recordings: Vec<(String, Vec<u8>)>,
}

impl Writing {
    /// There is none yet, or the code has changed. Where nothing could be shown, only `replans` tries again.
    pub fn wants_tour(&self, replans: bool) -> bool {
        let is_due = |tour: &Toured| {
            tour.script.is_some() && (tour.code != self.code.digest(".") || self.text(TOUR).is_none())
        };
        // To take a step out is an edit too, and it must not come back.
        let count = self.meta.written.get(TOUR).map_or(0, |it| it.blocks.split_whitespace().count());
        let is_peoples = self
            .text(TOUR)
            .is_some_and(|text| !self.peoples(TOUR, text).is_empty() || markdown::blocks(text).len() < count);
        !is_peoples && (replans || self.meta.tour.as_ref().is_none_or(is_due))
    }

    pub fn tour_script(&self) -> Option<&Value> {
        self.meta.tour.as_ref()?.script.as_ref()
    }

    /// What the caption names that does not exist.
    pub fn audit_caption(&self, caption: &str) -> Vec<String> {
        self.faults(TOUR, &heading(caption), &self.anchors(), |_| true)
    }

    /// The name of a screen or an asciicast that shows a secret.
    pub fn leak_in<'a>(&self, recorded: &'a Recorded) -> Option<&'a str> {
        let leaks = |(name, bytes): &&(String, Vec<u8>)| {
            str::from_utf8(bytes)
                .is_ok_and(|text| !self.sentry.faults(&format!("{PICTURES}/{name}"), text).is_empty())
        };
        // The moving picture is made of the stills.
        recorded
            .stills
            .iter()
            .chain(recorded.recordings.iter().skip(1))
            .find(leaks)
            .map(|(name, _)| name.as_str())
    }

    /// Without a recording, the old one goes, since it shows what the program no longer does.
    ///
    /// # Errors
    /// The page was changed meanwhile, or a file cannot be written.
    pub fn set_tour(&self, recorded: Option<Recorded>) -> Result<()> {
        self.check_unchanged(TOUR)?;
        let (mut record, code) = (self.meta.clone(), self.code.digest("."));
        let file = |name: &str| self.place(&format!("{PICTURES}/{name}"));
        let old = self.text(TOUR).unwrap_or_default();
        for entry in fs::read_dir(self.place(PICTURES)?).into_iter().flatten().flatten() {
            if old.contains(&format!("]({PICTURES}/{})", entry.file_name().display())) {
                fs::remove_file(entry.path()).map_err(Halt::at(&entry.path()))?;
            }
        }
        let Some(Recorded { script, captions, stills, recordings }) = recorded else {
            let _ = (fs::remove_file(self.place(TOUR)?), fs::remove_dir(self.place(PICTURES)?));
            record.written.remove(TOUR);
            record.tour = Some(Toured { code, script: None });
            return self.save(&mut record);
        };
        stills.iter().chain(&recordings).try_for_each(|(name, bytes)| replace(&file(name)?, bytes))?;
        let mut page = "# A tour\n\ndrover ran the program, and recorded what it showed.\n".to_owned();
        for (at, (name, _)) in recordings.iter().enumerate() {
            let label = if at == 0 { "![The whole tour]" } else { "[The terminal, as an asciicast]" };
            page += &format!("\n{label}({PICTURES}/{name})\n");
        }
        for ((caption, (name, _)), number) in captions.iter().zip(&stills).zip(1..) {
            page += &format!("\n## {number}. {}\n\n![Step {number}]({PICTURES}/{name})\n", heading(caption));
        }
        self.put(&mut record, TOUR, &page, Written::default())?;
        record.tour = Some(Toured { code, script: Some(script) });
        self.save(&mut record)
    }
}

/// One line, with no link, picture or tag.
fn heading(caption: &str) -> String {
    let words = caption.split(|c: char| c.is_whitespace() || c.is_control() || "[]<>\\".contains(c));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}
