//! `subscriptions/listen`: one stream from those of all members.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::future::join_all;
use mcp_extend::{Call, Error, Message, Notification, Payload, Reply, code, method::Acknowledged};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Shared,
    absence::{LIST_CHANGES, pauses},
    opening::unite,
    source::Source,
    task_ids,
};

const FILTER: &str = "notifications";
const URIS: &str = "resourceSubscriptions";

/// A member's first answer: the filter that it accepted, which is empty if it failed.
type Answer = watch::Sender<Option<Payload>>;

impl Shared {
    pub(super) async fn listen(&self, call: Call) -> Result<Reply, Error> {
        let filters = self.split_filter(&call).await;
        let answers: Vec<Answer> = filters.iter().map(|_| watch::Sender::new(None)).collect();
        let is_open = watch::Sender::new(false);
        let parts = self.sources.iter().zip(&filters).zip(&answers);

        let streams = join_all(parts.clone().map(|((source, filter), answer)| {
            let mut part = call.clone();
            part.params_mut().set(FILTER, filter.clone());
            follow(source, part, answer, &is_open)
        }));
        let acknowledge = async {
            let waits = parts.map(|((source, _), answer)| async move {
                let _ =
                    timeout(source.absence.wait(), answer.subscribe().wait_for(Option::is_some))
                        .await;
            });
            join_all(waits).await;
            // The gateway's own lists change whenever a member joins.
            let mut accepted = Payload::object();
            for (key, _) in wanted_changes(&call) {
                accepted.set(key, true);
            }
            for answer in &answers {
                unite(&mut accepted, &answer.borrow().clone().unwrap_or_default());
            }
            let params = Payload::object().with(FILTER, accepted);
            call.peer().send(Message::raw(Acknowledged::METHOD, params)).await?;
            is_open.send_replace(true);
            call.closing().await;
            Ok(Reply::empty())
        };
        tokio::select! {
            outcome = acknowledge => outcome,
            never = async { streams.await; pending().await } => never,
        }
    }

    /// The filter for each member. It hears only of its own resources and tasks.
    async fn split_filter(&self, call: &Call) -> Vec<Payload> {
        let requested = &call.params()[FILTER];
        let uris = requested[URIS].items().iter().filter_map(Payload::as_str);
        let uris: Vec<_> = uris.map(String::from).collect();
        let owners = self.locate(&uris, call).await;
        let filter_of = |place| {
            let mut filter = requested.clone();
            if let Some(own) = filter.get_mut(URIS) {
                let mine = uris.iter().zip(&owners).filter(|(_, owners)| owners.contains(&place));
                *own = mine.map(|(uri, _)| Payload::from(uri.as_str())).collect();
            }
            if let Some(ids) = filter.get_mut(task_ids::FILTER_KEY).and_then(Payload::items_mut) {
                ids.retain(|id| self.task_owner(id) == Some(place));
            }
            for key in [URIS, task_ids::FILTER_KEY] {
                if filter[key].items().is_empty() {
                    filter.remove(key);
                }
            }
            filter
        };
        (0..self.sources.len()).map(filter_of).collect()
    }
}

/// Keeps a stream open to one member, for as long as the caller's lasts.
async fn follow(source: &Source, mut call: Call, answer: &Answer, is_open: &watch::Sender<bool>) {
    let changes: Vec<_> = wanted_changes(&call).map(|(_, method)| method).collect();
    let has_failed = Arc::new(AtomicBool::new(false));
    let shared = Arc::new((answer.clone(), is_open.subscribe(), changes, has_failed.clone()));
    call.on_message(move |message, stream| {
        let shared = shared.clone();
        async move {
            if !message.is::<Acknowledged>() {
                return stream.send(message).await;
            }
            let (answer, is_open, changes, has_failed) = &*shared;
            let is_late = *is_open.borrow() || has_failed.load(Ordering::Relaxed);
            answer.send_replace(Some(message.params()[FILTER].clone()));
            let _ = is_open.clone().wait_for(|is_open| *is_open).await;
            // No hook may drop an acknowledgement. The server lets only a provider's first one out.
            stream.send(message).await?;
            for method in changes.iter().filter(|_| is_late) {
                stream.send(Message::raw(method, Payload::object())).await?;
            }
            Ok(())
        }
    });

    let mut delays = pauses();
    loop {
        let started = Instant::now();
        let outcome = Box::pin(source.call(call.clone())).await;
        has_failed.store(true, Ordering::Relaxed);
        answer.send_modify(|accepted| {
            accepted.get_or_insert_default();
        });
        if outcome.is_err_and(|error| error.code() == code::METHOD_NOT_FOUND) {
            return;
        }
        let delay = delays.next().unwrap_or_default();
        sleep(delay.saturating_sub(started.elapsed())).await;
    }
}

fn wanted_changes(call: &Call) -> impl Iterator<Item = (&'static str, &'static str)> {
    LIST_CHANGES.into_iter().filter(|(key, _)| call.params()[FILTER][*key].as_bool() == Some(true))
}
