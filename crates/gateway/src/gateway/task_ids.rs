//! Puts a member's name before the ids of its tasks. Two members may then choose the same id, and
//! any replica finds the way back with nothing stored.

use std::sync::Arc;

use mcp_extend::{Call, Error, Next, Payload, Provider, Reply, Upstream, UpstreamBuilder};

pub(super) const KEY: &str = "taskId";
pub(super) const FILTER_KEY: &str = "taskIds";
const RELATED: &str = "/_meta/io.modelcontextprotocol~1related-task/taskId";

/// The member that a qualified id names.
pub(super) fn member(id: &str) -> Option<&str> {
    Some(id.split_once(':')?.0)
}

#[derive(Clone)]
pub(super) struct Prefix(Arc<str>);

impl Prefix {
    pub(super) fn new(member: &str) -> Self {
        Self(format!("{member}:").into())
    }

    /// Converts what the upstream sends by itself, whichever way that then takes to a caller.
    pub(super) fn install(&self, upstream: UpstreamBuilder) -> UpstreamBuilder {
        let prefix = self.clone();
        upstream.client(move |client| {
            let prefix = prefix.clone();
            client.receiving("task-ids", move |call: Call, next: Next| {
                prefix.clone().receive(call, next)
            })
        })
    }

    /// Gives the upstream a call, and converts both that and its result.
    pub(super) async fn call(&self, upstream: &Upstream, mut call: Call) -> Result<Reply, Error> {
        let is_about_tasks = call.method().starts_with("tasks/");
        for pointer in pointers(call.params(), is_about_tasks) {
            self.strip(call.params_mut(), &pointer);
        }
        let mut reply = upstream.call(call).await?;
        let is_task = is_about_tasks || reply.result_type() == "task";
        let mut places = pointers(&reply, is_task);
        if reply["task"][KEY].is_string() {
            places.push("/task/taskId".into());
        }
        let listed = if is_about_tasks { reply["tasks"].items().len() } else { 0 };
        places.extend((0..listed).map(|index| format!("/tasks/{index}/taskId")));
        for pointer in places {
            self.add(reply.payload_mut(), &pointer);
        }
        Ok(reply)
    }

    /// A request such as `tasks/get` from the upstream is about a task of the caller, and stays as it is.
    async fn receive(self, mut call: Call, next: Next) -> Result<Reply, Error> {
        let is_status = call.method().starts_with("notifications/tasks");
        for pointer in pointers(call.params(), is_status) {
            self.add(call.params_mut(), &pointer);
        }
        let mut reply = next.run(call).await?;
        for pointer in pointers(&reply, false) {
            self.strip(reply.payload_mut(), &pointer);
        }
        Ok(reply)
    }

    fn add(&self, body: &mut Payload, pointer: &str) {
        replace(body, pointer, |id| Some(format!("{}{id}", self.0)));
    }

    fn strip(&self, body: &mut Payload, pointer: &str) {
        replace(body, pointer, |id| id.strip_prefix(&*self.0).map(String::from));
    }
}

/// Where params or a result have task ids. Most have none, and are then not edited.
fn pointers(body: &Payload, is_task: bool) -> Vec<String> {
    let filtered = body["notifications"][FILTER_KEY].items().len();
    let mut pointers: Vec<_> =
        (0..filtered).map(|index| format!("/notifications/taskIds/{index}")).collect();
    if is_task && body[KEY].is_string() {
        pointers.push("/taskId".into());
    }
    if body.meta()["io.modelcontextprotocol/related-task"][KEY].is_string() {
        pointers.push(RELATED.into());
    }
    pointers
}

fn replace(body: &mut Payload, pointer: &str, convert: impl Fn(&str) -> Option<String>) {
    if let Some(id) = body.pointer_mut(pointer)
        && let Some(converted) = id.as_str().and_then(|id| convert(&id))
    {
        *id = converted.into();
    }
}
