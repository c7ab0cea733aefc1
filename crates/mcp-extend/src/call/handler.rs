use std::sync::Arc;

use futures_util::future::{BoxFuture, ready};

use crate::{
    base::{Error, Payload},
    call::{Context, Reply},
    protocol::Body,
};

/// An async function of typed params and a [`Context`]: `async fn(P, Context) -> Result<R, Error>`.
///
/// It is dropped when its call is cancelled. Use [`with_state`] to give it shared state.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a handler of `{P}`",
    note = "write `async fn(params: {P}, cx: Context) -> Result<{R}, Error>`, with a future that is `Send`"
)]
pub trait Handler<P, R>:
    Fn(P, Context) -> <Self as Handler<P, R>>::Future + Send + Sync + 'static
{
    /// What the function returns.
    type Future: Future<Output = Result<R, Error>> + Send + 'static;
}

impl<P, R, F, Fut> Handler<P, R> for F
where
    F: Fn(P, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<R, Error>> + Send + 'static,
{
    type Future = Fut;
}

/// Gives a handler or middleware function a clone of `state` as its first argument.
///
/// ```
/// # use std::sync::{Arc, atomic::{AtomicU64, Ordering}};
/// use mcp_extend::{Context, Error, Server, with_state};
///
/// async fn count(total: Arc<AtomicU64>, _: (), _: Context) -> Result<String, Error> {
///     Ok(total.fetch_add(1, Ordering::Relaxed).to_string())
/// }
///
/// Server::builder("counter", "1.0").tool("count", "Counts its calls", with_state(Arc::default(), count)).build()?;
/// # Ok::<(), mcp_extend::BuildError>(())
/// ```
pub fn with_state<S: Clone, A, B, Fut>(
    state: S,
    function: impl Fn(S, A, B) -> Fut,
) -> impl Fn(A, B) -> Fut {
    move |first, second| function(state.clone(), first, second)
}

pub(crate) type Handled = BoxFuture<'static, Result<Reply, Error>>;
pub(crate) type Erased = Arc<dyn Fn(Context) -> Handled + Send + Sync>;

pub(crate) fn erase<P: Body, R: Body>(handler: impl Handler<P, R>) -> Erased {
    Arc::new(move |cx| match cx.typed_params() {
        Ok(params) => {
            let result = handler(params, cx);
            Box::pin(async { Ok(typed_reply(Payload::from_body(result.await?)?)) })
        }
        Err(error) => fail(error),
    })
}

/// A result that was made from the method's own type needs no check, unless it has a `resultType`.
pub(crate) fn typed_reply(result: Payload) -> Reply {
    let mut reply = Reply::from(result);
    reply.inner.checked = reply.is_complete();
    reply
}

pub(crate) fn fail(error: Error) -> Handled {
    Box::pin(ready(Err(error)))
}
