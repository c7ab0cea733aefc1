#![expect(deprecated, reason = "logging is deprecated, and still served")]

use std::{path::Path, process::Stdio, time::Duration};

use mcp_extend::{Builder, Client, Context, Error, Payload, Server, model::LoggingLevel};
use mcp_extend_testkit as testkit;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr, Command},
};

pub(crate) const BIN: &str = env!("CARGO_BIN_EXE_mcp-extend");

pub(crate) fn command(args: &[&str]) -> Command {
    let mut command = Command::new(BIN);
    command.args(args).env("NO_PROXY", "127.0.0.1").stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Fails a test that would hang.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it happens")
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) async fn run(command: &mut Command) -> Ran {
    let output = soon(command.output()).await.unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { code: output.status.code().unwrap(), stdout, stderr }
}

/// A folder with `proxy.toml` in it.
pub(crate) fn configured(config: impl AsRef<[u8]>) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("proxy.toml"), config).unwrap();
    folder
}

pub(crate) fn proxy_command(folder: &Path) -> Command {
    let mut command = command(&["proxy", "--config"]);
    command.arg(folder.join("proxy.toml"));
    command
}

pub(crate) fn origin() -> Builder<Server> {
    testkit::server()
        .logging()
        .tool("say", "Repeats its text\nand more", |arguments: Payload, cx: Context| async move {
            cx.progress(1.0, None, None).await;
            cx.log(LoggingLevel::Info, "saying").await;
            Ok(arguments["text"].as_str().unwrap_or_default().into_owned())
        })
        .tool("hang", "Never answers", |(), _| std::future::pending::<Result<String, Error>>())
}

pub(crate) async fn serve(server: Builder<Server>) -> String {
    testkit::serve(server.build().unwrap().http()).await
}

/// A proxy that serves over HTTP.
pub(crate) struct Proxy {
    pub(crate) url: String,
    pub(crate) child: Child,
    pub(crate) stderr: Lines<BufReader<ChildStderr>>,
    /// Lines that came before the one that was waited for.
    skipped: Vec<String>,
}

impl Proxy {
    pub(crate) async fn start(command: &mut Command, target: &[&str]) -> Self {
        let command = command.args(["--http", "127.0.0.1:0"]).args(target).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut proxy = Self { url: String::new(), child, stderr, skipped: Vec::new() };
        proxy.url = proxy.next_log("Serving ").await;
        proxy
    }

    /// The rest of the next line of standard error that starts with `prefix`.
    pub(crate) async fn next_log(&mut self, prefix: &str) -> String {
        if let Some(place) = self.skipped.iter().position(|line| line.starts_with(prefix)) {
            return self.skipped.remove(place)[prefix.len()..].to_owned();
        }
        loop {
            let line = soon(self.stderr.next_line()).await.unwrap().expect("the proxy goes on");
            println!("{line}");
            if let Some(rest) = line.strip_prefix(prefix) {
                return rest.to_owned();
            }
            self.skipped.push(line);
        }
    }

    pub(crate) async fn connect(&self, token: &str) -> Result<Client, Error> {
        let transport = testkit::transport(&self.url).bearer(token);
        testkit::client().build().unwrap().connect(transport).await
    }
}

pub(crate) async fn say(client: &Client, text: &str) -> Result<String, Error> {
    let result = soon(client.call_tool("say", Payload::object().with("text", text))).await?;
    Ok(result.payload()["content"][0]["text"].as_str().unwrap().into_owned())
}
