//! Routing headers over HTTP.

use mcp_extend::{Call, Next, Payload};
use mcp_extend_events::{EventsClient, ID, Mode};
use mcp_extend_testkit::{self as testkit, Way};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::{catalog::untyped, endpoint, support::*};

const HTTP: Way = Way::STATELESS[1];

#[tokio::test]
async fn every_method_but_the_list_carries_its_name_and_marked_arguments() {
    let database = Database::new().await;
    let (seen, mut requests) = mpsc::unbounded_channel();
    let note = move |call: Call, next: Next| {
        let header =
            |name| call.http().unwrap().headers.get(name).map_or("-", |it| it.to_str().unwrap());
        let _ =
            seen.send([call.method(), header("mcp-name"), header("mcp-param-service")].join(" "));
        next.run(call)
    };
    let events = events(database.open(), |settings| _ = webhooks(settings));
    let server = testkit::server().extension(events).receiving("note", note).build().unwrap();
    let client = HTTP.connect_as("alice", client(), &server).await;
    let receiver = endpoint::receiver().await;
    for mode in [Mode::Poll, Mode::Push, Mode::Webhook] {
        client
            .events(&INCIDENT, only("db"))
            .mode(mode)
            .receiver(&receiver)
            .await
            .unwrap()
            .close()
            .await;
    }

    let seen: std::collections::BTreeSet<_> =
        std::iter::from_fn(|| requests.try_recv().ok()).collect();
    let expected = [
        "events/list - -",
        "events/poll incident db",
        "events/stream incident db",
        "events/subscribe incident db",
        "events/unsubscribe incident db",
        "server/discover - -",
    ];
    assert_eq!(Vec::from_iter(seen), expected);
}

#[tokio::test]
async fn a_missing_or_wrong_header_is_a_400() {
    let rig = Rig::new(HTTP).await;
    let url = testkit::serve(rig.server.http()).await;
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "incident", "arguments": {"service": "db"}, "_meta": meta});
    for method in ["events/poll", "events/stream", "events/subscribe", "events/unsubscribe"] {
        for headers in [
            &[("mcp-param-service", "db")][..],
            &[("mcp-name", "other"), ("mcp-param-service", "db")],
            &[("mcp-name", "incident")],
            &[("mcp-name", "incident"), ("mcp-param-service", "web")],
        ] {
            let common = [
                ("mcp-method", method),
                ("mcp-protocol-version", "2026-07-28"),
                ("content-type", "application/json"),
                ("accept", "application/json, text/event-stream"),
            ];
            let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
            let request = testkit::http_client().post(&url).body(body.to_string());
            let request = common
                .iter()
                .chain(headers)
                .fold(request, |it, (name, value)| it.header(*name, *value));
            let response = request.send().await.unwrap();
            assert_eq!(response.status(), 400, "{method} {headers:?}");
            let answer: Value = serde_json::from_str(&response.text().await.unwrap()).unwrap();
            assert_eq!(answer["error"]["code"], -32020);
        }
    }
}

#[tokio::test]
async fn a_client_lists_again_when_the_server_wants_a_new_header() {
    let rig = Rig::new(HTTP).await;
    let of = mcp_extend_events::EventType::<Value, Value>::new("t");
    rig.events.define(untyped("t", json!({"zone": {"type": "string"}}), json!({}))).unwrap();
    let feed = rig.client.events(&of, json!({"zone": "zürich"})).mode(Mode::Poll).floor(TICK);
    let mut feed = feed.await.unwrap();

    let marked = json!({"zone": {"type": "string", "x-mcp-header": "Zone"}});
    rig.events.define(untyped("t", marked, json!({}))).unwrap();
    for id in ["a", "b"] {
        rig.events
            .publish(mcp_extend_events::Occurrence::new(&of, json!({})).with_id(id))
            .await
            .unwrap();
        assert_eq!(take(&mut feed, 1).await, [id]);
    }
}

#[tokio::test]
async fn a_type_with_an_invalid_annotation_is_left_out() {
    let described = |name, header| {
        let schema = json!({"type": "object", "properties": {"a": {"type": "string", "x-mcp-header": header}}});
        json!({"name": name, "delivery": ["poll", "carrier-pigeon"], "inputSchema": schema})
    };
    let list = json!({"events": [described("bad", "a b"), described("good", "A")]});
    let server = testkit::server().extension_with(ID, |setup| {
        let list = move |_: Payload, _| std::future::ready(Ok(list.clone()));
        setup.advertise(()).on_named_request("events/list", list);
        Ok(())
    });
    let client = HTTP.connect(client(), &server.build().unwrap()).await;
    let listed = client.list_events().await.unwrap();
    assert_eq!(listed.iter().map(|it| &it.name).collect::<Vec<_>>(), ["good"]);
}
