//! How the limits treat callers who compete, and above all anonymous ones.

use std::time::Duration;

use mcp_extend::{Call, Client, Error, Layer, Next, Server, code};
use mcp_extend_middleware::{concurrency_limit::ConcurrencyLimit, rate_limit::RateLimit};
use mcp_extend_testkit::{serve_as_if_from, transport};
use tokio::{sync::mpsc, task::JoinHandle, time::advance};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

/// An anonymous client on loopback, which the server takes to be at `address`.
async fn connect_from(address: &str, server: &Server) -> Client {
    let url = serve_as_if_from(address, server).await;
    client().build().unwrap().connect(transport(&url)).await.unwrap()
}

/// Each address, and whether it is another machine than all before it.
const ADDRESSES: [(&str, bool); 6] = [
    ("192.0.2.1:1", true),
    ("[::ffff:192.0.2.1]:1", false),
    ("[2001:db8::1]:1", true),
    ("[2001:db8::2]:1", false),
    ("127.0.0.1:1", true),
    ("127.0.0.2:1", false),
];

#[tokio::test]
async fn anonymous_callers_have_an_allowance_for_each_machine() {
    let server = tools().receiving("r", RateLimit::new(1, HOUR)).build().unwrap();
    for (address, is_new) in ADDRESSES {
        let client = connect_from(address, &server).await;
        assert_eq!(call(&client, "quick").await.is_ok(), is_new, "{address}");
    }
}

#[tokio::test]
async fn anonymous_callers_have_slots_for_each_machine() {
    let server = tools().receiving("c", ConcurrencyLimit::per_caller(1).queue(0)).build().unwrap();
    let mut running = Vec::new();
    for (address, is_new) in ADDRESSES {
        let client = connect_from(address, &server).await;
        if is_new {
            running.push((occupy(&client).await, client));
        } else {
            assert_eq!(call(&client, "quick").await.unwrap_err().code(), code::OVERLOADED);
        }
    }
}

/// How many calls in a row are served.
async fn flood(client: &Client) -> u32 {
    let mut served = 0;
    while call(client, "quick").await.is_ok() {
        served += 1;
    }
    served
}

#[tokio::test(start_paused = true)]
async fn a_flood_leaves_calls_for_another_connection_and_reconnecting_gains_none() {
    for calls in [1, 2, 10, 100] {
        let server = tools().receiving("r", RateLimit::new(calls, HOUR)).build().unwrap();
        let greedy = PIPE.connect(client(), &server).await;
        assert_eq!(flood(&greedy).await, calls);

        let modest = PIPE.connect(client(), &server).await;
        let refusal = call(&modest, "quick").await.unwrap_err();
        let wait = refusal.data().unwrap()["retryAfterMs"].as_i64().unwrap();
        assert_eq!(Duration::from_millis(wait as u64), HOUR / calls);
        advance(HOUR / calls).await;
        assert_eq!(flood(&greedy).await, 0);
        call(&modest, "quick").await.unwrap();

        advance(HOUR * 3).await;
        assert_eq!(flood(&greedy).await, calls);
    }
}

#[tokio::test]
async fn a_full_queue_makes_room_for_another_caller_whose_turn_comes_early() {
    for limit in [ConcurrencyLimit::new(1), ConcurrencyLimit::per_caller(1)] {
        // Reports the number of each call as it passes.
        let reporter = || {
            let (numbers, seen) = mpsc::unbounded_channel();
            let report = move |call: Call, next: Next| {
                if let Some(number) = call.params()["arguments"]["n"].as_i64() {
                    numbers.send(number).unwrap();
                }
                next.run(call)
            };
            (Layer::new(report), seen)
        };
        let ((before, mut arrived), (after, mut started)) = (reporter(), reporter());
        let server = tools().receiving("before", before).receiving("c", limit.queue(4));
        let server = server.receiving("after", after).build().unwrap();
        let greedy = PIPE.connect(client(), &server).await;
        let modest = PIPE.connect(client(), &server).await;
        let running = occupy(&greedy).await;

        let mut calls: Vec<JoinHandle<Result<_, Error>>> = Vec::new();
        for (n, client) in [&greedy, &greedy, &greedy, &greedy, &greedy, &modest].iter().enumerate()
        {
            let (client, params) =
                ((*client).clone(), json!({"name": "quick", "arguments": {"n": n}}));
            calls.push(tokio::spawn(async move { ask(&client, "tools/call", params).await }));
            arrived.recv().await.unwrap();
        }
        // The fifth found the queue full, and the fourth gave way.
        for refused in calls.drain(3..5) {
            assert_eq!(refused.await.unwrap().unwrap_err().code(), code::OVERLOADED);
        }
        let cancelled = calls.remove(1);
        cancelled.abort();
        cancelled.await.unwrap_err();
        drop(running);
        for expected in [0, 5, 2] {
            assert_eq!(started.recv().await, Some(expected));
        }
        call(&greedy, "quick").await.unwrap();
    }
}

#[tokio::test]
async fn many_connections_of_one_machine_get_one_turn_and_give_way_in_a_full_queue() {
    let (numbers, mut seen) = mpsc::unbounded_channel();
    let report = |offset: i64| {
        let numbers = numbers.clone();
        Layer::new(move |call: Call, next: Next| {
            if let Some(number) = call.params()["arguments"]["n"].as_i64() {
                numbers.send(number + offset).unwrap();
            }
            next.run(call)
        })
    };
    let server = tools().receiving("arrived", report(0));
    let server = server.receiving("c", ConcurrencyLimit::new(1).queue(3));
    let server = server.receiving("started", report(100)).build().unwrap();
    let first = connect_from("192.0.2.1:1", &server).await;
    let running = occupy(&first).await;
    let mut calls = Vec::new();
    for (n, address) in
        ["192.0.2.1:2", "192.0.2.1:3", "192.0.2.1:4", "192.0.2.2:1"].iter().enumerate()
    {
        let client = connect_from(address, &server).await;
        let params = json!({"name": "quick", "arguments": {"n": n}});
        calls.push(tokio::spawn(async move { ask(&client, "tools/call", params).await }));
        seen.recv().await.unwrap();
    }
    assert_eq!(calls.remove(2).await.unwrap().unwrap_err().code(), code::OVERLOADED);
    drop(running);
    for expected in [100, 103, 101] {
        assert_eq!(seen.recv().await, Some(expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_replaces_another_gives_no_new_allowance() {
    let named = |calls| RateLimit::per_second(1).method("tools/call", calls, HOUR);
    let mut limit = named(2);
    for (next, served) in [(2, 2), (5, 0), (1, 3), (1, 0)] {
        let server = tools().receiving("r", limit.clone()).build().unwrap();
        assert_eq!(flood(&PIPE.connect(client(), &server).await).await, served);
        limit = named(next).replacing(&limit);
    }
}

#[tokio::test]
async fn a_limit_that_replaces_another_gives_no_new_slots() {
    let limit = || ConcurrencyLimit::new(1).queue(0);
    let connect =
        async |limit| PIPE.connect(client(), &tools().receiving("c", limit).build().unwrap()).await;
    let earlier = limit();
    let (before, after) =
        (connect(earlier.clone()).await, connect(limit().replacing(&earlier)).await);
    let _running = occupy(&before).await;
    assert_eq!(call(&after, "quick").await.unwrap_err().code(), code::OVERLOADED);
}
