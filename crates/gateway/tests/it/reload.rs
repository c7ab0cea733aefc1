//! A policy that is replaced while its server runs.

use std::{sync::Arc, time::Duration};

use mcp_extend::{Builder, Context, Entry, Kind, Server, code};
use mcp_extend_gateway::Reloadable;
use mcp_extend_middleware::{
    access::{Access, Rule},
    cache::Cache,
    redact::Redact,
};
use mcp_extend_testkit::{self as kit, Way};
use tokio::sync::Barrier;

use crate::support::{call, expect_change, ids, listen_to_tools, origin, soon};

fn denying(tool: &str) -> Builder<Server> {
    kit::server().extension(Access::allow_by_default().rule(Rule::deny().tool(tool)))
}

#[tokio::test]
async fn old_sessions_get_the_new_policy_and_calls_in_flight_finish() {
    for way in Way::ALL {
        let (policy, barrier) = (Reloadable::new(denying("b")).unwrap(), Arc::new(Barrier::new(2)));
        let shared = barrier.clone();
        let server = origin("o", &["b"]).tool("a", "Waits", move |(), _| {
            let barrier = shared.clone();
            async move {
                barrier.wait().await;
                barrier.wait().await;
                Ok("done".to_owned())
            }
        });
        let server = server.extension(policy.clone()).build().unwrap();
        let client = way.connect(kit::client(), &server).await;
        let mut changes = listen_to_tools(&client).await;
        assert_eq!(ids(&client, Kind::Tool).await, ["a"]);

        let reload = async {
            barrier.wait().await;
            policy.replace(denying("a")).await.unwrap();
            barrier.wait().await;
        };
        assert_eq!(tokio::join!(call(&client, "a"), reload).0.unwrap(), "done");
        expect_change(&mut changes).await;
        assert_eq!(call(&client, "a").await.unwrap_err().code(), code::INVALID_PARAMS);
        assert_eq!(call(&client, "b").await.unwrap(), "o b");

        let twice = denying("b").extension(Access::deny_by_default());
        assert!(policy.replace(twice).await.is_err());
        assert_eq!(ids(&client, Kind::Tool).await, ["b"]);
    }
}

#[tokio::test]
async fn a_new_layer_also_sees_what_the_server_sends() {
    for way in Way::ALL {
        let policy = Reloadable::new(kit::server()).unwrap();
        let server = kit::server().tool("tell", "Tells", |(), cx: Context| async move {
            cx.progress(1.0, None, Some("hunter2-hunter2")).await;
            Ok("hunter2-hunter2".to_owned())
        });
        let server = server.extension(policy.clone()).build().unwrap();
        let client = way.connect(kit::client(), &server).await;
        let redact = Redact::new().literal("hunter2-hunter2");
        policy.replace(kit::server().extension(redact)).await.unwrap();

        let mut stream = client.call_tool("tell", ()).stream();
        assert_eq!(soon(stream.message()).await.unwrap().params()["message"], "[redacted]");
        assert_eq!(call(&client, "tell").await.unwrap(), "[redacted]");
    }
}

#[tokio::test]
async fn a_cache_in_a_later_policy_hears_of_changes() {
    let policy = Reloadable::new(kit::server()).unwrap();
    let (hour, scope) = (Duration::from_secs(3600), mcp_extend::model::CacheScope::Public);
    let server = origin("o", &["a"]).cache_lists(hour, scope).extension(policy.clone());
    let server = server.build().unwrap();
    policy.replace(kit::server().extension(Cache::new().default_ttl(hour))).await.unwrap();
    let client = Way::STATELESS[1].connect(kit::client(), &server).await;
    assert_eq!(ids(&client, Kind::Tool).await, ["a"]);
    server.registry().add(Entry::tool("b", |(), _| async { Ok(String::new()) })).unwrap();
    assert_eq!(ids(&client, Kind::Tool).await, ["a", "b"]);
}
