use std::{fmt, marker::PhantomData, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};

use super::{Call, Middleware, Next, Reply};
use crate::{base::Error, protocol::method::Method};

/// [`Middleware`] with its options: which methods it runs for, and where in the chain it stands.
///
/// ```
/// # use mcp_extend::{Call, Error, Layer, Next, Reply, Server, method::{CallTool, ReadResource}};
/// # async fn guard(call: Call, next: Next) -> Result<Reply, Error> { next.run(call).await }
/// let layer = Layer::new(guard).only::<CallTool>().only::<ReadResource>().innermost();
/// Server::builder("files", "1.0").receiving("guard", layer).build()?;
/// # Ok::<(), mcp_extend::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Layer {
    middleware: Arc<dyn Erased>,
    /// Empty for every method.
    pub(crate) methods: Vec<String>,
    pub(crate) position: Position,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Position {
    First,
    Outermost,
    AsAdded,
    Innermost,
    Last,
}

impl Layer {
    /// A layer that stands where it is added.
    pub fn new<M: Method<K>, K>(middleware: impl Middleware<M>) -> Self {
        Self {
            middleware: Arc::new(Typed(middleware, PhantomData)),
            methods: M::NAME.into_iter().map(String::from).collect(),
            position: Position::AsAdded,
        }
    }

    /// Runs for `M`, and for the other methods named this way, and for no others.
    #[must_use]
    pub fn only<M: Method<impl Sized>>(mut self) -> Self {
        self.methods.extend(M::NAME.map(String::from));
        self
    }

    /// [`only`](Self::only) for a name known at run time.
    #[must_use]
    pub fn only_named(mut self, method: impl Into<String>) -> Self {
        self.methods.push(method.into());
        self
    }

    /// Goes outside the ordinary layers, but inside any [`first`](Self::first) one.
    ///
    /// This is the usual rank for an observer. Within a rank, the layer that was added first is outer.
    #[must_use]
    pub fn outermost(mut self) -> Self {
        self.position = Position::Outermost;
        self
    }

    /// Goes inside the ordinary layers, but outside any [`last`](Self::last) one.
    ///
    /// This is the usual rank for a guard that must see what others have rewritten. Within a rank, the
    /// layer that was added first is outer.
    #[must_use]
    pub fn innermost(mut self) -> Self {
        self.position = Position::Innermost;
        self
    }

    /// Goes at the very start of the chain, outside even the [`outermost`](Self::outermost) layers.
    ///
    /// This is for a layer that takes over the running of the chain, which is only right if all others
    /// are inside it.
    #[must_use]
    pub fn first(mut self) -> Self {
        self.position = Position::First;
        self
    }

    /// Goes at the very end of the chain, inside even the [`innermost`](Self::innermost) layers.
    ///
    /// This is for a layer that must know that all others have let the call pass.
    #[must_use]
    pub fn last(mut self) -> Self {
        self.position = Position::Last;
        self
    }

    /// The layer's step for `method`, if it runs for it. `None` is any method without a route of
    /// its own.
    pub(crate) fn step_for(&self, name: &str, method: Option<&str>) -> Option<Step> {
        let applies = self.methods.is_empty()
            || self.methods.iter().any(|only| Some(only.as_str()) == method);
        applies.then(|| Step { name: name.into(), middleware: self.middleware.clone() })
    }
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layer")
            .field("methods", &self.methods)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

/// A [`Layer`], or any [`Middleware`]. `K` only keeps the two apart, and is inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not middleware",
    note = "write `async fn(call: Call, next: Next) -> Result<Reply, Error>`, with a future that is `Send`",
    note = "a closure needs the types of its arguments: `|call: Call, next: Next|`",
    note = "an extension is added with `.extension(…)`"
)]
pub trait IntoLayer<K> {
    /// Converts.
    fn into_layer(self) -> Layer;
}

impl IntoLayer<Layer> for Layer {
    fn into_layer(self) -> Layer {
        self
    }
}

impl<T: Middleware<M>, M: Method<K>, K> IntoLayer<(M, K)> for T {
    fn into_layer(self) -> Layer {
        Layer::new(self)
    }
}

pub(crate) struct Step {
    pub(super) name: Box<str>,
    middleware: Arc<dyn Erased>,
}

impl Step {
    #[inline]
    pub(super) fn call(&self, call: Call, next: Next) -> BoxFuture<'_, Result<Reply, Error>> {
        self.middleware.call(call, next)
    }
}

trait Erased: Send + Sync {
    fn call(&self, call: Call, next: Next) -> BoxFuture<'_, Result<Reply, Error>>;
}

struct Typed<T, M>(T, PhantomData<fn(M)>);

impl<T: Middleware<M>, M: 'static> Erased for Typed<T, M> {
    fn call(&self, call: Call, next: Next) -> BoxFuture<'_, Result<Reply, Error>> {
        Box::pin(self.0.call(call.cast(), next.cast()).map(|outcome| outcome.map(Reply::cast)))
    }
}
