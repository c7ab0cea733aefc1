//! Start-up, background work and shutdown.

use crate::support::*;

fn with_background(builder: Builder<Server>, events: &Events) -> Builder<Server> {
    let (starting, working) = (events.clone(), events.clone());
    builder.extension_with("com.example/worker", |setup| {
        setup.on_start(async move {
            tokio::task::yield_now().await;
            starting.push("start");
            Ok(())
        });
        setup.background(|stop| async move {
            working.push(format!("background {:?}", stop.cancelled().await))
        });
        Ok(())
    })
}

#[both_runtimes]
async fn start_up_runs_once_before_the_first_message() {
    for way in Way::ALL {
        let events = Events::new();
        let server = with_background(server(), &events)
            .receiving("methods", events.methods())
            .build()
            .unwrap();
        assert!(events.take().is_empty());
        let _clients = tokio::join!(way.connect(client(), &server), way.connect(client(), &server));
        assert_eq!(
            events
                .take()
                .iter()
                .enumerate()
                .filter(|(_, event)| *event == "start")
                .map(|(at, _)| at)
                .collect::<Vec<_>>(),
            [0]
        );
    }
}

#[both_runtimes]
async fn nothing_is_served_after_a_failed_start_up() {
    let server = echo_server().on_start(async { Err("no database".into()) }).build().unwrap();
    let error = client().build().unwrap().connect(&server).await.unwrap_err();
    assert_eq!(error.to_string(), "the application could not start: no database");
    let (status, body) = fetch(post_stateless(
        &serve(server.http()).await,
        &request(1, "server/discover", json!({})),
    ))
    .await;
    assert!(status == 500 && !body.to_json().contains("database"));
}

#[both_runtimes]
async fn shutdown_finishes_calls_ends_streams_and_then_stops_background_work() {
    for way in Way::ALL {
        let events = Events::new();
        let slow =
            with_state(events.clone(), |events: Events, params: Text, cx: Context| async move {
                events.push("working");
                cx.closing().await;
                tokio::task::yield_now().await;
                events.push("finished");
                Ok(params)
            });
        let server = with_background(server(), &events)
            .on_request::<Echo>(slow)
            .tool("echo", "", echo_tool)
            .build()
            .unwrap();
        let client = way.connect(client(), &server).await;
        let changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
        let call = tokio::spawn(client.call::<Echo>(text("done")).into_future());
        assert_eq!([events.next().await, events.next().await], ["start", "working"]);

        server.shutdown().await;
        assert_eq!(events.take(), ["finished", "background Shutdown"]);
        assert_eq!(call.await.unwrap().unwrap().text, "done");
        if !way.revision.has_handshake() {
            changes.finish().await.unwrap();
        }
        assert!(client.call_tool("echo", text("")).await.is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_has_a_deadline() {
    let events = Events::new();
    let server = server()
        .entry(hanging_tool(&events))
        .background(|_| std::future::pending())
        .build()
        .unwrap();
    let client = Way::ALL[0].connect(client(), &server).await;
    let call = tokio::spawn(client.call_tool("hang", ()).into_future());
    events.next().await;
    let start = tokio::time::Instant::now();
    server.shutdown().await;
    assert_eq!(start.elapsed().as_secs(), 10);
    assert_eq!(events.take(), ["handler Some(Shutdown)"]);
    assert_eq!(call.await.unwrap().unwrap_err().message(), "Ended early: shutting down");
}

#[both_runtimes]
async fn dropping_the_last_handle_stops_background_work() {
    let events = Events::new();
    let server = with_background(server(), &events).build().unwrap();
    server.start().await.unwrap();
    drop(server);
    assert_eq!([events.next().await, events.next().await], ["start", "background Shutdown"]);
}

#[both_runtimes]
async fn input_that_ends_is_answered_first() {
    let slow = |params: Text, _| async {
        tokio::task::yield_now().await;
        Ok(params)
    };
    let line = |id| request(id, Echo::METHOD, json!({"text": "é"}));
    // As an editor may save it: a byte order mark, CRLF, a blank line, and no end to the last one.
    let input = format!("\u{feff}{}\r\n\r\n{}", line(1), line(2));
    let mut output = Vec::new();
    server()
        .on_request::<Echo>(slow)
        .build()
        .unwrap()
        .serve(input.as_bytes(), &mut output)
        .await
        .unwrap();
    let answers: Vec<_> = str::from_utf8(&output)
        .unwrap()
        .lines()
        .map(|line| Payload::parse(line).unwrap()["result"]["text"].clone())
        .collect();
    assert_eq!(answers, ["é", "é"]);
}

#[both_runtimes]
async fn the_built_in_listener_stops_with_its_server() {
    let server = echo_server().build().unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let serving = tokio::spawn(server.http().serve(listener));
    assert_eq!(fetch(post(&format!("{origin}/other"), "{}")).await.0, 404);
    let client =
        client().build().unwrap().connect(transport(&format!("{origin}/mcp"))).await.unwrap();
    let changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
    server.shutdown().await;
    changes.finish().await.unwrap();
    serving.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn answers_are_written_for_as_long_as_they_are_read() {
    use tokio::io::AsyncReadExt;

    let server = echo_server().build().unwrap();
    let input = request(1, Echo::METHOD, json!({"text": "a".repeat(500_000)})).to_string();
    let (writer, mut reader) = tokio::io::duplex(50_000);
    let slowly = async {
        let mut output = Vec::new();
        while reader.read_buf(&mut output).await.unwrap() > 0 {
            output.reserve(50_000);
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
        output
    };
    let (served, output) = tokio::join!(server.serve(input.as_bytes(), writer), slowly);
    assert!(served.is_ok() && output.ends_with(b"}\n"));

    let (writer, _unread) = tokio::io::duplex(50_000);
    assert_eq!(
        server.serve(input.as_bytes(), writer).await.unwrap_err().to_string(),
        "the peer stopped reading before all was written"
    );
}
