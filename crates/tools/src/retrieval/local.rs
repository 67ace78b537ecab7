//! Gets embeddings from a model on this machine.

use std::path::PathBuf;

use drover_embed::{Model, Side, WEIGHTS};
use drover_engine::Options;
use drover_index::Observer;
use rayon::prelude::*;

use super::hub;

pub(super) struct Local {
    model: Model,
    /// Changes with the weights, whose old vectors are then of no use.
    pub(super) version: String,
}

impl Local {
    /// `name` is a folder's path, or a model that was fetched. Nothing is fetched here.
    pub(super) fn open(name: &str, options: &Options) -> Result<Self, String> {
        let folder = match name.strip_prefix("~/").zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None if name.starts_with('/') => name.into(),
            None => fetched(name, options)?,
        };
        let model =
            Model::open(&folder).map_err(|reason| format!("the model in {}: {reason}", folder.display()))?;
        let written = folder.join(WEIGHTS).metadata().and_then(|weights| weights.modified()).ok();
        let written = written.and_then(|time| jiff::Timestamp::try_from(time).ok()).unwrap_or_default();
        Ok(Self { model, version: format!("{} {written}", folder.display()) })
    }

    pub(super) fn embed(
        &self,
        passages: &[String],
        query: Option<&str>,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<f32>>, String> {
        let encode = self.model.encoder()?;
        let passages = passages.iter().map(|passage| (passage.as_str(), Side::Passage));
        let texts: Vec<_> = passages.chain(query.map(|query| (query, Side::Query))).collect();
        let embed = |&(text, side): &(&str, Side)| (!observer.is_cancelled()).then(|| encode(text, side));
        let vectors: Option<_> = match observer.is_awaited() {
            true => texts.par_iter().map(embed).collect(),
            false => texts.iter().map(embed).collect(),
        };
        vectors.ok_or_else(|| "it was interrupted".into())
    }
}

fn fetched(name: &str, options: &Options) -> Result<PathBuf, String> {
    let folder = hub::model_folder(name, &options.home).map_err(|reason| {
        format!("{reason}. A folder starts with `/` or `~/`, and a server needs a `url`")
    })?;
    match folder.exists() {
        true => Ok(folder),
        false => Err(format!("{name} is not on this machine. Get it with `drover models fetch {name}`")),
    }
}
