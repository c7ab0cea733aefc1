//! The checks of the results that tasks deliver.

use mcp_extend::{Call, Context, Error, Next, Payload, Reply};

use super::{
    layer::{Shared, check_spelling, refuse},
    tasks::{Expected, GET_TASK, Owner},
};
use crate::common::tool_error;

impl Shared {
    /// Whether this message may be about a task whose result has not been checked. The Tasks extension
    /// runs the chain around its own, so their results have passed us before they are stored.
    pub(super) fn checks_tasks(&self, cx: &Context) -> bool {
        let is_own = self.makes_tasks.get() == Some(&true) && !cx.revision().has_handshake();
        self.options.results && !is_own
    }

    fn known(&self, cx: &Context, id: &Payload) -> Option<Expected> {
        self.tasks.get(&Owner::of(cx), Some(&id.as_str()?))
    }

    /// Stores the tool of a task that has just been made.
    #[cfg(feature = "sqlite")]
    pub(super) async fn store(&self, owner: &Owner, id: &str, tool: &str, handle: &Payload) {
        // The work has begun, and its result can still be checked in this process.
        if let Some((stored, task)) = self.options.stored.as_ref().zip(owner.lasting_key(id))
            && let Err(error) = stored.set(task, tool, &handle["ttlMs"]).await
        {
            tracing::error!(%error, "the tool of a task could not be stored");
        }
    }

    /// What is expected of a task, by memory or else by the storage.
    async fn recall(&self, call: &Call, id: &Payload) -> Result<Option<Expected>, Error> {
        let known = self.known(call, id);
        #[cfg(feature = "sqlite")]
        if let (None, Some(stored), Some(id)) = (&known, &self.options.stored, id.as_str())
            && let owner = Owner::of(call)
            && let Some(task) = owner.lasting_key(&id)
            && let Some(name) = stored.get(task).await?
            && let Some(tool) = self.catalogs.get(call, None).await?.catalog.tools.get(&name)
        {
            let expected = Expected::Tool(tool.output.clone());
            self.tasks.insert(&owner, Some(&id), expected.clone());
            return Ok(Some(expected));
        }
        Ok(known)
    }

    /// Stands around `tasks/get` and `tasks/result`.
    pub(super) async fn read_task(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if !self.checks_tasks(&call) {
            return next.run(call).await;
        }
        check_spelling(call.params(), &["taskId"])?;
        let reply = next.run(call.clone()).await?;
        // `tasks/get` gives the task, and `tasks/result` the result itself.
        let pointer = if call.method() == GET_TASK { "/result" } else { "" };
        if reply.pointer(pointer).is_none() {
            return Ok(reply);
        }
        let expected = match self.recall(&call, &call.params()["taskId"]).await? {
            Some(expected) => expected,
            None => Expected::any_of(&self.catalogs.get(&call, None).await?.catalog),
        };
        Ok(screen(reply, pointer, &expected, &call).await)
    }

    /// Stands around `subscriptions/listen`. A notification cannot wait for the storage or ask for a
    /// list, so that is done here for the tasks that are not known.
    pub(super) async fn listen(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if !self.checks_tasks(&call) {
            return next.run(call).await;
        }
        let mut has_unknown = false;
        let ids = call.params()["notifications"]["taskIds"].iter_items();
        // The server refuses a longer list.
        for id in ids.take(call.limits().subscriptions) {
            has_unknown |= self.recall(&call, &id).await?.is_none();
        }
        if has_unknown {
            let listed = self.catalogs.get(&call, None).await?;
            self.tasks.insert(&Owner::of(&call), None, Expected::any_of(&listed.catalog));
        }
        next.run(call).await
    }

    /// Withholds the result in a notification about a task, unless it fits.
    pub(super) async fn check_announced(&self, call: &mut Call) {
        let Some(result) = call.params().get("result").filter(|_| self.checks_tasks(call)) else {
            return;
        };
        let expected = self.known(call, &call.params()["taskId"]);
        let expected = expected.or_else(|| self.tasks.get(&Owner::of(call), None));
        if let Err(text) = expected.unwrap_or(Expected::Nothing).check(result, call).await {
            withhold(call.params_mut().entry("result"), tool_error(text));
        }
    }
}

/// Withholds the task's result that `pointer` leads to, unless it fits.
pub(super) async fn screen(
    mut reply: Reply,
    pointer: &str,
    expected: &Expected,
    cx: &Context,
) -> Reply {
    if let Some(result) = reply.pointer(pointer)
        && let Err(text) = expected.check(result, cx).await
        && let Some(result) = reply.payload_mut().pointer_mut(pointer)
    {
        withhold(result, refuse(cx, "outputSchema", text));
    }
    reply
}

/// Puts a refusal in the place of a task's result. Its `_meta` may name the task, so it stays.
fn withhold(result: &mut Payload, refusal: Reply) {
    result.remove("structuredContent");
    for (key, value) in refusal.members() {
        result.set(&key, value.clone());
    }
}
