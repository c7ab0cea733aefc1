//! The task behind a feed: each mode's loop, and the recovery that they share.

use std::{convert::Infallible, time::Duration};

use chrono::Utc;
use mcp_extend::{Client, Error, ErrorKind, Notification, Payload, Reason, Request};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{InputSchema, Update, describe, feed::FeedOptions, receiver::Inbox, recent::Recent};
use crate::{
    Mode, Occurrence, errors, millis,
    wire::{self, code},
};

const BUFFER: usize = 64;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// Assumed until a stream is confirmed, and where its server names none.
const HEARTBEAT: Duration = Duration::from_secs(30);
/// The longest wait between refreshes. A clock that is behind the server's would wait too long.
const LONGEST_REFRESH: Duration = Duration::from_secs(900);

pub(super) type Updates = mpsc::Receiver<Result<Update, Error>>;

/// Subscribes, and returns once the server has confirmed.
pub(super) async fn start(
    client: Client,
    arguments: Payload,
    options: FeedOptions,
) -> Result<(Mode, Updates, JoinHandle<()>), Error> {
    super::require_both_sides(&client)?;
    let descriptor = describe(&client, &options.name).await?;
    let mode = choose(&options, &descriptor.delivery)?;
    let inbox = options.receiver.as_ref().filter(|_| mode == Mode::Webhook).map(|to| to.open());
    let ((out, updates), (opened, confirmed)) = (mpsc::channel(BUFFER), oneshot::channel());
    let driver = Driver {
        client,
        arguments,
        options,
        mode,
        schema: InputSchema::default(),
        seen: Recent::default(),
        out,
        opened: Some(opened),
        failures: 0,
        has_relisted: false,
    };
    driver.schema.set(descriptor.input_schema);
    let task = tokio::spawn(driver.run(inbox));
    confirmed.await.map_err(|_| Reason::Shutdown)??;
    Ok((mode, updates, task))
}

fn choose(options: &FeedOptions, offered: &[Mode]) -> Result<Mode, Error> {
    let wanted = [Mode::Webhook, Mode::Push, Mode::Poll].into_iter();
    let mut usable = wanted
        .filter(|mode| options.mode.is_none_or(|only| only == *mode) && offered.contains(mode))
        .peekable();
    let first =
        *usable.peek().ok_or(errors::mode_not_offered(options.mode.unwrap_or(Mode::Poll)))?;
    usable.find(|mode| *mode != Mode::Webhook || options.receiver.is_some()).ok_or_else(|| {
        Error::local(ErrorKind::NotAllowed, format!("{first} delivery needs `.receiver(…)`"))
    })
}

struct Driver {
    client: Client,
    arguments: Payload,
    /// Its cursor is kept up to date.
    options: FeedOptions,
    mode: Mode,
    schema: InputSchema,
    seen: Recent,
    out: mpsc::Sender<Result<Update, Error>>,
    /// Waits for the first confirmation.
    opened: Option<oneshot::Sender<Result<(), Error>>>,
    /// Since the last confirmation.
    failures: u32,
    has_relisted: bool,
}

impl Driver {
    async fn run(mut self, mut inbox: Option<Inbox>) {
        let (out, client) = (self.out.clone(), self.client.clone());
        let end = tokio::select! {
            biased;
            () = out.closed() => None,
            Err(error) = self.follow(&mut inbox) => Some(error),
            () = client.closed() => Some(Reason::Disconnected.into()),
        };
        match (end, self.opened.take()) {
            (Some(error), Some(opened)) => return drop(opened.send(Err(error))),
            (Some(error), None) => drop(out.send(Err(error)).await),
            (None, _) => {}
        }
        if let Some(inbox) = inbox {
            self.unsubscribe(inbox.url.clone()).await;
        }
    }

    async fn follow(&mut self, inbox: &mut Option<Inbox>) -> Result<Infallible, Error> {
        loop {
            let Err(error) = match (self.mode, &mut *inbox) {
                (_, Some(inbox)) => self.receive(inbox).await,
                (Mode::Push, None) => self.stream().await,
                (_, None) => self.poll().await,
            };
            if self.opened.is_some() {
                return Err(error);
            }
            tracing::debug!(name = self.options.name, %error, "a feed was interrupted");
            self.recover(error).await?;

            // The jitter keeps a restarted server's clients from all returning at once.
            let longest = FIRST_BACKOFF.saturating_mul(1 << self.failures.min(16));
            self.failures = self.failures.saturating_add(1);
            sleep(longest.min(LONGEST_BACKOFF).mul_f64(rand::random_range(0.5..=1.0))).await;
        }
    }

    /// Fails unless another attempt makes sense.
    async fn recover(&mut self, error: Error) -> Result<(), Error> {
        let is_new_schema = error.code() == code::UNSUPPORTED
            && error.data().is_some_and(|data| data["reason"] == errors::SCHEMA_CHANGED);
        if is_transient(&error) {
            Ok(())
        } else if !self.has_relisted && (is_new_schema || error.code() == code::NOT_FOUND) {
            match describe(&self.client, &self.options.name).await {
                Ok(descriptor) => self.schema.set(descriptor.input_schema),
                Err(cause) => return if is_transient(&cause) { Ok(()) } else { Err(error) },
            }
            self.has_relisted = true;
            Ok(())
        } else if is_new_schema && self.options.cursor.take().is_some() {
            // The cursor is of the old schema. Starting from now is reported as a gap.
            Ok(())
        } else {
            Err(error)
        }
    }

    async fn poll(&mut self) -> Result<Infallible, Error> {
        loop {
            let params = wire::PollParams {
                name: self.options.name.clone(),
                arguments: self.arguments.clone(),
                cursor: self.options.cursor.clone(),
                max_age_ms: self.options.max_age.map(millis),
                max_events: None,
            };
            // Events stay raw, so that a malformed one does not take its neighbours with it.
            let poll =
                self.client.call_named::<wire::PollResult<Payload>>(wire::Poll::METHOD, params);
            let page = poll.extension(self.schema.clone()).await?.into_inner();
            self.confirm(page.truncated).await;
            let mut has_moved = page.cursor != self.options.cursor;
            for event in &page.events {
                has_moved |= self.event(event).await;
            }
            self.advance(page.cursor).await;
            if !(page.has_more && has_moved) {
                sleep(Duration::from_millis(page.next_poll_ms).max(self.options.floor)).await;
            }
        }
    }

    async fn stream(&mut self) -> Result<Infallible, Error> {
        let params = wire::StreamParams {
            name: self.options.name.clone(),
            arguments: self.arguments.clone(),
            cursor: self.options.cursor.clone(),
            max_age_ms: self.options.max_age.map(millis),
            heartbeat_ms: self.options.heartbeat.map(millis),
        };
        let request = self.client.call::<wire::Stream>(params).extension(self.schema.clone());
        let (mut stream, mut heartbeat) = (request.stream(), HEARTBEAT);
        loop {
            let next = timeout(heartbeat.saturating_mul(3), stream.message());
            let Some(message) = next.await.map_err(|_| Reason::TimedOut)? else {
                stream.finish().await?;
                return Err(Reason::Disconnected.into());
            };
            let params = message.params();
            match message.method() {
                wire::Active::METHOD => {
                    let active: wire::ActiveParams = params.decode()?;
                    heartbeat = active.heartbeat_ms.map_or(HEARTBEAT, Duration::from_millis);
                    self.confirm(active.truncated).await;
                    self.advance(active.cursor).await;
                }
                wire::Event::METHOD => {
                    self.event(params).await;
                    self.advance(cursor_of(params)).await;
                }
                wire::Heartbeat::METHOD => self.advance(cursor_of(params)).await,
                wire::Terminated::METHOD => return Err(Error::from_wire(params["error"].clone())),
                wire::Trouble::METHOD => {
                    tracing::warn!(name = self.options.name, error = %params["error"], "events are delayed");
                }
                _ => {}
            }
        }
    }

    async fn receive(&mut self, inbox: &mut Inbox) -> Result<Infallible, Error> {
        loop {
            let (url, secret) = (inbox.url.clone(), inbox.secret.clone());
            let params = wire::SubscribeParams {
                name: self.options.name.clone(),
                arguments: self.arguments.clone(),
                delivery: wire::Delivery { mode: Mode::Webhook, url, secret },
                cursor: self.options.cursor.clone(),
                max_age_ms: self.options.max_age.map(millis),
                ttl_ms: self.options.ttl.map(millis).map_or(wire::Ttl::Default, wire::Ttl::Millis),
            };
            let subscribe = self.client.call::<wire::Subscribe>(params);
            let grant = subscribe.extension(self.schema.clone()).await?.into_inner();
            let left =
                grant.refresh_before.map(|end| (end - Utc::now()).to_std().unwrap_or_default());
            let wait = left.map_or(LONGEST_REFRESH, |left| LONGEST_REFRESH.min(left / 2));
            let refresh_at = Instant::now() + wait.max(self.options.floor.min(LONGEST_REFRESH));

            self.confirm(grant.truncated).await;
            // The grant's cursor is past the events that the receiver has acknowledged, so those
            // are yielded before it.
            for _ in 0..inbox.bodies.len() {
                if let Ok(body) = inbox.bodies.try_recv() {
                    self.body(&body).await?;
                }
            }
            self.advance(grant.cursor).await;
            while Instant::now() < refresh_at
                && let Ok(Some(body)) = timeout_at(refresh_at, inbox.bodies.recv()).await
            {
                self.body(&body).await?;
            }
        }
    }

    async fn body(&mut self, body: &Payload) -> Result<(), Error> {
        match body["type"].as_str().as_deref() {
            None => drop(self.event(body).await),
            Some("gap") => self.emit(Ok(Update::Gap)).await,
            Some("terminated") => return Err(Error::from_wire(body["error"].clone())),
            Some(_) => return Ok(()),
        }
        self.advance(cursor_of(body)).await;
        Ok(())
    }

    async fn unsubscribe(&self, url: String) {
        let (name, arguments) = (self.options.name.clone(), self.arguments.clone());
        let params = wire::UnsubscribeParams { name, arguments, delivery: wire::Target { url } };
        let call = self.client.call::<wire::Unsubscribe>(params).extension(self.schema.clone());
        if let Err(error) = call.await {
            tracing::debug!(%error, "a webhook subscription is gone, or is left to expire");
        }
    }

    /// The server has accepted the subscription, for the first time or again.
    async fn confirm(&mut self, truncated: bool) {
        let could_not_resume = self.failures > 0 && self.options.cursor.is_none();
        (self.failures, self.has_relisted, self.options.max_age) = (0, false, None);
        if let Some(opened) = self.opened.take() {
            let _ = opened.send(Ok(()));
        }
        if truncated || could_not_resume {
            self.emit(Ok(Update::Gap)).await;
        }
    }

    /// Yields an event unless it is a repeat, and tells whether it did.
    async fn event(&mut self, event: &Payload) -> bool {
        let event = event.decode::<Occurrence>();
        let is_new = event.as_ref().map_or(true, |event| self.seen.insert(&event.event_id));
        if is_new {
            self.emit(event.map(Update::Event)).await;
        }
        is_new
    }

    async fn advance(&mut self, cursor: Option<String>) {
        if let Some(cursor) = cursor.filter(|cursor| self.options.cursor.as_ref() != Some(cursor)) {
            self.options.cursor = Some(cursor.clone());
            self.emit(Ok(Update::Cursor(cursor))).await;
        }
    }

    async fn emit(&self, update: Result<Update, Error>) {
        // `run` notices when the feed is gone.
        let _ = self.out.send(update).await;
    }
}

fn cursor_of(message: &Payload) -> Option<String> {
    message["cursor"].as_str().map(String::from)
}

fn is_transient(error: &Error) -> bool {
    use mcp_extend::code::{INTERNAL_ERROR, OVERLOADED};
    match error.kind() {
        ErrorKind::Cancelled(_) => true,
        ErrorKind::Transport => error
            .http_status()
            .is_none_or(|status| status.is_server_error() || matches!(status.as_u16(), 408 | 429)),
        ErrorKind::Peer => {
            matches!(error.code(), INTERNAL_ERROR | OVERLOADED)
                || error.data().is_some_and(|data| data["limit"] == errors::VERIFICATION_LIMIT)
        }
        _ => false,
    }
}
