//! Status notifications on `subscriptions/listen`.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
};

use mcp_extend::{
    Call, Context, Error, Forward, Message, Next, Reply,
    method::{Acknowledged, Listen},
};
use tokio::{
    sync::{Mutex, mpsc},
    time::sleep,
};

use super::{methods::require_declared, runner::Runner};
use crate::{
    TaskStatus,
    method::TaskChanged,
    wire::{TASK_ID, TASK_IDS},
};

/// Ids in one filter. Each costs a read of the store.
const MAX_IDS: usize = 1000;

/// The ids that are the caller's own.
pub(super) async fn accept(
    runner: Arc<Runner>,
    ids: Vec<String>,
    cx: Context,
) -> Result<Vec<String>, Error> {
    require_declared(&cx)?;
    if ids.len() > MAX_IDS {
        return Err(Error::invalid_params(format!("`{TASK_IDS}` may have {MAX_IDS} ids at most")));
    }
    let (mut seen, mut accepted) = (HashSet::new(), Vec::new());
    for id in &ids {
        if seen.insert(id) && runner.ledger.find(id, &cx).await?.is_some() {
            accepted.push(id.clone());
        }
    }
    Ok(accepted)
}

/// Starts a listener off with each task as it is, since it may have ended already, and from then on
/// passes only what is newer.
pub(super) async fn catch_up(
    runner: Arc<Runner>,
    mut call: Call<Listen>,
    next: Next<Listen>,
) -> Result<Reply<Listen>, Error> {
    if !call.params()["notifications"][TASK_IDS].is_array() {
        return next.run(call).await;
    }
    let (acknowledged, stream) = mpsc::channel(1);
    let cx = Context::clone(&call);
    let listener = Arc::new(Listener { runner, cx, acknowledged, unfinished: Mutex::default() });
    let passing = Arc::clone(&listener);
    call.on_message(move |message, stream| Arc::clone(&passing).pass(message, stream));
    tokio::select! {
        outcome = next.run(call) => outcome,
        never = listener.poll(stream) => match never {},
    }
}

struct Listener {
    runner: Arc<Runner>,
    cx: Context,
    /// Hands the stream to [`poll`](Self::poll).
    acknowledged: mpsc::Sender<Forward>,
    /// For each task, the `lastUpdatedAt` that was sent last. Ours sort as text.
    unfinished: Mutex<HashMap<String, String>>,
}

impl Listener {
    async fn pass(self: Arc<Self>, message: Message, stream: Forward) -> Result<(), Error> {
        if message.is::<TaskChanged>() {
            return self.send_if_newer(message, &stream).await;
        }
        if !message.is::<Acknowledged>() {
            return stream.send(message).await;
        }
        let ids = message.params()["notifications"][TASK_IDS].clone();
        stream.send(message).await?;
        let ids = ids.items().iter().filter_map(|id| Some((id.as_str()?.into(), String::new())));
        *self.unfinished.lock().await = ids.collect();
        self.refresh(&stream).await?;
        let _ = self.acknowledged.try_send(stream);
        Ok(())
    }

    /// Finds the changes that nobody told us of: a replica may stop between a write and its notice.
    async fn poll(&self, mut stream: mpsc::Receiver<Forward>) -> Infallible {
        let stream = stream.recv().await.expect("the listener holds the sender");
        loop {
            sleep(self.runner.ledger.options.lease).await;
            if let Err(error) = self.refresh(&stream).await {
                tracing::debug!(?error, "cannot bring a listener up to date");
            }
        }
    }

    async fn refresh(&self, stream: &Forward) -> Result<(), Error> {
        let ids: Vec<String> = self.unfinished.lock().await.keys().cloned().collect();
        for id in ids {
            match self.runner.ledger.find(&id, &self.cx).await? {
                Some(task) => {
                    self.send_if_newer(Message::new::<TaskChanged>(task)?, stream).await?
                }
                None => drop(self.unfinished.lock().await.remove(&id)),
            }
        }
        Ok(())
    }

    async fn send_if_newer(&self, message: Message, stream: &Forward) -> Result<(), Error> {
        let text = |key: &str| message.params()[key].as_str().unwrap_or_default().into_owned();
        let (id, time) = (text(TASK_ID), text("lastUpdatedAt"));
        // It is held while sending, so that changes go out in order.
        let mut unfinished = self.unfinished.lock().await;
        if unfinished.get(&id).is_none_or(|last| *last >= time) {
            return Ok(());
        }
        if message.params()["status"].decode().is_ok_and(|it: TaskStatus| it.is_terminal()) {
            unfinished.remove(&id);
        } else {
            unfinished.insert(id, time);
        }
        stream.send(message).await
    }
}
