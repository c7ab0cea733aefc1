//! The way of a request's streamed messages through the hooks of its layers.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::future::BoxFuture;

use crate::{
    Context, Error, Message,
    engine::{self, Exchange},
    protocol::core,
};

type Sent = BoxFuture<'static, Result<(), Error>>;

pub(crate) struct Hook {
    pub(super) run: Box<dyn Fn(Message, Forward) -> Sent + Send + Sync>,
    pub(crate) outer: Option<Arc<Hook>>,
}

/// Where a message goes after the outermost hook.
#[derive(Clone)]
pub(crate) enum Sink {
    /// Into the sending chain, on behalf of the request being handled.
    Peer(Arc<Exchange>),
    /// To the local handlers and the caller. The context is that of the message as it arrived.
    Caller(Context),
}

impl Sink {
    fn send(&self, message: Message) -> BoxFuture<'_, Result<(), Error>> {
        match self {
            Self::Peer(request) => Box::pin(engine::outgoing::notify(request, message)),
            Self::Caller(arrival) => {
                Box::pin(engine::delivery::deliver(arrival.with_message(message)))
            }
        }
    }
}

/// The rest of a streamed message's way. See [`Call::on_message`](crate::Call::on_message).
#[derive(Clone)]
pub struct Forward {
    hook: Option<Arc<Hook>>,
    sink: Sink,
    /// Set once a message that no layer may suppress has got through.
    passed: Option<Arc<AtomicBool>>,
}

impl Forward {
    /// Passes a notification on, waiting while the stream is full.
    pub async fn send(&self, message: Message) -> Result<(), Error> {
        let Some(hook) = &self.hook else {
            if core::is_essential(message.method()) {
                self.absorb();
            }
            return self.sink.send(message).await;
        };
        let rest =
            Self { hook: hook.outer.clone(), sink: self.sink.clone(), passed: self.passed.clone() };
        (hook.run)(message, rest).await
    }

    /// Counts the message as having got through.
    pub(crate) fn absorb(&self) {
        if let Some(passed) = &self.passed {
            passed.store(true, Ordering::Relaxed);
        }
    }
}

impl fmt::Debug for Forward {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forward").finish_non_exhaustive()
    }
}

pub(crate) async fn forward(
    hook: Option<Arc<Hook>>,
    sink: Sink,
    message: Message,
) -> Result<(), Error> {
    if !core::is_essential(message.method()) {
        return Forward { hook, sink, passed: None }.send(message).await;
    }
    let passed = Arc::new(AtomicBool::new(false));
    let stream = Forward { hook, sink, passed: Some(passed.clone()) };
    let outcome = stream.send(message.clone()).await;
    if passed.load(Ordering::Relaxed) { outcome } else { stream.sink.send(message).await }
}
