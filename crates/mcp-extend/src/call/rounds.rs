//! Plays the client's part in the rounds of `input_required`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use futures_util::future::try_join_all;
use http::Extensions;
use rmcp::model::RequestId;

use crate::{
    base::{Error, Limits, Payload},
    call::{Call, Context, Direction, ExchangeKind, Peer, ReceivedRequest, Reply},
    protocol::{Message, Side, core, input, method::Elicit},
};

/// What a later round has that the first lacks.
#[derive(Default)]
pub(crate) struct Round {
    state: Option<Payload>,
    responses: Option<Payload>,
}

impl Round {
    pub(crate) fn apply(self, params: &mut Payload) {
        for (member, value) in [(input::STATE, self.state), (input::RESPONSES, self.responses)] {
            match value {
                Some(value) => params.set(member, value),
                None => drop(params.remove(member)),
            }
        }
    }
}

/// The progress that a handshake client has been told of. To that client all rounds are one request,
/// but each runs the call from its start.
#[derive(Default)]
pub(crate) struct ProgressMark {
    /// The bits of an `f64`.
    latest: AtomicU64,
    is_set: AtomicBool,
    is_repeating: AtomicBool,
}

impl ProgressMark {
    fn repeat(&self) {
        self.is_repeating.store(self.is_set.load(Ordering::Relaxed), Ordering::Relaxed);
    }

    /// Notes `progress`, unless it only repeats what an earlier round has reported.
    pub(crate) fn advance(&self, progress: &Payload) -> bool {
        let Some(progress) = progress.as_f64() else { return true };
        let latest = f64::from_bits(self.latest.load(Ordering::Relaxed));
        if self.is_repeating.load(Ordering::Relaxed) && progress <= latest {
            return false;
        }
        self.latest.store(progress.to_bits(), Ordering::Relaxed);
        self.is_set.store(true, Ordering::Relaxed);
        true
    }
}

/// Makes a call until its reply needs no input. `attempt` gets `None` for the first round, and gives
/// back the reply with the peer through which that reply's requests are answered.
pub(crate) async fn run<F>(
    limits: &Limits,
    mut attempt: impl FnMut(Option<Round>) -> F,
) -> Result<Reply, Error>
where
    F: Future<Output = Result<(Reply, Peer), Error>>,
{
    let (limit, mut round) = (limits.input_rounds, None);
    for _ in 0..=limit {
        let (reply, peer) = attempt(round.take()).await?;
        if !reply.is_input_required() {
            return Ok(reply);
        }
        let responses = match reply.get(input::REQUESTS) {
            Some(requests) => Some(Box::pin(peer.answer_input(requests)).await?),
            None => None,
        };
        round = Some(Round { state: reply.get(input::STATE).cloned(), responses });
    }
    Err(Error::invalid(format!("the call still needs input after {limit} rounds")))
}

/// Runs a request of a handshake client. It knows no `input_required`, so we ask it with requests,
/// and run the call again with its answers.
pub(crate) async fn run_for_handshake(mut call: Call) -> Result<Reply, Error> {
    // An answer that the client slipped in has passed no sending layer, so it is dropped.
    Round::default().apply(&mut call.context.inner.message.params);
    let endpoint = call.endpoint().clone();
    run(&endpoint.limits, |round| {
        if let Some(Round { state, responses }) = round {
            call.next_round(state, responses);
            if let Some(request) = call.exchange().received() {
                request.progress.repeat();
            }
        }
        let (reply, peer) = (endpoint.run(Direction::Receiving, call.clone()), call.peer().clone());
        async {
            let mut reply = reply.await?;
            let asker = reply.inner.asker.take().unwrap_or(peer);
            Ok((reply, asker))
        }
    })
    .await
}

impl<M> Call<M> {
    /// Makes this the next input round of the same call, with the `requestState` of the last reply
    /// and the answers to its requests. This is for a layer that answers input rounds itself.
    pub fn next_round(&mut self, state: Option<Payload>, responses: Option<Payload>) {
        Round { state, responses }.apply(self.params_mut());
        self.context.inner.round = self.context.inner.round.saturating_add(1);
    }
}

impl Peer {
    /// Turns a map of `inputRequests` into the matching map of `inputResponses`.
    ///
    /// On a client each request passes the receiving chain to its handler. On a server in a
    /// handshake session each is sent to the client.
    pub async fn answer_input(&self, requests: &Payload) -> Result<Payload, Error> {
        let limit = self.exchange.endpoint.limits.input_requests;
        if requests.members().len() > limit {
            return Err(Error::invalid(format!("one round asks for more than {limit} inputs")));
        }
        let answers = requests.members().map(|(key, request)| async move {
            let method = request["method"].as_str();
            let method = method.filter(|method| core::input_capability(method).is_some());
            let method = method.ok_or_else(|| {
                Error::invalid(format!("the input request {key:?} has no valid method"))
            })?;
            let params =
                request.get("params").cloned().map_or(Ok(Payload::absent()), Payload::into_body)?;
            let message = Message::raw(&method, params);
            let answer = match self.exchange.endpoint.side {
                Side::Client => self.handle_input(&key, message).await?,
                Side::Server => self.ask_for_input(message).await?,
            };
            Ok::<_, Error>((key, answer))
        });
        let answers = try_join_all(answers).await?;
        Ok(answers.into_iter().fold(Payload::object(), |all, (key, answer)| all.with(&key, answer)))
    }

    /// Runs a request that came inside a result. Its key stands for its id.
    async fn handle_input(&self, key: &str, message: Message) -> Result<Payload, Error> {
        let cancellation = self.exchange.cancellation.child();
        let request = ReceivedRequest::new(RequestId::String(key.into()), &message);
        let kind = ExchangeKind::ReceivedRequest(request);
        let exchange = self.exchange.follow(&message, cancellation.clone(), kind);
        let call = Call::new(Context::new(Peer::new(exchange), message, Extensions::new()));
        let handling = self.exchange.endpoint.run(Direction::Receiving, call);
        cancellation.cancel_if_dropped(handling).await.map(Reply::into_payload)
    }

    async fn ask_for_input(&self, mut message: Message) -> Result<Payload, Error> {
        // Only the handshake revisions have this member, and they require it.
        let params = message.params();
        if message.is::<Elicit>()
            && params["mode"] == "url"
            && params.get("elicitationId").is_none()
        {
            message.params.set("elicitationId", format!("{:032x}", rand::random::<u128>()));
        }
        Ok(self.request(message).await?.into_inner())
    }
}
