//! The client's feed, against servers that the tests play.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::http::Request;
use mcp_extend::{Client, Context, Error, Message, Payload, Rules};
use mcp_extend_events::{EventType, EventsClient, ID, Mode, Receiver};
use mcp_extend_testkit::{self as testkit, Way};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::support::*;

/// A call that the test answers.
struct Asked {
    params: Value,
    cx: Context,
    answer: oneshot::Sender<Result<Value, Error>>,
}

impl Asked {
    async fn tell(&self, kind: &str, params: Value) {
        let message = Message::named(&format!("notifications/events/{kind}"), params).unwrap();
        self.cx.peer().send(message).await.unwrap();
    }

    fn answer(self, result: Value) {
        self.answer.send(Ok(result)).unwrap();
    }
}

/// A server that the test plays.
struct Puppet {
    client: Client,
    calls: mpsc::UnboundedReceiver<Asked>,
}

const ANY: EventType<(), Incident> = EventType::new("any");

impl Puppet {
    async fn new(way: Way) -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let server = testkit::server().extension_with(ID, |setup| {
            let list =
                json!({"events": [{"name": "any", "delivery": ["poll", "push", "webhook"]}]});
            setup.advertise(()).rules("events/stream", Rules::new().long_lived());
            setup.on_named_request("events/list", move |_: Payload, _| {
                std::future::ready(Ok(list.clone()))
            });
            for method in ["events/poll", "events/stream", "events/subscribe", "events/unsubscribe"]
            {
                let sender = sender.clone();
                setup.on_named_request(method, move |params, cx| {
                    let (answer, answered) = oneshot::channel();
                    let _ = sender.send(Asked { params, cx, answer });
                    async { answered.await.unwrap_or_else(|_| Err(Error::internal("it crashed"))) }
                });
            }
            Ok(())
        });
        Self { client: way.connect(client(), &server.build().unwrap()).await, calls }
    }

    async fn asked(&mut self) -> Asked {
        soon(self.calls.recv()).await.unwrap()
    }
}

fn event(id: &str, cursor: Value) -> Value {
    let mut event = json!(incident("db", id));
    event["cursor"] = cursor;
    event
}

#[tokio::test]
async fn a_stream_that_is_silent_or_broken_is_reopened_and_repeats_are_dropped() {
    for way in Way::STATELESS {
        let mut server = Puppet::new(way).await;
        let feed =
            server.client.events(&ANY, ()).resume("0".to_owned()).max_age(Duration::from_secs(1));
        let (feed, silent) = tokio::join!(feed.into_future(), async {
            let stream = server.asked().await;
            stream.tell("active", json!({"cursor": "0", "heartbeatMs": 200})).await;
            stream.tell("event", event("a", json!("1"))).await;
            stream.tell("error", json!({"error": {"code": -32603, "message": "a hiccup"}})).await;
            stream.tell("heartbeat", json!({"cursor": "2"})).await;
            stream
        });
        assert_eq!(silent.params["maxAgeMs"], 1000);

        let broken = server.asked().await;
        assert_eq!((&broken.params["cursor"], broken.params.get("maxAgeMs")), (&json!("2"), None));
        soon(silent.cx.cancellation().cancelled()).await;
        drop(broken);

        let stream = server.asked().await;
        stream.tell("active", json!({"cursor": "2"})).await;
        stream.tell("event", event("a", json!("3"))).await;
        stream.tell("event", json!({"eventId": "odd", "name": "any", "timestamp": "2026-01-01T00:00:00+02:00", "data": {}})).await;
        stream.tell("event", event("b", json!("4"))).await;
        let mut feed = feed.unwrap();
        assert_eq!(take(&mut feed, 3).await, ["a", "error -32603", "b"]);
        drop(feed);
        soon(stream.cx.cancellation().cancelled()).await;
    }
}

#[tokio::test]
async fn without_replay_a_reconnection_starts_from_now_and_is_a_gap() {
    for way in Way::STATELESS {
        let mut server = Puppet::new(way).await;
        let (feed, ()) = tokio::join!(server.client.events(&ANY, ()).into_future(), async {
            let stream = server.asked().await;
            stream.tell("active", json!({})).await;
            stream.tell("event", event("a", json!(null))).await;
            stream.answer(json!({}));
        });
        let stream = server.asked().await;
        assert!(stream.params["cursor"].is_null());
        stream.tell("active", json!({"cursor": null})).await;
        assert_eq!(take(&mut feed.unwrap(), 2).await, ["a", "gap"]);
    }
}

#[tokio::test]
async fn a_poll_follows_has_more_at_once_and_otherwise_waits_at_least_its_floor() {
    for way in Way::STATELESS {
        for (next_poll_ms, has_more, least) in
            [(0, false, 1000), (0, true, 1000), (1200, false, 1200)]
        {
            let mut server = Puppet::new(way).await;
            let (_feed, ()) = tokio::join!(
                server.client.events(&ANY, ()).mode(Mode::Poll).into_future(),
                async {
                    let page = json!({"events": [], "cursor": "1", "hasMore": true, "nextPollMs": 3_600_000});
                    server.asked().await.answer(page);
                }
            );
            let poll = server.asked().await;
            assert_eq!(poll.params["cursor"], "1");
            // The cursor stands still, so `hasMore` is no reason to hurry.
            let answered = std::time::Instant::now();
            poll.answer(json!({"events": [], "cursor": "1", "hasMore": has_more, "nextPollMs": next_poll_ms}));
            server.asked().await;
            assert!(answered.elapsed().as_millis() >= least);
        }
    }
}

#[tokio::test]
async fn a_receiver_verifies_before_it_acts_and_its_feed_refreshes_and_unsubscribes() {
    for way in Way::STATELESS {
        let (mut server, receiver) =
            (Puppet::new(way).await, Receiver::new("https://localhost/hook?a=b").unwrap());
        let delivery = Arc::new(Mutex::new(Value::Null));
        let signed = async |body: Value, age: i64, change: fn(&mut Request<String>)| {
            let (to, body) = (delivery.lock().unwrap().clone(), body.to_string());
            let key = standardwebhooks::Webhook::new(to["secret"].as_str().unwrap()).unwrap();
            let time = chrono::Utc::now().timestamp() - age;
            let request = Request::post(to["url"].as_str().unwrap())
                .header("webhook-id", "m")
                .header("webhook-timestamp", time);
            let request =
                request.header("webhook-signature", key.sign("m", time, body.as_bytes()).unwrap());
            let mut request = request.body(body).unwrap();
            change(&mut request);
            let response = receiver.handle(request).await;
            (response.status().as_u16(), response.into_body())
        };
        let feed = server
            .client
            .events(&ANY, ())
            .receiver(&receiver)
            .ttl(Duration::from_secs(9))
            .floor(TICK);
        let (feed, ()) = tokio::join!(feed.into_future(), async {
            let subscribe = server.asked().await;
            assert_eq!(subscribe.params["ttlMs"], 9000);
            *delivery.lock().unwrap() = subscribe.params["delivery"].clone();
            let challenge = json!({"type": "verification", "challenge": "n"});
            assert_eq!(
                signed(challenge.clone(), 0, |it| it.body_mut().push(' ')).await,
                (401, "{}".into())
            );
            assert_eq!(signed(challenge, 0, |_| {}).await, (200, r#"{"challenge":"n"}"#.into()));
            subscribe
                .answer(json!({"id": "s", "refreshBefore": chrono::Utc::now(), "cursor": "0"}));
        });

        let refresh = server.asked().await;
        assert_eq!(
            (&refresh.params["cursor"], &refresh.params["delivery"]),
            (&json!("0"), &delivery.lock().unwrap().clone())
        );
        let forged = || event("forged", json!("9"));
        assert_eq!(signed(forged(), 301, |_| {}).await.0, 401);
        assert_eq!(signed(forged(), 0, |it| it.headers_mut().clear()).await.0, 401);
        assert_eq!(
            signed(forged(), 0, |it| _ =
                it.headers_mut().insert("webhook-timestamp", i64::MIN.into()))
            .await
            .0,
            401
        );
        assert_eq!(
            signed(forged(), 0, |it| *it.method_mut() = "PUT".parse().unwrap()).await.0,
            405
        );
        assert_eq!(signed(forged(), 0, |it| *it.uri_mut() = "/hook".parse().unwrap()).await.0, 503);
        assert_eq!(signed(json!({"x": "x".repeat(256 << 10)}), 0, |_| {}).await.0, 413);
        assert_eq!(signed(json!([]), 0, |_| {}).await.0, 400);
        for body in
            [event("a", json!("1")), event("a", json!("1")), json!({"type": "gap", "cursor": "2"})]
        {
            assert_eq!(signed(body, 0, |_| {}).await.0, 200);
        }
        refresh.answer(json!({"id": "s", "refreshBefore": null, "cursor": "3"}));

        let mut feed = feed.unwrap();
        assert_eq!(take(&mut feed, 2).await, ["a", "gap"]);
        assert_eq!([next_cursor(&mut feed).await, next_cursor(&mut feed).await], ["2", "3"]);
        drop(feed);
        let last = server.asked().await;
        assert_eq!(last.cx.method(), "events/unsubscribe");
        assert_eq!(last.params["delivery"], json!({"url": delivery.lock().unwrap()["url"]}));
    }
}
