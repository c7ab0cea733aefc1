use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{Stream, StreamExt, future::BoxFuture};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{base::Error, call::Response, protocol::Message};

type Outcome<T> = Result<Response<T>, Error>;

/// A request in progress: its messages as a [`Stream`], then its result. Dropping it cancels it.
///
/// ```
/// # async fn watch(client: mcp_extend::Client) -> Result<(), mcp_extend::Error> {
/// let mut export = client.call_tool("export", ()).stream();
/// while let Some(message) = export.message().await {
///     println!("{}: {}", message.method(), message.params());
/// }
/// let result = export.finish().await?;
/// # Ok(()) }
/// ```
#[must_use = "a request is not sent until its stream is read"]
pub struct Streaming<T> {
    call: BoxFuture<'static, Outcome<T>>,
    outcome: Option<Box<Outcome<T>>>,
    messages: mpsc::Receiver<Message>,
}

impl<T> Streaming<T> {
    pub(crate) fn new(
        call: BoxFuture<'static, Outcome<T>>,
        messages: mpsc::Receiver<Message>,
    ) -> Self {
        Self { call, outcome: None, messages }
    }

    /// Lets the call go on while the stream is not polled, until its buffer is full.
    pub(crate) fn in_background(self) -> Self
    where
        T: Send + 'static,
    {
        let call = AbortOnDropHandle::new(tokio::spawn(self.call));
        Self { call: Box::pin(async { call.await.map_err(Error::internal).flatten() }), ..self }
    }

    /// The next message, or `None` once the call has ended.
    pub async fn message(&mut self) -> Option<Message> {
        self.next().await
    }

    /// Waits for the result, passing over the messages that were not read.
    pub async fn finish(mut self) -> Result<Response<T>, Error> {
        while self.next().await.is_some() {}
        *self.outcome.expect("the stream ends with its call")
    }
}

impl<T> Stream for Streaming<T> {
    type Item = Message;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Message>> {
        // The call comes first, or a steady flow of messages would keep it from seeing its deadline.
        if self.outcome.is_none()
            && let Poll::Ready(outcome) = self.call.as_mut().poll(cx)
        {
            self.outcome = Some(Box::new(outcome));
            self.messages.close();
        }
        match self.outcome {
            Some(_) => Poll::Ready(self.messages.try_recv().ok()),
            None => match self.messages.poll_recv(cx) {
                // The call has let go of its sender, and wakes us when it ends.
                Poll::Ready(None) => Poll::Pending,
                message => message,
            },
        }
    }
}

impl<T> fmt::Debug for Streaming<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Streaming").field("ended", &self.outcome.is_some()).finish_non_exhaustive()
    }
}
