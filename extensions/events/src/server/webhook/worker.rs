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
    sender::{Letter, Sender},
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
pub(super) struct Means {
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
    courier: Arc<Courier>,
    task: AbortOnDropHandle<()>,
}

impl Worker {
    pub(super) fn start(means: &Arc<Means>, subscription: Subscription) -> Self {
        let Subscription { id, salt, version, terms, progress } = subscription;
        let courier = Arc::new(Courier {
            means: means.clone(),
            id,
            salt,
            share: means.sender.share(&terms.principal),
            terms: watch::Sender::new(terms),
            progress: Mutex::new(progress.clone()),
            connections: Semaphore::new(CONNECTIONS),
        });
        let task = AbortOnDropHandle::new(tokio::spawn(courier.clone().run()));
        Self { version, saved: progress, courier, task }
    }

    pub(super) fn salt(&self) -> &str {
        &self.courier.salt
    }

    pub(super) fn is_running(&self, salt: &str) -> bool {
        self.salt() == salt && !self.task.is_finished()
    }

    pub(super) fn progress(&self) -> Progress {
        lock(&self.courier.progress).clone()
    }

    pub(super) fn amend(&mut self, subscription: &Subscription) {
        self.version = subscription.version;
        self.courier.terms.send_replace(subscription.terms.clone());
    }
}

struct Courier {
    means: Arc<Means>,
    id: String,
    salt: String,
    terms: watch::Sender<Terms>,
    progress: Mutex<Progress>,
    connections: Semaphore,
    /// The connections of all this caller's subscriptions.
    share: Arc<Semaphore>,
}

impl Courier {
    /// If it stops while the subscription is stored, the dispatcher starts another.
    async fn run(self: Arc<Self>) {
        match self.follow().await {
            Fault::Passing(error) => tracing::warn!(self.id, ?error, "webhook delivery stopped"),
            // Deleting the subscription ends this task, so the last word needs one of its own.
            Fault::Final(error) => {
                let stop = self.means.stop.clone();
                let _ = tokio::spawn(async move { stop.run(self.terminate(error)).await }).await;
            }
        }
    }

    async fn follow(self: &Arc<Self>) -> Fault {
        let Terms { principal, arguments, descriptor, .. } = self.terms.borrow().clone();
        let (core, name) = (self.means.core.clone(), descriptor.name.clone());
        let interest =
            Interest { caller: Some(Caller::new(principal)), name, arguments, mode: Mode::Webhook };
        let access = Access::unchecked(&core, interest, Some(Arc::new(descriptor)));
        let watermark = lock(&self.progress).watermark;
        let mut reader = match Reader::at(core, access, watermark).await {
            Ok(reader) => reader,
            Err(error) => return Fault::Passing(error),
        };

        // For each unfinished message, the position before all that it stands for.
        let (mut unfinished, mut deliveries) = (BTreeSet::new(), JoinSet::new());
        loop {
            lock(&self.progress).watermark = unfinished.first().copied().unwrap_or(reader.position);
            let room = WINDOW.saturating_sub(unfinished.len());
            tokio::select! {
                biased;
                Some(finished) = deliveries.join_next() => {
                    match finished {
                        Ok(before) => unfinished.remove(&before),
                        Err(panic) => return Fault::Passing(Error::internal(panic)),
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
                Err(Fault::Passing(error)) => {
                    tracing::warn!(self.id, ?error, "webhook delivery is held back");
                    continue;
                }
                Err(fault) => return fault,
            };
            for step in steps {
                let (Step::Event(position, _) | Step::Gap(position)) = step;
                // A message covers itself, but never an earlier one that is unacknowledged.
                let safe = unfinished.first().copied().unwrap_or(position);
                let (courier, letter) = (self.clone(), self.letter(step, &reader.topic, safe));
                unfinished.insert(before);
                deliveries.spawn(async move {
                    courier.deliver(&letter).await;
                    before
                });
                before = position;
            }
        }
    }

    fn letter(&self, step: Step, topic: &Topic, safe: Position) -> Letter {
        let cursor = topic.cursor(safe);
        if let Step::Event(position, event) = step {
            let body = Payload::encode(&Occurrence { cursor: Some(cursor.clone()), ..event });
            if let Some(body) = body.ok().filter(|body| body.json_len() <= MAX_BODY) {
                // The salt makes it unguessable, and the same after a restart.
                let id = format!("msg_{}", digest(&[&self.salt, &position.to_string()]));
                return Letter { id, body: body.to_string() };
            }
            tracing::error!(self.id, "a transformed event is too large for a webhook");
        }
        Letter::control("gap", "cursor", cursor)
    }

    /// Tries until the letter is acknowledged, refused for good, or out of retries.
    async fn deliver(&self, letter: &Letter) {
        let mut delays = self.means.sender.policy.retry_delays.iter();
        loop {
            let outcome = self.attempt(letter).await;
            self.record(outcome);
            match (outcome, delays.next()) {
                (Ok(status), _) if status.is_success() || status == StatusCode::GONE => return,
                (Ok(StatusCode::PAYLOAD_TOO_LARGE), _) | (_, None) => break,
                (_, Some(delay)) => sleep(with_jitter(*delay)).await,
            }
        }
        tracing::warn!(self.id, letter.id, "a webhook was abandoned");
        lock(&self.progress).abandoned += 1;
    }

    async fn attempt(&self, letter: &Letter) -> Result<StatusCode, Failure> {
        let (sender, _connection) = (&self.means.sender, self.connections.acquire().await);
        while let Some(pause) = self.pause() {
            sleep(with_jitter(pause)).await;
        }
        // Past its expiry, it waits for a refresh that another process took, or to be dropped.
        let _ = self.terms.subscribe().wait_for(Terms::is_live).await;
        let _share = self.share.acquire().await;
        let recipient = self.terms.borrow().recipient(&self.id, &sender.policy);
        let answer = sender.deliver(&recipient, letter).await?;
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
        let is_overdue = since(progress.failed_since?) >= self.means.sender.policy.give_up_after;
        progress.last_error.filter(|_| is_overdue && self.terms.borrow().expires.is_none())
    }

    async fn terminate(&self, error: Error) {
        match self.means.store.delete(&self.id, &self.salt).await {
            Ok(true) => {
                self.terms.send_modify(|terms| terms.expires = None);
                self.deliver(&Letter::control("terminated", "error", error.into_wire())).await;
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
