use std::sync::{Arc, PoisonError, RwLock};

use mcp_extend::{
    Body, Call, Client, Error, Extension, Next, Outgoing, Peer, Reply, Setup, SetupError,
    method::{Discover, Initialize, Ping},
    with_state,
};
use serde_json::json;

use crate::{
    Hints, ID, META_KEY, Offer, not_offered, settings_of,
    variant::{EXPERIMENTAL, STATUS},
};

/// The extension, for a client: its hints, and the variant that its requests select.
///
/// Clones share the selection, so keep one to switch variants later. A request that selects what
/// the server did not offer fails here, unsent.
#[derive(Debug, Clone, Default)]
pub struct VariantsHost {
    hints: Hints,
    selected: Arc<RwLock<Option<String>>>,
}

impl VariantsHost {
    /// No hints, and the server's default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a hint, such as `contextSize`, with the values that suit the client, the best first.
    #[must_use]
    pub fn prefer(mut self, key: &str, values: impl IntoIterator<Item: Into<String>>) -> Self {
        self.hints.hints.insert(key.to_owned(), values.into_iter().map(Into::into).collect());
        self
    }

    /// Describes the client's situation in words.
    #[must_use]
    pub fn description(mut self, description: &str) -> Self {
        self.hints.description = Some(description.to_owned());
        self
    }

    /// Asks for experimental variants, so that one may be the default.
    #[must_use]
    pub fn experimental(self) -> Self {
        self.prefer(STATUS, [EXPERIMENTAL])
    }

    /// From now on, requests that select no variant themselves select this one. `None` leaves it
    /// to the server again.
    pub fn select(&self, id: Option<&str>) {
        *self.selected.write().unwrap_or_else(PoisonError::into_inner) = id.map(String::from);
    }

    fn selected(&self) -> Option<String> {
        self.selected.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Extension<Client> for VariantsHost {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        setup.advertise(json!({"variantHints": self.hints}));
        setup.sending("select", with_state(Arc::new(self), select));
        Ok(())
    }
}

async fn select(preference: Arc<VariantsHost>, mut call: Call, next: Next) -> Result<Reply, Error> {
    if call.is::<Initialize>() {
        let capabilities = call.params_mut().entry("capabilities");
        let settings = capabilities["extensions"][ID].clone();
        capabilities.entry("experimental").set(ID, settings);
    }
    let is_plumbing = call.is::<Discover>() || call.is::<Initialize>() || call.is::<Ping>();
    if call.is_notification() || is_plumbing {
        return next.run(call).await;
    }
    if let Some(id) = preference.selected() {
        call.meta_mut().insert_if_absent(META_KEY, id)?;
    }
    if let Some(requested) = call.meta().get(META_KEY) {
        let offer = call.peer().variants()?;
        let offered: Vec<_> = offer.variants.iter().map(|variant| variant.id.as_str()).collect();
        if offered.iter().all(|id| requested != id) {
            return Err(not_offered(requested, &offered));
        }
    }
    next.run(call).await
}

/// The extension's method on a [`Client`].
pub trait VariantsClient {
    /// What the server offered this client. A server without the extension offers nothing.
    fn variants(&self) -> Result<Offer, Error>;
}

impl VariantsClient for Peer {
    fn variants(&self) -> Result<Offer, Error> {
        settings_of(self).map_or_else(|| Ok(Offer::default()), |settings| settings.decode())
    }
}

/// The extension's method on a request that is being prepared.
pub trait InVariant {
    /// Selects a variant for this request alone.
    #[must_use]
    fn in_variant(self, id: &str) -> Self;
}

impl<T: Body> InVariant for Outgoing<T> {
    fn in_variant(self, id: &str) -> Self {
        self.meta(META_KEY, id)
    }
}
