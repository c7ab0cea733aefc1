//! Members that are down, slow or broken.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use mcp_extend::{
    Builder, Call, Entry, Error, Kind, Next, Server, Transport, Upstream, UpstreamBuilder,
    method::ListTools,
};
use mcp_extend_gateway::Member;
use mcp_extend_testkit::{self as kit, Way};
use serde_json::json;
use tokio::{sync::SetOnce, time::Instant};

use crate::support::{
    ask, builder, call, expect_change, ids, listen_to_tools, member, origin, serve, soon,
};

fn up_if(is_up: Arc<AtomicBool>, server: Builder<Server>) -> UpstreamBuilder {
    let server = server.build().unwrap();
    Upstream::builder(move || match is_up.load(Ordering::Relaxed) {
        true => Transport::from(&server),
        false => Transport::command("/no/such/program").into(),
    })
}

#[tokio::test]
async fn a_member_that_is_down_joins_later_with_a_list_change() {
    for way in Way::ALL {
        let is_up = Arc::new(AtomicBool::new(false));
        let upstream = up_if(is_up.clone(), origin("late", &["x"]));
        let members = [Member::new("late", upstream), member("a", origin("a", &["x"]))];
        let (server, gateway) = serve(builder(members));
        let client = way.connect(kit::client(), &server).await;
        let mut changes = listen_to_tools(&client).await;

        assert_eq!(ids(&client, Kind::Tool).await, ["a_x"]);
        assert_eq!(call(&client, "a_x").await.unwrap(), "a x");
        assert!(call(&client, "late_x").await.is_err());
        assert_eq!(gateway.unreachable()[0].0, "late");

        is_up.store(true, Ordering::Relaxed);
        expect_change(&mut changes).await;
        assert_eq!(ids(&client, Kind::Tool).await, ["late_x", "a_x"]);
        assert_eq!(call(&client, "late_x").await.unwrap(), "late x");
        assert!(gateway.unreachable().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn slow_members_are_waited_for_once_and_side_by_side() {
    for way in [Way::STATELESS[0], Way::HANDSHAKE[0]] {
        let ready = Arc::new(SetOnce::new());
        let slow = |name| {
            let ready = ready.clone();
            let hold = move |call: Call, next: Next| {
                let ready = ready.clone();
                async move {
                    ready.wait().await;
                    next.run(call).await
                }
            };
            member(name, origin(name, &["x"]).receiving("hold", hold))
        };
        let members = [slow("b"), slow("c"), member("a", origin("a", &["x"]))];
        let (server, _) = serve(builder(members).wait(Duration::from_secs(2)));

        let started = Instant::now();
        let client = way.connect(kit::client(), &server).await;
        assert_eq!(ids(&client, Kind::Tool).await, ["a_x"]);
        assert_eq!(call(&client, "a_x").await.unwrap(), "a x");
        assert!(started.elapsed() < Duration::from_millis(2100), "{:?}", started.elapsed());

        let mut changes = listen_to_tools(&client).await;
        ready.set(()).unwrap();
        while ids(&client, Kind::Tool).await != ["b_x", "c_x", "a_x"] {
            expect_change(&mut changes).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_keeps_failing_announces_nothing() {
    let fail = |_: Call<ListTools>, _: Next<ListTools>| async { Err(Error::internal("broken")) };
    let broken = member("b", origin("b", &["x"]).receiving("fail", fail));
    let (server, _) = serve(builder([broken, member("a", origin("a", &["x"]))]));
    let client = Way::HANDSHAKE[0].connect(kit::client(), &server).await;
    let mut changes = listen_to_tools(&client).await;
    assert_eq!(ids(&client, Kind::Tool).await, ["a_x"]);
    assert!(tokio::time::timeout(Duration::from_secs(120), changes.message()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_member_whose_list_is_always_slow_joins_and_stays() {
    let delay = |call: Call<ListTools>, next: Next<ListTools>| async {
        tokio::time::sleep(Duration::from_secs(8)).await;
        next.run(call).await
    };
    let slow = member("b", origin("b", &["x"]).receiving("delay", delay));
    let members = [slow, member("a", origin("a", &["x"]))];
    let (server, _) = serve(builder(members).wait(Duration::from_secs(5)));
    let client = Way::HANDSHAKE[0].connect(kit::client(), &server).await;
    let mut changes = listen_to_tools(&client).await;
    assert_eq!(ids(&client, Kind::Tool).await, ["a_x"]);
    expect_change(&mut changes).await;

    let started = Instant::now();
    assert_eq!(ids(&client, Kind::Tool).await, ["b_x", "a_x"]);
    assert!(started.elapsed() < Duration::from_secs(1));
    assert!(tokio::time::timeout(Duration::from_secs(120), changes.message()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_member_is_not_asked_for_a_list_that_it_does_not_advertise() {
    for way in [Way::STATELESS[0], Way::HANDSHAKE[0]] {
        let ignore = |call: Call, next: Next| async {
            if Kind::listed_by(call.method()).is_some_and(|kind| kind != Kind::Tool) {
                std::future::pending::<()>().await;
            }
            next.run(call).await
        };
        let deaf = member("a", origin("a", &["x"]).receiving("ignore", ignore));
        let library = member("b", kit::server().entry(Entry::text("b://1", "one", "text")));
        let (server, _) = serve(builder([deaf, library]).wait(Duration::from_secs(5)));
        let client = way.connect(kit::client(), &server).await;
        let started = Instant::now();
        assert_eq!(ids(&client, Kind::Resource).await, ["b://1"]);
        assert!(started.elapsed() < Duration::from_secs(1));
    }
}

#[tokio::test]
async fn a_result_without_its_list_is_a_failure_and_no_empty_list() {
    let upstream = origin("a", &["x"]).build().unwrap();
    let upstream = Upstream::builder(move || Transport::from(&upstream)).client(|client| {
        client.sending("lose", |call: Call, next: Next| async {
            let mut reply = next.run(call).await?;
            reply.payload_mut().remove("tools");
            Ok(reply)
        })
    });
    let (server, gateway) = serve(builder([Member::new("a", upstream)]));
    let client = Way::ALL[0].connect(kit::client(), &server).await;
    assert_eq!(ids(&client, Kind::Tool).await, [""; 0]);
    assert_eq!(gateway.unreachable()[0].0, "a");
}

#[tokio::test]
async fn a_member_that_joins_later_gets_the_sessions_log_level() {
    let (is_up, level) = (Arc::new(AtomicBool::new(false)), Arc::new(SetOnce::new()));
    let (flag, heard) = (is_up.clone(), level.clone());
    let late = origin("late", &["x"]).receiving("hear", move |call: Call, next: Next| {
        if call.method() == "logging/setLevel" {
            let _ = heard.set(call.params()["level"].clone());
        }
        next.run(call)
    });
    let (server, _) = serve(builder([Member::new("late", up_if(flag, late))]));
    let client = Way::HANDSHAKE[0].connect(kit::client(), &server).await;
    ask(&client, "logging/setLevel", json!({"level": "error"})).await.unwrap();
    is_up.store(true, Ordering::Relaxed);
    assert_eq!(*soon(level.wait()).await, "error");
}
