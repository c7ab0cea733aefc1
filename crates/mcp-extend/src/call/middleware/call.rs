use std::{fmt, marker::PhantomData, ops::Deref, sync::Arc};

use http::Extensions;

use super::{Forward, Hook};
use crate::{
    base::{Cancellation, Error, MetaMut, Payload},
    call::{Context, invalid_params},
    protocol::{
        Message,
        method::{Any, Method},
    },
};

/// A request or notification on its way through a chain: its [`Context`], and the right to edit it.
///
/// The method and the id cannot be changed. A clone is an independent attempt at the same call.
pub struct Call<M = Any> {
    pub(crate) context: Context,
    method: PhantomData<fn(M)>,
}

impl<M> Call<M> {
    pub(crate) fn new(context: Context) -> Self {
        Self { context, method: PhantomData }
    }

    pub(crate) fn cast<N>(self) -> Call<N> {
        Call::new(self.context)
    }

    /// Gives up the right to edit.
    pub fn into_context(self) -> Context {
        self.context
    }

    /// The params, for editing.
    pub fn params_mut(&mut self) -> &mut Payload {
        &mut self.context.inner.message.params
    }

    /// The params' `_meta`, for editing.
    pub fn meta_mut(&mut self) -> MetaMut<'_> {
        self.context.inner.message.params.meta_mut()
    }

    /// This call's local typed map, to pass a value inward; not the MCP extensions.
    ///
    /// It is never serialized.
    pub fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.context.inner.extensions
    }

    /// The typed params. Ones that do not fit are the sender's error.
    pub fn decode<K>(&self) -> Result<M::Params, Error>
    where
        M: Method<K>,
    {
        self.context.typed_params()
    }

    /// Edits the typed params, keeping what the type does not know. See [`Payload::edit`].
    pub fn edit<K, R>(&mut self, edit: impl FnOnce(&mut M::Params) -> R) -> Result<R, Error>
    where
        M: Method<K>,
    {
        self.params_mut().edit(edit).map_err(invalid_params)
    }

    /// Sets what the rest of the chain sees as this call's cancellation.
    ///
    /// A [child](Cancellation::child) lets a layer cancel one attempt. A new one lets the work go
    /// on after the layer has answered.
    pub fn set_cancellation(&mut self, cancellation: Cancellation) {
        self.context.inner.cancellation = cancellation;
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
        let hooks = &mut self.context.inner.peer.hooks;
        let run = Box::new(move |message, stream| Box::pin(hook(message, stream)) as _);
        *hooks = Some(Arc::new(Hook { run, outer: hooks.take() }));
    }
}

impl<M> Deref for Call<M> {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl<M> Clone for Call<M> {
    fn clone(&self) -> Self {
        Self::new(self.context.clone())
    }
}

impl<M> fmt::Debug for Call<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context.fmt(f)
    }
}
