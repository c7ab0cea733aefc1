//! Serves only the tools whose definitions someone has reviewed. A lock file records each
//! definition, and a tool that is new or has changed is neither listed nor called.
//!
//! It suits a server or proxy. It is an extension, and is not advertised.
//!
//! ```no_run
//! use mcp_extend::{Client, Kind, Server};
//! use mcp_extend_middleware::pins::{Lock, Pins};
//!
//! # async fn run(client: Client) -> Result<(), mcp_extend::BoxError> {
//! // Review what the server lists, as `mcp-extend pin` does.
//! let listed: Lock = client.definitions(Kind::Tool).await?.into_iter().collect();
//! let mut lock = Lock::read("tools.lock")?;
//! for change in lock.changes(&listed) {
//!     println!("{change}");
//!     lock.accept(change);
//! }
//! lock.write("tools.lock")?;
//!
//! Server::builder("gateway", "1.0").extension(Pins::new("tools.lock")).build()?;
//! # Ok(()) }
//! ```
//!
//! Every member of a definition counts; their order and spacing do not. A call needs no list before
//! it: the layer lists the tools itself, and relies on that for 10 s, or until a change is announced
//! or seen. When the file changes it is read again, and clients are told that the tools changed.
//!
//! The layers are `mcp-extend/pins#lists`, `#groups` and `#calls`. They stand innermost, so they see the
//! server's own definitions before other layers edit them.

mod layers;
mod lock;
mod pinned;

use std::{path::PathBuf, sync::Arc, time::Duration};

use mcp_extend::{
    Extension, Layer, Server, Setup, SetupError,
    method::{CallTool, ListTools},
};

use self::layers::{Calls, Groups, Lists, Shared};
pub use self::lock::{Change, Lock};
use crate::common::changes::Changes;

/// How often an idle server looks whether the file has changed.
const WATCH_PERIOD: Duration = Duration::from_secs(2);

/// The extension. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct Pins {
    path: PathBuf,
}

impl Pins {
    /// Uses this lock file. While there is none, every tool is withheld. One that cannot be read
    /// fails the build.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }
}

impl Extension<Server> for Pins {
    const ID: &'static str = "mcp-extend/pins";

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        let changes = Changes::of_server(setup);
        let shared = Arc::new(Shared::open(self.path, changes, setup.notifier())?);
        setup
            .receiving("lists", Layer::new(Lists(shared.clone())).only::<ListTools>().last())
            .receiving("groups", Layer::new(Groups(shared.clone())).only_named("groups/get").last())
            .receiving("calls", Layer::new(Calls(shared.clone())).only::<CallTool>().last())
            .background(move |stop| async move {
                while tokio::time::timeout(WATCH_PERIOD, stop.cancelled()).await.is_err() {
                    shared.refresh();
                }
            });
        Ok(())
    }
}
