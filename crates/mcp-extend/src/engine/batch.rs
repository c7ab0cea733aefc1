//! JSON-RPC batches, which a peer on 2025-03-26 may send. We send none but the answers to one.

use std::sync::Arc;

use futures_util::future::join_all;
use rmcp::model::RequestId;
use serde::de::IgnoredAny;

use super::{
    Connection, Origin,
    incoming::{Admitted, Arrival},
};
use crate::{
    Error, Payload, Revision,
    protocol::frame::{Answer, Frame, not_an_object},
};

const LONGEST: usize = 1000;

/// The messages of a batch that are owed an answer.
pub(crate) struct Batch {
    connection: Arc<Connection>,
    requests: Vec<Admitted>,
    refusals: Vec<(Option<RequestId>, Answer)>,
}

impl Batch {
    /// Takes in the notifications and responses, and admits the requests.
    pub(crate) async fn receive(
        connection: &Arc<Connection>,
        messages: &Payload,
        origin: &Origin,
    ) -> Result<Self, Error> {
        if connection.peer().is_none_or(|peer| peer.revision != Revision::V2025_03_26) {
            return Err(not_an_object());
        }
        // Counted without an index, which for a huge batch would be many times its size.
        if !(1..=LONGEST).contains(&messages.decode::<Vec<IgnoredAny>>()?.len()) {
            return Err(Error::invalid_request(format!(
                "Invalid request: a batch holds 1 to {LONGEST} messages"
            )));
        }
        let endpoint = &connection.endpoint;
        let mut batch =
            Self { connection: connection.clone(), requests: Vec::new(), refusals: Vec::new() };
        for message in messages.items() {
            let json = message.to_json();
            let (id, error) = match Frame::parse(json.as_bytes(), endpoint.limits.nesting) {
                Frame::Request(id, message) => {
                    let arrival = Arrival {
                        endpoint,
                        connection: Some(connection),
                        origin: origin.clone(),
                        outbox: None,
                    };
                    match arrival
                        .request(id.clone(), message)
                        .and_then(|it| connection.register(it))
                    {
                        Ok(request) => {
                            batch.requests.push(request);
                            continue;
                        }
                        Err(error) => (Some(id), error),
                    }
                }
                Frame::Refused(id, error) => (id, error),
                Frame::Batch(_) => (None, not_an_object()),
                other => {
                    Box::pin(connection.receive(other, json.len(), origin)).await;
                    continue;
                }
            };
            batch.refusals.push((id, Err(error.into_wire())));
        }
        Ok(batch)
    }

    /// Runs the requests side by side, and has `respond` take the answers, if any is owed.
    pub(crate) async fn answer(self, respond: impl AsyncFnOnce(Vec<(Option<RequestId>, Answer)>)) {
        let Self { connection, requests, refusals: mut answers } = self;
        let exchanges: Vec<_> = requests.iter().map(|request| request.exchange.clone()).collect();
        let outcomes = join_all(requests.into_iter().map(Admitted::answer)).await;
        for (exchange, (answer, _slot)) in exchanges.iter().zip(outcomes) {
            if connection.is_running(exchange) {
                answers.push((exchange.id.clone(), answer));
            }
        }
        if !answers.is_empty() {
            respond(answers).await;
        }
        exchanges.iter().for_each(|exchange| connection.unregister(exchange, || {}));
    }
}
