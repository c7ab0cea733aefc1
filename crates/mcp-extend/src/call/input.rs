//! How a handler asks for input, and what is remembered between its rounds.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    base::{Error, ErrorKind, Payload, key},
    call::{Context, invalid_params},
    protocol::{
        Request,
        input::{REQUESTS, RESPONSES, STATE},
    },
};

use super::state::Binding;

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
        let memory = self.unsealed_state()?;
        let answer = self.params()[RESPONSES].get(key).or(memory["answers"].get(key));
        answer.map(|answer| answer.to_body().map_err(invalid_params)).transpose()
    }

    /// What [`InputRequired::state`] kept in the round before.
    pub fn request_state<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        self.unsealed_state()?
            .get("state")
            .map(|state| state.decode().map_err(invalid_params))
            .transpose()
    }

    /// Whether this is a later input round, which this server asked for.
    ///
    /// A layer further out may have asked, and then your layer never saw the round before. So a
    /// quota should let a continuation pass for free only if it counted that earlier round.
    ///
    /// A client cannot fake this. The server remembers each round that it asked for, for the same
    /// caller, method and arguments, and accepts it once. Another replica sees a new call.
    pub fn is_continuation(&self) -> bool {
        self.inner.round > 0
    }

    /// The error with which a handler or layer ends this round and asks for another.
    pub fn require(&self, input: InputRequired) -> Error {
        let mut result = Payload::object().with(&key::RESULT_TYPE, "input_required");
        if input.requests.members().len() > 0 {
            result.set(REQUESTS, input.requests);
        }
        let sealed =
            input.fault.map_or_else(|| self.earlier_rounds().seal(&mut result, input.state), Err);
        sealed.err().unwrap_or_else(|| Error::from_parts(ErrorKind::InputRequired, result))
    }

    /// Takes the expiry out of a `requestState` that was just sealed for this call. Any other state,
    /// such as an upstream server's, comes back as it is.
    ///
    /// This is for a layer that answers input rounds itself. Never send the result to a peer.
    pub fn keep_state(&self, state: &Payload) -> Payload {
        Binding::of(self).without_expiry(state).unwrap_or_else(|| state.clone())
    }

    /// What the round before sealed, or `null`.
    pub(crate) fn unsealed_state(&self) -> Result<Payload, Error> {
        match self.params().get(STATE) {
            Some(state) => Binding::of(self).open(state),
            None => Ok(Payload::null()),
        }
    }

    /// Prepares to seal the state of a result that the handler is about to make.
    pub(crate) fn earlier_rounds(&self) -> EarlierRounds {
        let (state, responses) = (self.params()[STATE].clone(), self.params()[RESPONSES].clone());
        EarlierRounds { binding: Binding::of(self), state, responses }
    }
}

/// What a call has brought from its earlier rounds, and the next one's state must carry on.
pub(crate) struct EarlierRounds {
    binding: Binding,
    state: Payload,
    responses: Payload,
}

impl EarlierRounds {
    /// Seals the handler's `state` and the answers so far into `result`.
    pub(crate) fn seal(&self, result: &mut Payload, state: Option<Payload>) -> Result<(), Error> {
        let earlier = self.binding.open(&self.state)?;
        let answers: BTreeMap<_, _> = (earlier["answers"].members())
            .chain(self.responses.members())
            .filter(|(key, _)| result[REQUESTS].get(key).is_none())
            .collect();

        let mut contents = Payload::object();
        if !answers.is_empty() {
            contents.set("answers", Payload::encode(&answers)?);
        }
        if let Some(state) = state {
            contents.set("state", state);
        }
        if contents.members().len() > 0 {
            result.set(STATE, self.binding.seal(&contents)?);
        }
        Ok(())
    }
}
