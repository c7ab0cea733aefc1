//! Validation lists the tools once, and not for each call.

use std::time::Duration;

use mcp_extend::{Call, Client, Layer, Next, method::ToolsChanged};
use mcp_extend_middleware::validate::Validate;

use crate::support::*;

/// The tool `t` takes an `n` of at most the call's `com.example/most`, or else 9.
fn counting(lists: &Counter) -> mcp_extend::Server {
    let lists = lists.clone();
    let slow = |call: Call, next: Next| async move {
        tokio::time::sleep(Duration::from_millis(10)).await;
        next.run(call).await
    };
    let server = server().extension(Validate::new().per_call("com.example/step")).mount(Upstream(
        move |call: &Call| {
            let most = call.meta()["com.example/most"].as_i64().unwrap_or(9);
            let schema = json!({"properties": {"n": {"maximum": most}}});
            Ok(match call.method() {
                "tools/list" => {
                    json!({"tools": [{"name": "t", "inputSchema": schema}], "n": lists.next()})
                }
                "tools/call" => json!({"content": []}),
                _ => Value::Null,
            })
        },
    ));
    server.receiving("slow", Layer::new(slow).only_named("tools/list")).build().unwrap()
}

async fn runs(client: &Client, n: i64, (key, value): (&str, i64)) -> bool {
    client.call_tool("t", json!({"n": n})).meta(key, value).await.unwrap().is_error != Some(true)
}

const PLAIN: (&str, i64) = ("com.example/same", 0);

#[tokio::test(start_paused = true)]
async fn neither_a_burst_nor_per_call_meta_nor_bad_calls_list_each_time() {
    let lists = Counter::default();
    let server = counting(&lists);
    let client = PIPE.connect(client(), &server).await;
    tokio::join!(runs(&client, 1, PLAIN), runs(&client, 2, PLAIN), runs(&client, 3, PLAIN));
    assert_eq!(lists.get(), 1);
    for id in 0..10 {
        assert!(runs(&client, 1, ("com.example/toolUseId", id)).await);
        assert!(runs(&client, 1, ("com.example/step", id)).await);
    }
    assert_eq!(lists.get(), 2);
    for _ in 0..10 {
        assert!(!runs(&client, 10, PLAIN).await);
        client.call_tool("absent", ()).meta(PLAIN.0, PLAIN.1).await.unwrap_err();
    }
    assert_eq!(lists.get(), 3);

    server.notifier().publish::<ToolsChanged>(()).unwrap();
    assert!(runs(&client, 1, PLAIN).await);
    assert_eq!(lists.get(), 4);
    tokio::time::advance(Duration::from_secs(10)).await;
    assert!(runs(&client, 1, PLAIN).await);
    assert_eq!(lists.get(), 5);
}

#[tokio::test(start_paused = true)]
async fn meta_that_chooses_the_list_keeps_its_own() {
    let lists = Counter::default();
    let client = PIPE.connect(client(), &counting(&lists)).await;
    for _ in 0..5 {
        assert!(runs(&client, 50, ("com.example/most", 100)).await);
        assert!(runs(&client, 1, ("com.example/most", 1)).await);
    }
    assert_eq!(lists.get(), 2);
    assert!(!runs(&client, 50, ("com.example/most", 1)).await);
}

#[tokio::test(start_paused = true)]
async fn meta_that_gave_one_list_twice_may_still_choose_another() {
    let tenants = |call: &Call| {
        let most = if call.meta()["com.example/tenant"].as_i64() == Some(9) { 1 } else { 100 };
        let schema = json!({"properties": {"n": {"maximum": most}}});
        Ok(json!({"tools": [{"name": "t", "inputSchema": schema}], "content": []}))
    };
    let server = server().extension(Validate::new()).mount(Upstream(tenants));
    let client = PIPE.connect(client(), &server.build().unwrap()).await;
    for tenant in 0..10 {
        assert_eq!(runs(&client, 50, ("com.example/tenant", tenant)).await, tenant != 9);
    }
}
