use arcstr::Substr;
use serde::Serialize;

use crate::{
    base::{Error, MetaMut, Payload, key},
    protocol::{Notification, Revision, method::Method},
};

/// A method's name with its params: a message without its envelope.
#[derive(Debug, Clone)]
pub struct Message {
    pub(crate) method: Substr,
    pub(crate) params: Payload,
    /// Another peer made it, so the rules for what we send do not judge it.
    pub(crate) is_carried: bool,
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        self.method == other.method && self.params == other.params
    }
}

impl Message {
    /// The notification `N`.
    pub fn new<N: Notification>(params: N::Params) -> Result<Self, Error> {
        Ok(Self::raw(N::METHOD, Payload::from_body(params)?))
    }

    /// A message whose method is known only at run time.
    pub fn named(method: &str, params: impl Serialize) -> Result<Self, Error> {
        Ok(Self::raw(method, Payload::encode(&params)?.into_body()?))
    }

    /// A message with these very params, which must be an object by the time that it is sent.
    pub fn raw(method: &str, params: Payload) -> Self {
        Self { method: method.into(), params, is_carried: false }
    }

    pub(crate) fn carried(self) -> Self {
        Self { is_carried: true, ..self }
    }

    /// The method's name.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// Whether the method is `M`.
    pub fn is<M: Method<impl Sized>>(&self) -> bool {
        M::NAME.is_none_or(|name| self.method == name)
    }

    /// The params. Where they were left out, this is an empty object and they stay left out.
    pub fn params(&self) -> &Payload {
        &self.params
    }

    /// The params, for editing.
    pub fn params_mut(&mut self) -> &mut Payload {
        &mut self.params
    }

    /// The params' `_meta`, or `null`.
    pub fn meta(&self) -> &Payload {
        self.params.meta()
    }

    /// The params' `_meta`, for editing.
    pub fn meta_mut(&mut self) -> MetaMut<'_> {
        self.params.meta_mut()
    }

    /// Sets the `_meta` keys that a stateless request must have, where they are missing or differ.
    pub(crate) fn stamp_stateless(&mut self, revision: Revision, capabilities: &Payload) {
        if self.meta()[&*key::VERSION] != revision.as_str() {
            self.params.stamp(&key::VERSION, revision.to_payload());
        }
        if self.meta()[&*key::CLIENT_CAPABILITIES] != *capabilities {
            self.params.stamp(&key::CLIENT_CAPABILITIES, capabilities.share_text());
        }
    }

    /// The typed params, if this is the notification `N`.
    pub fn decode<N: Notification>(&self) -> Result<Option<N::Params>, Error> {
        (self.method == N::METHOD).then(|| self.params.to_body()).transpose()
    }
}
