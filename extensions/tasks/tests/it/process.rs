//! A server in a process of its own, which is this test program started again.

use std::{
    collections::HashSet,
    env,
    io::Write,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use mcp_extend::{Client, Context, Error, Payload, Server, method::ToolsChanged};
use mcp_extend_tasks::{Mode, Relay, Storage, TaskStatus, TasksClient};
use mcp_extend_testkit as kit;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader, Lines},
    net::TcpListener,
    process::{Child, ChildStdout, Command},
};

use crate::fixture::*;

const SETTINGS: &str = "TASKS_TEST_SERVER";

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) storage: String,
    pub(crate) port: u16,
    pub(crate) lease: Duration,
    /// The tool `work` adds its token here each time that it starts.
    pub(crate) journal: PathBuf,
}

impl Settings {
    /// SQLite, and any free port.
    pub(crate) fn within(folder: &Path, lease: Duration) -> Self {
        let storage = folder.join("tasks.db").to_str().unwrap().to_owned();
        Self { name: "server".to_owned(), storage, port: 0, lease, journal: folder.join("journal") }
    }

    /// The tokens of all runs so far, none of which may have happened twice.
    pub(crate) fn runs(&self) -> HashSet<String> {
        let journal = std::fs::read_to_string(&self.journal).unwrap();
        let tokens: HashSet<_> = journal.lines().map(String::from).collect();
        assert_eq!(tokens.len(), journal.lines().count(), "some work ran twice");
        tokens
    }
}

pub(crate) struct Process {
    child: Child,
    url: String,
    _output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub(crate) async fn start(settings: &Settings) -> Self {
        let mut child = Command::new(env::current_exe().unwrap())
            .args(["--exact", "process::a_result_is_fetched_from_a_later_process", "--nocapture"])
            .env(SETTINGS, serde_json::to_string(settings).unwrap())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        loop {
            let line = soon(output.next_line()).await.unwrap().expect("the server starts");
            if let Some((_, url)) = line.split_once("serving ") {
                return Self { child, url: url.to_owned(), _output: output };
            }
        }
    }

    pub(crate) async fn connect(&self) -> Client {
        client().build().unwrap().connect(kit::transport(&self.url)).await.unwrap()
    }

    /// Sends SIGKILL, and waits for the end.
    pub(crate) async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }
}

/// Takes `ms` milliseconds, or for ever, and returns its token.
async fn work(journal: &Path, arguments: &Payload) -> Result<String, Error> {
    let token = arguments["token"].as_str().unwrap().into_owned();
    let mut journal = std::fs::File::options().create(true).append(true).open(journal)?;
    journal.write_all(format!("{token}\n").as_bytes())?;
    match arguments["ms"].as_i64() {
        Some(ms) => tokio::time::sleep(Duration::from_millis(ms.unsigned_abs())).await,
        None => std::future::pending().await,
    }
    Ok(token)
}

/// Serves until its input is closed, so it never outlives the test.
async fn serve(settings: Settings) {
    let storage: Storage = settings.storage.parse().unwrap();
    let tasks = tasks_on(storage.clone())
        .tool("ask_then_work", Mode::OnRequest)
        .options(|options| (options.lease, options.max_running) = (settings.lease, 10_000));
    let journal = settings.journal;
    let server = tools(Server::builder(&settings.name, "1.0"), &Gate::new())
        .tool("work", "", move |(), cx: Context| {
            let journal = journal.clone();
            async move { work(&journal, &cx.params()["arguments"]).await }
        })
        .tool("announce", "", async |(), cx: Context| {
            cx.notifier().publish::<ToolsChanged>(()).map(|()| String::new())
        })
        .state_key([7; 32])
        .limits(|limits| limits.shutdown_grace = Duration::from_secs(2))
        .extension(tasks)
        .extension(Relay::new(storage))
        .build()
        .unwrap();
    server.start().await.unwrap();
    let listener = TcpListener::bind(("127.0.0.1", settings.port)).await.unwrap();
    println!("serving http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(server.http().serve(listener));
    tokio::io::stdin().read_to_end(&mut Vec::new()).await.unwrap();
    server.shutdown().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_result_is_fetched_from_a_later_process() {
    if let Ok(settings) = env::var(SETTINGS) {
        return serve(serde_json::from_str(&settings).unwrap()).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let settings = Settings::within(folder.path(), Duration::from_secs(3600));

    let mut first = Process::start(&settings).await;
    let client = first.connect().await;
    let done = start_with(&client, "work", json!({"token": "a", "ms": 0})).await;
    let running = start(&client, "hold").await;
    done.wait().await.unwrap();
    assert!(soon(first.child.wait()).await.unwrap().success());

    let second = Process::start(&settings).await;
    let client = second.connect().await;
    assert_eq!(text(&client.task(done.id()).result().await.unwrap()), "a");
    assert_eq!(client.task(running.id()).get().await.unwrap().status, TaskStatus::Failed);
}
