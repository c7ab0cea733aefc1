//! A handler as one writes it for `rmcp`. It knows nothing of this library.

use std::sync::{Arc, Mutex};

use rmcp::{
    ErrorData, Json, Peer, RoleServer, ServerHandler,
    handler::server::wrapper::Parameters,
    model::*,
    prompt, prompt_handler, prompt_router,
    service::{NotificationContext, PeerRequestOptions, RequestContext, SubscriptionContext},
    tool, tool_handler, tool_router,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::support::Events;

type Cx = RequestContext<RoleServer>;

pub(crate) const SKILL: &str = "skill://restock/SKILL.md";

#[derive(Clone, Default)]
pub(crate) struct Shop {
    pub(crate) events: Events,
    pub(crate) kept: Arc<Mutex<Vec<Peer<RoleServer>>>>,
    /// Holds calls of `work` until all of them have come.
    pub(crate) meeting: Option<Arc<Barrier>>,
    pub(crate) takes_listeners: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Text {
    text: String,
}

pub(crate) fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub(crate) fn log(level: &str, data: &str) -> LoggingMessageNotificationParam {
    typed(json!({"level": level, "data": data}))
}

fn question() -> Value {
    let schema = json!({"type": "object", "properties": {"size": {"type": "string"}}});
    json!({"mode": "form", "message": "Which size?", "requestedSchema": schema})
}

fn failed(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

#[tool_router]
impl Shop {
    #[tool(description = "Sends the text back")]
    async fn echo(&self, Parameters(Text { text }): Parameters<Text>) -> String {
        text
    }

    #[tool(description = "Sends the text back as an object")]
    async fn wrap(&self, Parameters(text): Parameters<Text>) -> Json<Text> {
        Json(text)
    }

    #[tool(description = "Answers with a list")]
    async fn sizes(&self) -> Json<Vec<u8>> {
        Json(vec![38, 40])
    }

    #[tool(description = "Fails")]
    async fn refuse(&self) -> Result<String, ErrorData> {
        Err(ErrorData::new(ErrorCode(4001), "Sold out", Some(json!({"until": "May"}))))
    }

    #[tool(description = "Panics")]
    async fn crash(&self) -> String {
        panic!("the secret is out")
    }

    #[tool(description = "Tells what it knows of the request")]
    async fn inspect(&self, cx: Cx) -> String {
        let parts = cx.extensions.get::<http::request::Parts>();
        let seen = json!({
            "id": cx.id,
            "meta": cx.meta,
            "version": cx.protocol_version(),
            "client": cx.client_info().map(|info| info.name),
            "capabilities": cx.client_capabilities(),
            "path": parts.map(|parts| parts.uri.path()),
        });
        seen.to_string()
    }

    #[tool(description = "Reports three steps, two logs and a custom notification")]
    async fn work(&self, Parameters(Text { text }): Parameters<Text>, cx: Cx) -> String {
        if let Some(meeting) = &self.meeting {
            meeting.wait().await;
        }
        for step in 1..=3 {
            let Some(token) = cx.meta.get_progress_token() else { break };
            let progress = json!({"progressToken": token, "progress": step, "message": text});
            cx.peer.notify_progress(typed(progress)).await.unwrap();
        }
        for level in ["debug", "error"] {
            cx.peer.notify_logging_message(log(level, &text)).await.unwrap();
        }
        let note = CustomNotification::new("com.example/note", Some(json!({"data": text})));
        cx.peer.send_notification(note.into()).await.unwrap();
        text
    }

    #[tool(description = "Waits to be cancelled, and takes its time to roll back")]
    async fn wait(&self, cx: Cx) -> String {
        self.events.push("waiting");
        cx.ct.cancelled().await;
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
        self.events.push("rolled back");
        String::new()
    }

    #[tool(description = "Keeps the peer")]
    async fn keep(&self, cx: Cx) -> String {
        self.kept.lock().unwrap().push(cx.peer);
        String::new()
    }

    #[tool(description = "Announces changes")]
    async fn restock(&self, cx: Cx) -> Result<String, ErrorData> {
        cx.peer.notify_tool_list_changed().await.map_err(failed)?;
        Ok(String::new())
    }

    #[tool(description = "Sends the client a request with this method")]
    async fn consult(&self, Parameters(Text { text }): Parameters<Text>, cx: Cx) -> String {
        let request = match &*text {
            "elicitation/create" => ElicitRequest::new(typed(question())).into(),
            "sampling/createMessage" => {
                CreateMessageRequest::new(typed(json!({"messages": [], "maxTokens": 9}))).into()
            }
            "roots/list" => ListRootsRequest::default().into(),
            method => CustomRequest::new(method, Some(json!({"_meta": {"a.b/c": 1}}))).into(),
        };
        self.events.push("consulting");
        let answer = match cx.peer.send_request(request).await {
            Ok(ClientResult::CustomResult(result)) => format!("custom {}", result.0),
            Ok(result) => json!(result).to_string(),
            Err(error) => error.to_string(),
        };
        self.events.push("consulted");
        answer
    }

    #[tool(description = "Sends a request, and cancels it on its first progress")]
    async fn waver(&self, cx: Cx) -> String {
        let request = CustomRequest::new("com.example/slow", None).into();
        let handle = cx.peer.send_cancellable_request(request, PeerRequestOptions::no_options());
        let handle = handle.await.unwrap();
        let expected = format!("progress {}", json!(handle.progress_token));
        while self.events.next().await != expected {}
        handle.cancel(None).await.unwrap();
        String::new()
    }
}

#[prompt_router]
impl Shop {
    #[prompt(description = "Greets")]
    async fn greet(&self, Parameters(Text { text }): Parameters<Text>) -> Vec<PromptMessage> {
        vec![PromptMessage::new_text(Role::User, format!("Hello, {text}"))]
    }
}

fn task() -> Task {
    Task::new("t1", TaskStatus::Working, "2026-01-01T00:00:00Z", "2026-01-01T00:00:00Z")
}

fn skill() -> Skill {
    let files = json!([SkillResource::new(SKILL, format!("sha256:{}", "0".repeat(64)), 1)]);
    Skill::new(SKILL, SkillFrontmatter::new("restock", "Fills shelves"), typed(files))
}

#[tool_handler]
#[prompt_handler]
impl ServerHandler for Shop {
    fn get_info(&self) -> ServerConfig {
        let capabilities = json!({
            "tools": {"listChanged": true},
            "prompts": {},
            "resources": {"subscribe": true},
            "logging": {},
            "completions": {},
            "experimental": {"com.example/old": {"on": true}},
            "extensions": {
                "io.modelcontextprotocol/tasks": {},
                "io.modelcontextprotocol/skills": {"directoryRead": true},
            },
        });
        ServerConfig::new(typed(capabilities))
            .with_server_info(Implementation::new("test-server", "1.0"))
            .with_instructions("Ask for sizes.")
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        cx: Cx,
    ) -> Result<CallToolResponse, ErrorData> {
        match (&*request.name, &request.input_responses) {
            ("order", None) => {
                let ask = json!({"size": {"method": "elicitation/create", "params": question()}});
                Ok(InputRequiredResult::new(Some(typed(ask)), Some("my \"state\"".into())).into())
            }
            ("order", Some(answers)) => {
                let state = request.request_state.as_deref().unwrap_or_default();
                let text = format!("{state} {}", answers["size"]["content"]["size"]);
                Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
            }
            ("defer", _) => Ok(CallToolResponse::Task(CreateTaskResult::new(task()))),
            _ => {
                let call = rmcp::handler::server::tool::ToolCallContext::new(self, request, cx);
                Self::tool_router().call(call).await
            }
        }
    }

    async fn list_resources(
        &self,
        request: Option<PaginatedRequestParams>,
        _: Cx,
    ) -> Result<ListResourcesResult, ErrorData> {
        let page = |name| json!([{"uri": format!("shop://{name}"), "name": name}]);
        match request.and_then(|request| request.cursor).as_deref() {
            None => Ok(typed(json!({"resources": page("hats"), "nextCursor": "second"}))),
            Some("second") => Ok(typed(json!({"resources": page("shoes")}))),
            Some(_) => Err(ErrorData::invalid_params("No such page", None)),
        }
    }

    async fn read_resource(
        &self,
        ReadResourceRequestParams { uri, .. }: ReadResourceRequestParams,
        _: Cx,
    ) -> Result<ReadResourceResponse, ErrorData> {
        match uri.strip_prefix("shop://") {
            Some(name) => {
                Ok(ReadResourceResult::new(vec![ResourceContents::text(name, &uri)]).into())
            }
            None => Err(ErrorData::resource_not_found("Not ours", None)),
        }
    }

    async fn complete(&self, _: CompleteRequestParams, _: Cx) -> Result<CompleteResult, ErrorData> {
        Ok(typed(json!({"completion": {"values": ["hats"]}})))
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Cx) -> Result<(), ErrorData> {
        self.events.push(format!("level {:?}", request.level));
        Ok(())
    }

    async fn subscribe(&self, _: SubscribeRequestParams, cx: Cx) -> Result<(), ErrorData> {
        self.kept.lock().unwrap().push(cx.peer);
        Ok(())
    }

    async fn unsubscribe(&self, _: UnsubscribeRequestParams, _: Cx) -> Result<(), ErrorData> {
        Ok(())
    }

    fn accepted_subscription_filter(&self, it: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        self.takes_listeners.then(|| it.clone())
    }

    async fn listen(&self, cx: SubscriptionContext) -> Result<(), ErrorData> {
        for uri in cx.accepted().resource_subscriptions.iter().flatten() {
            cx.sink().notify_resource_updated(uri).await.map_err(failed)?;
        }
        cx.cancelled().await;
        self.events.push("stopped listening");
        Ok(())
    }

    async fn on_custom_request(
        &self,
        it: CustomRequest,
        cx: Cx,
    ) -> Result<CustomResult, ErrorData> {
        if it.method != "com.example/search" {
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, it.method, None));
        }
        let meta = json!({"com.example/trace": cx.meta.get("com.example/trace")});
        let mut result = it.params.unwrap_or(json!({}));
        result["_meta"] = meta;
        Ok(CustomResult(result))
    }

    async fn on_custom_notification(
        &self,
        it: CustomNotification,
        _: NotificationContext<RoleServer>,
    ) {
        tokio::task::yield_now().await;
        self.events.push(format!("{} {}", it.method, it.params.unwrap_or_default()["n"]));
    }

    async fn on_progress(&self, it: ProgressNotificationParam, _: NotificationContext<RoleServer>) {
        self.events.push(format!("progress {}", json!(it.progress_token)));
    }

    async fn on_roots_list_changed(&self, cx: NotificationContext<RoleServer>) {
        let roots = cx.peer.list_roots().await.unwrap().roots;
        self.events.push(format!("root {}", roots[0].uri));
        // Under `rmcp` a callback may go on for as long as it likes.
        std::future::pending().await
    }

    async fn get_task(&self, _: GetTaskParams, _: Cx) -> Result<GetTaskResult, ErrorData> {
        Ok(GetTaskResult::new(DetailedTask::new(task(), TaskPayload::Working)))
    }

    async fn update_task(&self, _: UpdateTaskParams, _: Cx) -> Result<(), ErrorData> {
        Ok(())
    }

    async fn cancel_task(&self, _: CancelTaskParams, _: Cx) -> Result<(), ErrorData> {
        Ok(())
    }

    async fn list_skills(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Cx,
    ) -> Result<ListSkillsResult, ErrorData> {
        Ok(ListSkillsResult::with_all_items(vec![skill()]))
    }

    async fn get_skill(
        &self,
        _: GetSkillRequestParams,
        _: Cx,
    ) -> Result<GetSkillResult, ErrorData> {
        Ok(GetSkillResult::new(skill()))
    }

    async fn read_resource_directory(
        &self,
        _: ReadResourceDirectoryRequestParams,
        _: Cx,
    ) -> Result<ReadResourceDirectoryResult, ErrorData> {
        Ok(typed(json!({"resources": [{"uri": SKILL, "name": "SKILL.md"}]})))
    }
}
