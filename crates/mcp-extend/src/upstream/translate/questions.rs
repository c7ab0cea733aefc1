//! The requests that an upstream makes in its session, on their way to a stateless caller.
//!
//! Such a caller can be asked only in the result of a call. So a question waits here until a call
//! takes it along, and the upstream's work on that call waits here until the caller comes back.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use tokio::sync::{Notify, OwnedMutexGuard, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::upstream::{backlog::Queue, inbox::InFlight};
use crate::{
    base::{Error, Payload, code, lock},
    call::Context,
    protocol::{
        Message, core,
        method::{ListRoots, Ping},
    },
};

#[derive(Default)]
pub(in crate::upstream) struct Questions {
    state: Mutex<State>,
    asked: Notify,
    /// Held by the call that has an anonymous session to itself.
    pub(super) exclusive: Arc<tokio::sync::Mutex<()>>,
    /// Held while the upstream may still be taking in the roots.
    pub(super) settling: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Question>,
    /// The upstream has asked for roots, so it may be keeping them.
    wants_roots: bool,
    roots: Option<Payload>,
    /// The session is past the time in which servers ask for roots unprompted.
    is_settled: bool,
    /// By request state, oldest first.
    suspended: VecDeque<(String, Suspended)>,
}

pub(super) struct Question {
    pub(super) message: Message,
    pub(super) answer: oneshot::Sender<Result<Payload, Error>>,
}

/// A request that the upstream is working on, over all the rounds of its call.
pub(super) struct Work {
    /// The request, without what differs between its rounds.
    pub(super) subject: [Payload; 3],
    pub(super) outcome: AbortOnDropHandle<Result<Payload, Error>>,
    pub(super) messages: Queue,
    /// By their keys in `inputRequests`.
    pub(super) unanswered: Vec<(String, Question)>,
    pub(super) _in_flight: InFlight,
    pub(super) _exclusive: Option<OwnedMutexGuard<()>>,
}

struct Suspended {
    work: Work,
    _expiry: AbortOnDropHandle<()>,
}

impl Questions {
    /// Gives the caller's answer to a request of the upstream.
    pub(in crate::upstream) async fn ask(&self, cx: &Context) -> Result<Payload, Error> {
        if cx.is::<Ping>() {
            return Ok(Payload::object());
        }
        if core::input_capability(cx.method()).is_none() {
            return Err(Error::method_not_found(cx.method()));
        }
        let (answer, answered) = oneshot::channel();
        {
            let mut state = lock(&self.state);
            state.wants_roots |= cx.is::<ListRoots>();
            if let Some(roots) = state.roots.as_ref().filter(|_| cx.is::<ListRoots>()) {
                return Ok(roots.clone());
            }
            state.waiting.retain(|question| !question.answer.is_closed());
            state.waiting.push_back(Question { message: cx.message().clone(), answer });
        }
        self.asked.notify_one();
        let unanswered =
            || Error::new(code::INTERNAL_ERROR, "The client could not be asked, or did not answer");
        answered.await.unwrap_or_else(|_| Err(unanswered()))
    }

    /// Waits for a question that the upstream still wants answered.
    pub(super) async fn next(&self) -> Question {
        loop {
            let question = lock(&self.state).waiting.pop_front();
            match question {
                Some(question) if question.answer.is_closed() => {}
                Some(question) => return question,
                None => self.asked.notified().await,
            }
        }
    }

    /// Fails the questions that no call has taken.
    pub(super) fn refuse_waiting(&self) {
        lock(&self.state).waiting.clear();
    }

    /// Fails the questions that an earlier call has left behind, so that they reach no other caller.
    pub(super) fn refuse_all_but_roots(&self) {
        lock(&self.state).waiting.retain(|question| question.message.is::<ListRoots>());
    }

    pub(super) fn wants_roots(&self) -> bool {
        lock(&self.state).wants_roots
    }

    pub(super) fn is_settled(&self) -> bool {
        lock(&self.state).is_settled
    }

    pub(super) fn set_settled(&self) {
        lock(&self.state).is_settled = true;
    }

    /// Takes the caller's present roots, and answers the upstream if it is waiting for them.
    pub(super) fn set_roots(&self, roots: &Payload) -> RootsChange {
        let mut state = lock(&self.state);
        if state.roots.replace(roots.clone()).is_some_and(|known| known["roots"] == roots["roots"])
        {
            return RootsChange::None;
        }
        let (asked, others): (VecDeque<_>, _) =
            state.waiting.drain(..).partition(|question| question.message.is::<ListRoots>());
        state.waiting = others;
        let answered = asked.into_iter().filter_map(|it| it.answer.send(Ok(roots.clone())).ok());
        if answered.count() > 0 { RootsChange::Answered } else { RootsChange::Unannounced }
    }

    /// Keeps `work` under `state` until `expiry` ends. Past `limit`, the oldest is given up.
    pub(super) fn suspend(
        &self,
        state: String,
        work: Work,
        expiry: AbortOnDropHandle<()>,
        limit: usize,
    ) {
        let mut all = lock(&self.state);
        all.suspended.push_back((state, Suspended { work, _expiry: expiry }));
        if all.suspended.len() > limit {
            all.suspended.pop_front();
        }
    }

    pub(super) fn resume(&self, state: &str, fits: impl Fn(&Work) -> bool) -> Option<Work> {
        let suspended = &mut lock(&self.state).suspended;
        let place = suspended.iter().position(|(other, it)| other == state && fits(&it.work))?;
        suspended.remove(place).map(|(_, it)| it.work)
    }

    /// Forgets a session that has ended.
    pub(in crate::upstream) fn reset(&self) {
        let _ended = std::mem::take(&mut *lock(&self.state));
    }
}

pub(super) enum RootsChange {
    None,
    /// The upstream was waiting for the roots, and has been sent them.
    Answered,
    /// The upstream has others, and must be told to ask again.
    Unannounced,
}
