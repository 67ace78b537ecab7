//! The searches that tools and commands share: of a folder's code, and of its conversations.

mod code;
mod embedder;
mod endpoint;
mod history;
mod hub;
mod local;
mod transcript;

pub use code::{Code, Found, Passage};
pub use history::{Detail, History, Recollection};
pub use hub::{fetch_model, model_folder};

use drover_engine::Grant;
use drover_index::Observer;

/// An update of fewer files is over before anyone could read of it.
pub const NOTICEABLE_FILES: usize = 200;

/// Shows a call's indexing to the user, and stops it on an interrupt.
pub(crate) struct Watch<'a>(pub(crate) &'a Grant);

impl Observer for Watch<'_> {
    fn progress(&self, done: usize, total: usize) {
        if total >= NOTICEABLE_FILES && done % (total / 10) == 1 {
            self.0.printed().push(format!("Indexing: {done} of {total}\n"));
        }
    }

    fn waiting(&self) {
        self.0.printed().push("Waiting for the index to be built\n");
    }

    fn is_cancelled(&self) -> bool {
        self.0.cancel().is_cancelled()
    }
}

/// Fits `(heading, body)` pairs, best first, into `budget` bytes. One that is too long keeps only its heading,
/// except the first, which is cut.
pub(crate) fn pack(parts: &[(String, String)], budget: usize) -> String {
    const CUT: &str = "\n[cut]";
    let (mut packed, mut reserved) = (Vec::new(), 0);
    let fits = |(heading, _): &&(String, String)| {
        reserved += heading.len() + 2;
        reserved <= budget / 2
    };
    let parts: Vec<_> = parts.iter().take_while(fits).collect();
    let mut room = budget - parts.iter().map(|(heading, _)| heading.len() + 2).sum::<usize>();
    for (heading, body) in parts {
        let shown = match body.len() {
            0 => String::new(),
            size if size < room => format!("\n{body}"),
            _ if packed.is_empty() => {
                format!("\n{}{CUT}", &body[..body.floor_char_boundary(room.saturating_sub(CUT.len() + 1))])
            }
            _ => String::new(),
        };
        room = room.saturating_sub(shown.len());
        packed.push(format!("{heading}{shown}"));
    }
    packed.join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::pack;

    #[test]
    fn what_does_not_fit_keeps_its_heading() {
        let parts = |sizes: [usize; 3]| sizes.map(|size| ("h".to_owned(), "é".repeat(size)));
        assert_eq!(pack(&parts([2, 50, 1]), 30), "h\néé\n\nh\n\nh\né");
        let cut = pack(&parts([50, 1, 1]), 30);
        assert!(cut.len() <= 30 && cut.ends_with("é\n[cut]\n\nh\n\nh"), "{cut}");
    }
}
