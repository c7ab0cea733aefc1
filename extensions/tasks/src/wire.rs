//! What travels: the methods, and the task.

use mcp_extend::{
    Error, Payload, Request, Revision, Role, Rules, Setup,
    method::CallTool,
    model::{TASKS_EXTENSION_ID, TaskStatus},
};
use serde::{Deserialize, Serialize};

use self::method::{CancelTask, GetTask, UpdateTask};

/// The extension's identifier.
pub const ID: &str = TASKS_EXTENSION_ID;
/// The `resultType` of a handle.
pub(crate) const HANDLE: &str = "task";
pub(crate) const TASK_ID: &str = "taskId";
/// The key of the listen filter.
pub(crate) const TASK_IDS: &str = "taskIds";

/// A task as a client sees it. Unlike `rmcp`'s `DetailedTask`, it keeps what it carries as sent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Task {
    /// The unguessable id.
    pub task_id: String,
    /// Where the work stands.
    pub status: TaskStatus,
    /// The same, for a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status_message: Option<String>,
    /// In ISO 8601.
    pub created_at: String,
    /// In ISO 8601.
    pub last_updated_at: String,
    /// How long after its creation the task is forgotten. `None` is never.
    pub ttl_ms: Option<u64>,
    /// How long to wait between polls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poll_interval_ms: Option<u64>,
    /// The unanswered requests by their keys, while input is required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_requests: Option<Payload>,
    /// The tool's result, once completed. It may have `isError`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Payload>,
    /// The JSON-RPC error, once failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Payload>,
}

/// The extension's methods, for typed calls and layers.
pub mod method {
    use mcp_extend::{
        Notification, Payload, Request,
        model::{CancelTaskParams, GetTaskParams},
    };
    use serde::{Deserialize, Serialize};

    use super::Task;

    /// `tasks/get`
    #[derive(Debug)]
    pub enum GetTask {}

    impl Request for GetTask {
        const METHOD: &'static str = "tasks/get";
        type Params = GetTaskParams;
        type Result = Task;
    }

    /// `tasks/update`
    #[derive(Debug)]
    pub enum UpdateTask {}

    impl Request for UpdateTask {
        const METHOD: &'static str = "tasks/update";
        type Params = UpdateTaskParams;
        type Result = ();
    }

    /// Answers to some or all of a task's input requests.
    #[derive(Debug, Clone, Serialize, Deserialize)]
    #[serde(rename_all = "camelCase")]
    pub struct UpdateTaskParams {
        /// The task.
        pub task_id: String,
        /// Each result under the key of its request.
        pub input_responses: Payload,
    }

    /// `tasks/cancel`
    #[derive(Debug)]
    pub enum CancelTask {}

    impl Request for CancelTask {
        const METHOD: &'static str = "tasks/cancel";
        type Params = CancelTaskParams;
        type Result = ();
    }

    /// `notifications/tasks`
    #[derive(Debug)]
    pub enum TaskChanged {}

    impl Notification for TaskChanged {
        const METHOD: &'static str = "notifications/tasks";
        type Params = Task;
    }
}

/// What both sides declare. The tasks of 2025-11-25 are another protocol, so it is off there.
pub(crate) fn declare<R: Role>(setup: &mut Setup<R>) {
    setup.revisions(Revision::V2026_07_28..).advertise(()).result_type::<CallTool>(HANDLE);
    for method in [GetTask::METHOD, UpdateTask::METHOD, CancelTask::METHOD] {
        setup.rules(method, Rules::new().name_header(TASK_ID).while_draining());
    }
}

/// The error for a request that did not declare the extension.
pub(crate) fn undeclared() -> Error {
    let extensions = Payload::object().with(ID, Payload::object());
    Error::missing_capability(Payload::object().with("extensions", extensions))
}
