use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref, time::Duration};

use serde::Serialize;

use crate::{
    base::{Error, MetaMut, Payload, key},
    call::Peer,
    protocol::{Request, core, method::Any},
};

/// A result on its way back through a chain. It reads as its [`Payload`].
///
/// A result that a layer made or edited must fit the method's contract. Otherwise the call fails
/// with an internal error, which is logged with the layer's name. A result that an
/// [`Upstream`](crate::Upstream) passes on is checked only if it was valid and a layer edits it.
pub struct Reply<M = Any> {
    /// Boxed, so that each layer hands back a pointer.
    pub(crate) inner: Box<Inner>,
    method: PhantomData<fn(M)>,
}

pub(crate) struct Inner {
    payload: Payload,
    /// For `input_required` from a mounted server: the peer to send its requests through, so that
    /// they pass that server's sending chain.
    pub(crate) asker: Option<Peer>,
    /// The core method that it was last known to fit, which a clone remembers.
    pub(crate) fitted: Option<&'static core::Spec>,
    /// Known to fit the contract since it last changed.
    pub(crate) checked: bool,
    pub(crate) maker: Maker,
    /// Another peer's result as it came, once a layer has begun to edit it.
    original: Option<Box<Payload>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Maker {
    /// A handler or layer here. The result is checked, and shaped for the caller's version.
    Local,
    /// A peer of the other era. The result is only shaped.
    Translated,
    /// A peer that speaks the caller's version. The result goes out as it is.
    Carried,
}

impl<M> Reply<M> {
    /// A reply with this result.
    pub fn new(result: impl Serialize) -> Result<Self, Error> {
        Ok(Payload::encode(&result)?.into_body()?.into())
    }

    /// The empty result, and what a notification ends with.
    pub fn empty() -> Self {
        Payload::object().into()
    }

    pub(crate) fn trusted(payload: Payload) -> Self {
        let mut reply = Self::from(payload);
        reply.inner.checked = true;
        reply
    }

    pub(crate) fn carried(payload: Payload) -> Self {
        Self::made_by(Maker::Carried, payload)
    }

    pub(crate) fn translated(payload: Payload) -> Self {
        Self::made_by(Maker::Translated, payload)
    }

    fn made_by(maker: Maker, payload: Payload) -> Self {
        let mut reply = Self::trusted(payload);
        reply.inner.maker = maker;
        reply
    }

    pub(crate) fn is_local(&self) -> bool {
        self.inner.maker == Maker::Local
    }

    pub(crate) fn is_carried(&self) -> bool {
        self.inner.maker == Maker::Carried
    }

    /// What another peer sent, if a layer has edited it since.
    pub(crate) fn original(&self) -> Option<Self> {
        self.inner.original.as_deref().map(|payload| payload.clone().into())
    }

    pub(crate) fn cast<N>(self) -> Reply<N> {
        Reply { inner: self.inner, method: PhantomData }
    }

    /// The `resultType`. A missing one reads as `complete`.
    pub fn result_type(&self) -> Cow<'_, str> {
        self.inner.payload[&*key::RESULT_TYPE].as_str().unwrap_or(Cow::Borrowed("complete"))
    }

    /// Whether this is the method's own result, and not `input_required` or an extension's type.
    pub fn is_complete(&self) -> bool {
        self.result_type() == "complete"
    }

    /// Whether the client is to answer this with input and call again.
    pub fn is_input_required(&self) -> bool {
        self.result_type() == "input_required"
    }

    /// The result, for editing.
    pub fn payload_mut(&mut self) -> &mut Payload {
        if !self.is_local() && self.inner.original.is_none() {
            self.inner.original = Some(Box::new(self.inner.payload.share_text()));
        }
        (self.inner.checked, self.inner.fitted) = (false, None);
        &mut self.inner.payload
    }

    /// The result's `_meta`, for editing.
    pub fn meta_mut(&mut self) -> MetaMut<'_> {
        self.inner.payload.meta_mut()
    }

    /// A clone that holds only its own text, for keeping. Other clones share the text of the whole
    /// message that they came in, and whatever index a layer has made of it.
    #[must_use]
    pub fn compacted(&self) -> Self {
        self.with_payload(self.inner.payload.flattened())
    }

    /// A copy with another payload. The copy of a local result counts as unchecked, because a layer
    /// may return it for another method.
    fn with_payload(&self, payload: Payload) -> Self {
        let mut reply = Self::from(payload);
        (reply.inner.fitted, reply.inner.maker) = (self.inner.fitted, self.inner.maker);
        match self.inner.checked {
            true => reply.inner.checked = !self.is_local(),
            false => reply.inner.original.clone_from(&self.inner.original),
        }
        reply
    }

    /// Sets `ttlMs`, the time for which the result may be cached.
    pub fn set_ttl(&mut self, ttl: Duration) {
        self.inner.payload.set("ttlMs", u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX));
    }

    /// The result.
    pub fn into_payload(self) -> Payload {
        self.inner.payload
    }
}

impl<M: Request> Reply<M> {
    /// The typed result, or `None` where the reply is not [complete](Self::is_complete).
    pub fn result(&self) -> Result<Option<M::Result>, Error> {
        self.is_complete().then(|| self.inner.payload.to_body()).transpose()
    }

    /// Edits a complete result, keeping what the type does not know; any other reply is left alone.
    /// See [`Payload::edit`].
    pub fn edit(&mut self, edit: impl FnOnce(&mut M::Result)) -> Result<(), Error> {
        if self.is_complete() { self.payload_mut().edit(edit) } else { Ok(()) }
    }
}

impl<M> From<Payload> for Reply<M> {
    fn from(payload: Payload) -> Self {
        Self {
            inner: Box::new(Inner {
                payload,
                asker: None,
                fitted: None,
                checked: false,
                maker: Maker::Local,
                original: None,
            }),
            method: PhantomData,
        }
    }
}

impl<M> Deref for Reply<M> {
    type Target = Payload;

    fn deref(&self) -> &Payload {
        &self.inner.payload
    }
}

impl<M> Clone for Reply<M> {
    fn clone(&self) -> Self {
        self.with_payload(self.inner.payload.clone())
    }
}

impl<M> fmt::Debug for Reply<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reply").field(&self.inner.payload).finish()
    }
}
