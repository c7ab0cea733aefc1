//! Passes a request's streamed messages through the hooks of its layers.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::future::BoxFuture;

use crate::{
    base::Error,
    call::Peer,
    protocol::{Message, core},
};

type Sent = BoxFuture<'static, Result<(), Error>>;

pub(crate) struct Hook {
    pub(super) run: Box<dyn Fn(Message, Forward) -> Sent + Send + Sync>,
    pub(crate) outer: Option<Arc<Hook>>,
}

/// Where a message goes after the outermost hook.
type Destination = Arc<dyn Fn(Message) -> Sent + Send + Sync>;

/// Passes a streamed message on to the layers further out. See
/// [`Call::on_message`](crate::Call::on_message).
#[derive(Clone)]
pub struct Forward {
    hook: Option<Arc<Hook>>,
    destination: Destination,
    /// Set once a message that no layer may suppress has got through.
    passed: Option<Arc<AtomicBool>>,
}

impl Forward {
    /// Passes a notification on, waiting while the stream is full.
    pub async fn send(&self, message: Message) -> Result<(), Error> {
        let Some(hook) = &self.hook else {
            if core::is_essential(message.method()) {
                self.mark_passed();
            }
            return (self.destination)(message).await;
        };
        let rest = Self { hook: hook.outer.clone(), ..self.clone() };
        (hook.run)(message, rest).await
    }

    /// Counts the message as having got through.
    pub(crate) fn mark_passed(&self) {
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

/// Sends a message through the stream hooks of `peer`'s layers, and then to `destination`.
pub(crate) async fn forward(
    peer: &Peer,
    message: Message,
    destination: impl Fn(Message) -> Sent + Send + Sync + 'static,
) -> Result<(), Error> {
    let mut stream =
        Forward { hook: peer.hooks.clone(), destination: Arc::new(destination), passed: None };
    if !core::is_essential(message.method()) {
        return stream.send(message).await;
    }
    let passed = stream.passed.insert(Arc::default()).clone();
    let outcome = stream.send(message.clone()).await;
    if passed.load(Ordering::Relaxed) { outcome } else { (stream.destination)(message).await }
}
