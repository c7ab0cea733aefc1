//! Request state: sealed so that a client cannot change it, and bound to the call that it is for.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use foldhash::HashMap;
use rmcp::model::{RequestStateCodec, SealOptions};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::{
    base::{Caller, Error, Payload, key, lock},
    call::{Context, Exchange, ReceivedRequest},
    protocol::{Message, core},
};

type Fingerprint = [u8; 32];

/// Open rounds that are remembered for one caller. Past this, its oldest is forgotten.
const OPEN_ROUNDS: usize = 1024;

/// A server's key for request state, and the rounds that it has asked clients to answer.
pub(crate) struct StateSealer {
    codec: RequestStateCodec,
    open_rounds: Mutex<HashMap<Option<Caller>, VecDeque<OpenRound>>>,
}

struct OpenRound {
    /// A hash of the call, and of the state that the client must send back.
    fingerprint: Fingerprint,
    number: u16,
    since: Instant,
}

impl StateSealer {
    pub(crate) fn new(codec: RequestStateCodec) -> Self {
        Self { codec, open_rounds: Mutex::default() }
    }

    /// Notes that the client was asked to go on with `request`, in the round after `number`.
    pub(crate) fn open_round(&self, request: &Exchange, number: u16, state: &Payload) {
        let limits = &request.endpoint.limits;
        if usize::from(number) >= limits.input_rounds {
            return;
        }
        let fingerprint = round_fingerprint(request, state);
        let mut callers = lock(&self.open_rounds);
        // Sweeping only when the table is about to grow keeps the cost of each call constant.
        if callers.len() == callers.capacity() {
            let is_live = |round: &OpenRound| round.since.elapsed() < limits.state_lifetime;
            callers.retain(|_, rounds| rounds.back().is_some_and(is_live));
        }
        let rounds = callers.entry(request.origin.caller.clone()).or_default();
        if rounds.len() == OPEN_ROUNDS {
            rounds.pop_front();
        }
        let number = number.saturating_add(1);
        rounds.push_back(OpenRound { fingerprint, number, since: Instant::now() });
    }

    /// The number of the round that `request` answers, or 0 if it answers none. Each counts once.
    pub(crate) fn close_round(&self, request: &Exchange, state: &Payload) -> u16 {
        let fingerprint = round_fingerprint(request, state);
        let mut callers = lock(&self.open_rounds);
        let round = callers.get_mut(&request.origin.caller).and_then(|rounds| {
            rounds.remove(rounds.iter().rposition(|round| round.fingerprint == fingerprint)?)
        });
        let lifetime = request.endpoint.limits.state_lifetime;
        round.filter(|round| round.since.elapsed() < lifetime).map_or(0, |round| round.number)
    }
}

/// The call that a request state is for: the request as it arrived, so that all layers agree on it
/// whatever they edit.
pub(crate) struct Binding {
    request: Arc<Exchange>,
    /// A subrequest's method and params, since one request may make several.
    subrequest: Option<Box<Message>>,
}

impl Binding {
    pub(crate) fn of(cx: &Context) -> Self {
        let subrequest = cx.is_subrequest().then(|| Box::new(cx.message().clone()));
        Self { request: cx.exchange().clone(), subrequest }
    }

    fn codec(&self) -> Result<&RequestStateCodec, Error> {
        let sealer = self.request.endpoint.sealer.as_ref();
        Ok(&sealer.ok_or_else(|| Error::not_allowed("only a server can ask for input"))?.codec)
    }

    fn fingerprint(&self) -> Fingerprint {
        let mut hash = hash_request(&self.request);
        if let Some(Message { method, params, .. }) = self.subrequest.as_deref() {
            hash_call(&mut hash, method, core::subject(method, params), &params[&*key::ARGUMENTS]);
        }
        hash.finalize().into()
    }

    /// Seals `contents`, to be accepted for the state's lifetime.
    pub(crate) fn seal(&self, contents: &Payload) -> Result<Payload, Error> {
        let (fingerprint, limits) = (self.fingerprint(), &self.request.endpoint.limits);
        let options = SealOptions::new().associated_data(&fingerprint).ttl(limits.state_lifetime);
        Ok(self.codec()?.seal_with(contents.to_json().as_bytes(), &options).into())
    }

    /// What `state` holds, or `null` if there is no state.
    pub(crate) fn open(&self, state: &Payload) -> Result<Payload, Error> {
        if state.is_null() {
            return Ok(Payload::null());
        }
        let (codec, fingerprint) = (self.codec()?, self.fingerprint());
        state.as_str().and_then(|it| codec.open_json_with(&it, &fingerprint).ok()).ok_or_else(
            || Error::invalid_params("`requestState` has expired, or was not issued for this call"),
        )
    }

    /// The same state with no expiry, if it is ours and for this call.
    pub(crate) fn without_expiry(&self, state: &Payload) -> Option<Payload> {
        let (codec, fingerprint) = (self.codec().ok()?, self.fingerprint());
        let contents = codec.open_with(&state.as_str()?, &fingerprint).ok()?;
        Some(codec.seal_with(&contents, &SealOptions::new().associated_data(&fingerprint)).into())
    }
}

fn round_fingerprint(request: &Exchange, state: &Payload) -> Fingerprint {
    let mut hash = hash_request(request);
    hash_value(&mut hash, state);
    hash.finalize().into()
}

fn hash_request(request: &Exchange) -> Sha256 {
    let mut hash = Sha256::new_with_prefix("mcp-extend/state/2");
    let caller = request.origin.caller.as_ref();
    hash_value(&mut hash, &caller.map_or(Payload::null(), |caller| caller.id().into()));
    if let Some(ReceivedRequest { subject, arguments, .. }) = request.received() {
        hash_call(&mut hash, &request.method, subject, arguments);
    }
    hash
}

fn hash_call(hash: &mut Sha256, method: &str, subject: &Payload, arguments: &Payload) {
    hash_text(hash, b's', method);
    hash_value(hash, subject);
    match arguments.is_null() {
        true => hash_value(hash, &Payload::object()),
        false => hash_value(hash, arguments),
    }
}

/// Hashes what a value means. A client that decodes it and encodes it again may change the spacing,
/// the escapes, the order of members and the spelling of numbers.
fn hash_value(hash: &mut Sha256, value: &Payload) {
    if value.is_object() {
        // Members are hashed one by one and sorted. Keeping 16 bytes of each digest holds this list
        // to about twice the size of the object's text.
        let mut members = Vec::new();
        value.visit_members(|name, member| {
            let mut hash = Sha256::new();
            hash_text(&mut hash, b's', name);
            hash_value(&mut hash, member);
            members.extend(hash.finalize().first_chunk::<16>().copied());
        });
        members.sort_unstable();
        hash_bytes(hash, b'{', members.as_flattened());
    } else if value.is_array() {
        hash.update(b"[");
        value.iter_items().for_each(|item| hash_value(hash, &item));
        hash.update(b"]");
    } else if let Some(text) = value.as_str() {
        hash_text(hash, b's', &text);
    } else if let Some(number) =
        value.as_f64().filter(|_| value.to_json().contains(['.', 'e', 'E']))
    {
        hash_text(hash, b'n', &number.to_string());
    } else {
        hash_text(hash, b'n', &value.to_json());
    }
}

fn hash_text(hash: &mut Sha256, tag: u8, text: &str) {
    hash_bytes(hash, tag, text.as_bytes());
}

fn hash_bytes(hash: &mut Sha256, tag: u8, bytes: &[u8]) {
    hash.update([tag]);
    hash.update((bytes.len() as u64).to_le_bytes());
    hash.update(bytes);
}
