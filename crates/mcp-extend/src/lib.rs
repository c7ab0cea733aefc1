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
//! | Keep an `rmcp` handler | [`IntoMount`], [`Mount`] |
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

mod cancellation;
mod client;
mod context;
mod engine;
mod error;
mod handler;
mod input;
mod limits;
mod middleware;
mod mount;
#[cfg(feature = "oauth")]
pub mod oauth;
mod payload;
mod peer;
mod protocol;
mod provider;
mod server;
mod setup;
pub mod testing;
mod transport;
mod upstream;

pub use rmcp::{self, model};

#[cfg(any(feature = "http-client", feature = "http-server"))]
pub use self::transport::http;
pub use self::{
    cancellation::{Cancellation, Reason},
    client::{Client, Connector, Subscription},
    context::{Caller, Context, Related},
    error::{BoxError, Error, ErrorKind, Refusal, code},
    handler::{Handler, with_state},
    input::InputRequired,
    limits::Limits,
    middleware::{Call, Forward, IntoLayer, Layer, Middleware, Next, Reply},
    mount::{IntoMount, Mount},
    payload::{MetaMut, Payload},
    peer::{Outgoing, Peer, Response, Streaming, Unabridged},
    protocol::{
        Kind, Message, Revision,
        method::{self, Body, Notification, Request},
    },
    provider::{IntoProvider, Manifest, Provider},
    server::{
        Arguments, Entry, Notifier, PromptOutput, Registry, ResourceOutput, Server, ToolOutput,
    },
    setup::{
        BuildError, Builder, Config, Extension, ListenKey, Owner, Place, Problem, Requirement,
        Role, Rules, Setup, SetupError,
    },
    transport::Transport,
    upstream::{Upstream, UpstreamBuilder},
};
