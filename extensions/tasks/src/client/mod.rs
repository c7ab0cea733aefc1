//! The client's side.

mod handle;

use mcp_extend::{
    Call, Client, Error, Extension, Layer, Next, Reply, Setup, SetupError, method::CallTool,
    model::CallToolResult,
};
use serde::Serialize;

pub use self::handle::TaskHandle;
use crate::{
    ID, Task,
    wire::{self, HANDLE},
};

/// Lets a server answer this client's tool calls with tasks, and follows each to its result.
///
/// `call_tool` reads as before, and every sending layer sees the final result. Input requests go to
/// the client's own handlers. Dropping the call, or its timeout, cancels the task.
#[derive(Debug, Clone, Copy, Default)]
pub struct TasksHost;

impl Extension<Client> for TasksHost {
    const ID: &'static str = ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        wire::declare(setup);
        setup.sending("follow", Layer::new(follow).last());
        Ok(())
    }
}

/// In a call's typed map, it has [`TasksHost`] return a task's handle as it came.
#[derive(Debug, Clone, Copy)]
pub struct KeepHandle;

async fn follow(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
    if call.extensions().get::<KeepHandle>().is_some() {
        return next.run(call).await;
    }
    let (peer, headers) = (call.peer().clone(), call.extensions().get().cloned());
    let reply = next.run(call).await?;
    if reply.result_type() != HANDLE {
        return Ok(reply);
    }
    let handle = TaskHandle::new(peer, reply.decode::<Task>()?.task_id, headers);
    let mut guard = CancelOnDrop(Some(&handle));
    let task = handle.wait().await?;
    guard.0 = None;
    handle::outcome(task).map(Reply::from)
}

/// Nobody else has the id, so a task that is no longer followed is of no use.
struct CancelOnDrop<'a>(Option<&'a TaskHandle>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) =
            (self.0.cloned(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                if let Err(error) = handle.cancel().await {
                    tracing::debug!(?error, "an abandoned task was not cancelled");
                }
            });
        }
    }
}

/// What the server made of a call.
#[derive(Debug)]
pub enum Started {
    /// It answered directly.
    Finished(CallToolResult),
    /// It made a task.
    Task(TaskHandle),
}

/// Tasks by hand, on a [`Client`] that has [`TasksHost`].
pub trait TasksClient {
    /// Calls a tool, and does not follow the task that it may become. Input rounds before that are
    /// answered as usual.
    fn start_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> impl Future<Output = Result<Started, Error>> + Send;

    /// The handle for an [id](TaskHandle::id), which another process may have saved.
    fn task(&self, id: impl Into<String>) -> TaskHandle;
}

impl TasksClient for Client {
    fn start_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> impl Future<Output = Result<Started, Error>> + Send {
        let call = self.call_tool(name, arguments).extension(KeepHandle);
        let call = call.result_as::<mcp_extend::Payload>().into_future();
        async move {
            let reply: Reply<CallTool> = call.await?.into_inner().into();
            match reply.result()? {
                Some(result) => Ok(Started::Finished(result)),
                None => Ok(Started::Task(self.task(reply.decode::<Task>()?.task_id))),
            }
        }
    }

    fn task(&self, id: impl Into<String>) -> TaskHandle {
        TaskHandle::new((**self).clone(), id.into(), None)
    }
}
