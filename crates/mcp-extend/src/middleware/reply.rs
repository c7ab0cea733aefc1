use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use serde::Serialize;

use crate::{Error, MetaMut, Payload, Request, method::Any, payload::key};

/// A result on its way back through a chain. It reads as its [`Payload`].
///
/// One that a layer made or edited must fit the method's contract, or the call fails with an
/// internal error that is logged with the layer's name.
pub struct Reply<M = Any>(pub(crate) Box<Inner>, PhantomData<fn(M)>);

/// Boxed, so that each layer hands back a pointer.
pub(crate) struct Inner {
    payload: Payload,
    /// Known to fit the contract since it last changed.
    pub(crate) checked: bool,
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
        Self(Box::new(Inner { payload, checked: true }), PhantomData)
    }

    pub(crate) fn cast<N>(self) -> Reply<N> {
        Reply(self.0, PhantomData)
    }

    /// The `resultType`. A missing one reads as `complete`.
    pub fn result_type(&self) -> Cow<'_, str> {
        self.0.payload[&*key::RESULT_TYPE].as_str().unwrap_or(Cow::Borrowed("complete"))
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
        self.0.checked = false;
        &mut self.0.payload
    }

    /// The result's `_meta`, for editing.
    pub fn meta_mut(&mut self) -> MetaMut<'_> {
        self.0.payload.meta_mut()
    }

    /// The result.
    pub fn into_payload(self) -> Payload {
        self.0.payload
    }
}

impl<M: Request> Reply<M> {
    /// The typed result, or `None` where the reply is not [complete](Self::is_complete).
    pub fn result(&self) -> Result<Option<M::Result>, Error> {
        self.is_complete().then(|| self.0.payload.to_body()).transpose()
    }

    /// Edits a complete result, keeping what the type does not know; any other reply is left alone.
    /// See [`Payload::edit`].
    pub fn edit(&mut self, edit: impl FnOnce(&mut M::Result)) -> Result<(), Error> {
        if self.is_complete() { self.payload_mut().edit(edit) } else { Ok(()) }
    }
}

impl<M> From<Payload> for Reply<M> {
    fn from(payload: Payload) -> Self {
        Self(Box::new(Inner { payload, checked: false }), PhantomData)
    }
}

impl<M> Deref for Reply<M> {
    type Target = Payload;

    fn deref(&self) -> &Payload {
        &self.0.payload
    }
}

impl<M> Clone for Reply<M> {
    fn clone(&self) -> Self {
        // A kept clone may be returned for another method, so it is checked again.
        self.0.payload.clone().into()
    }
}

impl<M> fmt::Debug for Reply<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reply").field(&self.0.payload).finish()
    }
}
