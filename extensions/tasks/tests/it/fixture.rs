//! A server with a tool for each kind of work, and ways to wait for it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use mcp_extend::{
    Builder, Cancellation, Client, Context, Error, InputRequired, Payload, Reason, Server,
    method::Elicit,
    model::{CallToolResult, ContentBlock, ElicitRequestParams},
    with_state,
};
use mcp_extend_tasks::{
    Mode, Started, Task, TaskContext, TaskHandle, TaskStatus, Tasks, TasksClient, TasksHost,
    store::{MemoryStore, Store},
};
use mcp_extend_testkit as kit;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

/// Every tool is optional, and polls are quick.
pub(crate) fn tasks_on(store: impl Store) -> Tasks {
    Tasks::new(store).options(|options| {
        options.other_tools = Mode::Optional;
        options.poll_interval = Duration::from_millis(10);
    })
}

pub(crate) fn tasks() -> Tasks {
    tasks_on(MemoryStore::default())
}

/// The test's end of the tool `hold`, which runs until it is let go.
#[derive(Clone)]
pub(crate) struct Gate(Arc<GateState>);

struct GateState {
    permits: Semaphore,
    runs: AtomicUsize,
    dropped: watch::Sender<Option<Reason>>,
}

impl Gate {
    pub(crate) fn new() -> Self {
        let (permits, dropped) = (Semaphore::new(0), watch::Sender::new(None));
        Self(Arc::new(GateState { permits, runs: AtomicUsize::new(0), dropped }))
    }

    pub(crate) fn open(&self) {
        self.0.permits.add_permits(1);
    }

    pub(crate) fn runs(&self) -> usize {
        self.0.runs.load(Ordering::SeqCst)
    }

    pub(crate) async fn entered(&self) {
        eventually(async || (self.runs() > 0).then_some(())).await;
    }

    /// Why a run was cut short, if one was.
    pub(crate) fn reason(&self) -> Option<Reason> {
        *self.0.dropped.borrow()
    }

    pub(crate) async fn dropped(&self) -> Reason {
        eventually(async || self.reason()).await
    }

    pub(crate) async fn pass(&self) {
        self.0.runs.fetch_add(1, Ordering::SeqCst);
        self.0.permits.acquire().await.unwrap().forget();
    }
}

async fn hold(gate: Gate, (): (), cx: Context) -> Result<String, Error> {
    struct Witness<'a>(&'a Gate, &'a Cancellation);
    impl Drop for Witness<'_> {
        fn drop(&mut self) {
            self.0.0.dropped.send_replace(self.1.reason());
        }
    }
    let _witness = Witness(&gate, cx.cancellation());
    gate.pass().await;
    Ok("released".to_owned())
}

pub(crate) fn question(message: &str) -> ElicitRequestParams {
    let schema = json!({"type": "object", "properties": {"word": {"type": "string"}}});
    serde_json::from_value(json!({"message": message, "requestedSchema": schema})).unwrap()
}

pub(crate) fn answer(word: &str) -> Payload {
    json!({"action": "accept", "content": {"word": word}}).into()
}

pub(crate) fn word(cx: &Context, key: &str) -> Result<String, Error> {
    let answer = cx.input::<Elicit>(key, question(key))?;
    Ok(answer.content.unwrap_or_default()["word"].as_str().unwrap_or_default().to_owned())
}

async fn ask_both(_: (), cx: Context) -> Result<String, Error> {
    if cx.input_response::<Elicit>("a")?.is_none() {
        let both = InputRequired::new().request::<Elicit>("a", question("a"));
        return Err(cx.require(both.request::<Elicit>("b", question("b"))));
    }
    Ok(word(&cx, "a")? + &word(&cx, "b")?)
}

/// Asks under one key until the answer is "yes", and counts the tries.
async fn insist(_: (), cx: Context) -> Result<String, Error> {
    let tries: u32 = cx.request_state()?.unwrap_or(0);
    if tries > 0 && word(&cx, "sure")? == "yes" {
        return Ok(tries.to_string());
    }
    Err(cx
        .require(InputRequired::new().request::<Elicit>("sure", question("sure")).state(tries + 1)))
}

async fn ask_then_work(_: (), cx: Context) -> Result<String, Error> {
    let name = word(&cx, "first")? + &word(&cx, "second")?;
    Ok(format!("{name} {}", cx.become_task().await?))
}

pub(crate) fn tools(server: Builder<Server>, gate: &Gate) -> Builder<Server> {
    let refusal = || CallToolResult::error(vec![ContentBlock::text("no such file")]);
    server
        .tool("quick", "", async |(), _| Ok("the secret".to_owned()))
        .tool("hold", "", with_state(gate.clone(), hold))
        .tool("ask", "", async |(), cx| word(&cx, "name"))
        .tool("ask_both", "", ask_both)
        .tool("insist", "", insist)
        .tool("ask_then_work", "", ask_then_work)
        .tool("tool_error", "", move |(), _| async move { Ok(refusal()) })
        .tool("rpc_error", "", async |(), _| {
            Err::<String, _>(Error::new(7, "the secret").with_data(json!({"try": "later"})))
        })
        .tool("fault", "", async |(), _| Err::<String, _>(Error::internal("the secret")))
        .tool("panic", "", async |(), _| -> Result<String, Error> { panic!("the secret") })
}

pub(crate) fn server(tasks: Tasks) -> (Server, Gate) {
    let gate = Gate::new();
    (tools(kit::server(), &gate).extension(tasks).build().unwrap(), gate)
}

/// It follows tasks, and answers each question with its text in capitals.
pub(crate) fn client() -> Builder<Client> {
    kit::client().extension(TasksHost).on_elicitation(async |_, cx: Context| {
        answer(&cx.params()["message"].as_str().unwrap().to_uppercase()).decode()
    })
}

pub(crate) async fn start(client: &Client, tool: &str) -> TaskHandle {
    start_with(client, tool, json!({})).await
}

pub(crate) async fn start_with(client: &Client, tool: &str, arguments: Value) -> TaskHandle {
    match client.start_tool(tool, arguments).await.unwrap() {
        Started::Task(task) => task,
        Started::Finished(result) => panic!("`{tool}` was answered directly: {result:?}"),
    }
}

pub(crate) fn text(result: &CallToolResult) -> &str {
    &result.content[0].as_text().unwrap().text
}

pub(crate) fn keys(task: &Task) -> Vec<String> {
    task.input_requests.iter().flat_map(Payload::members).map(|(key, _)| key.into()).collect()
}

/// Fails the test where it would hang.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it happens in time")
}

pub(crate) async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let mut polls = tokio::time::interval(Duration::from_millis(5));
    soon(async {
        loop {
            polls.tick().await;
            if let Some(found) = probe().await {
                return found;
            }
        }
    })
    .await
}

/// The task once it has `status`, which it must reach before any other ending.
pub(crate) async fn reaches(task: &TaskHandle, status: TaskStatus) -> Task {
    let is_there = |task: &Task| task.status == status || task.status.is_terminal();
    let task = eventually(async || Some(task.get().await.unwrap()).filter(is_there)).await;
    assert_eq!(task.status, status, "{task:?}");
    task
}
