//! Rounds of `input_required`: asking, remembering between rounds, and answering.

use std::{collections::BTreeMap, sync::Arc};

use arcstr::Substr;
use futures_util::future::try_join_all;
use rmcp::model::SealOptions;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Caller, Context, Error, ErrorKind, Message, Payload, Peer, Reply, Request,
    context::invalid_params,
    engine::{self, Exchange},
    method::{Elicit, ReadResource},
    payload::key,
    protocol::{Side, core},
};

const REQUESTS: &str = "inputRequests";
pub(crate) const RESPONSES: &str = "inputResponses";
pub(crate) const STATE: &str = "requestState";

/// What a handler needs before it can go on. Give it to [`Context::require`].
#[derive(Debug, Default)]
#[must_use]
pub struct InputRequired {
    requests: Payload,
    state: Option<Payload>,
    fault: Option<Error>,
}

impl InputRequired {
    /// Nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for an elicitation, a sampling or the roots. The answer comes back under `key`.
    pub fn request<M: Request>(mut self, key: &str, params: M::Params) -> Self {
        match Payload::from_body(params) {
            Ok(params) => self
                .requests
                .set(key, Payload::object().with("method", M::METHOD).with("params", params)),
            Err(error) => self.fault = Some(error),
        }
        self
    }

    /// Keeps a value for [`Context::request_state`] in the next round. The client can read it, but
    /// cannot change it.
    pub fn state(mut self, state: impl Serialize) -> Self {
        match Payload::encode(&state) {
            Ok(state) => self.state = Some(state),
            Err(error) => self.fault = Some(error),
        }
        self
    }
}

impl Context {
    /// The client's answer to one request, or else the error that asks for it.
    ///
    /// The handler of a tool, prompt or resource is run again from its start with the answer, so
    /// ask before you act. Earlier answers are remembered, and a handshake client is served too.
    ///
    /// ```
    /// # use mcp_extend::{Context, Error, method::ListRoots};
    /// async fn count_roots(_: (), cx: Context) -> Result<String, Error> {
    ///     let answer = cx.input::<ListRoots>("roots", ())?;
    /// #   #[expect(deprecated)]
    ///     Ok(answer.roots.len().to_string())
    /// }
    /// ```
    pub fn input<M: Request>(&self, key: &str, params: M::Params) -> Result<M::Result, Error> {
        self.input_response::<M>(key)?
            .ok_or_else(|| self.require(InputRequired::new().request::<M>(key, params)))
    }

    /// The client's answer under `key`, from this round or an earlier one.
    pub fn input_response<M: Request>(&self, key: &str) -> Result<Option<M::Result>, Error> {
        let memory = self.memory()?;
        let answer = self.params()[RESPONSES].get(key).or(memory["answers"].get(key));
        answer.map(|answer| answer.to_body().map_err(invalid_params)).transpose()
    }

    /// What [`InputRequired::state`] kept in the round before.
    pub fn request_state<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        self.memory()?.get("state").map(|state| state.decode().map_err(invalid_params)).transpose()
    }

    /// The error with which a handler or layer ends this round and asks for another.
    pub fn require(&self, input: InputRequired) -> Error {
        let mut result = Payload::object().with(&key::RESULT_TYPE, "input_required");
        if input.requests.members().len() > 0 {
            result.set(REQUESTS, input.requests);
        }
        let sealed =
            input.fault.map_or_else(|| Sealer::new(self).seal(&mut result, input.state), Err);
        sealed.err().unwrap_or_else(|| Error::from_parts(ErrorKind::InputRequired, result))
    }

    /// Takes the expiry out of a `requestState` that was just sealed for this call. Any other state,
    /// such as an upstream server's, comes back as it is.
    ///
    /// This is for a layer that answers input rounds itself. Never send the result to a peer.
    pub fn keep_state(&self, state: &Payload) -> Payload {
        let (codec, binding) =
            (&self.exchange().endpoint.serving.codec, Sealer::new(self).binding());
        let memory =
            state.as_str().and_then(|sealed| codec.open_with(&sealed, binding.as_bytes()).ok());
        let options = SealOptions::new().associated_data(binding.as_bytes());
        memory.map_or_else(|| state.clone(), |memory| codec.seal_with(&memory, &options).into())
    }

    /// What the round before sealed, or `null`.
    pub(crate) fn memory(&self) -> Result<Payload, Error> {
        if self.params()[STATE].is_null() { Ok(Payload::null()) } else { Sealer::new(self).open() }
    }
}

/// The part of a call that its request state is bound to, and made from.
pub(crate) struct Sealer {
    exchange: Arc<Exchange>,
    method: Substr,
    /// The name of the tool or prompt, or the URI of the resource.
    subject: Payload,
    /// The sealed state and the responses, in a later round.
    round: Option<Box<(Payload, Payload)>>,
}

impl Sealer {
    pub(crate) fn new(cx: &Context) -> Self {
        let params = cx.params();
        let (state, responses) = (&params[STATE], &params[RESPONSES]);
        Self {
            exchange: cx.exchange().clone(),
            method: cx.message().method.clone(),
            subject: params[if cx.is::<ReadResource>() { "uri" } else { "name" }].clone(),
            round: (!state.is_null() || !responses.is_null())
                .then(|| Box::new((state.clone(), responses.clone()))),
        }
    }

    fn binding(&self) -> String {
        let caller = self.exchange.origin.caller.as_ref().map(Caller::id);
        serde_json::json!(["mcp-extend/state/1", caller, &*self.method, self.subject.as_str()])
            .to_string()
    }

    fn open(&self) -> Result<Payload, Error> {
        let Some((sealed, _)) = self.round.as_deref().filter(|(sealed, _)| !sealed.is_null())
        else {
            return Ok(Payload::null());
        };
        let codec = &self.exchange.endpoint.serving.codec;
        let opened = sealed
            .as_str()
            .and_then(|sealed| codec.open_json_with(&sealed, self.binding().as_bytes()).ok());
        opened.ok_or_else(|| {
            Error::invalid_params("`requestState` has expired, or was not issued for this call")
        })
    }

    /// Seals `state` and the answers so far into `result`.
    pub(crate) fn seal(&self, result: &mut Payload, state: Option<Payload>) -> Result<(), Error> {
        let earlier = self.open()?;
        let latest = self.round.iter().flat_map(|round| round.1.members());
        let answers = earlier["answers"]
            .members()
            .chain(latest)
            .filter(|(key, _)| result[REQUESTS].get(key).is_none());
        let answers: BTreeMap<_, _> = answers.collect();

        let mut memory = Payload::object();
        if !answers.is_empty() {
            memory.set("answers", Payload::encode(&answers)?);
        }
        state.into_iter().for_each(|state| memory.set("state", state));
        if memory.members().len() > 0 {
            let (endpoint, binding) = (&self.exchange.endpoint, self.binding());
            let options = SealOptions::new()
                .associated_data(binding.as_bytes())
                .ttl(endpoint.limits.state_lifetime);
            result.set(
                STATE,
                endpoint.serving.codec.seal_with(memory.to_json().as_bytes(), &options),
            );
        }
        Ok(())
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
            let method = request["method"]
                .as_str()
                .filter(|method| core::input_capability(method).is_some());
            let method = method.ok_or_else(|| {
                Error::invalid(format!("the input request {key:?} has no valid method"))
            })?;
            let mut params =
                request.get("params").cloned().map_or(Ok(Payload::absent()), Payload::into_body)?;
            let answer = match self.exchange.endpoint.side {
                Side::Client => {
                    engine::incoming::embedded(&self.exchange, &key, Message::raw(&method, params))
                        .await?
                }
                Side::Server => {
                    if method == Elicit::METHOD
                        && params["mode"] == "url"
                        && params.get("elicitationId").is_none()
                    {
                        params.set("elicitationId", format!("{:032x}", rand::random::<u128>()));
                    }
                    self.request(Message::raw(&method, params)).await?.into_inner()
                }
            };
            Ok::<_, Error>((key, answer))
        });
        let answers = try_join_all(answers).await?;
        Ok(answers.into_iter().fold(Payload::object(), |all, (key, answer)| all.with(&key, answer)))
    }

    /// Makes `params` those of the round after `reply`.
    pub(crate) async fn next_round(
        &self,
        params: &mut Payload,
        reply: &Reply,
    ) -> Result<(), Error> {
        params.remove(RESPONSES);
        params.remove(STATE);
        if let Some(requests) = reply.get(REQUESTS) {
            params.set(RESPONSES, Box::pin(self.answer_input(requests)).await?);
        }
        if let Some(state) = reply.get(STATE) {
            params.set(STATE, state.clone());
        }
        Ok(())
    }
}

pub(crate) fn too_many_rounds(limit: usize) -> Error {
    Error::invalid(format!("the call still needs input after {limit} rounds"))
}

/// Checks the shape of an `input_required` result.
pub(crate) fn check_result(result: &Payload) -> Result<(), String> {
    let (requests, state) = (&result[REQUESTS], &result[STATE]);
    let is_request = |(_, request): (_, &Payload)| {
        request["method"].as_str().is_some_and(|method| core::input_capability(&method).is_some())
    };
    let fits = (requests.is_object() || state.is_string())
        && (requests.is_null() || requests.is_object() && requests.members().all(is_request))
        && (state.is_null() || state.is_string());
    let cause = "`input_required` needs `inputRequests` for elicitation, sampling or roots, or a `requestState`";
    if fits { Ok(()) } else { Err(cause.to_owned()) }
}

/// Checks the members with which a client answers a round.
pub(crate) fn check_params(params: &Payload) -> Result<(), Error> {
    match params.get(RESPONSES) {
        Some(responses)
            if !(responses.is_object()
                && responses.members().all(|(_, answer)| answer.is_object())) =>
        {
            Err(Error::invalid_params("`inputResponses` must map each key to a result"))
        }
        _ => Ok(()),
    }
}

/// Refuses a result that asks a client for something it did not declare.
pub(crate) fn check_declared(result: &Payload, capabilities: &Payload) -> Result<(), Error> {
    result[REQUESTS].members().try_for_each(|(_, request)| {
        require_capability(
            &request["method"].as_str().unwrap_or_default(),
            &request["params"],
            capabilities,
        )
    })
}

pub(crate) fn require_capability(
    method: &str,
    params: &Payload,
    capabilities: &Payload,
) -> Result<(), Error> {
    let Some(name) = core::input_capability(method) else { return Ok(()) };
    let declared = &capabilities[name];
    let feature = match name {
        "elicitation" if params["mode"] == "url" => Some("url"),
        // A client that names no mode at all supports forms.
        "elicitation" if declared.get("url").is_some() => Some("form"),
        "sampling" if params.get("tools").is_some() => Some("tools"),
        _ => None,
    };
    if declared.is_object() && feature.is_none_or(|feature| declared.get(feature).is_some()) {
        return Ok(());
    }
    let needed = feature
        .into_iter()
        .fold(Payload::object(), |needed, feature| needed.with(feature, Payload::object()));
    Err(Error::missing_capability(Payload::object().with(name, needed)))
}
