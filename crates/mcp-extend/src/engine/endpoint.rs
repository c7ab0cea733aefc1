use std::sync::atomic::Ordering;

use foldhash::HashMap;

use super::{Direction, Lifecycle, Routes};
use crate::{
    Call, Config, Error, Limits, ListenKey, Next, Payload, Reply, Revision,
    protocol::{Revisions, Side, core},
    provider::Mounted,
    server::Serving,
};

/// A built client or server. Nothing in it changes, but for its lifecycle and its lists.
pub(crate) struct Endpoint {
    pub(crate) side: Side,
    /// Our name and version.
    pub(crate) info: Payload,
    pub(crate) limits: Limits,
    pub(crate) revisions: Revisions,
    pub(crate) tables: [Table; Revision::ALL.len()],
    pub(crate) config: Config,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) serving: Serving,
}

/// All that is on under one revision.
pub(crate) struct Table {
    pub(crate) routes: HashMap<String, Routes>,
    /// For the methods that nothing names.
    pub(crate) unknown: Routes,
    pub(crate) capabilities: Payload,
    /// The capabilities without those of the providers.
    pub(crate) own_capabilities: Payload,
    pub(crate) providers: Vec<Mounted>,
    pub(crate) listen_keys: Vec<ListenKey>,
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

    /// Runs a call through one of the chains.
    pub(crate) fn run(
        &self,
        direction: Direction,
        call: Call,
    ) -> impl Future<Output = Result<Reply, Error>> + use<> {
        let route = self.table(call.revision()).routes(call.method()).get(direction);
        Next::start(route.clone(), &call).run(call)
    }

    /// Runs a notification, and sees to it that an essential one reaches the end of the chain.
    pub(crate) async fn run_notification(
        &self,
        direction: Direction,
        call: Call,
    ) -> Result<(), Error> {
        let original = core::is_essential(call.method()).then(|| call.clone());
        let outcome = self.run(direction, call).await;
        match original {
            Some(call) if !call.exchange().reached_end.load(Ordering::Relaxed) => {
                let route = self.table(call.revision()).routes(call.method()).get(direction);
                Next::skip_to_end(route, &call).run(call).await.map(drop)
            }
            _ => outcome.map(drop),
        }
    }
}
