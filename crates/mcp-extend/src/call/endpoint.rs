use std::{
    ops::Deref,
    sync::{Arc, atomic::Ordering},
};

use foldhash::HashMap;

use crate::{
    base::{Error, Lifecycle, Limits, Payload, Shares},
    call::{
        CacheHint, Call, Contract, Direction, ListenKey, Next, Notifier, Reply, Route, Routes,
        StateSealer,
    },
    config::Config,
    protocol::{Revision, Revisions, Side, core},
};

/// A built client or server, as its calls see it.
pub(crate) struct Endpoint {
    pub(crate) side: Side,
    /// Our name and version.
    pub(crate) info: Payload,
    pub(crate) limits: Limits,
    pub(crate) revisions: Revisions,
    /// On a client: the version to send `initialize` with, before `server/discover` is tried.
    pub(crate) opens_with: Option<Revision>,
    pub(crate) tables: [Table; Revision::ALL.len()],
    pub(crate) config: Config,
    pub(crate) lifecycle: Lifecycle,
    /// The `Limits` of the same names, shared out among the callers.
    pub(crate) calls: Shares,
    pub(crate) streams: Shares,
    pub(crate) memory: Shares,
    pub(crate) notifier: Notifier,
    pub(crate) cache_hint: CacheHint,
    /// Seals request state. `None` on a client, which never returns `input_required`.
    pub(crate) sealer: Option<StateSealer>,
}

/// The routes and capabilities that apply under one revision.
pub(crate) struct Table {
    pub(crate) routes: HashMap<String, Routes>,
    /// The routes of any method that is not in `routes`.
    pub(crate) unknown: Routes,
    pub(crate) capabilities: Payload,
    pub(crate) listen_keys: Vec<ListenKey>,
    /// Somebody here takes progress notifications, so requests ask for them.
    pub(crate) wants_progress: bool,
    /// A provider passes calls on to another peer.
    pub(crate) relays: bool,
}

impl Table {
    pub(crate) fn routes(&self, method: &str) -> &Routes {
        self.routes.get(method).unwrap_or(&self.unknown)
    }
}

impl Endpoint {
    pub(crate) fn table(&self, revision: Revision) -> &Table {
        &self.tables[revision as usize]
    }

    pub(crate) fn relays(&self) -> bool {
        self.tables.iter().any(|table| table.relays)
    }

    pub(crate) fn contract(&self, revision: Revision, method: &str) -> &Contract {
        &self.table(revision).routes(method).receiving.contract
    }

    fn route(&self, direction: Direction, call: &Call) -> &Arc<Route> {
        let routes = self.table(call.revision()).routes(call.method());
        match direction {
            Direction::Receiving => &routes.receiving,
            Direction::Sending => &routes.sending,
        }
    }

    /// Runs a call through one of the chains.
    pub(crate) fn run(
        &self,
        direction: Direction,
        call: Call,
    ) -> impl Future<Output = Result<Reply, Error>> + use<> {
        Next::start(self.route(direction, &call).clone(), &call).run(call)
    }

    /// Runs a notification through a chain. If a layer suppresses one that the protocol depends on
    /// (`core::is_essential`), it is handled all the same.
    pub(crate) async fn run_notification(
        &self,
        direction: Direction,
        call: Call,
    ) -> Result<(), Error> {
        let original = core::is_essential(call.method()).then(|| call.clone());
        let outcome = self.run(direction, call).await;
        let was_suppressed = |call: &Call| {
            call.exchange().reached_end().is_some_and(|end| !end.load(Ordering::Relaxed))
        };
        match original.filter(was_suppressed) {
            Some(call) => {
                Next::skip_to_end(self.route(direction, &call), &call).run(call).await.map(drop)
            }
            None => outcome.map(drop),
        }
    }
}

/// The application's hold on an endpoint. Dropping it cancels the calls and the background work.
pub(crate) struct EndpointHandle(pub(crate) Arc<Endpoint>);

impl Deref for EndpointHandle {
    type Target = Arc<Endpoint>;

    fn deref(&self) -> &Arc<Endpoint> {
        &self.0
    }
}

impl Drop for EndpointHandle {
    fn drop(&mut self) {
        self.lifecycle.halt();
    }
}
