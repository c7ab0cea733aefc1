//! The life of one task, from being stored to its ending.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use futures_util::future::maybe_done;
use mcp_extend::{
    Call, Cancellation, Error, Next, Payload, Reason, Reply, method::CallTool, types::ShutdownDelay,
};
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

use super::{
    job::{Job, Phase},
    ledger::Ledger,
    runner::Enlisted,
    state::{Ending, State, now},
};
use crate::wire::HANDLE;

type Outcome = Result<Reply<CallTool>, Error>;

const RETRY: Duration = Duration::from_millis(250);
/// How often a working store may refuse a change before we take it that it always will.
const REFUSALS: usize = 3;

/// A call that has left its request behind.
pub(super) struct Work {
    pub(super) job: Arc<Job>,
    pub(super) call: Call<CallTool>,
    pub(super) next: Next<CallTool>,
    /// Gives a task the same grace at shutdown as a direct call.
    pub(super) _delay: ShutdownDelay,
}

impl Work {
    /// Stores the task and finishes `round`. `answer` gets the handle, or else the direct outcome.
    pub(super) async fn run(
        self,
        round: impl Future<Output = Outcome>,
        answer: oneshot::Sender<Outcome>,
    ) {
        let Job { runner, cancellation, .. } = &*self.job;
        let state = State::new(&runner.ledger.options);
        let enlisted = runner.enlist(&state.task.task_id);

        // The round is polled meanwhile, since it may hold what the store is waiting for.
        let mut round = Box::pin(maybe_done(round));
        let mut create = pin!(runner.ledger.create(&state, &self.call));
        let created = tokio::select! {
            created = &mut create => created,
            () = &mut round => create.await,
        };
        let round = async move {
            (&mut round).await;
            round.as_mut().take_output().expect("the round has ended")
        };

        let _running = match created {
            Ok(running) => running,
            Err(error) => {
                tracing::warn!(?error, "a call could not become a task");
                drop(enlisted);
                self.job.settle(Phase::Refused(error));
                let outcome = cancellation.run(round).await;
                let _ = answer.send(outcome.unwrap_or_else(|reason| Err(reason.into())));
                return;
            }
        };
        self.job.settle(Phase::Task(enlisted.id.clone()));
        let handle = Payload::encode(&state.task).map(|task| task.with("resultType", HANDLE));
        let _ = answer.send(handle.map(Reply::from));

        let (latest, states) = watch::channel(state.clone());
        let ended = tokio::select! {
            ended = cancellation.run(self.rounds(&enlisted.id, round, states)) => ended,
            never = observe(&enlisted, &latest, cancellation) => match never {},
        };
        let ending = match (ended, cancellation.reason()) {
            (Ok(completed @ Ending::Completed(_)), _) => completed,
            (Ok(ending), None) => ending,
            (_, Some(Reason::Shutdown)) => {
                Ending::fault("The server shut down while the task was running")
            }
            _ => Ending::Cancelled,
        };
        self.finish(&enlisted.id, ending).await;
    }

    fn ledger(&self) -> &Ledger {
        &self.job.runner.ledger
    }

    /// Plays the client's part in each input round, so a tool asks as it would in a direct call.
    async fn rounds(
        &self,
        id: &str,
        first: impl Future<Output = Outcome>,
        mut states: watch::Receiver<State>,
    ) -> Ending {
        let (mut outcome, mut round) = (first.await, 0);
        let mut call = self.call.clone();
        loop {
            let reply: Reply = match self.call.to_answer(outcome.map(|it| it.into_payload().into()))
            {
                Ok(result) => result.into(),
                Err(error) => return Ending::Failed(error),
            };
            if !reply.is_input_required() {
                return Ending::Completed(reply.into_payload());
            }
            round += 1;
            let state = reply.get("requestState").map(|state| self.call.keep_state(state));
            let requests = &reply["inputRequests"];
            let responses = if requests.members().len() == 0 {
                sleep(self.ledger().options.poll_interval).await;
                None
            } else if self.persist(id, |state| state.ask(round, requests)).await {
                let answered = states.wait_for(|state| state.responses(round).is_some()).await;
                answered.expect("the observer outlives the rounds").responses(round).cloned()
            } else {
                return Ending::fault("The task's input requests could not be stored");
            };
            call.next_round(state, responses);
            outcome = self.next.clone().run(call.clone()).await;
        }
    }

    async fn finish(&self, id: &str, ending: Ending) {
        let ttl = self.ledger().options.ttl;
        if self.persist(id, |state| state.finish(ending.clone(), ttl)).await {
            return;
        }
        let ending = Ending::fault("The task ended, but its outcome could not be stored");
        self.persist(id, |state| state.finish(ending.clone(), ttl)).await;
    }

    /// Makes a change, waiting out any outage. It fails only if the store works and still refuses.
    async fn persist(&self, id: &str, change: impl Fn(&mut State)) -> bool {
        let change = |state: &mut State| {
            change(state);
            Ok(())
        };
        let (mut refusals, mut has_failed) = (0, false);
        loop {
            let mut outcome = self.ledger().update(id, change).await;
            // A write whose answer was lost may have been made, without a word to the listeners.
            if has_failed && outcome.is_ok() {
                outcome = self.ledger().announce(id).await;
            }
            let Err(error) = outcome else { return true };
            tracing::warn!(?error, "cannot store a change to a task");
            has_failed = true;
            refusals += usize::from(self.ledger().is_writable(id).await);
            if refusals == REFUSALS {
                return false;
            }
            sleep(RETRY).await;
        }
    }
}

/// Keeps `latest` up to date with what others did to the task, and cancels work that nobody awaits.
async fn observe(
    Enlisted { runner, id, signal }: &Enlisted,
    latest: &watch::Sender<State>,
    cancellation: &Cancellation,
) -> Infallible {
    let expires_at = latest.borrow().expires_at();
    let acknowledge = |state: &mut State| {
        // Only a signal whose cause we have seen is taken back.
        state.is_signalled &= *state != *latest.borrow();
        Ok(())
    };
    while cancellation.reason().is_none() {
        let left = Duration::from_millis((expires_at - now()).try_into().unwrap_or(0));
        if tokio::time::timeout(left, signal.notified()).await.is_err() {
            cancellation.cancel(Reason::TimedOut);
            break;
        }
        // After a failure the record is still signalled, so we are woken again.
        match runner.ledger.read(id).await {
            Ok(Some(state)) if !state.is_cancelling && !state.is_finished() => {
                latest.send_replace(state);
                let _ = runner.ledger.update(id, acknowledge).await;
            }
            Ok(_) => cancellation.cancel(Reason::Cancelled),
            Err(error) => tracing::warn!(?error, "cannot read a running task"),
        }
    }
    std::future::pending().await
}
