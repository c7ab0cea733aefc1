//! A fixture on raw JSON-RPC, for the suite's own tests.
//!
//! It keeps the contract, except for the one fault that its second argument names. It uses the suite's
//! own transports in the opposite role. The fixtures of real SDKs test those transports independently.

/// The borrowed transports import the version from here.
mod combination {
    pub(crate) use mcp_extend_conformance::Version;
}
mod engine;
mod layers;
mod startup;
#[expect(dead_code, reason = "a fixture does not accept a control connection")]
#[path = "../../src/transport/mod.rs"]
mod transport;

use std::env;
use std::sync::OnceLock;

use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{self, UnboundedSender};

use crate::engine::Engine;
use crate::transport::{Inbox, Incoming, Outbox, Outgoing};

static WIRE: OnceLock<UnboundedSender<Outgoing>> = OnceLock::new();
static CONTROL: OnceLock<UnboundedSender<Outgoing>> = OnceLock::new();

fn setting(name: &str) -> String {
    env::var(format!("SEP3371_{name}")).expect("the suite starts this program")
}

fn is_server() -> bool {
    env::args().nth(1).is_some_and(|role| role == "server")
}

fn fault(name: &str) -> bool {
    env::args().nth(2).is_some_and(|fault| fault == name)
}

fn report(message: Value) {
    let _ = CONTROL.wait().send(Outgoing::Message { message, stream: None });
}

/// Sends `message`. An HTTP server puts it on the stream of the request `stream`.
fn send(mut message: Value, stream: Option<&Value>) {
    message["jsonrpc"] = "2.0".into();
    let _ = WIRE.wait().send(Outgoing::Message { message, stream: stream.cloned() });
}

fn send_cancellation(id: Value, stream: Option<&Value>) {
    if setting("TRANSPORT") == "http" && startup::is_stateless() {
        let _ = WIRE.wait().send(Outgoing::Close(id));
    } else {
        send(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }), stream);
    }
}

fn outbox(of: &OnceLock<UnboundedSender<Outgoing>>) -> Outbox {
    let (sender, outbox) = mpsc::unbounded_channel();
    of.set(sender).unwrap();
    outbox
}

/// Starts the transport, and returns the port of an HTTP server.
async fn start_transport(outbox: Outbox, inbox: Inbox) -> Option<u16> {
    if setting("TRANSPORT") == "stdio" {
        let stdio = (tokio::io::stdin(), tokio::io::stdout());
        tokio::spawn(transport::lines::relay(stdio, Incoming::message, outbox, inbox));
    } else if fault("other-port") {
        return env::args().nth(3)?.parse().ok();
    } else if is_server() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(transport::http_server::serve(listener, outbox, inbox));
        return Some(port);
    } else {
        let version = serde_json::from_value(setting("VERSION").into()).unwrap();
        tokio::spawn(transport::http_client::connect(setting("URL"), version, outbox, inbox));
    }
    None
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (inbox, mut incoming) = mpsc::channel(1000);
    let control =
        TcpStream::connect(format!("127.0.0.1:{}", setting("CONTROL_PORT"))).await.unwrap();
    control.set_nodelay(true).unwrap();
    let order = |line: &[u8]| Incoming::Event(serde_json::from_slice(line).unwrap());
    tokio::spawn(transport::lines::relay(
        control.into_split(),
        order,
        outbox(&CONTROL),
        inbox.clone(),
    ));
    let port = start_transport(outbox(&WIRE), inbox).await;

    let mut engine = Engine::default();
    if is_server() {
        report(json!({ "event": "ready", "port": port }));
    } else {
        engine.connect();
    }
    while let Some(incoming) = incoming.recv().await {
        match incoming {
            Incoming::Message(message) => engine.receive(message),
            Incoming::Event(order) => engine.obey(order),
            Incoming::Closed(id) => engine.cancelled(&id),
            Incoming::Error(error) => panic!("{error}"),
        }
    }
}
