use std::{fmt, marker::PhantomData, ops::Deref, sync::Arc};

use http::Extensions;

use super::{Forward, Hook};
use crate::{
    Cancellation, Context, Error, Message, MetaMut, Payload,
    method::{Any, Method},
};

/// A request or notification on its way through a chain: its [`Context`], and the right to edit it.
///
/// The method and the id cannot be changed. A clone is an independent attempt at the same call.
pub struct Call<M = Any>(pub(crate) Context, PhantomData<fn(M)>);

impl<M> Call<M> {
    pub(crate) fn new(context: Context) -> Self {
        Self(context, PhantomData)
    }

    pub(crate) fn cast<N>(self) -> Call<N> {
        Call::new(self.0)
    }

    /// Gives up the right to edit.
    pub fn into_context(self) -> Context {
        self.0
    }

    /// The params, for editing.
    pub fn params_mut(&mut self) -> &mut Payload {
        self.0.0.edited = true;
        &mut self.0.0.message.params
    }

    /// The params' `_meta`, for editing.
    pub fn meta_mut(&mut self) -> MetaMut<'_> {
        self.0.0.message.params.meta_mut()
    }

    /// The typed map that goes inward with this call. It is never serialized.
    pub fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.0.0.extensions
    }

    /// The typed params. Ones that do not fit are the sender's error.
    pub fn decode<K>(&self) -> Result<M::Params, Error>
    where
        M: Method<K>,
    {
        self.0.typed_params()
    }

    /// Edits the typed params, keeping what the type does not know. See [`Payload::edit`].
    pub fn edit<K, R>(&mut self, edit: impl FnOnce(&mut M::Params) -> R) -> Result<R, Error>
    where
        M: Method<K>,
    {
        self.params_mut().edit(edit).map_err(crate::context::invalid_params)
    }

    /// Sets what the rest of the chain sees as this call's cancellation.
    ///
    /// A [child](Cancellation::child) lets a layer cancel one attempt. A new one lets the work go
    /// on after the layer has answered.
    pub fn set_cancellation(&mut self, cancellation: Cancellation) {
        self.0.0.cancellation = cancellation;
    }

    /// Asks for each notification of this request's stream, before the layers further out get it.
    ///
    /// The hook changes a message by editing it, drops it by not sending it, and adds to the stream
    /// by sending more. Its error goes to the message's sender on a receiving chain, and fails the
    /// call on a sending chain.
    ///
    /// ```
    /// use mcp_extend::{Call, Error, Next, Reply, method::Log};
    ///
    /// async fn quiet(mut call: Call, next: Next) -> Result<Reply, Error> {
    ///     call.on_message(|message, stream| async move {
    ///         if message.is::<Log>() { Ok(()) } else { stream.send(message).await }
    ///     });
    ///     next.run(call).await
    /// }
    /// ```
    pub fn on_message<F, Fut>(&mut self, hook: F)
    where
        F: Fn(Message, Forward) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), Error>> + Send + 'static,
    {
        let hooks = &mut self.0.0.peer.hooks;
        let run = Box::new(move |message, stream| Box::pin(hook(message, stream)) as _);
        *hooks = Some(Arc::new(Hook { run, outer: hooks.take() }));
    }
}

impl<M> Deref for Call<M> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}

impl<M> Clone for Call<M> {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl<M> fmt::Debug for Call<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
