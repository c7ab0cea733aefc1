//! Which connection to the upstream serves which caller.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tokio_util::task::TaskTracker;

use super::{Eras, Link, UpstreamBuilder, inbox::Inbox};
use crate::{
    base::{Caller, Cancellation, Error, Reason, code, lock},
    call::Context,
    protocol::method::Initialize,
};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Everybody,
    /// A byte stream may carry both eras.
    Connection {
        id: u64,
        has_handshake: bool,
    },
    Caller(Caller),
}

type Table = HashMap<Owner, Arc<Link>>;

pub(super) struct Links {
    settings: Arc<UpstreamBuilder>,
    eras: Arc<Eras>,
    table: Arc<Mutex<Table>>,
    supervisors: TaskTracker,
    stop: Cancellation,
}

impl Links {
    pub(super) fn new(settings: UpstreamBuilder, eras: Arc<Eras>) -> Self {
        let (table, supervisors) = Default::default();
        Self { settings: Arc::new(settings), eras, table, supervisors, stop: Cancellation::new() }
    }

    fn owner(&self, cx: &Context) -> Owner {
        let is_stateful = self.eras.needs_handshake(cx.revision());
        match (cx.peer().connection_id(), cx.caller()) {
            (Some(id), _) if is_stateful || cx.http().is_none() => {
                Owner::Connection { id, has_handshake: cx.revision().has_handshake() }
            }
            (None, Some(caller)) if is_stateful => Owner::Caller(caller.clone()),
            _ => Owner::Everybody,
        }
    }

    /// The caller's link, which is started if this is its first message.
    pub(super) fn of(&self, cx: &Context) -> Result<Arc<Link>, Error> {
        let owner = self.owner(cx);
        let mut table = lock(&self.table);
        if let Some(link) = table.get(&owner) {
            return Ok(link.clone());
        }
        if owner != Owner::Everybody {
            self.make_room(&mut table)?;
        }
        let link = self.start(owner.clone(), cx);
        table.insert(owner, link.clone());
        Ok(link)
    }

    /// Stateless callers were promised no state, so an idle one gives way. A session never does.
    fn make_room(&self, table: &mut Table) -> Result<(), Error> {
        let limit = self.settings.max_sessions;
        if table.len() - usize::from(table.contains_key(&Owner::Everybody)) < limit {
            return Ok(());
        }
        let is_idle = |owner: &Owner, link: &mut Arc<Link>| {
            // Only the table and the supervisor hold it.
            matches!(owner, Owner::Caller(_)) && Arc::strong_count(link) == 2
        };
        let (_, idle) = table.extract_if(is_idle).next().ok_or_else(|| {
            let message =
                format!("Too many sessions with the upstream server: the limit is {limit}");
            Error::new(code::OVERLOADED, message)
        })?;
        idle.stop.cancel(Reason::Shutdown);
        Ok(())
    }

    fn start(&self, owner: Owner, cx: &Context) -> Arc<Link> {
        let connection = matches!(owner, Owner::Connection { .. }).then(|| cx.peer().unrelated());
        let session = connection.clone().filter(|peer| peer.revision().has_handshake());
        let initialize = cx.is::<Initialize>().then(|| cx.params().clone());
        let link = Arc::new(Link::new(
            self.eras.clone(),
            Inbox::new(owner != Owner::Everybody, session, initialize.is_some()),
            self.stop.child(),
        ));
        let (supervised, settings, table) =
            (link.clone(), self.settings.clone(), self.table.clone());
        let revision = cx.revision();
        self.supervisors.spawn(async move {
            let link = supervised;
            let release = async {
                match connection {
                    Some(peer) => drop(link.stop.run(peer.closed()).await),
                    None => drop(link.stop.cancelled().await),
                }
                link.stop.cancel(Reason::Disconnected);
                lock(&table).retain(|_, other| !Arc::ptr_eq(other, &link));
            };
            tokio::join!(link.supervise(&settings, revision, initialize), release);
        });
        link
    }

    /// Ends the link of an `initialize` that failed, here or in a layer.
    pub(super) fn end_session(&self, cx: &Context) {
        let owner = Some(self.owner(cx)).filter(|owner| *owner != Owner::Everybody);
        if let Some(link) = owner.and_then(|owner| lock(&self.table).remove(&owner)) {
            link.stop.cancel(Reason::Disconnected);
        }
    }

    /// Returns once every child has exited.
    pub(super) async fn close(&self) {
        self.stop.cancel(Reason::Shutdown);
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.stop.cancel(Reason::Shutdown);
    }
}
