//! How the command reaches a server, and what it leaves behind.

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::{TcpListener, unix::pipe},
};

use crate::support::*;

#[tokio::test]
async fn the_timeout_covers_connecting() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", silent.local_addr().unwrap());
    for subcommand in [&["call", "tools/list"][..], &["inspect"]] {
        for target in [&["--url", &url][..], &["--", "sleep", "600"]] {
            let ran = run(command(subcommand).args(["--timeout", "1"]).args(target)).await;
            assert!(ran.stderr.contains("gave no result in time"), "{ran:?}");
        }
    }
}

#[tokio::test]
async fn a_token_for_this_machine_does_not_go_to_a_web_proxy() {
    // It never answers, so the call succeeds only if it goes directly.
    let web_proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = serve(origin()).await;
    for url in [url.replace("127.0.0.1", "localhost"), url] {
        let mut call = command(&["call", "tools/list", "--url", &url, "--bearer-env", "TOKEN"]);
        call.env("HTTP_PROXY", format!("http://{}", web_proxy.local_addr().unwrap()));
        let ran = run(call.env("TOKEN", "made-up").env("NO_PROXY", "").env("no_proxy", "")).await;
        assert_eq!(ran.code, 0, "{ran:?}");
    }
}

#[tokio::test]
async fn what_a_child_started_does_not_outlive_a_killed_command() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("alive");
    assert_eq!(run(tokio::process::Command::new("mkfifo").arg(&fifo)).await.code, 0);
    let mut alive = BufReader::new(pipe::OpenOptions::new().open_receiver(&fifo).unwrap());

    // The grandchild holds the pipe open for as long as it lives.
    let launcher = r#"trap '' TERM; read request; (echo started; sleep 600) >"$0" & wait"#;
    let mut inspect = command(&["inspect", "--", "sh", "-c", launcher]).arg(&fifo).spawn().unwrap();
    let mut line = String::new();
    while line.is_empty() {
        soon(alive.read_line(&mut line)).await.unwrap();
    }
    inspect.kill().await.unwrap();
    assert_eq!(soon(alive.read_to_end(&mut Vec::new())).await.unwrap(), 0);
}
