//! Listen requests to a handler that has `subscribe` and no `listen`.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::body::{Body, to_bytes};
use mcp_extend::{Client, Mount, Payload, Server, Subscription, code};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes};
use rmcp::{
    ErrorData, Peer, RoleServer, ServerHandler, ServiceExt, handler::server::router::Router,
    model::*, service::RequestContext,
};
use serde_json::json;
use tower_service::Service;

use crate::{
    shop::{Shop, typed},
    support::{Events, mounting, run, soon},
};

type Cx = RequestContext<RoleServer>;
type Watcher = (String, Peer<RoleServer>);

/// Peers cannot be compared, so its `unsubscribe` forgets all who watch the URI.
#[derive(Clone, Default)]
struct Files {
    events: Events,
    watchers: Arc<Mutex<Vec<Watcher>>>,
}

impl Files {
    fn peers(&self, uri: &str) -> Vec<Peer<RoleServer>> {
        let watchers = self.watchers.lock().unwrap();
        watchers.iter().filter(|it| it.0 == uri).map(|it| it.1.clone()).collect()
    }

    async fn touch(&self, uri: &str) {
        for peer in self.peers(uri) {
            // The peer of a listen request that has ended is closed.
            let _ = peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri)).await;
        }
    }

    /// The server of each way to mount it.
    fn servers(&self) -> [Server; 4] {
        let files = self.clone();
        let mounts = [
            Mount::new(self.clone()),
            Mount::new(move || files.clone()),
            Mount::new(Router::new(self.clone())),
            Mount::new(ServiceExt::<RoleServer>::into_dyn(self.clone())),
        ];
        mounts.map(|mount| testkit::server().mount(mount).build().unwrap())
    }
}

impl ServerHandler for Files {
    fn get_info(&self) -> ServerConfig {
        let resources = json!({"subscribe": true, "listChanged": true});
        ServerConfig::new(typed(json!({"resources": resources, "prompts": {}})))
    }

    async fn subscribe(&self, it: SubscribeRequestParams, cx: Cx) -> Result<(), ErrorData> {
        if it.uri == "file:secret" {
            return Err(ErrorData::invalid_params("Not for you", None));
        }
        self.events.push(format!("+{}", it.uri));
        self.watchers.lock().unwrap().push((it.uri, cx.peer));
        Ok(())
    }

    async fn unsubscribe(&self, it: UnsubscribeRequestParams, _: Cx) -> Result<(), ErrorData> {
        self.watchers.lock().unwrap().retain(|(uri, _)| *uri != it.uri);
        self.events.push(format!("-{}", it.uri));
        Ok(())
    }
}

async fn listen(client: &Client, uris: &[&str]) -> Subscription {
    soon(client.listen(json!({"resourceSubscriptions": uris}))).await.unwrap()
}

async fn updated(changes: &mut Subscription) -> String {
    soon(changes.message()).await.unwrap().params()["uri"].as_str().unwrap().into()
}

#[both_runtimes]
async fn what_subscribe_accepts_is_acknowledged_and_updated_until_the_end() {
    let files = Files::default();
    for server in files.servers() {
        for way in Way::STATELESS {
            let client = way.connect(testkit::client(), &server).await;
            let filter = json!({
                "resourceSubscriptions": ["file:a", "file:secret", "file:a"],
                "resourcesListChanged": true,
                "promptsListChanged": true,
            });
            let mut changes = soon(client.listen(filter)).await.unwrap();
            let accepted =
                json!({"resourceSubscriptions": ["file:a"], "resourcesListChanged": true});
            assert_eq!(changes.accepted(), &Payload::from(accepted));
            assert_eq!(files.events.so_far(), ["+file:a"]);

            files.touch("file:a").await;
            assert_eq!(updated(&mut changes).await, "file:a");
            files.peers("file:a")[0].notify_resource_list_changed().await.unwrap();
            let change = soon(changes.message()).await.unwrap();
            assert_eq!(change.method(), "notifications/resources/list_changed");

            drop(changes);
            assert_eq!(files.events.next().await, "-file:a");
        }
    }
}

#[both_runtimes]
async fn the_peer_of_a_subscription_leads_to_no_other_caller() {
    for way in Way::STATELESS {
        let files = Files::default();
        let [server, ..] = files.servers();
        let first = way.connect(testkit::client(), &server).await;
        let second = way.connect(testkit::client(), &server).await;
        let mut firsts = listen(&first, &["file:a"]).await;
        let mut seconds = listen(&second, &["file:a", "file:b"]).await;

        let update = ResourceUpdatedNotificationParam::new("file:a");
        files.peers("file:a")[0].notify_resource_updated(update).await.unwrap();
        files.touch("file:b").await;
        assert_eq!(updated(&mut firsts).await, "file:a");
        assert_eq!(updated(&mut seconds).await, "file:b");
    }
}

#[both_runtimes]
async fn two_listens_on_a_uri_each_hear_once_and_outlive_one_another() {
    let files = Files::default();
    for server in files.servers() {
        for (way, is_one_client) in
            Way::STATELESS.into_iter().flat_map(|it| [(it, true), (it, false)])
        {
            let ann = way.connect_as("ann", testkit::client(), &server).await;
            let bob = way.connect_as("bob", testkit::client(), &server).await;
            let mut long = listen(&ann, &["file:a", "file:long"]).await;
            let other = if is_one_client { &ann } else { &bob };
            let mut short = listen(other, &["file:a", "file:short"]).await;
            files.events.so_far();

            files.touch("file:a").await;
            for (changes, own) in [(&mut long, "file:long"), (&mut short, "file:short")] {
                files.touch(own).await;
                assert_eq!([updated(changes).await, updated(changes).await], ["file:a", own]);
            }

            drop(short);
            assert_eq!(files.events.next().await, "-file:short");
            files.touch("file:a").await;
            assert_eq!(updated(&mut long).await, "file:a");

            drop(long);
            assert_eq!(files.events.next().await, "-file:a");
            while files.events.next().await != "-file:long" {}
        }
    }
}

#[both_runtimes]
async fn the_end_of_a_listen_does_not_silence_a_handshake_session() {
    for (old, new) in Way::HANDSHAKE.into_iter().zip(Way::STATELESS) {
        let files = Files::default();
        let [server, ..] = files.servers();
        let old = old.connect(testkit::client(), &server).await;
        let new = new.connect(testkit::client(), &server).await;
        let mut changes = listen(&old, &["file:a"]).await;

        drop(listen(&new, &["file:a", "file:b"]).await);
        while files.events.next().await != "-file:b" {}
        files.touch("file:a").await;
        assert_eq!(updated(&mut changes).await, "file:a");
    }
}

#[both_runtimes]
async fn a_shutdown_unsubscribes() {
    for way in Way::STATELESS {
        let files = Files::default();
        let [server, ..] = files.servers();
        let client = way.connect(testkit::client(), &server).await;
        let changes = listen(&client, &["file:a"]).await;
        let (_, ended) = soon(async { tokio::join!(server.shutdown(), changes.finish()) }).await;
        ended.unwrap();
        assert_eq!(files.events.so_far(), ["+file:a", "-file:a"]);
    }
}

#[both_runtimes]
async fn too_many_uris_are_refused_before_any_is_subscribed() {
    let files = Files::default();
    let server = testkit::server().limits(|limits| limits.subscriptions = 1).mount(files.clone());
    let client = Way::STATELESS[0].connect(testkit::client(), &server.build().unwrap()).await;
    let refusal = soon(client.listen(json!({"resourceSubscriptions": ["file:a", "file:b"]}))).await;
    assert_eq!(refusal.unwrap_err().code(), code::OVERLOADED);
    assert!(files.events.so_far().is_empty());
}

#[both_runtimes]
async fn a_handler_that_only_advertises_subscriptions_leaves_them_to_the_notifier() {
    struct Bare;

    impl ServerHandler for Bare {
        fn get_info(&self) -> ServerConfig {
            ServerHandler::get_info(&Files::default())
        }
    }

    let server = testkit::server().mount(Bare).build().unwrap();
    for way in Way::STATELESS {
        let client = way.connect(testkit::client(), &server).await;
        let mut changes = listen(&client, &["file:a"]).await;
        server.notifier().resource_updated("file:a");
        assert_eq!(updated(&mut changes).await, "file:a");
    }
}

#[both_runtimes]
async fn a_listener_that_does_not_read_is_ended_and_holds_up_no_other() {
    let server = mounting(&Shop::default()).limits(|limits| {
        limits.write_buffer = 512;
        limits.stall_timeout = Duration::from_millis(500);
    });
    let server = server.build().unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let filter = json!({"toolsListChanged": true});
    let params = json!({"notifications": filter, "_meta": meta});
    let body =
        json!({"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params});
    let request = http::Request::post("/mcp")
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "subscriptions/listen")
        .extension(mcp_extend::Caller::new("ann"));
    let request = request.body(Body::from(body.to_string())).unwrap();
    let unread = soon(server.http().call(request)).await.unwrap();

    let ann = Way::STATELESS[1].connect_as("ann", testkit::client(), &server).await;
    let mut changes = soon(ann.listen(filter)).await.unwrap();
    for _ in 0..20 {
        run(&ann, "restock", json!({})).await;
        soon(changes.message()).await.unwrap();
    }
    let events = soon(to_bytes(Body::new(unread.into_body()), usize::MAX)).await.unwrap();
    let last = str::from_utf8(&events).unwrap().trim_end().lines().last().unwrap();
    assert!(last.contains(r#""error""#), "{last}");
}
