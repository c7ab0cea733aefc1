use std::{
    any, fmt,
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use futures_util::{FutureExt, future::BoxFuture};

use super::{Call, Reply, Step};
use crate::{
    Error, ErrorKind,
    context::Identity,
    engine::{Check, Route},
    method::Any,
};

/// The rest of a chain, ending in the handler or on the wire.
///
/// It is owned and can be cloned, so a layer can retry, or finish the work after it has answered.
pub struct Next<M = Any> {
    route: Arc<Route>,
    index: usize,
    call: Identity,
    method: PhantomData<fn(M)>,
}

impl<M> Next<M> {
    pub(crate) fn start(route: Arc<Route>, call: &Call<M>) -> Self {
        Self { route, index: 0, call: call.identity(), method: PhantomData }
    }

    pub(crate) fn skip_to_end(route: Arc<Route>, call: &Call<M>) -> Self {
        Self { index: route.steps.len(), ..Self::start(route, call) }
    }

    pub(crate) fn cast<N>(self) -> Next<N> {
        Next { route: self.route, index: self.index, call: self.call, method: PhantomData }
    }

    /// Passes on the call that came with this `Next`, or a clone of it.
    ///
    /// A panic further in comes back as an internal error.
    #[expect(clippy::manual_async_fn, reason = "an `async fn` would hold its arguments twice")]
    pub fn run(self, call: Call<M>) -> impl Future<Output = Result<Reply<M>, Error>> + Send {
        async move {
            if call.identity() != self.call {
                return Err(Error::internal("a layer gave `Next` a different call"));
            }
            let (is_request, expected) = (!call.is_notification(), call.exchange().expected);
            let future = catch_unwind(AssertUnwindSafe(|| self.enter(call.cast())))
                .map_err(|panic| self.panicked(&*panic))?;
            let outcome = AssertUnwindSafe(future).catch_unwind().await;
            match outcome.map_err(|panic| self.panicked(&*panic))? {
                Ok(reply) if reply.0.checked || !is_request => Ok(reply.cast()),
                Ok(reply) => self.check(reply.cast(), expected),
                Err(error) if error.kind() == ErrorKind::InputRequired => {
                    self.check(error.into_object().into(), expected)
                }
                Err(error) => Err(error),
            }
        }
    }

    fn step(&self) -> Option<&Step> {
        self.route.steps.get(self.index)
    }

    #[inline]
    fn enter(&self, call: Call) -> BoxFuture<'_, Result<Reply, Error>> {
        match self.step() {
            Some(step) => step.call(call, Next { index: self.index + 1, ..self.clone().cast() }),
            None => self.route.end(call),
        }
    }

    fn check(&self, mut reply: Reply<M>, expected: Option<Check>) -> Result<Reply<M>, Error> {
        match self.route.contract.check(&reply, expected) {
            Ok(()) => reply.0.checked = true,
            Err(cause) => {
                return Err(self.fault("gave a result that does not fit the method", &cause));
            }
        }
        Ok(reply)
    }

    #[cold]
    fn panicked(&self, panic: &(dyn any::Any + Send)) -> Error {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        self.fault("panicked", text.unwrap_or("no message"))
    }

    #[cold]
    fn fault(&self, what: &str, cause: &str) -> Error {
        let who = match self.step() {
            Some(step) => format!("the layer `{}`", step.name),
            None => "the handler".to_owned(),
        };
        Error::internal(format!("{who} {what}: {cause}"))
    }
}

impl<M> Clone for Next<M> {
    fn clone(&self) -> Self {
        Self { route: self.route.clone(), ..*self }
    }
}

impl<M> fmt::Debug for Next<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.route.steps[self.index..].iter().map(|step| &step.name))
            .finish()
    }
}
