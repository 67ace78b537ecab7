//! The embedder that the settings ask for: a server, or a model on this machine.

use std::sync::OnceLock;

use drover_config::Embeddings;
use drover_config::permissions::ModelPolicy;
use drover_engine::Options;
use drover_index::{Embedder, Observer};

use super::endpoint::Endpoint;
use super::local::Local;

enum Source<'a> {
    Server(Endpoint<'a>),
    Local(Box<Local>),
}

pub(super) struct Configured<'a> {
    /// Absent when there are no embeddings, by choice or by a fault.
    source: Option<Source<'a>>,
    options: &'a Options,
    observer: &'a dyn Observer,
    fault: OnceLock<String>,
}

impl<'a> Configured<'a> {
    pub(super) fn new(options: &'a Options, observer: &'a dyn Observer) -> Self {
        let open = |Embeddings { url, model }: &'a Embeddings| {
            let policy = ModelPolicy(options.settings.layers());
            policy.check(
                &format!("embeddings/{model}"),
                model,
                url.as_deref().unwrap_or("this machine"),
                true,
            )?;
            match url {
                Some(url) => Ok(Source::Server(Endpoint { url, model, options })),
                None => Local::open(model, options).map(|local| Source::Local(local.into())),
            }
        };
        let (source, fault) = match options.settings.embeddings.as_ref().map(open).transpose() {
            Ok(source) => (source, OnceLock::new()),
            Err(fault) => (None, OnceLock::from(fault)),
        };
        Self { source, options, observer, fault }
    }

    pub(super) fn usable(&self) -> Option<&dyn Embedder> {
        self.source.is_some().then_some(self)
    }

    /// For the user, if it failed.
    pub(super) fn warning(self) -> Option<String> {
        let fault = self.fault.into_inner().filter(|_| !self.observer.is_cancelled())?;
        Some(format!("search is lexical only, since `embeddings` in the settings failed: {fault}"))
    }
}

impl Embedder for Configured<'_> {
    fn model(&self) -> &str {
        match &self.source {
            Some(Source::Server(endpoint)) => endpoint.model,
            Some(Source::Local(local)) => &local.version,
            None => "",
        }
    }

    fn censor(&self, text: &str) -> String {
        self.options.secrets.now().mask.text(text).into_owned()
    }

    fn embed(&self, passages: &[String], query: Option<&str>) -> Option<Vec<Vec<f32>>> {
        let vectors = match self.source.as_ref()? {
            Source::Server(endpoint) => {
                let texts: Vec<_> = passages.iter().map(String::as_str).chain(query).collect();
                endpoint.embed(&texts, self.observer)
            }
            Source::Local(local) => local.embed(passages, query, self.observer),
        };
        vectors.map_err(|fault| self.fault.set(fault)).ok()
    }
}
