//! The server's side.

mod job;
mod layers;
mod ledger;
mod listen;
mod methods;
mod options;
mod reserve;
mod runner;
mod state;
mod work;

use std::{fmt, sync::Arc};

use mcp_extend::{
    Extension, Kind, Layer, ListenKey, Requirement, Server, Setup, SetupError, with_state,
};

pub use self::{
    job::{TaskContext, TaskWatch},
    options::{Mode, Options},
};
use self::{ledger::Ledger, runner::Runner};
use crate::{
    ID,
    method::{CancelTask, GetTask, TaskChanged, UpdateTask},
    store::Store,
    wire::{self, TASK_ID, TASK_IDS},
};

/// Runs a server's tools as tasks.
#[must_use]
pub struct Tasks {
    store: Box<dyn Store>,
    options: Options,
}

impl Tasks {
    /// Keeps tasks in a SQLite file, which is created if it is missing.
    #[cfg(feature = "sqlite")]
    pub fn sqlite(path: impl Into<std::path::PathBuf>) -> Self {
        Self::new(mcp_extend_storage::Storage::sqlite(path))
    }

    /// Keeps tasks in `store`. Replicas share a `Storage` on PostgreSQL.
    pub fn new(store: impl Store) -> Self {
        Self::with_options(store, Options::default())
    }

    /// [`new`](Self::new) with options that were read from a file.
    pub fn with_options(store: impl Store, options: Options) -> Self {
        Self { store: Box::new(store), options }
    }

    /// Sets when the calls of a tool become tasks. It may be registered, mounted or upstream.
    pub fn tool(self, name: &str, mode: Mode) -> Self {
        self.options(|options| {
            options.tools.insert(name.to_owned(), mode);
        })
    }

    /// Changes the options.
    pub fn options(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }
}

impl Extension<Server> for Tasks {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        self.options.check()?;
        let named: Vec<String> = self.options.tools.keys().cloned().collect();
        setup.check(move |config| match named.iter().find(|name| config.lacks(Kind::Tool, name)) {
            Some(name) => {
                Err(format!("there is no tool `{name}`; add it, or correct the name").into())
            }
            None => Ok(()),
        });
        let runner = Arc::new(Runner::new(Ledger::new(self.store, self.options, setup.notifier())));
        let shared = || Arc::clone(&runner);
        let (starting, serving) = (shared(), shared());
        let accept = with_state(shared(), listen::accept);

        wire::declare(setup);
        setup
            .require(Requirement::tools())
            .on_request::<GetTask>(with_state(shared(), methods::get))
            .on_request::<UpdateTask>(with_state(shared(), methods::update))
            .on_request::<CancelTask>(with_state(shared(), methods::cancel))
            .listen_key(ListenKey::list::<TaskChanged>(TASK_IDS, TASK_ID, accept))
            .receiving("own", Layer::new(with_state(shared(), layers::own)).first())
            .receiving("release", Layer::new(with_state(shared(), layers::release)).last())
            .receiving("catch-up", Layer::new(with_state(shared(), listen::catch_up)).last())
            .on_start(async move { starting.start().await })
            .background(|stop| async move { serving.serve(stop).await });
        Ok(())
    }
}

impl fmt::Debug for Tasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tasks").field("options", &self.options).finish_non_exhaustive()
    }
}
