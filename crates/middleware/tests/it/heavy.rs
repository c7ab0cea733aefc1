//! A guard's long work holds up no other call.

use std::time::Duration;

use mcp_extend::{Builder, Call, Next, Payload, Server, code};
use mcp_extend_middleware::{audit::Audit, redact::Redact, validate::Validate};
use tokio::sync::mpsc;

use crate::support::*;

/// Its tool `t` answers with as many bytes as its argument `size` says.
fn guarded(guard: impl FnOnce(Builder<Server>) -> Builder<Server>) -> Builder<Server> {
    let schema = json!({"properties": {"word": {"pattern": "^(?!x)"}}});
    guard(server()).mount(Upstream(move |call: &Call| {
        let size = call.params()["arguments"]["size"].as_i64().unwrap_or(0) as usize;
        Ok(match call.method() {
            "tools/list" => json!({"tools": [{"name": "t", "inputSchema": schema}, {"name": "quick", "inputSchema": {}}]}),
            "tools/call" => json!({"content": [{"type": "text", "text": " ".repeat(size)}]}),
            _ => Value::Null,
        })
    }))
}

/// Runs `test` on one thread, with one more for blocking work. That one is taken until the sender
/// that `test` gets is dropped, so long work cannot end before.
fn with_no_free_thread(test: impl AsyncFnOnce(mpsc::Sender<()>)) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().max_blocking_threads(1).build().unwrap().block_on(async {
        let (hold, mut held) = mpsc::channel(1);
        tokio::task::spawn_blocking(move || held.blocking_recv());
        tokio::time::timeout(Duration::from_secs(60), test(hold)).await.unwrap();
    });
}

#[test]
fn a_small_call_overtakes_a_large_message_or_a_pattern_that_backtracks() {
    let redact = guarded(|server| server.extension(Redact::new().key("password")));
    let validate = guarded(|server| server.extension(Validate::new()));
    // Only the log redacts params.
    let log = tempfile::NamedTempFile::new().unwrap();
    let audit = guarded(|server| server.extension(Redact::new().key("password")));
    let audit = audit.receiving("audit", Audit::to_file(&log).unwrap().payloads(true));
    for (server, arguments) in [
        (redact, json!({"size": 100_000})),
        (validate, json!({"word": "a"})),
        (audit, json!({"text": " ".repeat(100_000)})),
    ] {
        let (ended, mut order) = mpsc::unbounded_channel();
        let note = move |call: Call, next: Next| {
            let (ended, name) = (ended.clone(), call.params()["name"].clone());
            async move {
                let reply = next.run(call).await;
                ended.send(name).unwrap();
                reply
            }
        };
        let server = server
            .receiving("order", mcp_extend::Layer::new(note).only_named("tools/call").outermost());
        with_no_free_thread(async |hold| {
            let client = PIPE.connect(client(), &server.build().unwrap()).await;
            let quick = async {
                for _ in 0..2 {
                    call(&client, "quick").await.unwrap();
                }
                drop(hold);
            };
            tokio::join!(client.call_tool("t", &arguments), quick).0.unwrap();
            for name in ["quick", "quick", "t"] {
                assert_eq!(order.recv().await.unwrap(), name);
            }
        });
    }
}

#[test]
fn what_waits_for_a_guard_is_bounded_for_each_caller() {
    let server = guarded(|server| server.extension(Redact::new().key("password")));
    let server = server.limits(|limits| (limits.message_size, limits.memory) = (200_000, 0));
    with_no_free_thread(async |hold| {
        let server = server.build().unwrap();
        let client = PIPE.connect_as("hoarder", client(), &server).await;
        let large = || client.call_tool("t", json!({"size": 150_000})).into_future();
        let mut calls = tokio::task::JoinSet::from_iter([large(), large(), large()]);
        assert_eq!(calls.join_next().await.unwrap().unwrap().unwrap_err().code(), code::OVERLOADED);
        drop(hold);
        assert!(calls.join_all().await.iter().all(Result::is_ok));
        large().await.unwrap();
    });
}

#[test]
fn a_call_that_is_cancelled_while_its_payload_waits_is_audited_as_it_went() {
    for (arguments, omitted, outcome) in [
        (json!({"text": " ".repeat(100_000)}), "params", "failed"),
        (json!({"size": 100_000}), "result", "complete"),
    ] {
        let log = tempfile::NamedTempFile::new().unwrap();
        let server = guarded(|server| server.extension(Redact::new().key("password")));
        let server = server.receiving("audit", Audit::to_file(&log).unwrap().payloads(true));
        with_no_free_thread(async |_hold| {
            let server = server.build().unwrap();
            let client = PIPE.connect(client(), &server).await;
            tokio::select! {
                biased;
                _ = client.call_tool("t", &arguments).into_future() => unreachable!("no thread is free"),
                quick = call(&client, "quick") => quick.unwrap(),
            };
            server.shutdown().await;

            let lines = std::fs::read_to_string(&log).unwrap();
            let lines = lines.lines().map(|line| Payload::parse(line).unwrap());
            let lines = Vec::from_iter(lines.filter(|line| line["tool"] == "t"));
            let [start, end] = &lines[..] else { panic!("{lines:?}") };
            assert!(start["omitted"] == omitted || end["omitted"] == omitted, "{lines:?}");
            assert_eq!(end["outcome"], outcome);
        });
    }
}
