//! Code around every message that arrives or leaves.

mod call;
mod layer;
mod next;
mod reply;
mod stream;

pub use self::{
    call::Call,
    layer::{IntoLayer, Layer},
    next::Next,
    reply::Reply,
    stream::Forward,
};
pub(crate) use self::{
    layer::Step,
    stream::{Hook, forward},
};
use crate::{base::Error, protocol::method::Any};

/// A step around a request or notification, on either chain of either side.
///
/// An async function or a closure of `(Call, Next)` is middleware already. One that takes
/// `(Call<M>, Next<M>)` runs for the method `M` alone, and other methods pay nothing for it.
///
/// Requests run concurrently. The notifications of one connection pass the receiving chain one at
/// a time, in order; their reply is empty, and skipping `next` suppresses them.
///
/// ```
/// use mcp_extend::{Call, Error, Next, Reply};
///
/// async fn label(call: Call, next: Next) -> Result<Reply, Error> {
///     let mut reply = next.run(call).await?;
///     reply.meta_mut().insert("com.example/source", "catalog")?;
///     Ok(reply)
/// }
/// # mcp_extend::Server::builder("s", "1").receiving("label", label).build().unwrap();
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not middleware",
    note = "write `async fn(call: Call, next: Next) -> Result<Reply, Error>`, with a future that is `Send`",
    note = "an extension is added with `.extension(…)`"
)]
pub trait Middleware<M = Any>: Send + Sync + 'static {
    /// Handles one call, usually by way of `next`.
    fn call(
        &self,
        call: Call<M>,
        next: Next<M>,
    ) -> impl Future<Output = Result<Reply<M>, Error>> + Send;
}

impl<M, F, Fut> Middleware<M> for F
where
    F: Fn(Call<M>, Next<M>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Reply<M>, Error>> + Send,
{
    fn call(
        &self,
        call: Call<M>,
        next: Next<M>,
    ) -> impl Future<Output = Result<Reply<M>, Error>> + Send {
        self(call, next)
    }
}
