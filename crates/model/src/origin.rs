//! Where a model is served from, and which variables hold keys.

use crate::Model;
use crate::provider::{Hosting, PROVIDERS};

impl Model {
    /// The address that its requests go under.
    pub fn base_url(&self) -> String {
        let base = &self.endpoint.base;
        format!("{}{}", base.origin().ascii_serialization(), base.path())
    }

    /// It is served from somewhere other than a provider's own service.
    pub fn is_custom(&self) -> bool {
        let provider = self.endpoint.provider;
        if let Some(account) = &self.endpoint.account {
            return !account.serves(&self.endpoint.base);
        }
        let origin = format!("{}/", self.endpoint.base.origin().ascii_serialization());
        provider.hosting != Hosting::Service || !format!("{}/", provider.base_url).starts_with(&origin)
    }
}

/// Every variable from which a provider's key is read.
pub fn key_variables() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().flat_map(|provider| provider.keys).map(|(name, _)| *name)
}
