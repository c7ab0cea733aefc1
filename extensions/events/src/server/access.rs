//! Whether a subscription is still valid, and its subscriber still permitted.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use mcp_extend::{Caller, Error, Payload};
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};

use super::{Catalog, Core, definition::View, schema::is_additive};
use crate::{Descriptor, Mode, errors};

const MAX_ARGUMENTS: usize = 64 << 10;
const AUTHORIZE_TIMEOUT: Duration = Duration::from_secs(10);

/// Who wants what, and how.
pub(super) struct Interest {
    pub(super) caller: Option<Caller>,
    pub(super) name: String,
    pub(super) arguments: Payload,
    pub(super) mode: Mode,
}

/// Why nothing can be delivered.
pub(super) enum Fault {
    /// The subscription is over.
    Final(Error),
    /// A later attempt may succeed.
    Transient(Error),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let (Fault::Final(error) | Fault::Transient(error)) = fault;
        error
    }
}

pub(super) struct Access {
    interest: Interest,
    /// What the subscriber expects; `None` until it is first admitted.
    descriptor: Option<Arc<Descriptor>>,
    /// `None` while the subscription has to be checked again.
    view: Option<Box<dyn View>>,
    expires: Instant,
    catalog: watch::Receiver<Catalog>,
    recheck: Duration,
}

impl Access {
    /// Admits a new subscriber, or refuses it.
    pub(super) async fn grant(core: &Core, interest: Interest) -> Result<Self, Error> {
        if interest.arguments.json_len() > MAX_ARGUMENTS {
            return Err(errors::exhausted("argumentBytes", MAX_ARGUMENTS));
        }
        let mut access = Self::unchecked(core, interest, None);
        access.view().await?;
        Ok(access)
    }

    /// For a subscriber that was admitted under `descriptor`, perhaps by another process.
    pub(super) fn unchecked(
        core: &Core,
        interest: Interest,
        descriptor: Option<Arc<Descriptor>>,
    ) -> Self {
        let (catalog, recheck) = (core.catalog.subscribe(), core.settings.recheck);
        Self { interest, descriptor, view: None, expires: Instant::now(), catalog, recheck }
    }

    pub(super) fn name(&self) -> &str {
        &self.interest.name
    }

    pub(super) fn descriptor(&self) -> Option<&Descriptor> {
        self.descriptor.as_deref()
    }

    /// Waits until the subscription has to be checked again.
    pub(super) async fn lapsed(&mut self) {
        if self.view.is_some() {
            let _ = timeout_at(self.expires, self.catalog.changed()).await;
            self.view = None;
        }
    }

    /// The subscriber's view of the events. It first checks the subscription, if that is due.
    pub(super) async fn view(&mut self) -> Result<&dyn View, Fault> {
        let is_current =
            Instant::now() < self.expires && !self.catalog.has_changed().unwrap_or(true);
        let view = match self.view.take().filter(|_| is_current) {
            Some(view) => view,
            None => self.review().await?,
        };
        Ok(&**self.view.insert(view))
    }

    async fn review(&mut self) -> Result<Box<dyn View>, Fault> {
        let view = self.bind().map_err(Fault::Final)?;
        let permitted = AssertUnwindSafe(async { view.is_permitted().await }).catch_unwind();
        match timeout(AUTHORIZE_TIMEOUT, permitted).await {
            Ok(Ok(Ok(true))) => {}
            Ok(Ok(Ok(false))) => return Err(Fault::Final(errors::forbidden("access denied"))),
            Ok(Ok(Err(error))) => return Err(Fault::Transient(error)),
            Ok(Err(_)) => return Err(Fault::Transient(Error::internal("`authorize` panicked"))),
            Err(_) => return Err(Fault::Transient(Error::internal("`authorize` took too long"))),
        }
        self.expires = Instant::now() + self.recheck;
        Ok(view)
    }

    fn bind(&mut self) -> Result<Box<dyn View>, Error> {
        let Interest { caller, name, arguments, mode } = &self.interest;
        let defined = self.catalog.borrow_and_update().get(name).cloned();
        let defined = defined.ok_or_else(|| errors::not_found("event"))?;
        let new = &defined.descriptor;
        if !new.delivery.contains(mode) {
            return Err(errors::mode_not_offered(*mode));
        }
        let view = defined.view(caller.clone(), arguments);
        if let Some(old) = self.descriptor.as_ref().filter(|old| !Arc::ptr_eq(old, new)) {
            if view.is_err() || !is_additive(&old.input_schema, &new.input_schema) {
                return Err(errors::schema_changed("inputSchema"));
            }
            if !is_additive(&old.payload_schema, &new.payload_schema) {
                return Err(errors::schema_changed("payloadSchema"));
            }
        }
        self.descriptor = Some(new.clone());
        view
    }
}
