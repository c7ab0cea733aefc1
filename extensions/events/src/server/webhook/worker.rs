//! Delivers one subscription: its retries, its watermark and its end.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use chrono::{SubsecRound, Utc};
use http::StatusCode;
use mcp_extend::{Caller, Cancellation, Error, Payload};
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    sender::{Sender, WebhookMessage},
    store::{Progress, Store, Subscription, Terms, since},
};
use crate::{
    Mode, Occurrence, errors, lock,
    server::{
        Core,
        access::{Access, Fault, Interest},
        digest,
        reader::{Reader, Step},
        topic::{Position, Topic},
    },
    wire::{Failure, MAX_BODY},
};

/// Messages of one subscription that are being sent or waiting for a retry.
const WINDOW: usize = 32;
/// Of those, the ones on the wire.
const CONNECTIONS: usize = 4;

/// What all workers share.
pub(super) struct Shared {
    pub(super) core: Arc<Core>,
    pub(super) sender: Sender,
    pub(super) store: Store,
    pub(super) stop: Cancellation,
}

/// Dropping it stops delivery.
pub(super) struct Worker {
    pub(super) version: i64,
    /// The progress that the database has.
    pub(super) saved: Progress,
    state: Arc<WorkerState>,
    task: AbortOnDropHandle<()>,
}

impl Worker {
    pub(super) fn start(shared: &Arc<Shared>, subscription: Subscription) -> Self {
        let Subscription { id, salt, version, terms, progress } = subscription;
        let state = Arc::new(WorkerState {
            shared: shared.clone(),
            id,
            salt,
            share: shared.sender.share(&terms.principal),
            terms: watch::Sender::new(terms),
            progress: Mutex::new(progress.clone()),
            connections: Semaphore::new(CONNECTIONS),
        });
        let task = AbortOnDropHandle::new(tokio::spawn(state.clone().run()));
        Self { version, saved: progress, state, task }
    }

    pub(super) fn salt(&self) -> &str {
        &self.state.salt
    }

    pub(super) fn is_running(&self, salt: &str) -> bool {
        self.salt() == salt && !self.task.is_finished()
    }

    pub(super) fn progress(&self) -> Progress {
        lock(&self.state.progress).clone()
    }

    pub(super) fn amend(&mut self, subscription: &Subscription) {
        self.version = subscription.version;
        self.state.terms.send_replace(subscription.terms.clone());
    }
}

struct WorkerState {
    shared: Arc<Shared>,
    id: String,
    salt: String,
    terms: watch::Sender<Terms>,
    progress: Mutex<Progress>,
    connections: Semaphore,
    /// The connections of all this caller's subscriptions.
    share: Arc<Semaphore>,
}

impl WorkerState {
    /// If it stops while the subscription is stored, the dispatcher starts another.
    async fn run(self: Arc<Self>) {
        match self.follow().await {
            Fault::Transient(error) => tracing::warn!(self.id, ?error, "webhook delivery stopped"),
            // Deleting the subscription aborts this task, so `terminated` is sent from another.
            Fault::Final(error) => {
                let stop = self.shared.stop.clone();
                let _ = tokio::spawn(async move { stop.run(self.terminate(error)).await }).await;
            }
        }
    }

    async fn follow(self: &Arc<Self>) -> Fault {
        let Terms { principal, arguments, descriptor, .. } = self.terms.borrow().clone();
        let (core, name) = (self.shared.core.clone(), descriptor.name.clone());
        let interest =
            Interest { caller: Some(Caller::new(principal)), name, arguments, mode: Mode::Webhook };
        let access = Access::unchecked(&core, interest, Some(Arc::new(descriptor)));
        let watermark = lock(&self.progress).watermark;
        let mut reader = match Reader::at(core, access, watermark).await {
            Ok(reader) => reader,
            Err(error) => return Fault::Transient(error),
        };

        // For each unfinished message, the log position just before it.
        let (mut unfinished, mut deliveries) = (BTreeSet::new(), JoinSet::new());
        loop {
            lock(&self.progress).watermark = unfinished.first().copied().unwrap_or(reader.position);
            let room = WINDOW.saturating_sub(unfinished.len());
            tokio::select! {
                biased;
                Some(finished) = deliveries.join_next() => {
                    match finished {
                        Ok(before) => unfinished.remove(&before),
                        Err(panic) => return Fault::Transient(Error::internal(panic)),
                    };
                    match self.is_hopeless() {
                        Some(failure) => return Fault::Final(errors::endpoint_failed(failure)),
                        None => continue,
                    }
                }
                () = reader.ready(room > 0) => {}
            }
            let mut before = reader.position;
            let steps = match reader.read(room).await {
                Ok(steps) => steps,
                Err(Fault::Transient(error)) => {
                    tracing::warn!(self.id, ?error, "webhook delivery is held back");
                    continue;
                }
                Err(fault) => return fault,
            };
            for step in steps {
                let (Step::Event(position, _) | Step::Gap(position)) = step;
                // A message's cursor is its own position, unless an earlier one is unacknowledged.
                let safe = unfinished.first().copied().unwrap_or(position);
                let (state, message) = (self.clone(), self.message(step, &reader.topic, safe));
                unfinished.insert(before);
                deliveries.spawn(async move {
                    state.deliver(&message).await;
                    before
                });
                before = position;
            }
        }
    }

    fn message(&self, step: Step, topic: &Topic, safe: Position) -> WebhookMessage {
        let cursor = topic.cursor(safe);
        if let Step::Event(position, event) = step {
            let body = Payload::encode(&Occurrence { cursor: Some(cursor.clone()), ..event });
            if let Some(body) = body.ok().filter(|body| body.json_len() <= MAX_BODY) {
                // The salt makes it unguessable, and the same after a restart.
                let id = format!("msg_{}", digest(&[&self.salt, &position.to_string()]));
                return WebhookMessage { id, body: body.to_string() };
            }
            tracing::error!(self.id, "a transformed event is too large for a webhook");
        }
        WebhookMessage::control("gap", "cursor", cursor)
    }

    /// Tries until the message is acknowledged, refused for good, or out of retries.
    async fn deliver(&self, message: &WebhookMessage) {
        let mut delays = self.shared.sender.policy.retry_delays.iter();
        loop {
            let outcome = self.attempt(message).await;
            self.record(outcome);
            match (outcome, delays.next()) {
                (Ok(status), _) if status.is_success() || status == StatusCode::GONE => return,
                (Ok(StatusCode::PAYLOAD_TOO_LARGE), _) | (_, None) => break,
                (_, Some(delay)) => sleep(with_jitter(*delay)).await,
            }
        }
        tracing::warn!(self.id, message.id, "a webhook was abandoned");
        lock(&self.progress).abandoned += 1;
    }

    async fn attempt(&self, message: &WebhookMessage) -> Result<StatusCode, Failure> {
        let (sender, _connection) = (&self.shared.sender, self.connections.acquire().await);
        while let Some(pause) = self.pause() {
            sleep(with_jitter(pause)).await;
        }
        // An expired subscription waits here until a refresh arrives, perhaps through another
        // process, or its worker is dropped.
        let _ = self.terms.subscribe().wait_for(Terms::is_live).await;
        let _share = self.share.acquire().await;
        let recipient = self.terms.borrow().recipient(&self.id, &sender.policy);
        let answer = sender.deliver(&recipient, message).await?;
        if let Some(wait) = answer.retry_after {
            let not_before = &mut lock(&self.progress).not_before;
            *not_before = Some(Utc::now() + wait).max(*not_before);
        }
        Ok(answer.status)
    }

    /// What is left of a `Retry-After`. It holds back all of the subscription's messages.
    fn pause(&self) -> Option<Duration> {
        (lock(&self.progress).not_before? - Utc::now()).to_std().ok()
    }

    fn record(&self, outcome: Result<StatusCode, Failure>) {
        let (mut progress, now) = (lock(&self.progress), Utc::now().trunc_subsecs(3));
        progress.last_error = match outcome {
            Ok(status) if status.is_success() => None,
            Ok(status) if status.is_server_error() => Some(Failure::Http5xx),
            Ok(_) => Some(Failure::Http4xx),
            Err(failure) => Some(failure),
        };
        match outcome {
            Ok(status) if status.is_success() => {
                (progress.last_delivery_at, progress.failed_since) = (Some(now), None);
            }
            // The endpoint is alive, and turns down this one message.
            Ok(StatusCode::GONE) => progress.failed_since = None,
            _ => progress.failed_since = progress.failed_since.or(Some(now)),
        }
    }

    /// Nothing else would ever end a subscription without expiry whose endpoint is gone.
    fn is_hopeless(&self) -> Option<Failure> {
        let progress = lock(&self.progress).clone();
        let is_overdue = since(progress.failed_since?) >= self.shared.sender.policy.give_up_after;
        progress.last_error.filter(|_| is_overdue && self.terms.borrow().expires.is_none())
    }

    async fn terminate(&self, error: Error) {
        match self.shared.store.delete(&self.id, &self.salt).await {
            Ok(true) => {
                self.terms.send_modify(|terms| terms.expires = None);
                self.deliver(&WebhookMessage::control("terminated", "error", error.into_wire()))
                    .await;
            }
            Ok(false) => {}
            Err(error) => tracing::warn!(self.id, ?error, "cannot end a subscription yet"),
        }
    }
}

/// Adds up to a quarter, so that what failed together does not come back together.
fn with_jitter(delay: Duration) -> Duration {
    delay.saturating_add(delay.mul_f64(rand::random_range(0.0..0.25)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jitter_spreads_a_delay_over_a_further_quarter() {
        let delays = (0..1000).map(|_| with_jitter(Duration::from_secs(40)).as_secs());
        assert_eq!(delays.collect::<BTreeSet<_>>(), (40..50).collect());
    }
}
