//! Status notifications on `subscriptions/listen`.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use mcp_extend::{
    Call, Context, Error, Forward, Message, Next, Reply,
    method::{Acknowledged, Listen},
};

use super::{methods::require_declared, runner::Runner};
use crate::{
    lock,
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
    if call.params()["notifications"][TASK_IDS].is_array() {
        let cx = Context::clone(&call);
        let listener = Arc::new(Listener { runner, cx, sent: Mutex::default() });
        call.on_message(move |message, stream| Arc::clone(&listener).pass(message, stream));
    }
    next.run(call).await
}

struct Listener {
    runner: Arc<Runner>,
    cx: Context,
    /// For each task, the `lastUpdatedAt` that was sent last. Ours sort as text.
    sent: Mutex<HashMap<String, String>>,
}

impl Listener {
    async fn pass(self: Arc<Self>, message: Message, stream: Forward) -> Result<(), Error> {
        if message.is::<TaskChanged>() && !self.is_newer(&message) {
            return Ok(());
        }
        if !message.is::<Acknowledged>() {
            return stream.send(message).await;
        }
        let ids = message.params()["notifications"][TASK_IDS].clone();
        stream.send(message).await?;
        for id in ids.items().iter().filter_map(|id| id.as_str()) {
            if let Some(task) = self.runner.ledger.find(&id, &self.cx).await? {
                lock(&self.sent).insert(id.into_owned(), task.last_updated_at.clone());
                stream.send(Message::new::<TaskChanged>(task)?).await?;
            }
        }
        Ok(())
    }

    fn is_newer(&self, message: &Message) -> bool {
        let text = |key: &str| message.params()[key].as_str().unwrap_or_default();
        let (mut sent, time) = (lock(&self.sent), text("lastUpdatedAt"));
        let last = sent.get_mut(&*text(TASK_ID)).filter(|last| last.as_str() < &*time);
        last.map(|last| *last = time.into_owned()).is_some()
    }
}
