use std::{
    any, fmt,
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
};

use futures_util::{FutureExt, future::BoxFuture};

use super::{Call, Reply};
use crate::{
    base::{Error, ErrorKind},
    call::{
        Check, Route,
        handler::{Handled, fail},
    },
    protocol::method::Any,
};

/// The rest of a chain, ending in the handler or on the wire.
///
/// It is owned and can be cloned, so a layer can retry, or finish the work after it has answered.
pub struct Next<M = Any> {
    route: Arc<Route>,
    /// The serial number of the call that it is for.
    call: u64,
    method: PhantomData<fn(M)>,
}

impl<M> Next<M> {
    pub(crate) fn start(route: Arc<Route>, call: &Call<M>) -> Self {
        Self { route, call: call.inner.serial, method: PhantomData }
    }

    pub(crate) fn skip_to_end(route: &Arc<Route>, call: &Call<M>) -> Self {
        Self::start(route.inward().last().unwrap_or(route).clone(), call)
    }

    pub(crate) fn cast<N>(self) -> Next<N> {
        Next { route: self.route, call: self.call, method: PhantomData }
    }

    /// Passes on the call that came with this `Next`, or a clone of it.
    ///
    /// A panic further in comes back as an internal error.
    #[expect(clippy::manual_async_fn, reason = "an `async fn` would hold its arguments twice")]
    pub fn run(self, call: Call<M>) -> impl Future<Output = Result<Reply<M>, Error>> + Send {
        async move {
            let (is_request, expected) =
                (!call.is_notification(), call.exchange().sent().and_then(|it| it.expected));
            let future = catch_unwind(AssertUnwindSafe(|| self.enter(call.cast())));
            let future = future.unwrap_or_else(|panic| fail(self.panicked(panic)));
            match AssertUnwindSafe(future).catch_unwind().await {
                Ok(Ok(mut reply)) if reply.inner.checked || !is_request => {
                    reply.inner.fitted = reply.inner.fitted.or_else(|| self.route.contract.core);
                    Ok(reply.cast())
                }
                outcome => self.review(outcome, expected),
            }
        }
    }

    #[inline(always)]
    fn enter(&self, call: Call) -> BoxFuture<'_, Result<Reply, Error>> {
        match &self.route.layer {
            _ if call.inner.serial != self.call => wrong_call(call),
            Some((step, inside)) => step
                .call(call, Next { route: inside.clone(), call: self.call, method: PhantomData }),
            None => self.route.finish(call),
        }
    }

    /// The slow path, for a panic, an error or an unchecked result. Not inlined, to keep each
    /// layer's code small.
    #[inline(never)]
    fn review(
        &self,
        outcome: thread::Result<Result<Reply, Error>>,
        expected: Option<Check>,
    ) -> Result<Reply<M>, Error> {
        let checked = || {
            let mut reply: Reply<M> = match outcome.map_err(|panic| self.panicked(panic))? {
                Err(error) if error.kind() == ErrorKind::InputRequired => {
                    error.into_object().into()
                }
                outcome => outcome?.cast(),
            };
            let misfit =
                |cause: String| self.fault("gave a result that does not fit the method", &cause);
            let contract = &self.route.contract;
            let is_known =
                reply.inner.fitted.zip(contract.core).is_some_and(|(a, b)| a.method == b.method);
            let check = |reply: &Reply<M>| contract.check(reply, expected);
            // If the peer's result was invalid before a layer edited it, the layer is not at fault.
            let came_unfit =
                || reply.is_object() && reply.original().is_some_and(|it| check(&it).is_err());
            if !is_known
                && let Err(cause) = check(&reply)
                && !came_unfit()
            {
                return Err(misfit(cause));
            }
            (reply.inner.checked, reply.inner.fitted) = (true, contract.core);
            Ok(reply)
        };
        checked().map_err(Error::in_current_span)
    }

    #[cold]
    fn panicked(&self, panic: Box<dyn any::Any + Send>) -> Error {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        self.fault("panicked", text.unwrap_or("no message"))
    }

    #[cold]
    fn fault(&self, what: &str, cause: &str) -> Error {
        let who = match &self.route.layer {
            Some((step, _)) => format!("the layer `{}`", step.name),
            None => "the handler".to_owned(),
        };
        Error::internal(format!("{who} {what}: {cause}"))
    }
}

#[cold]
fn wrong_call(_: Call) -> Handled {
    fail(Error::internal("a layer gave `Next` a different call"))
}

impl<M> Clone for Next<M> {
    fn clone(&self) -> Self {
        Self { route: self.route.clone(), ..*self }
    }
}

impl<M> fmt::Debug for Next<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layers = self.route.inward().filter_map(|route| route.layer.as_ref());
        f.debug_list().entries(layers.map(|(step, _)| &step.name)).finish()
    }
}
