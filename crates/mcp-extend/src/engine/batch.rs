//! JSON-RPC batches, which a peer on 2025-03-26 may send. We send none but the answers to one.

use futures_util::future::BoxFuture;
use rmcp::model::RequestId;
use serde::de::IgnoredAny;
use tokio::sync::oneshot;

use crate::{
    base::{Error, Payload, task},
    engine::{Admitted, Answered, Received, Source, receive},
    protocol::{
        Revision,
        frame::{Answer, Frame, Outbound, not_an_object},
    },
};

const LONGEST: usize = 1000;

/// The messages of a batch that are owed an answer.
#[derive(Default)]
pub(crate) struct Batch {
    requests: Vec<Admitted>,
    refusals: Vec<(Option<RequestId>, Answer)>,
}

/// The answers to a batch. Its requests count as running until this is dropped.
pub(crate) struct Answers {
    answers: Vec<(Option<RequestId>, Answer)>,
    _requests: Vec<Answered>,
}

impl Answers {
    pub(crate) fn response(&self) -> Outbound<'_> {
        Outbound::Batch(&self.answers)
    }
}

impl Batch {
    /// Takes in each message as if it had come alone.
    pub(super) fn receive(
        source: Source<'_>,
        messages: Payload,
    ) -> BoxFuture<'_, Result<Self, Error>> {
        Box::pin(async move {
            if source.negotiation().agreed.is_none_or(|peer| peer.revision != Revision::V2025_03_26)
            {
                return Err(not_an_object());
            }
            // Counted without an index, which for a huge batch would be many times its size.
            if !(1..=LONGEST).contains(&messages.decode::<Vec<IgnoredAny>>()?.len()) {
                return Err(Error::invalid_request(format!(
                    "Invalid request: a batch holds 1 to {LONGEST} messages"
                )));
            }
            let mut batch = Self::default();
            for message in messages.items() {
                let json = message.to_json();
                let frame = match Frame::parse(json.as_bytes(), source.endpoint.limits.nesting) {
                    Frame::Batch(_) => Frame::Refused(None, not_an_object()),
                    frame => frame,
                };
                match receive(Source { outbox: None, ..source.clone() }, frame, json.len()).await {
                    Received::Request(request) => batch.requests.push(request),
                    Received::Refused(id, error) => {
                        batch.refusals.push((id, Err(error.into_wire())))
                    }
                    Received::Nothing | Received::Batch(_) => {}
                }
            }
            Ok(batch)
        })
    }

    /// Runs the requests side by side. They run to their end even if this future is dropped.
    /// `None` if no answer is owed.
    pub(crate) async fn run(self) -> Option<Answers> {
        let start = |request: Admitted| {
            let (done, answered) = oneshot::channel();
            task::launch(async { drop(done.send(request.run().await)) });
            answered
        };
        let (mut answers, mut requests) = (self.refusals, Vec::new());
        for answered in self.requests.into_iter().map(start).collect::<Vec<_>>() {
            requests.extend(answered.await);
        }
        for request in &mut requests {
            request.slot = None;
            if request.is_wanted() {
                answers.push((request.exchange.id().cloned(), request.answer.clone()));
            }
        }
        (!answers.is_empty()).then_some(Answers { answers, _requests: requests })
    }
}
