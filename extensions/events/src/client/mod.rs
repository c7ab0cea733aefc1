//! The client side: the extension, and the calls that it adds to a client.

mod driver;
mod feed;
mod receiver;
mod recent;

use std::sync::{Arc, Mutex};

use mcp_extend::{
    Call, Client, Error, ErrorKind, Extension, Layer, Next, Payload, Peer, Reply, Request, Rules,
    Setup, SetupError, code,
};
use serde::Serialize;

pub use self::{
    feed::{Feed, FeedBuilder, Update},
    receiver::Receiver,
};
use crate::{
    Descriptor, EventType, ID, errors, lock,
    wire::{self, List, Poll, Stream, Subscribe, Unsubscribe},
};

/// Events for a client: `.extension(EventsHost)`. [`EventsClient`] has the calls.
#[derive(Debug, Clone, Copy, Default)]
pub struct EventsHost;

impl Extension<Client> for EventsHost {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        wire::declare_contracts(setup, |cx| cx.extensions().get().map(InputSchema::get));
        let route = Layer::new(route).only::<Poll>().only::<Stream>();
        setup
            .advertise(())
            .sending("list", list)
            .sending("route", route.only::<Subscribe>().only::<Unsubscribe>());
        Ok(())
    }
}

/// The calls of a client that has [`EventsHost`].
pub trait EventsClient {
    /// All of the server's event types, from all pages.
    fn list_events(&self) -> impl Future<Output = Result<Vec<Descriptor>, Error>> + Send;

    /// Prepares a subscription. Await it, or set its options first.
    fn events<A: Serialize, D>(&self, of: &EventType<A, D>, arguments: A) -> FeedBuilder<D>;
}

impl EventsClient for Client {
    async fn list_events(&self) -> Result<Vec<Descriptor>, Error> {
        require_both_sides(self)?;
        self.pages(List::METHOD, "events").await?.iter().map(Payload::decode).collect()
    }

    fn events<A: Serialize, D>(&self, of: &EventType<A, D>, arguments: A) -> FeedBuilder<D> {
        let or_empty = |given: Payload| if given.is_null() { Payload::object() } else { given };
        FeedBuilder::new(self, of.name(), Payload::encode(&arguments).map(or_empty))
    }
}

fn require_both_sides(client: &Client) -> Result<(), Error> {
    require_server(client)?;
    if !client.config().has_extension(ID, client.revision()) {
        let cause = "Events needs `.extension(EventsHost)`, and protocol 2026-07-28 or later";
        return Err(Error::local(ErrorKind::NotAllowed, cause));
    }
    Ok(())
}

fn require_server(server: &Peer) -> Result<(), Error> {
    let missing = || format!("the server does not advertise `{ID}` on {}", server.revision());
    server.extension(ID).map(drop).ok_or_else(|| Error::local(ErrorKind::NotAllowed, missing()))
}

async fn describe(server: &Peer, name: &str) -> Result<Descriptor, Error> {
    let all = server.pages(List::METHOD, "events").await?;
    all.iter()
        .find(|entry| entry["name"] == name)
        .ok_or_else(|| errors::not_found("event"))?
        .decode()
}

/// The input schema that a call's `Mcp-Param-*` headers follow. A feed shares one among its calls.
#[derive(Clone, Default)]
struct InputSchema(Arc<Mutex<Payload>>);

impl InputSchema {
    fn get(&self) -> Payload {
        lock(&self.0).clone()
    }

    fn set(&self, schema: Payload) {
        *lock(&self.0) = schema;
    }
}

/// Leaves out the event types that could not be called over HTTP.
async fn list(call: Call<List>, next: Next<List>) -> Result<Reply<List>, Error> {
    require_server(call.peer())?;
    let mut reply = next.run(call).await?;
    if let Some(types) = reply.payload_mut().get_mut("events").and_then(Payload::items_mut) {
        types.retain(|entry| {
            let warn = |cause: &Error| tracing::warn!(name = %entry["name"], %cause, "left out");
            Rules::check_param_headers(&entry["inputSchema"]).inspect_err(warn).is_ok()
        });
    }
    Ok(reply)
}

/// Tries once more with the current schema when the server misses a header.
async fn route(mut call: Call, next: Next) -> Result<Reply, Error> {
    require_server(call.peer())?;
    let schema = call.extensions_mut().get_or_insert_default::<InputSchema>().clone();
    match next.clone().run(call.clone()).await {
        Err(error) if error.code() == code::HEADER_MISMATCH => {
            let name = call.params()["name"].as_str().unwrap_or_default();
            schema.set(describe(call.peer(), &name).await?.input_schema);
            next.run(call).await
        }
        outcome => outcome,
    }
}
