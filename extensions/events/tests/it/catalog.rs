//! Negotiation, the list of event types, and what may be defined and emitted.

use mcp_extend::{ErrorKind, Payload};
use mcp_extend_events::{Definition, EventType, Events, EventsClient, ID, Mode, Occurrence};
use mcp_extend_testkit::{self as testkit, Way};
use serde_json::{Value, json};

use crate::support::*;

pub(crate) fn untyped(name: &str, input: Value, payload: Value) -> Definition<Payload, Payload> {
    let object = |properties| json!({"type": "object", "properties": properties});
    Definition::new(&EventType::named(name), "")
        .public()
        .input_schema(object(input))
        .payload_schema(object(payload))
}

#[tokio::test]
async fn it_is_advertised_under_extensions_and_lists_its_types_in_pages() {
    for way in Way::STATELESS {
        let rig = Rig::with(way, |settings| settings.page_size = 2).await;
        assert_eq!(json!(rig.client.extension(ID)), json!({"listChanged": true}));
        assert!(rig.client.capabilities().get("events").is_none());

        let bare = Definition::new(&EventType::<(), Payload>::new("żółć"), "No arguments").public();
        rig.events
            .define(bare.modes(&[Mode::Poll]).meta("com.example/tier", 2).meta("x", 1))
            .unwrap();
        rig.events.define(untyped("a", json!({}), json!({}))).unwrap();
        let first = call(&rig.client, "events/list", json!({})).await.unwrap();
        assert_eq!(
            (first["events"].as_array().unwrap().len(), &first["resultType"]),
            (2, &json!("complete"))
        );

        let listed = json!(rig.client.list_events().await.unwrap());
        assert_eq!(
            [&listed[0]["name"], &listed[1]["name"], &listed[2]["name"]],
            ["a", "incident", "żółć"]
        );
        assert_eq!(listed[1]["delivery"], json!(["poll", "push"]));
        assert_eq!(listed[1]["payloadSchema"]["required"], json!(["service", "title"]));
        assert_eq!(listed[2]["_meta"], json!({"com.example/tier": 2, "x": 1}));
        assert!(rig.poll(json!({"name": "żółć"})).await["cursor"].is_string());
        assert_eq!(
            refusal(call(&rig.client, "events/list", json!({"cursor": "?"})).await).0,
            -32602
        );
    }
}

#[tokio::test]
async fn a_client_sends_nothing_to_a_server_that_does_not_advertise_it() {
    for way in Way::STATELESS {
        let server = testkit::server().build().unwrap();
        let ours = way.connect(client(), &server).await;
        for method in ["list", "poll", "stream", "subscribe", "unsubscribe"] {
            let error = call(&ours, &format!("events/{method}"), json!({})).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NotAllowed, "{method}");
        }
        let plain = way.connect(testkit::client(), &server).await;
        assert_eq!(refusal(call(&plain, "events/list", json!({})).await).0, -32601);
    }
}

#[tokio::test]
async fn it_does_not_exist_before_2026() {
    for way in Way::HANDSHAKE {
        let rig = Rig::new(way).await;
        assert!(rig.client.extension(ID).is_none());
        assert_eq!(rig.client.list_events().await.unwrap_err().kind(), ErrorKind::NotAllowed);
        assert_eq!(refusal(call(&rig.client, "events/poll", json!({})).await).0, -32601);
    }
}

#[tokio::test]
async fn changes_reach_the_listeners_that_asked() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let mut listener = rig.client.listen(json!({"eventsListChanged": true})).await.unwrap();
        assert_eq!(json!(listener.accepted()), json!({"eventsListChanged": true}));
        let mut other = rig.client.listen(json!({})).await.unwrap();

        rig.events.define(untyped("new", json!({}), json!({}))).unwrap();
        assert!(rig.events.remove("new") && !rig.events.remove("new"));
        for _ in 0..2 {
            let message = soon(listener.message()).await.unwrap();
            assert_eq!(message.method(), "notifications/events/list_changed");
        }
        rig.server.shutdown().await;
        assert!(listener.message().await.is_none() && other.message().await.is_none());
    }
}

#[tokio::test]
async fn only_an_incompatible_change_ends_a_subscription() {
    let input = || json!({"zone": {"enum": ["eu", "us"]}, "size": {"type": "integer"}});
    let payload =
        || json!({"host": {"type": "object", "properties": {"name": {"type": "string"}}}});
    let with = |mut schema: Value, key: &str, value: Value| {
        schema[key] = value;
        schema
    };
    let changes = [
        (with(input(), "more", json!({"type": "string"})), payload(), None),
        (with(input(), "zone", json!({"enum": ["ap", "us", "eu"]})), payload(), None),
        (input(), with(payload(), "more", json!({"type": "string"})), None),
        (with(input(), "zone", json!({"enum": ["eu"]})), payload(), Some("inputSchema")),
        (
            with(input(), "size", json!({"type": "integer", "maximum": 3})),
            payload(),
            Some("inputSchema"),
        ),
        (input(), json!({}), Some("payloadSchema")),
        (
            input(),
            json!({"host": {"type": "object", "properties": {"name": {"type": "integer"}}}}),
            Some("payloadSchema"),
        ),
    ];
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        for (new_input, new_payload, broken) in changes.clone() {
            rig.events.define(untyped("t", input(), payload())).unwrap();
            let params = json!({"name": "t", "arguments": {"zone": "eu", "size": 5}});
            let (mut stream, _) = Raw::open(&rig.client, params).await;
            rig.events.define(untyped("t", new_input, new_payload)).unwrap();
            rig.events.emit(&EventType::<(), _>::new("t"), json!({})).await.unwrap();

            let params = stream.expect(broken.map_or("event", |_| "terminated")).await;
            if let Some(feature) = broken {
                assert_eq!(params["error"]["code"], -32026);
                assert_eq!(
                    params["error"]["data"],
                    json!({"feature": feature, "reason": "schema_changed"})
                );
            }
        }
    }
}

#[test]
fn a_bad_definition_or_setting_is_refused_with_its_cause() {
    let database = Database::sqlite();
    let events = Events::new(database.open());
    let refused = |definition| events.define(definition).unwrap_err().to_string();
    let plain = |name| untyped(name, json!({}), json!({}));

    let for_nobody = Definition::new(&EventType::named("a"), "");
    assert!(refused(for_nobody).contains("does not say who gets its events"));
    assert!(refused(plain("")).contains("a name is 1 to 256 bytes"));
    assert!(refused(plain("a").modes(&[Mode::Webhook])).contains("Settings::webhooks"));
    assert!(
        refused(plain("a").payload_schema(json!({"type": "string"}))).contains("payload schema")
    );
    assert!(refused(untyped("a", json!({"x": {"type": 5}}), json!({}))).contains("input schema"));
    assert!(refused(plain("a").meta("no key", 1)).contains("no key"));
    let header = json!({"x": {"type": "string", "x-mcp-header": "not a token"}});
    assert!(refused(untyped("a", header, json!({}))).contains("x-mcp-header"));

    let build =
        |events| testkit::server().extension(events).build().map(drop).map_err(|it| it.to_string());
    let none_kept = Events::with(database.open(), |settings| settings.max_events = 0);
    assert!(build(none_kept).unwrap_err().contains("`max_events`"));
    assert_eq!(build(events.clone()), Ok(()));
    assert!(build(events).unwrap_err().contains("another server"));
}

#[tokio::test]
async fn a_bad_event_is_refused_and_a_repeated_one_is_kept_once() {
    let rig = Rig::new(Way::STATELESS[0]).await;
    let cursor = rig.now().await;
    let refused = async |event| rig.events.publish(event).await.unwrap_err().to_string();
    let raw = |name, data| Occurrence::new(&EventType::<(), Value>::new(name), data);
    let good = |title: &str| raw("incident", json!({"service": "db", "title": title}));

    assert!(refused(raw("nothing", json!({}))).await.contains("No such event"));
    assert!(
        refused(raw("incident", json!({"service": "db", "title": 1}))).await.contains("/title")
    );
    assert!(refused(good(&"x".repeat(256 << 10))).await.contains("the limit is"));
    assert!(refused(good("").with_id("a\0b")).await.contains("An event id"));

    let mut odd = good("'); DROP TABLE mcp_events; --\0\r\n日本").with_id("'; --");
    odd.meta = Some(json!({"com.example/trace": 1}).into());
    assert!(rig.events.publish(odd.clone()).await.unwrap());
    assert!(!rig.events.publish(odd.clone()).await.unwrap());
    rig.emit(&["next"]).await;

    let restarted = Rig::on(rig.database.clone(), Way::STATELESS[0], |_| {}).await;
    let page = restarted.poll(json!({"cursor": cursor})).await;
    assert_eq!((ids(&page), &page["truncated"]), (vec!["'; --", "next"], &json!(false)));
    assert_eq!(page["events"][0], json!(odd));
}
