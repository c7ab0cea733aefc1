//! The proxy and its children. The child is a second proxy, in front of a server in the test.

use std::sync::Arc;

use mcp_extend_testkit as testkit;
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tokio::sync::Notify;

use crate::support::{BIN, Proxy, command, configured, origin, proxy_command, say, serve, soon};

/// Says its process id and whether it has a caller's token, and then serves `url`.
fn child(url: &str) -> [&str; 6] {
    ["--", "sh", "-c", r#"echo "child $$ ${ANN-none}" >&2; exec "$0" proxy --url "$1""#, BIN, url]
}

async fn next_child(proxy: &mut Proxy) -> Pid {
    let line = proxy.next_log("child ").await;
    let pid = line.strip_suffix(" none").expect("no token is inherited");
    Pid::from_raw(pid.parse().unwrap()).unwrap()
}

/// A server whose tool `wait` says that it has begun, and ends when it is told to.
async fn waiting_server() -> (String, Arc<Notify>, Arc<Notify>) {
    let (begun, release) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (begun.clone(), release.clone());
    let server = origin().tool("wait", "", move |(), _| {
        let (begun, release) = signals.clone();
        async move {
            begun.notify_one();
            release.notified().await;
            Ok("done".to_owned())
        }
    });
    (serve(server).await, begun, release)
}

#[tokio::test]
async fn a_killed_child_fails_its_call_and_is_started_again_without_the_callers_tokens() {
    let (url, begun, _release) = waiting_server().await;
    let folder = configured("callers.ann = 'ANN'");
    let mut proxy = Proxy::start(proxy_command(folder.path()).env("ANN", "t"), &child(&url)).await;
    let client = proxy.connect("t").await.unwrap();
    let call = tokio::spawn(client.call_tool("wait", ()).into_future());
    soon(begun.notified()).await;

    kill_process(next_child(&mut proxy).await, Signal::KILL).unwrap();
    let error = soon(call).await.unwrap().unwrap_err();
    assert_eq!(error.message(), "The upstream server ended before it answered");
    assert_eq!(say(&client, "back").await.unwrap(), "back");
}

#[tokio::test]
async fn a_signal_lets_calls_finish_and_leaves_no_child() {
    let (url, begun, release) = waiting_server().await;
    let mut proxy = Proxy::start(&mut command(&["proxy"]), &child(&url)).await;
    let client = proxy.connect("any").await.unwrap();
    say(&client, "this takes the first child").await.unwrap();
    let session = testkit::client().revisions(..mcp_extend::Revision::LATEST).build().unwrap();
    let _session = session.connect(testkit::transport(&proxy.url)).await.unwrap();
    let children = [next_child(&mut proxy).await, next_child(&mut proxy).await];
    let call = tokio::spawn(client.call_tool("wait", ()).into_future());
    soon(begun.notified()).await;

    let pid = Pid::from_raw(proxy.child.id().unwrap().cast_signed()).unwrap();
    kill_process(pid, Signal::TERM).unwrap();
    soon(async { while say(&client, "still there?").await.is_ok() {} }).await;
    release.notify_one();
    assert_eq!(soon(call).await.unwrap().unwrap().payload()["content"][0]["text"], "done");
    assert!(soon(proxy.child.wait()).await.unwrap().success());
    assert!(children.into_iter().all(|child| test_kill_process(child).is_err()));
}

#[tokio::test]
async fn a_proxy_on_standard_input_ends_with_it_and_writes_nothing_else() {
    let url = serve(origin()).await;
    let ran = crate::support::run(command(&["proxy"]).args(child(&url))).await;
    assert_eq!((ran.code, &*ran.stdout), (0, ""), "{ran:?}");
}

#[tokio::test]
async fn standard_streams_may_be_sockets_as_under_node() {
    use std::os::{fd::OwnedFd, unix::net::UnixStream};

    let [(requests, input), (answers, output)] = [(); 2].map(|()| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        (tokio::net::UnixStream::from_std(ours).unwrap(), OwnedFd::from(theirs))
    });
    let url = serve(origin()).await;
    let mut proxy = command(&["proxy", "--url", &url]).stdin(input).stdout(output).spawn().unwrap();
    let transport = mcp_extend::Transport::io(answers, requests);
    let client = soon(testkit::client().build().unwrap().connect(transport)).await.unwrap();

    // Many times what a socket's buffer holds.
    for text in ["hi".to_owned(), "é".repeat(1 << 20)] {
        assert!(say(&client, &text).await.unwrap() == text);
    }
    client.close().await;
    assert!(soon(proxy.wait()).await.unwrap().success());
}
