//! Where a model is served from, and which variables hold keys.

use crate::provider::{Hosting, PROVIDERS};
use crate::{Model, catalogue};

impl Model {
    /// The address that its requests go under.
    pub fn base_url(&self) -> String {
        let base = &self.endpoint.base;
        format!("{}{}", base.origin().ascii_serialization(), base.path())
    }

    /// `provider/id` as it is sent, whatever the user calls it.
    pub fn true_name(&self) -> String {
        format!("{}/{}", self.endpoint.provider.name, self.id())
    }

    /// Its id as its maker spells it, in lower case, whatever a gateway or a cloud calls it.
    pub fn makers_id(&self) -> String {
        catalogue::makers_id(&self.id().to_ascii_lowercase())
    }

    /// The settings define it, or it is served from somewhere other than a provider's own service.
    pub fn is_custom(&self) -> bool {
        let provider = self.endpoint.provider;
        if self.extras().is_some() {
            return true;
        }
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
