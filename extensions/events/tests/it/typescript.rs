//! Both roles against the TypeScript SDK. The peers are in `interop/`, which must be installed.

use std::process::Stdio;

use mcp_extend::with_state;
use mcp_extend_events::{Events, EventsClient, Mode, Receiver, Update};
use mcp_extend_testkit as testkit;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
    process::Command,
};

use crate::{endpoint, support::*};

fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/interop"))
        .arg(script)
        .kill_on_drop(true);
    command
}

#[tokio::test]
#[ignore = "needs Node"]
async fn our_client_follows_their_server() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    let receiver = Receiver::new(&format!("{origin}/hook")).unwrap();
    let hooks = receiver.clone();
    let app = axum::Router::new().fallback(move |it: axum::extract::Request| hooks.handle(it));
    tokio::spawn(axum::serve(listener, app).into_future());

    let mut child =
        node("server.ts").args(["http", &origin]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let url = soon(lines.next_line()).await.unwrap().unwrap();
    let connector = client().build().unwrap();
    let over_http = connector.connect(testkit::transport(&url)).await.unwrap();
    let mut command = node("server.ts").into_std();
    command.args(["stdio", &origin]);
    let over_stdio = connector.connect(command).await.unwrap();

    for client in [over_http, over_stdio] {
        let listed = client.list_events().await.unwrap();
        assert_eq!((&*listed[0].name, listed[0].delivery.len()), ("incident", 3));
        for mode in [Mode::Poll, Mode::Push, Mode::Webhook] {
            println!("{mode}");
            let emit = async |service, title: String| {
                client
                    .call_tool("emit", json!({"service": service, "title": title}))
                    .await
                    .unwrap();
            };
            let open =
                || client.events(&INCIDENT, only("dβ")).mode(mode).receiver(&receiver).floor(TICK);
            let mut feed = soon(open()).await.unwrap();
            let Update::Cursor(start) = soon(feed.update()).await.unwrap().unwrap() else {
                panic!("no cursor")
            };
            emit("web", format!("{mode} filtered")).await;
            emit("dβ", format!("{mode} é")).await;
            assert_eq!(take(&mut feed, 1).await, [format!("{mode} é")]);
            feed.close().await;
            let mut resumed = soon(open().resume(start)).await.unwrap();
            assert_eq!(take(&mut resumed, 1).await, [format!("{mode} é")]);
            resumed.close().await;

            let forbidden = client.events(&INCIDENT, only("secret")).mode(mode).receiver(&receiver);
            assert_eq!(refusal(forbidden.await).0, -32024);
        }
        client.close().await;
    }
}

/// Runs a script against our server. It gets the URL, and the certificate and key of its endpoint.
async fn passes(script: &str) {
    let database = Database::new().await;
    let events = events(database.open(), |settings| _ = webhooks(settings));
    let act = |events: Events, params: Value, _| async move {
        let text = |key: &str| params[key].as_str().unwrap();
        match params["revoked"].as_bool() {
            Some(revoked) => {
                _ = events.define(definition().authorize(move |_| async move { Ok(!revoked) }))?
            }
            None => _ = events.publish(incident(text("service"), text("title"))).await?,
        }
        Ok(())
    };
    let server = testkit::server().extension(events.clone());
    let server = server.on_named_request("test/act", with_state(events, act)).build().unwrap();
    let mut command = node(script);
    command.env("URL", testkit::serve(server.http()).await);
    command.env("CERTIFICATE", endpoint::certificate()).env("KEY", endpoint::private_key());
    assert!(soon(command.status()).await.unwrap().success());
}

#[tokio::test]
#[ignore = "needs Node"]
async fn their_client_follows_our_server() {
    passes("client.ts").await;
}

#[tokio::test]
#[ignore = "needs Node"]
async fn the_standard_webhooks_library_accepts_our_signatures() {
    passes("signatures.ts").await;
}
