use std::{fs, io, path::Path, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use mcp_extend::{Call, Context, Next, Payload, code, method::Elicit, testing::Wire};
use mcp_extend_middleware::{
    audit::Audit, rate_limit::RateLimit, redact::Redact, size_limit::SizeLimit, validate::Validate,
};
use mcp_extend_tasks::{Mode, Started, Tasks, TasksClient, TasksHost};
use tokio::{
    io::AsyncWriteExt,
    sync::{Barrier, mpsc},
    task::JoinSet,
};

use crate::support::*;

struct Lines(mpsc::UnboundedSender<String>);

impl io::Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.send(String::from_utf8_lossy(line).into()).map_err(io::Error::other)?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_audit_log_has_each_start_and_end_and_no_payload() {
    for way in Way::ALL {
        let (log, mut lines) = mpsc::unbounded_channel();
        let server = tools().receiving("audit", Audit::to(Lines(log))).build().unwrap();
        let client = way.connect_as("ann", client(), &server).await;
        client.call_tool("quick", json!({"key": "hunter2"})).await.unwrap();
        drop(occupy(&client).await);
        let mut seen = Vec::new();
        while seen.len() < 4 {
            let line = lines.recv().await.unwrap();
            assert!(!line.contains("hunter2") && !line.contains("done"), "{line}");
            seen.extend(Payload::parse(&line).ok().filter(|line| line["method"] == "tools/call"));
        }
        let seen = Payload::from(seen);
        assert_eq!(column(&seen, "caller"), ["ann"; 4]);
        assert_eq!(column(&seen, "tool"), ["quick", "quick", "stuck", "stuck"]);
        assert_eq!(column(&seen, "outcome"), ["", "complete", "", "failed"]);
        drop(lines);
        call(&client, "quick").await.expect_err("a call that cannot be recorded is not served");
    }
}

#[tokio::test]
async fn a_payload_is_appended_as_one_clean_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "earlier\n").unwrap();
    let audit = Audit::to_file(&file).unwrap().payloads(true);
    let server = server().receiving("audit", audit).build().unwrap();
    let mut wire = Wire::new(&server);
    wire.send("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\",\"params\":{\"a\":\r\"\u{9b}\"}}")
        .await
        .unwrap();
    wire.receive().await.unwrap();
    let log = std::fs::read_to_string(&file).unwrap();
    assert!(
        log.starts_with("earlier\n{\"v\":1,") && log.contains(r#""params":{"a":"\u009b"}"#),
        "{log}"
    );
    assert_eq!(log.lines().count(), 3);
}

#[tokio::test]
async fn a_payload_of_control_codes_is_logged_whole_in_about_its_own_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let server = server().receiving("audit", Audit::to_file(&file).unwrap().payloads(true));
    let client = PIPE.connect(client(), &server.build().unwrap()).await;
    let codes = "\x7f".repeat(100_000);
    ask(&client, "x/any", json!({"codes": codes})).await.unwrap_err();
    let start = lines_of(file.path()).into_iter().find(|line| line["method"] == "x/any").unwrap();
    assert!(start.json_len() < 150_000);
    let params = BASE64_STANDARD.decode(&*start["paramsBase64"].as_str().unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&params).unwrap()["codes"], codes);
}

#[tokio::test]
async fn the_audit_log_learns_how_a_listen_stream_ended() {
    let (log, mut lines) = mpsc::unbounded_channel();
    let audit = mcp_extend::Layer::new(Audit::to(Lines(log))).only_named("subscriptions/listen");
    let client = PIPE.connect(client(), &tools().receiving("audit", audit).build().unwrap()).await;
    let listening = client.listen(json!({"toolsListChanged": true})).await.unwrap();
    assert!(lines.recv().await.unwrap().contains(r#""event":"start""#));
    drop(listening);
    assert!(lines.recv().await.unwrap().contains(r#""failure":"cancelled""#));
}

fn lines_of(path: &Path) -> Vec<Payload> {
    fs::read_to_string(path).unwrap().lines().map(|line| Payload::parse(line).unwrap()).collect()
}

fn ends(path: &Path, method: &str) -> Payload {
    lines_of(path).into_iter().filter(|it| it["event"] == "end" && it["method"] == method).collect()
}

/// The fixture was written by version 0.1.0. Its messages are sent again, and answered as then.
#[tokio::test]
async fn lines_of_format_1_are_written_as_they_were_released() {
    let released = include_str!("audit-1.jsonl").lines().map(|line| Payload::parse(line).unwrap());
    let released: Vec<_> = released.collect();
    let (log, mut lines) = mpsc::unbounded_channel();
    let ends = released.clone();
    let answer = move |call: Call, _: mcp_extend::Next| {
        let is_end = |it: &&Payload| it["event"] == "end" && it["method"] == call.method();
        let id = call.id().map(Payload::from);
        std::future::ready(
            match ends.iter().filter(is_end).find(|it| it.get("id") == id.as_ref()) {
                Some(end) if end["error"].is_object() => {
                    Err(mcp_extend::Error::from_wire(end["error"].clone()))
                }
                Some(end) => Ok(end["result"].clone().into()),
                None => Ok(mcp_extend::Reply::empty()),
            },
        )
    };
    let server = server().receiving("audit", Audit::to(Lines(log)).payloads(true));
    let mut wire = Wire::new(&server.receiving("answer", answer).build().unwrap());
    for expected in released {
        if expected["event"] != "end" {
            let mut message = Payload::object().with("jsonrpc", "2.0");
            for key in ["id", "method", "params"] {
                expected.get(key).into_iter().for_each(|value| message.set(key, value.clone()));
            }
            wire.send(message).await.unwrap();
        }
        let mut line = Payload::parse(&lines.recv().await.unwrap()).unwrap();
        assert_eq!(line["time"].json_len(), expected["time"].json_len());
        line.set("time", expected["time"].clone());
        if line["durationMs"].as_f64().is_some() {
            line.set("durationMs", expected["durationMs"].clone());
        }
        assert_eq!(line.to_json(), expected.to_json());
    }
}

#[tokio::test]
async fn a_refusal_names_its_layer_and_rule_and_a_bad_request_does_not() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let limit = RateLimit::per_second(1000).method("tools/call", 4, Duration::from_secs(3600));
    let server = crate::results::echo(|| json!({"required": ["text"]}), Counter::default())
        .receiving("audit", Audit::to_file(&file).unwrap())
        .receiving("limit", limit)
        .extension(Validate::new())
        .receiving("size", SizeLimit::new(1000));
    let client = PIPE.connect(client(), &server.build().unwrap()).await;
    for arguments in [json!({"text": ""}), json!({}), json!({"text": "x".repeat(1000)})] {
        client.call_tool("echo", arguments).await.unwrap();
    }
    assert_eq!(call(&client, "absent").await.unwrap_err().code(), code::INVALID_PARAMS);
    assert_eq!(call(&client, "echo").await.unwrap_err().code(), code::OVERLOADED);
    read(&client, "absent:").await.unwrap_err();

    let calls = ends(file.path(), "tools/call");
    assert_eq!(
        column(&calls, "refusedBy"),
        ["", "validate", "size-limit", "validate", "rate-limit"]
    );
    assert_eq!(column(&calls, "rule"), ["", "inputSchema", "bytes", "unlisted", "tools/call"]);
    let bad = &ends(file.path(), "resources/read")[0];
    assert!(bad["outcome"] == "failed" && bad.get("refusedBy").is_none(), "{bad}");
}

#[tokio::test]
async fn a_question_to_the_client_is_recorded_in_both_eras() {
    for way in Way::ALL {
        let file = tempfile::NamedTempFile::new().unwrap();
        let audit = Audit::to_file(&file).unwrap();
        let server = server().receiving("audit", audit.clone());
        let server = server.sending("audit", audit.notifications(false));
        let server = server.tool("ask", "", |(), cx: Context| async move {
            cx.progress(1.0, None, None).await;
            let form =
                json!({"message": "?", "requestedSchema": {"type": "object", "properties": {}}});
            cx.input::<Elicit>("q", serde_json::from_value(form)?)?;
            Ok(String::new())
        });
        let decline = |_, _| async { Ok(serde_json::from_value(json!({"action": "decline"}))?) };
        let client = way.connect(client().on_elicitation(decline), &server.build().unwrap()).await;
        client.call_tool("ask", ()).progress(true).await.unwrap();

        assert_eq!(ends(file.path(), "tools/call")[0]["asks"][0], "elicitation/create");
        let sent = column(&ends(file.path(), "elicitation/create"), "direction");
        assert_eq!(sent, if way.revision.has_handshake() { &["out"][..] } else { &[] });
        assert!(!fs::read_to_string(&file).unwrap().contains("notifications/progress"));
    }
}

#[tokio::test]
async fn payloads_are_redacted_wherever_the_log_stands() {
    for is_outside in [true, false] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (audit, redact) = (Audit::to_file(&file).unwrap().payloads(true), Redact::new());
        let redact = redact.literal("hunter2").key("password");
        let server = crate::results::echo(|| json!({}), Counter::default());
        let server = match is_outside {
            true => server.receiving("audit", audit).extension(redact),
            false => server.extension(redact).receiving("audit", audit),
        };
        let client = PIPE.connect(client(), &server.build().unwrap()).await;
        client.call_tool("echo", json!({"a": "is hunter2", "password": "sesame"})).await.unwrap();
        read(&client, "db://host/hunter2").await.unwrap_err();
        // The log cuts a name at 1,024 bytes.
        read(&client, &format!("db://{}/hunter2", "a".repeat(1012))).await.unwrap_err();
        for method in ["tools/call", "prompts/get", "tasks/get", "x/hunter2"] {
            let _ = ask(&client, method, json!({"name": "hunter2", "taskId": "hunter2"})).await;
        }
        let log = fs::read_to_string(&file).unwrap();
        assert!(log.contains("is [redacted]") && log.contains("db://host/[redacted]"), "{log}");
        assert!(!log.contains("hunter") && !log.contains("sesame"), "{log}");
    }
}

#[tokio::test]
async fn the_file_is_started_anew_when_it_is_rotated() {
    let folder = tempfile::tempdir().unwrap();
    let (path, old) = (folder.path().join("audit"), folder.path().join("audit.1"));
    fs::write(&path, r#"{"v":1,"torn"#).unwrap();
    let server = tools().receiving("audit", Audit::to_file(&path).unwrap()).build().unwrap();
    let client = PIPE.connect(client(), &server).await;
    assert!(fs::read_to_string(&path).unwrap().starts_with("{\"v\":1,\"torn\n{"));

    let rotations: [&dyn Fn() -> io::Result<()>; 3] =
        [&|| fs::rename(&path, &old), &|| fs::remove_file(&path), &|| fs::write(&path, "")];
    for rotate in rotations {
        rotate().unwrap();
        call(&client, "quick").await.unwrap();
        assert_eq!(column(&lines_of(&path).into(), "event"), ["start", "end"]);
    }
    fs::remove_dir_all(folder.path()).unwrap();
    call(&client, "quick").await.expect_err("a call that cannot be recorded is not served");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_of_many_calls_at_once_is_in_the_file_before_it_is_served_and_answered() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("audit");
    let log = path.clone();
    let events = move |number: &Payload| {
        let text = fs::read_to_string(&log).unwrap();
        // Another call's line may be half written.
        let whole = text[..=text.rfind('\n').unwrap()].lines();
        let lines: Vec<_> = whole.map(|line| Payload::parse(line).unwrap()).collect();
        let start = lines.iter().find(|line| line["params"]["arguments"]["n"] == *number).unwrap();
        let own = lines.iter().filter(|line| line["call"] == start["call"]).cloned();
        column(&own.collect(), "event").join(" ")
    };
    let (in_handler, all_started) = (events.clone(), Arc::new(Barrier::new(40)));
    let server = server().tool("meet", "", move |arguments: Payload, _| {
        let (events, all_started) = (in_handler(&arguments["n"]), all_started.clone());
        async move {
            all_started.wait().await;
            Ok(events)
        }
    });
    let audit = Audit::to_file(&path).unwrap().payloads(true);
    let client = PIPE.connect(client(), &server.receiving("audit", audit).build().unwrap()).await;
    let mut calls = JoinSet::new();
    for number in 0..40 {
        let (call, events) = (client.call_tool("meet", json!({"n": number})), events.clone());
        calls.spawn(async move {
            assert_eq!(call.await.unwrap().payload()["content"][0]["text"], "start");
            assert_eq!(events(&number.into()), "start end");
        });
    }
    calls.join_all().await;
}

#[tokio::test]
async fn messages_keep_their_order_while_another_call_is_in_flight() {
    let folder = tempfile::tempdir().unwrap();
    for notifications in [true, false] {
        let audit = Audit::to_file(folder.path().join("audit")).unwrap();
        let (seen, mut order) = mpsc::unbounded_channel();
        let server = server().receiving("audit", audit.notifications(notifications));
        let server = server.receiving("order", move |call: Call, next: Next| {
            seen.send(call.method().to_owned()).unwrap();
            async move {
                if !call.is_notification() {
                    std::future::pending::<()>().await;
                }
                next.run(call).await
            }
        });
        let (server, (mut input, reader)) = (server.build().unwrap(), tokio::io::duplex(1 << 16));
        tokio::spawn(async move { server.serve(reader, tokio::io::sink()).await });

        let line = |method: &&str| {
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            let mut message =
                json!({"jsonrpc": "2.0", "method": method, "params": {"_meta": meta}});
            if method.starts_with("ask") {
                message["id"] = json!(method);
            }
            format!("{message}\n")
        };
        let bursts: [&[&str]; 3] =
            [&["ask/1"], &["tell/1", "tell/2", "ask/2"], &["ask/3", "tell/3", "ask/4", "tell/4"]];
        for burst in bursts {
            input.write_all(burst.iter().map(line).collect::<String>().as_bytes()).await.unwrap();
            for method in burst {
                assert_eq!(order.recv().await.unwrap(), *method);
            }
        }
    }
}

/// What has been written, and how much more fits.
#[derive(Clone, Default)]
struct Disk(Arc<std::sync::Mutex<(Vec<u8>, usize)>>);

impl io::Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (written, room) = &mut *self.0.lock().unwrap();
        let count = bytes.len().min(*room);
        written.extend(&bytes[..count]);
        *room -= count;
        if count == 0 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(count) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_full_disk_tears_no_line_and_loses_no_served_call() {
    for room in (0..700).step_by(50) {
        let disk = Disk::default();
        let audit = mcp_extend::Layer::new(Audit::to(disk.clone())).only_named("tools/call");
        let client = PIPE.connect(client(), &tools().receiving("a", audit).build().unwrap()).await;
        let mut served = 0;
        for room in [room, 0, 0, usize::MAX] {
            disk.0.lock().unwrap().1 += room.min(1 << 20);
            served += usize::from(call(&client, "quick").await.is_ok());
        }
        assert!((1..4).contains(&served));
        let log = String::from_utf8(disk.0.lock().unwrap().0.clone()).unwrap();
        log.lines().for_each(|line| drop(Payload::parse(line).unwrap()));
        assert_eq!(log.matches(r#""complete""#).count(), served, "{log}");
        assert_eq!(log.matches(r#""start""#).count(), log.matches(r#""end""#).count(), "{log}");
    }
}

#[tokio::test]
async fn every_end_outlasts_a_full_disk_and_past_the_backlog_without_its_payload() {
    let (disk, is_full) = (Disk::default(), mcp_extend::Cancellation::new());
    let waited_for = is_full.clone();
    let server = tools().tool("large", "", move |(), cx: Context| {
        let is_full = waited_for.clone();
        async move {
            cx.progress(0.0, None, None).await;
            is_full.cancelled().await;
            Ok("x".repeat(3 << 19))
        }
    });
    let audit = mcp_extend::Layer::new(Audit::to(disk.clone()).payloads(true));
    let server = server.receiving("audit", audit.only_named("tools/call")).build().unwrap();
    let client = PIPE.connect(client(), &server).await;
    let set_room = |room| disk.0.lock().unwrap().1 = room;

    set_room(usize::MAX);
    let mut calls = Vec::new();
    for _ in 0..4 {
        let mut stream = client.call_tool("large", ()).stream();
        stream.message().await.unwrap();
        calls.push(stream);
    }
    set_room(0);
    is_full.cancel(mcp_extend::Reason::Cancelled);
    for call in calls {
        call.finish().await.unwrap();
    }
    set_room(usize::MAX);
    call(&client, "quick").await.unwrap();

    let log = String::from_utf8(disk.0.lock().unwrap().0.clone()).unwrap();
    let lines = log.lines().map(|line| Payload::parse(line).unwrap());
    let ends: Payload = lines.filter(|it| it["event"] == "end" && it["tool"] == "large").collect();
    assert_eq!(column(&ends, "omitted"), ["", "", "result", "result"]);
    assert_eq!(column(&ends, "outcome"), ["complete"; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_log_that_nobody_reads_refuses_calls_and_blocks_no_thread() {
    let (_unread, pipe) = io::pipe().unwrap();
    let audit = mcp_extend::Layer::new(Audit::to(pipe).payloads(true)).only_named("tools/call");
    let client = PIPE.connect(client(), &tools().receiving("audit", audit).build().unwrap()).await;
    let error = client.call_tool("quick", json!({"text": "x".repeat(1 << 20)})).await.unwrap_err();
    assert_eq!(error.code(), code::INTERNAL_ERROR);
    assert!(error.message().contains("nothing reads the server's audit log"), "{error}");
    client.list_tools().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn failed_authentication_cannot_fill_the_disk() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let audit = Audit::to_file(&file).unwrap();
    (0..1000).for_each(|_| audit.record_failed_authentication(None));
    tokio::time::advance(Duration::from_secs(1)).await;
    audit.record_failed_authentication("127.0.0.1:9".parse().ok());
    let lines = lines_of(file.path());
    assert_eq!((lines.len(), lines[10]["count"].as_i64()), (11, Some(1001)));
    assert!(lines[10]["event"] == "authentication" && lines[10]["address"] == "127.0.0.1:9");
}

#[tokio::test]
async fn a_task_is_named_when_it_starts_when_it_ends_and_when_it_is_asked_about() {
    let (folder, (log, mut lines)) = (tempfile::tempdir().unwrap(), mpsc::unbounded_channel());
    let tasks = Tasks::sqlite(folder.path().join("tasks.db")).tool("stuck", Mode::Optional);
    let server = tools().receiving("audit", Audit::to(Lines(log))).extension(tasks);
    let client = PIPE.connect(client().extension(TasksHost), &server.build().unwrap()).await;
    let Started::Task(task) = client.start_tool("stuck", ()).await.unwrap() else {
        panic!("the call is not a task")
    };
    let mut until = async |event: &str, method: &str| loop {
        let line = Payload::parse(&lines.recv().await.unwrap()).unwrap();
        if line["event"] == event && line["method"] == method {
            return assert_eq!(line["task"], task.id());
        }
    };
    until("task", "tools/call").await;
    task.cancel().await.unwrap();
    until("start", "tasks/cancel").await;
    until("end", "tools/call").await;
}
