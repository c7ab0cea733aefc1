//! Callers of one proxy learn nothing of each other.

use mcp_extend::Payload;
use mcp_extend_testkit::{Way, both_runtimes, client};
use serde_json::json;

use crate::support::{Origin, counted, host, routes, soon};

#[both_runtimes]
async fn callers_with_the_same_ids_and_tokens_get_only_their_own_messages() {
    for (front, back) in routes() {
        let origin = Origin::new(back);
        let proxy = origin.proxy().await;
        let visit = async |name| {
            let (client, mut heard) = host(name);
            let client = front.connect(client, &proxy).await;
            let messages = counted(&client, &mut heard, name).await;
            let progress = messages.iter().filter(|it| it.method() == "notifications/progress");
            assert_eq!(progress.count(), 50);
            for message in &messages {
                assert!(message.params().to_json().contains(name), "{name} got {message:?}");
            }
            let roots = soon(client.call_tool("roots", ())).await.unwrap();
            assert_eq!(roots.payload()["content"][0]["text"], name);
        };
        tokio::join!(visit("file:///ann"), visit("file:///bob"), visit("file:///cy"));
    }
}

#[both_runtimes]
async fn a_log_on_a_shared_byte_stream_reaches_nobody() {
    for back in [Way::STATELESS[0], Way::HANDSHAKE[0]] {
        let origin = Origin::new(back);
        let (client, mut heard) = host("file:///a");
        let client = Way::STATELESS[1].connect(client, &origin.proxy().await).await;
        let messages = counted(&client, &mut heard, "secret").await;
        assert!(messages.iter().all(|it| it.method() == "notifications/progress"), "{messages:?}");
        assert!(client.capabilities()["logging"].is_null());
    }
}

#[both_runtimes]
async fn a_callers_credentials_stay_with_the_proxy() {
    for (front, back) in routes().filter(|(front, back)| front.http && back.http) {
        let origin = Origin::new(back);
        let client = front.connect_as("hunter2", client(), &origin.proxy().await).await;
        client.call_tool("count", json!({"label": "a"})).await.unwrap();
        client.call_named::<Payload>("com.example/echo", ()).await.unwrap();
        for (message, headers) in origin.seen.lock().unwrap().iter() {
            assert!(!headers.contains_key("authorization"));
            assert!(!message.params().to_json().contains("hunter2"));
        }
    }
}
