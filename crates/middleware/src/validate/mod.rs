//! Checks a tool's arguments against its `inputSchema`, and its structured result against its
//! `outputSchema`, also where a task delivers it. It never fetches a `$ref`.
//!
//! It suits a server or proxy whose tools do not check for themselves, and a client that does not
//! trust its server. It is an extension, since it also watches for changes to the tools. It is not
//! advertised. It can stand anywhere, since it goes by the list as that passes its own place.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::validate::Validate;
//!
//! Server::builder("files", "1.0").extension(Validate::new()).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! A mismatch becomes a result with `isError` that names up to five faults by their place, without
//! quoting values. What cannot be checked is refused, so the tool does not run if:
//!
//! - Its arguments do not fit, or would take more than a million steps and 32 for each byte to check.
//! - A key differs only in case from one that the schema names there, or from `name` or `arguments`.
//!   Some decoders, such as Go's, take it for that one.
//! - Its schema is malformed, refers to another document, has more than 1 MiB or 128 levels, or
//!   combines more than 10,000 subschemas for one value.
//! - It is not listed, unless you [allow that](Validate::unlisted).
//!
//! Schemas come from `tools/list`, asked for on the caller's behalf. They serve only calls with the
//! same caller, session, headers and `_meta`, apart from what [tags one call](Validate::per_call).
//! They are remembered until the tools change or for a [short time](Validate::remember), and read
//! afresh before a call is refused, at most once a second. The dialect is JSON Schema 2020-12 unless
//! `$schema` names another, and `format` is only an annotation in it. A pattern may also be written as
//! JavaScript or Python allows, such as `[\w-.]`. A schema without `$schema` that is valid only in
//! draft 7 or 4 is read in that.
//!
//! The layer remembers which tool each task is from, and with `Validate::storage` also through a restart
//! and across replicas. A task that it does not know could be from any tool, so its result is withheld
//! unless it fits every listed output schema. The tasks of a server's own Tasks extension are checked
//! before they are stored.

mod budget;
mod catalog;
mod document;
mod graph;
mod instance;
mod layer;
mod patterns;
mod record;
mod results;
mod schema;
mod spelling;
#[cfg(feature = "sqlite")]
mod stored;
mod tasks;
mod value;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use mcp_extend::{
    Client, Extension, Layer, Server, Setup, SetupError,
    method::{CallTool, ListTools, Listen},
};

pub use self::record::TaskRecord;
use self::{
    catalog::Catalogs,
    layer::{Calls, Notifications, Shared},
    tasks::{GET_TASK, TASK_RESULT, TASKS_EXTENSION},
};
use crate::common::changes::Changes;

const ID: &str = "mcp-extend/validate";

/// The extension. Its layers are `mcp-extend/validate#calls` and `#changes`. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct Validate {
    arguments: bool,
    results: bool,
    unlisted: bool,
    remember: Duration,
    per_call: Vec<String>,
    record: Option<TaskRecord>,
    #[cfg(feature = "sqlite")]
    stored: Option<stored::StoredTools>,
}

impl Validate {
    /// Checks both arguments and results.
    pub fn new() -> Self {
        Self {
            arguments: true,
            results: true,
            unlisted: false,
            remember: Duration::from_secs(10),
            per_call: Vec::new(),
            record: None,
            #[cfg(feature = "sqlite")]
            stored: None,
        }
    }

    /// Whether to check arguments. On by default.
    pub fn arguments(mut self, check: bool) -> Self {
        self.arguments = check;
        self
    }

    /// Whether to check results. On by default.
    pub fn results(mut self, check: bool) -> Self {
        self.results = check;
        self
    }

    /// Whether a tool that the server does not list may be called, unchecked. Off by default.
    pub fn unlisted(mut self, allow: bool) -> Self {
        self.unlisted = allow;
        self
    }

    /// How long schemas are used without asking again, within 32 MiB for all callers. The default
    /// is 10 s; with zero, each call lists the tools.
    pub fn remember(mut self, time: Duration) -> Self {
        self.remember = time;
        self
    }

    /// Names a header or `_meta` key that differs with each call and has no bearing on the list of
    /// tools, so that a new value does not have them listed again.
    ///
    /// Progress tokens, trace context and the usual ids of a call are known: names that end like
    /// `toolUseId`, `callId`, `x-request-id`, `correlation_id`, `nonce` or `timestamp`.
    pub fn per_call(mut self, name: impl Into<String>) -> Self {
        self.per_call.push(name.into());
        self
    }

    /// Shares `record` with the layer that this one replaces, so that the tasks which began under that
    /// one are still checked against the schema of their own tool.
    pub fn keep_tasks_in(mut self, record: &TaskRecord) -> Self {
        self.record = Some(record.clone());
        self
    }

    /// Also keeps the tool of each task in `storage`, so that its result is checked against the right
    /// schema after a restart and through any replica.
    ///
    /// The storage is opened for the first task. Each is kept for its `ttlMs` and 30 days. The tasks of
    /// 2025-11-25 are part of a session, and are not stored.
    #[cfg(feature = "sqlite")]
    pub fn storage(mut self, storage: mcp_extend_storage::Storage) -> Self {
        self.stored = Some(stored::StoredTools::new(storage));
        self
    }

    fn into_shared(mut self, changes: Changes) -> Arc<Shared> {
        let catalogs = Catalogs::new(changes.clone(), self.remember, self.per_call.clone());
        let tasks = self.record.take().unwrap_or_default();
        Arc::new(Shared { options: self, catalogs, changes, tasks, makes_tasks: OnceLock::new() })
    }
}

/// The layers around what the client sends, and around what the server sends.
fn layers(shared: Arc<Shared>) -> (Layer, Layer) {
    let calls = Layer::new(Calls(shared.clone())).only::<CallTool>().only::<ListTools>();
    let calls = calls.only::<Listen>().only_named(GET_TASK).only_named(TASK_RESULT);
    // Before any layer that could hold a notification back.
    (calls, Layer::new(Notifications(shared)).outermost())
}

impl Default for Validate {
    fn default() -> Self {
        Self::new()
    }
}

impl Extension<Server> for Validate {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let shared = self.into_shared(Changes::published_by(setup));
        let (calls, notifications) = layers(shared.clone());
        setup.receiving("calls", calls).sending("changes", notifications).check(move |config| {
            shared.makes_tasks.get_or_init(|| config.extensions().any(|id| id == TASKS_EXTENSION));
            Ok(())
        });
        Ok(())
    }
}

impl Extension<Client> for Validate {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        let (calls, notifications) = layers(self.into_shared(Changes::default()));
        setup.sending("calls", calls).receiving("changes", notifications);
        Ok(())
    }
}
