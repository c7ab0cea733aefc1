//! `events/stream`, message by message.

use std::{sync::Arc, time::Duration};

use mcp_extend::{Call, Error, Next};
use mcp_extend_events::wire;
use mcp_extend_testkit::{self as testkit, Way};
use serde_json::json;
use tokio::sync::{mpsc, watch};

use crate::support::*;

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[tokio::test]
async fn a_stream_is_confirmed_replays_goes_on_and_ends_with_its_id() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let cursor = rig.now().await;
        rig.emit(&["missed"]).await;
        let (mut all, active) = Raw::open(&rig.client, json!({"cursor": cursor})).await;
        let (mut web, other) =
            Raw::open(&rig.client, json!({"arguments": {"service": "web"}})).await;
        let id = &active["_meta"][SUBSCRIPTION];
        assert!(!id.is_null() && *id != other["_meta"][SUBSCRIPTION]);
        assert_eq!(
            [&active["cursor"], &active["truncated"], &active["heartbeatMs"]],
            [&cursor, &json!(false), &json!(30_000)]
        );

        rig.events.publish(incident("web", "live")).await.unwrap();
        assert_eq!(all.expect("event").await["eventId"], "missed");
        let live = all.expect("event").await;
        assert_eq!(
            [&live["eventId"], &live["cursor"], &live["_meta"][SUBSCRIPTION]],
            [&json!("live"), &rig.now().await, id]
        );
        assert_eq!(web.expect("event").await["eventId"], "live");

        rig.server.shutdown().await;
        assert!(soon(all.0.message()).await.is_none());
        assert_eq!(json!(all.0.finish().await.unwrap().meta()[SUBSCRIPTION]), *id);
    }
}

#[tokio::test]
async fn heartbeats_are_granted_within_bounds_and_move_the_cursor() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        for (suggested, granted) in [(0, 20), (5000, 5000), (u64::MAX, 30_000)] {
            let (_, active) = Raw::open(&rig.client, json!({"heartbeatMs": suggested})).await;
            assert_eq!(active["heartbeatMs"], granted);
        }
        let params = json!({"heartbeatMs": 20, "arguments": {"service": "web"}});
        let (mut stream, active) = Raw::open(&rig.client, params).await;
        assert_eq!(stream.expect("heartbeat").await["cursor"], active["cursor"]);
        rig.emit(&["of another service"]).await;
        let now = rig.now().await;
        soon(async { while stream.expect("heartbeat").await["cursor"] != now {} }).await;
    }
}

/// Has each review wait while the answer is `None`.
fn guard(rig: &Rig) -> watch::Sender<Option<Result<bool, Error>>> {
    let (answer, answers) = watch::channel(Some(Ok(true)));
    let guarded = definition().authorize(move |_| {
        let mut answers = answers.clone();
        async move { answers.wait_for(Option::is_some).await.unwrap().clone().unwrap() }
    });
    rig.events.define(guarded).unwrap();
    answer
}

#[tokio::test]
async fn a_gap_is_another_confirmation_at_the_start_or_midway() {
    for way in Way::STATELESS {
        let rig = Rig::with(way, |settings| settings.max_events = 1).await;
        let answer = guard(&rig);
        let (mut stream, first) = Raw::open(&rig.client, json!({})).await;
        answer.send_replace(None);
        rig.events.recheck();
        rig.emit(&["lost", "kept"]).await;
        answer.send_replace(Some(Ok(true)));

        let midway = stream.expect("active").await;
        assert_eq!(midway["truncated"], true);
        assert_eq!(stream.expect("event").await["eventId"], "kept");
        let (mut late, start) = Raw::open(&rig.client, json!({"cursor": first["cursor"]})).await;
        assert_eq!((&start["truncated"], &start["cursor"]), (&json!(true), &midway["cursor"]));
        assert_eq!(late.expect("event").await["eventId"], "kept");
    }
}

#[tokio::test]
async fn permission_is_checked_again_and_losing_it_is_final() {
    for way in Way::STATELESS {
        let rig = Rig::with(way, |settings| settings.recheck = TICK).await;
        let answer = guard(&rig);
        let (mut stream, _) = Raw::open(&rig.client, json!({})).await;
        answer.send_replace(Some(Ok(false)));
        assert_eq!(stream.expect("terminated").await["error"]["code"], -32024);
        assert!(soon(stream.0.message()).await.is_none());
    }
}

#[tokio::test]
async fn a_check_that_fails_holds_events_back_and_loses_none() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let answer = guard(&rig);
        let (mut stream, active) = Raw::open(&rig.client, json!({"heartbeatMs": 20})).await;
        answer.send_replace(Some(Err(Error::internal("the directory at ldap.internal is down"))));
        rig.events.recheck();
        rig.emit(&["held"]).await;

        let mut next = async || loop {
            match stream.next().await {
                (kind, params) if kind == "heartbeat" => {
                    assert_eq!(params["cursor"], active["cursor"])
                }
                other => break other,
            }
        };
        let (kind, params) = next().await;
        assert_eq!(
            (&*kind, &params["error"]),
            ("error", &json!({"code": -32603, "message": "Internal error"}))
        );
        answer.send_replace(Some(Ok(true)));
        assert_eq!(next().await.1["eventId"], "held");
    }
}

#[tokio::test]
async fn removing_the_type_ends_its_streams() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let (mut stream, _) = Raw::open(&rig.client, json!({})).await;
        rig.events.remove("incident");
        let error = &stream.expect("terminated").await["error"];
        assert_eq!((&error["code"], &error["data"]), (&json!(-32023), &json!({"kind": "event"})));
    }
}

#[tokio::test]
async fn streams_are_exempt_from_the_call_cap_and_timeout_and_end_when_dropped() {
    for way in Way::STATELESS {
        let database = Database::new().await;
        let (alive, mut handlers) = mpsc::unbounded_channel();
        let watch = move |call: Call<wire::Stream>, next: Next<wire::Stream>| {
            let _ = alive.send(call.cancellation().clone());
            next.run(call)
        };
        let server = testkit::server().extension(events(database.open(), |_| {}));
        let server =
            server.limits(|limits| limits.calls = 1).receiving("watch", watch).build().unwrap();
        server.start().await.unwrap();
        let impatient = client().limits(|limits| limits.request_timeout = Duration::from_secs(2));
        let client = way.connect(impatient, &server).await;

        let (first, _) = Raw::open(&client, json!({})).await;
        let (mut second, _) = Raw::open(&client, json!({"heartbeatMs": 2100})).await;
        assert!(call(&client, "events/poll", json!({})).await.is_ok());
        drop(first);
        soon(handlers.recv().await.unwrap().cancelled()).await;
        second.expect("heartbeat").await;
    }
}

#[tokio::test]
async fn fan_out_needs_no_database() {
    // An HTTP stream takes two descriptors here, of which a process may have only 1,024.
    for (way, count) in Way::STATELESS.into_iter().zip([1000, 100]) {
        let database = Arc::new(Database::sqlite());
        let storage = database.open();
        let events = events(storage.clone(), |_| {});
        let server = testkit::server().extension(events.clone()).build().unwrap();
        let rig = Rig { client: way.connect(client(), &server).await, events, server, database };
        let answer = guard(&rig);
        let mut streams = Vec::new();
        for _ in 0..count {
            streams.push(Raw::open(&rig.client, json!({})).await.0);
        }
        answer.send_replace(None);
        rig.events.recheck();
        rig.emit(&["a", "b", "c"]).await;

        mcp_extend_storage::sqlx::raw_sql("DELETE FROM mcp_events")
            .execute(storage.pool())
            .await
            .unwrap();
        answer.send_replace(Some(Ok(true)));
        for stream in &mut streams {
            for id in ["a", "b", "c"] {
                assert_eq!(stream.expect("event").await["eventId"], id);
            }
        }
    }
}
