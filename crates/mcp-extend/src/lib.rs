//! Extension points for MCP clients and servers, as SEP-3371 describes them: extensions with
//! capabilities and dependencies, custom methods, and middleware.
//!
//! ```
//! use mcp_extend::{Call, Client, Context, Error, Extension, Next, Reply, Request, Server, Setup, SetupError};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Text {
//!     text: String,
//! }
//!
//! // A method is declared once, for its handler, its callers and its middleware.
//! enum Shout {}
//!
//! impl Request for Shout {
//!     const METHOD: &'static str = "com.example/shout";
//!     type Params = Text;
//!     type Result = Text;
//! }
//!
//! async fn shout(params: Text, _: Context) -> Result<Text, Error> {
//!     Ok(Text { text: params.text.to_uppercase() })
//! }
//!
//! async fn trim(mut call: Call<Shout>, next: Next<Shout>) -> Result<Reply<Shout>, Error> {
//!     call.edit(|params| params.text = params.text.trim().to_owned())?;
//!     next.run(call).await
//! }
//!
//! struct Loud;
//!
//! impl Extension<Server> for Loud {
//!     const ID: &'static str = "com.example/loud";
//!
//!     fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
//!         setup.advertise(()).on_request::<Shout>(shout).receiving("trim", trim);
//!         Ok(())
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), mcp_extend::BoxError> {
//! let server = Server::builder("town-crier", "1.0").extension(Loud).build()?;
//! let client = Client::builder("town", "1.0").build()?.connect(&server).await?;
//!
//! let cry = client.call::<Shout>(Text { text: " hear ye ".into() }).await?;
//! assert_eq!(cry.text, "HEAR YE");
//! # Ok(()) }
//! ```
//!
//! # Where to start
//!
//! | To | See |
//! | --- | --- |
//! | Write an extension | [`Extension`], [`Setup`], [`Request`], [`Context`], [`testing`] |
//! | Write middleware | [`Middleware`], [`Call`], [`Next`], [`Reply`], [`Payload`] |
//! | Build a server | [`Server`], [`Builder`], [`Entry`], [`Provider`] |
//! | Keep an `rmcp` handler | [`convert::IntoMount`], [`Mount`] |
//! | Build a client | [`Client`], [`Peer`], [`Transport`] |
//! | Build a proxy | [`Upstream`] |
//!
//! # Features
//!
//! | Feature | Gives | Default |
//! | --- | --- | --- |
//! | `http-server` | `Server::http`, on hyper | on |
//! | `http-client` | `http::HttpTransport`, on reqwest | on |
//! | `rustls` | HTTPS for the client | on |
//! | `oauth` | `rmcp`'s OAuth flows as the client's credentials | off |
//!
//! An extension crate turns the default features off, and leaves the choice to the application.
#![warn(missing_debug_implementations)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod base;
mod call;
mod client;
mod config;
mod engine;
mod mount;
#[cfg(feature = "oauth")]
pub mod oauth;
mod protocol;
mod server;
mod setup;
pub mod testing;
mod transport;
mod upstream;

pub use rmcp::{self, model};

pub use self::transport::http;
pub use self::{
    base::{
        BoxError, Caller, Cancellation, Error, ErrorKind, Limits, Party, Payload, Reason, Tenant,
        code,
    },
    call::{
        Call, Context, Forward, Handler, InputRequired, Layer, ListenKey, Manifest, Middleware,
        Next, Notifier, Outgoing, Peer, Provider, Reply, Response, Rules, Streaming, Unabridged,
        is_call_tag, with_state,
    },
    client::{Client, Connector, Subscription},
    config::{BuildError, Config, Problem},
    mount::Mount,
    protocol::{Body, Kind, Message, Notification, Request, Revision, method},
    server::{Arguments, Entry, Registry, Server},
    setup::{Builder, Extension, Place, Requirement, Role, Setup, SetupError},
    transport::Transport,
    upstream::{Upstream, UpstreamBuilder},
};

/// The traits that say what an argument or a handler's result may be. You seldom name them.
pub mod convert {
    pub use crate::{
        call::{IntoLayer, IntoProvider},
        mount::IntoMount,
        server::{PromptOutput, ResourceOutput, ToolOutput},
    };
}

/// Types that methods of the main ones return. You seldom name them.
pub mod types {
    pub use crate::{
        base::{MetaMut, Refusal, ShutdownDelay},
        call::Related,
        config::Owner,
    };
}
