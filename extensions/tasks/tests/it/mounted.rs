//! Tools that were written for `rmcp`.

use mcp_extend::{Context, Server};
use mcp_extend_tasks::{Mode, TaskContext, TaskStatus};
use mcp_extend_testkit::{self as kit, Way};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, service::RequestContext, tool, tool_handler, tool_router,
};

use crate::fixture::*;

#[derive(Clone)]
struct Legacy {
    gate: Gate,
    rolled_back: Gate,
}

#[tool_router]
impl Legacy {
    #[tool(description = "Knows nothing of tasks")]
    async fn slow(&self, cx: RequestContext<RoleServer>) -> Result<String, ErrorData> {
        if cx.ct.run_until_cancelled(self.gate.pass()).await.is_none() {
            self.rolled_back.open();
            return Err(ErrorData::internal_error("cancelled", None));
        }
        // The request that brought the call is long gone.
        let token = rmcp::model::ProgressToken(rmcp::model::NumberOrString::Number(1));
        let progress = rmcp::model::ProgressNotificationParam::new(token, 1.0);
        cx.peer.notify_progress(progress).await.unwrap();
        Ok("released".to_owned())
    }

    #[tool(description = "Asks to become a task")]
    async fn asks(&self, cx: RequestContext<RoleServer>) -> Result<String, ErrorData> {
        let cx = cx.extensions.get::<Context>().unwrap();
        Ok(cx.become_task().await?.to_string())
    }
}

#[tool_handler]
impl ServerHandler for Legacy {}

fn mounted(mode: Mode) -> (Server, Legacy) {
    let legacy = Legacy { gate: Gate::new(), rolled_back: Gate::new() };
    let tasks = tasks().tool("slow", mode).tool("asks", Mode::OnRequest);
    (kit::server().mount(legacy.clone()).extension(tasks).build().unwrap(), legacy)
}

#[tokio::test]
async fn a_mounted_tool_runs_on_after_its_client_has_gone() {
    for mode in [Mode::Always, Mode::After(std::time::Duration::from_millis(5))] {
        for way in Way::STATELESS {
            let (server, legacy) = mounted(mode);
            let first = way.connect(client(), &server).await;
            let task = start(&first, "slow").await;
            legacy.gate.entered().await;
            first.close().await;

            let second = way.connect(client(), &server).await;
            let task = mcp_extend_tasks::TasksClient::task(&second, task.id());
            assert_eq!(task.get().await.unwrap().status, TaskStatus::Working);
            legacy.gate.open();
            assert_eq!(text(&soon(task.result()).await.unwrap()), "released");
        }
    }
}

#[tokio::test]
async fn a_mounted_tool_sees_the_cancellation_of_its_task() {
    for way in Way::STATELESS {
        let (server, legacy) = mounted(Mode::Optional);
        let client = way.connect(client(), &server).await;
        let task = start(&client, "slow").await;
        legacy.gate.entered().await;
        task.cancel().await.unwrap();
        reaches(&task, TaskStatus::Cancelled).await;
        soon(legacy.rolled_back.pass()).await;
    }
}

#[tokio::test]
async fn a_mounted_tool_can_ask_to_become_a_task() {
    for way in Way::STATELESS {
        let client = way.connect(client(), &mounted(Mode::OnRequest).0).await;
        assert_eq!(text(&start(&client, "asks").await.result().await.unwrap()), "true");
    }
}
