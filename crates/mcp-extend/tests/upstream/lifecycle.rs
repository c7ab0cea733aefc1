//! An upstream that dies, or does not come back.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_extend::{Revision, Transport, Upstream};
use mcp_extend_testkit::{Way, both_runtimes, client, serve, transport};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    script::{End, between, initialized, scripted, shake_hands, stateless},
    support::{Origin, mount, routes, soon},
};

#[both_runtimes]
async fn calls_in_flight_fail_clearly_and_the_next_is_served() {
    for (front, back) in routes().filter(|(_, back)| !back.http) {
        let mut origin = Origin::new(back);
        let client = front.connect(client(), &origin.proxy().await).await;
        let call = tokio::spawn(client.call_tool("hang", ()).into_future());
        soon(origin.hangs.recv()).await;
        origin.die();
        let error = soon(call).await.unwrap().unwrap_err();
        assert_eq!(error.message(), "The upstream server ended before it answered");
        soon(client.call_tool("count", json!({"label": "a"}))).await.unwrap();
    }
}

#[both_runtimes]
async fn a_sessions_subscriptions_outlive_a_restart() {
    for back in [Way::HANDSHAKE[0], Way::STATELESS[0]] {
        let origin = Origin::new(back);
        let client = Way::HANDSHAKE[0].connect(client(), &origin.proxy().await).await;
        let mut changes =
            client.listen(json!({"resourceSubscriptions": ["memo:a"]})).await.unwrap();
        origin.die();
        // Nothing tells when the subscription has been made again, so the resource keeps changing.
        let mut ticks = tokio::time::interval(Duration::from_millis(5));
        let update = soon(async {
            loop {
                tokio::select! {
                    _ = ticks.tick() => origin.server.notifier().resource_updated("memo:a"),
                    update = changes.message() => break update.unwrap(),
                }
            }
        });
        assert_eq!(update.await.params()["uri"], "memo:a");
    }
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_ends_during_the_shutdown_is_not_started_again() {
    let (upstream, mut starts) = scripted();
    let upstream = upstream.build();
    upstream.warm_up().await.unwrap();
    let hang = |(), _| std::future::pending::<Result<String, mcp_extend::Error>>();
    let proxy =
        mcp_extend_testkit::server().tool("hang", "", hang).mount(upstream).build().unwrap();
    let (mut caller, mut upstream) = (End::calling(&proxy), starts.next().await);
    shake_hands(&mut caller, &mut upstream, Revision::V2025_11_25).await;
    // The shutdown waits for this call.
    caller.send(json!({"id": 1, "method": "tools/call", "params": {"name": "hang"}})).await;
    caller.send(json!({"id": 2, "method": "ping"})).await;
    upstream.expect("ping").await;

    tokio::join!(biased; proxy.shutdown(), async { drop(upstream) });
    assert!(starts.are_over());
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_stays_down_is_tried_less_and_less_often() {
    let origin = Origin::new(Way::STATELESS[0]).server;
    let attempts = Arc::new(Mutex::new(None::<Vec<Instant>>));
    let record = attempts.clone();
    let upstream = Upstream::builder(move || match &mut *record.lock().unwrap() {
        None => Transport::from(&origin),
        Some(times) => {
            times.push(Instant::now());
            Transport::io(tokio::io::empty(), tokio::io::sink())
        }
    });
    let proxy = mount(upstream.backoff(Duration::from_secs(1), Duration::from_secs(4))).await;
    // This one takes the connection that `connect` has made.
    let _first = Way::STATELESS[0].connect(client(), &proxy).await;
    *attempts.lock().unwrap() = Some(Vec::new());

    let (mut caller, mut refusals) = (End::calling(&proxy), Vec::new());
    for id in 0..120 {
        caller.send(stateless(id, "tools/list", json!({}), &json!({}))).await;
        refusals.push(caller.receive().await["error"]["message"].clone());
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(
        refusals[..2],
        ["The upstream server ended before it answered", "The upstream server is down"]
    );
    let times = attempts.lock().unwrap().take().unwrap();
    let delays: Vec<_> = times.windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).collect();
    assert_eq!(delays, [1, 2, 4, 4]);
}

#[both_runtimes]
async fn requests_without_a_session_share_one_upstream() {
    for back in [Way::HANDSHAKE[0], Way::STATELESS[0]] {
        let origin = Origin::new(back);
        let url = serve(origin.proxy().await.http().without_sessions()).await;
        let connector = client().revisions(..Revision::LATEST).build().unwrap();
        let client = connector.connect(transport(&url)).await.unwrap();
        for label in ["a", "b", "c", "d"] {
            let result = soon(client.call_tool("count", json!({"label": label}))).await.unwrap();
            assert_eq!(result.payload()["content"][0]["text"], label);
        }
        assert!(origin.starts() <= 2, "{:?}", origin.methods());
        assert!(origin.received("notifications/initialized").len() <= 1);
        assert!(origin.received("subscriptions/listen").is_empty());
    }
}

#[tokio::test]
async fn a_restarted_upstream_gets_the_sessions_log_level_and_subscriptions() {
    let (revision, (mut caller, mut upstream, mut starts)) =
        (Revision::V2025_11_25, between(|proxy| proxy).await);
    shake_hands(&mut caller, &mut upstream, revision).await;
    let settings = [
        ("logging/setLevel", json!({"level": "error"})),
        ("resources/subscribe", json!({"uri": "a:b"})),
    ];
    for (method, params) in &settings {
        caller.send(json!({"id": 1, "method": method, "params": params})).await;
        upstream.answer(method, json!({})).await;
        caller.receive().await;
    }

    drop(upstream);
    let mut upstream = starts.next().await;
    upstream.answer("initialize", initialized(revision)).await;
    upstream.expect("notifications/initialized").await;
    for (method, params) in settings {
        assert_eq!(upstream.answer(method, json!({})).await["params"], params);
    }
}
