//! Turns a text into a vector with a BERT model, from a folder laid out as sentence-transformers saves one.

mod bert;
mod card;
mod wordpiece;

use std::fs::{self, File};
use std::path::Path;

use memmap2::Mmap;
use ndarray::Axis;

use self::bert::Bert;
pub use self::card::Card;
use self::wordpiece::WordPiece;

const VOCABULARY: &str = "vocab.txt";
pub const WEIGHTS: &str = "model.safetensors";
/// What a model needs beside the files of its [`Card`].
pub const DATA_FILES: [&str; 2] = [VOCABULARY, WEIGHTS];

/// Some models are trained to treat the two differently.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Query,
    Passage,
}

/// A model whose weights are mapped, so that only those in use take memory.
pub struct Model {
    card: Card,
    tokenizer: WordPiece,
    weights: Mmap,
}

impl Model {
    /// # Errors
    /// Which file is missing or damaged, or what kind of model it is instead.
    pub fn open(folder: &Path) -> Result<Self, String> {
        let card = Card::read(folder)?;
        let vocabulary = fs::read_to_string(folder.join(VOCABULARY)).map_err(unreadable(VOCABULARY))?;
        let tokenizer = WordPiece::new(&vocabulary, card.casing)?;
        let file = File::open(folder.join(WEIGHTS)).map_err(unreadable(WEIGHTS))?;
        // SAFETY: drover replaces a model by renaming and never writes into one, and any bytes are valid numbers.
        let weights = unsafe { Mmap::map(&file) }.map_err(unreadable(WEIGHTS))?;
        let model = Self { card, tokenizer, weights };
        model.encoder().map(drop)?;
        Ok(model)
    }

    /// A function from a text to its vector, which has length 1. Text past the model's limit is left out.
    ///
    /// # Errors
    /// The weights do not fit the model's configuration.
    pub fn encoder(&self) -> Result<impl Fn(&str, Side) -> Vec<f32> + Sync, String> {
        let bert = Bert::new(&self.weights, &self.card.shape, self.tokenizer.size())
            .map_err(|reason| format!("cannot use {WEIGHTS}: {reason}"))?;
        Ok(move |text: &str, side| {
            let text = [self.card.prefix(side), text].concat();
            let states = bert.run(&self.tokenizer.encode(&text, self.card.max_tokens));
            let pooled =
                if self.card.pools_first { states.row(0).to_owned() } else { states.sum_axis(Axis(0)) };
            let length = pooled.dot(&pooled).sqrt().max(f32::MIN_POSITIVE);
            pooled.iter().map(|value| value / length).collect()
        })
    }
}

fn unreadable<E: std::fmt::Display>(file: &str) -> impl Fn(E) -> String {
    move |error| format!("cannot read {file}: {error}")
}
