//! One subscription as a stream, whatever its mode.

use std::{
    fmt,
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{Stream, StreamExt, future::BoxFuture};
use mcp_extend::{Client, Error, Payload};
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;

use super::{Receiver, driver};
use crate::{Mode, Occurrence};

/// What a [`Feed`] yields.
#[derive(Debug, Clone, PartialEq)]
pub enum Update<D = Payload> {
    /// An event that this feed has not yielded lately.
    Event(Occurrence<D>),
    /// Events may have been skipped here. If that matters, read the current state with a tool.
    Gap,
    /// A place to [resume](FeedBuilder::resume) from, safe to store once all before it is handled.
    /// It also moves while nothing happens.
    Cursor(String),
}

/// What the application asked for.
pub(super) struct FeedOptions {
    pub(super) name: String,
    pub(super) mode: Option<Mode>,
    pub(super) receiver: Option<Receiver>,
    pub(super) cursor: Option<String>,
    pub(super) max_age: Option<Duration>,
    pub(super) heartbeat: Option<Duration>,
    pub(super) ttl: Option<Duration>,
    pub(super) floor: Duration,
}

/// A subscription that is made when it is awaited. It resolves once the server has confirmed, so
/// that no later event is missed, and fails with the server's refusal.
#[must_use = "nothing is subscribed until this is awaited"]
pub struct FeedBuilder<D> {
    client: Client,
    arguments: Result<Payload, Error>,
    options: FeedOptions,
    data: PhantomData<fn() -> D>,
}

impl<D> FeedBuilder<D> {
    pub(super) fn new(client: &Client, name: &str, arguments: Result<Payload, Error>) -> Self {
        let options = FeedOptions {
            name: name.to_owned(),
            mode: None,
            receiver: None,
            cursor: None,
            max_age: None,
            heartbeat: None,
            ttl: None,
            floor: Duration::from_secs(1),
        };
        Self { client: client.clone(), arguments, options, data: PhantomData }
    }

    /// Insists on a mode. Otherwise the first on offer is taken: webhook if there is a
    /// [`receiver`](Self::receiver), then push, then poll.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.options.mode = Some(mode);
        self
    }

    /// Lets the server deliver to `receiver`.
    pub fn receiver(mut self, receiver: &Receiver) -> Self {
        self.options.receiver = Some(receiver.clone());
        self
    }

    /// Starts after a stored [`Update::Cursor`], and not now.
    pub fn resume(mut self, cursor: impl Into<Option<String>>) -> Self {
        self.options.cursor = cursor.into();
        self
    }

    /// On [resuming](Self::resume), skips what is older. Later reconnections skip nothing.
    pub fn max_age(mut self, age: Duration) -> Self {
        self.options.max_age = Some(age);
        self
    }

    /// Suggests a stream's heartbeat. After three silent intervals the feed reconnects.
    pub fn heartbeat(mut self, interval: Duration) -> Self {
        self.options.heartbeat = Some(interval);
        self
    }

    /// Suggests how long a webhook subscription outlives its last refresh.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.options.ttl = Some(ttl);
        self
    }

    /// Sets the shortest wait between polls or refreshes, whatever the server says: 1 s.
    pub fn floor(mut self, floor: Duration) -> Self {
        self.options.floor = floor;
        self
    }
}

impl<D: 'static> IntoFuture for FeedBuilder<D> {
    type Output = Result<Feed<D>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (mode, updates, task) =
                driver::start(self.client, self.arguments?, self.options).await?;
            Ok(Feed { mode, updates, task, data: PhantomData })
        })
    }
}

impl<D> fmt::Debug for FeedBuilder<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FeedBuilder").field(&self.options.name).finish()
    }
}

/// A subscription as a [`Stream`]. It polls, reconnects or refreshes by itself, and drops repeats.
/// Dropping it unsubscribes.
///
/// An event that does not fit `D` is an [`Invalid`](mcp_extend::ErrorKind::Invalid) error, and the
/// feed goes on. When the subscription or the client's connection ends, the last item says why.
#[must_use = "dropping a feed ends it"]
pub struct Feed<D = Payload> {
    mode: Mode,
    updates: driver::Updates,
    task: JoinHandle<()>,
    data: PhantomData<fn() -> D>,
}

impl<D: DeserializeOwned> Feed<D> {
    /// The next update, or `None` once the feed has ended.
    pub async fn update(&mut self) -> Option<Result<Update<D>, Error>> {
        self.next().await
    }

    /// The mode in use.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Ends the feed, and waits until a webhook has been unsubscribed.
    pub async fn close(mut self) {
        self.updates.close();
        let _ = self.task.await;
    }
}

impl<D: DeserializeOwned> Stream for Feed<D> {
    type Item = Result<Update<D>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let typed = |update: Result<Update, Error>| {
            Ok(match update? {
                Update::Event(event) => Update::Event(event.try_map(|data| data.decode())?),
                Update::Gap => Update::Gap,
                Update::Cursor(cursor) => Update::Cursor(cursor),
            })
        };
        self.updates.poll_recv(cx).map(|update| update.map(typed))
    }
}

impl<D> fmt::Debug for Feed<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("mode", &self.mode).finish_non_exhaustive()
    }
}
