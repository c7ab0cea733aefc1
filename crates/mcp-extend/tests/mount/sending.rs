//! What a handler sends, and where it goes.

use std::sync::Arc;

use futures_util::future::join_all;
use mcp_extend::{
    Call, Client, Context, Error, Next, Payload, Reply,
    method::{CallTool, Log},
    testing,
};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes};
use rmcp::{ErrorData, RoleServer, ServerHandler, model::*, service::RequestContext};
use serde_json::json;
use tokio::sync::Barrier;

use crate::{
    shop::{Shop, log, typed},
    support::{Events, ask, mounting, open, run, soon},
};

const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";

/// Each message must pass the hook of the call that it was sent for, and of no other. There are more
/// calls than a connection keeps peers for.
#[tokio::test(flavor = "multi_thread")]
async fn messages_of_concurrent_calls_pass_their_own_hooks_and_the_sending_chain() {
    for way in Way::ALL {
        let calls = if way.http { 8 } else { 150 };
        let shop = Shop { meeting: Some(Arc::new(Barrier::new(calls))), ..Shop::default() };
        let (hooked, sent) = (Events::default(), Events::default());
        let events = hooked.clone();
        let hook = move |mut call: Call<CallTool>, next: Next<CallTool>| {
            let (own, events) = (call.params()["arguments"]["text"].clone(), events.clone());
            call.on_message(move |message, stream| {
                let params = message.params();
                events.push((params["data"] == own || params["message"] == own).to_string());
                async move { stream.send(message).await }
            });
            next.run(call)
        };
        let server = mounting(&shop).receiving("hook", hook).sending("note", sent.notifications());
        let client = way.connect(testkit::client(), &server.build().unwrap()).await;

        let work =
            |n: usize| client.call_tool("work", json!({"text": n.to_string()})).progress(true);
        let results = soon(join_all((0..calls).map(|n| work(n).into_future()))).await;
        assert!(results.iter().all(Result::is_ok));
        assert_eq!(hooked.so_far(), vec!["true"; calls * 6]);
        assert_eq!(sent.so_far().len(), calls * 6);
    }
}

#[both_runtimes]
async fn over_http_all_of_it_is_on_the_requests_own_stream() {
    for way in Way::ALL.into_iter().filter(|way| way.http) {
        let (_, client) = open(way).await;
        let params =
            json!({"name": "work", "arguments": {"text": "a"}, "_meta": {LOG_LEVEL: "debug"}});
        let mut stream = client.call_named::<Payload>("tools/call", params).stream();
        let mut methods = Vec::new();
        while let Some(message) = soon(stream.message()).await {
            methods.push(message.method().rsplit('/').next().unwrap().to_owned());
        }
        assert_eq!(methods, ["progress", "progress", "progress", "message", "message", "note"]);
    }
}

#[both_runtimes]
async fn logs_obey_the_level_that_the_client_asked_for() {
    for way in Way::ALL {
        let (shop, heard) = (Shop::default(), Events::default());
        let client = testkit::client().receiving("note", heard.notifications());
        let client = way.connect(client, &mounting(&shop).build().unwrap()).await;
        let mut params = json!({"name": "work", "arguments": {"text": "a"}});
        if way.revision.has_handshake() {
            ask(&client, "logging/setLevel", json!({"level": "warning"})).await.unwrap();
            assert_eq!(shop.events.next().await, "level Warning");
        } else {
            params["_meta"] = json!({LOG_LEVEL: "warning"});
        }
        ask(&client, "tools/call", params).await.unwrap();
        assert!(heard.next().await.contains(r#""level":"error""#));
        assert!(heard.next().await.starts_with("com.example/note"));
    }
}

#[both_runtimes]
async fn a_request_to_the_client_is_refused_where_the_protocol_has_none() {
    for way in Way::STATELESS {
        let (_, client) = open(way).await;
        let outcome = run(&client, "consult", json!({"text": "com.example/ask"})).await;
        assert!(outcome.contains("-32600"), "{outcome}");
    }
}

#[both_runtimes]
async fn a_custom_result_from_the_client_is_not_guessed_by_its_shape() {
    let server = mounting(&Shop::default()).build().unwrap();
    for way in Way::HANDSHAKE {
        let client = testkit::client()
            .on_named_request("com.example/ask", |(), cx: Context| async move {
                Ok(json!({"action": "accept", "seen": cx.meta()["a.b/c"]}))
            });
        let client = way.connect(client, &server).await;
        let answer = run(&client, "consult", json!({"text": "com.example/ask"})).await;
        assert_eq!(answer, r#"custom {"action":"accept","seen":1}"#);
        let refusal = run(&client, "consult", json!({"text": "com.example/other"})).await;
        assert!(refusal.contains("-32601"), "{refusal}");
    }
}

/// A client whose one method reports progress and then waits to be cancelled.
async fn slow_client(way: Way, shop: &Shop, events: &Events) -> Client {
    let events = events.clone();
    let client = testkit::client().on_named_request("com.example/slow", move |(), cx: Context| {
        let (events, cancellation) = (events.clone(), cx.cancellation().clone());
        events.push("asked");
        tokio::spawn(async move { events.push(cancellation.cancelled().await.to_string()) });
        async move {
            cx.progress(1.0, None, None).await;
            std::future::pending::<Result<(), Error>>().await
        }
    });
    way.connect(client, &mounting(shop).build().unwrap()).await
}

#[both_runtimes]
async fn the_handler_hears_progress_under_its_own_token_and_can_cancel() {
    for way in Way::HANDSHAKE {
        let (shop, events) = (Shop::default(), Events::default());
        let client = slow_client(way, &shop, &events).await;
        run(&client, "waver", json!({})).await;
        assert_eq!([events.next().await, events.next().await], ["asked", "the call was cancelled"]);
        assert!(shop.events.so_far().is_empty());
    }
}

#[both_runtimes]
async fn cancelling_a_call_ends_the_request_that_it_waits_for() {
    for way in Way::HANDSHAKE {
        let (shop, events) = (Shop::default(), Events::default());
        let client = slow_client(way, &shop, &events).await;
        let call = client.call_tool("consult", json!({"text": "com.example/slow"}));
        tokio::select! {
            _ = call.into_future() => panic!("it ended by itself"),
            event = events.next() => assert_eq!(event, "asked"),
        }
        assert_eq!(events.next().await, "the call was cancelled");
        while shop.events.next().await != "consulted" {}
    }
}

#[both_runtimes]
async fn a_handlers_listen_shares_the_stream_with_the_application() {
    for way in Way::STATELESS {
        let shop = Shop { takes_listeners: true, ..Shop::default() };
        let server =
            mounting(&shop).entry(mcp_extend::Entry::text("app://a", "a", "")).build().unwrap();
        let client = way.connect(testkit::client(), &server).await;
        let filter = json!({"resourceSubscriptions": ["app://a"]});
        let mut changes = soon(client.listen(&filter)).await.unwrap();
        assert_eq!(changes.accepted(), &Payload::from(filter));

        server.notifier().resource_updated("app://a");
        for _ in ["the handler's", "the application's"] {
            assert_eq!(soon(changes.message()).await.unwrap().params()["uri"], "app://a");
        }
        drop(changes);
        assert_eq!(shop.events.next().await, "stopped listening");
    }
}

#[both_runtimes]
async fn a_change_reaches_the_listeners_of_its_caller_and_of_no_other() {
    for way in Way::ALL {
        let server = mounting(&Shop::default()).build().unwrap();
        let ann = way.connect_as("ann", testkit::client(), &server).await;
        let bob = way.connect_as("bob", testkit::client(), &server).await;
        let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["shop://hats"]});
        let (mut anns, mut bobs) =
            (ann.listen(&filter).await.unwrap(), bob.listen(&filter).await.unwrap());

        run(&ann, "restock", json!({})).await;
        assert_eq!(
            soon(anns.message()).await.unwrap().method(),
            "notifications/tools/list_changed"
        );
        server.notifier().resource_updated("shop://hats");
        assert_eq!(soon(bobs.message()).await.unwrap().method(), "notifications/resources/updated");
    }
}

#[both_runtimes]
async fn anonymous_http_requests_are_not_taken_for_one_caller() {
    let server = mounting(&Shop::default()).build().unwrap();
    let client = Way::STATELESS[1].connect(testkit::client(), &server).await;
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["shop://hats"]});
    let mut changes = client.listen(filter).await.unwrap();
    run(&client, "restock", json!({})).await;
    server.notifier().resource_updated("shop://hats");
    assert_eq!(soon(changes.message()).await.unwrap().method(), "notifications/resources/updated");
}

#[both_runtimes]
async fn a_kept_peer_leads_to_its_own_client_until_that_is_gone() {
    for way in [Way::STATELESS[0], Way::HANDSHAKE[0], Way::HANDSHAKE[1]] {
        let (shop, sent) = (Shop::default(), Events::default());
        let server = mounting(&shop).sending("note", sent.notifications()).build().unwrap();
        let mut clients = Vec::new();
        for _ in 0..2 {
            let client = way.connect(testkit::client(), &server).await;
            run(&client, "keep", json!({})).await;
            let filter = json!({"resourceSubscriptions": ["shop://0", "shop://1"]});
            let kept = shop.kept.lock().unwrap().pop().unwrap();
            clients.push((client.listen(filter).await.unwrap(), kept, client));
        }
        sent.so_far();

        for (n, (_, kept, _)) in clients.iter().enumerate() {
            let update = ResourceUpdatedNotificationParam::new(format!("shop://{n}"));
            kept.notify_resource_updated(update).await.unwrap();
        }
        assert_eq!(sent.so_far().len(), 2);
        for (n, (mut changes, kept, client)) in clients.into_iter().enumerate() {
            let update = soon(changes.message()).await.unwrap();
            assert_eq!(update.params()["uri"], &*format!("shop://{n}"));
            client.close().await;
            closed(&kept).await;
        }
    }
}

async fn closed(peer: &rmcp::Peer<RoleServer>) {
    soon(async {
        while !peer.is_transport_closed() {
            tokio::task::yield_now().await;
        }
    })
    .await;
}

#[both_runtimes]
async fn on_stateless_http_a_kept_peer_ends_with_its_request() {
    let (shop, client) = open(Way::STATELESS[1]).await;
    run(&client, "keep", json!({})).await;
    let kept = shop.kept.lock().unwrap().pop().unwrap();
    closed(&kept).await;
}

#[both_runtimes]
async fn what_a_kept_peer_sends_by_itself_is_not_put_on_a_later_call() {
    async fn swallow(
        mut call: Call<CallTool>,
        next: Next<CallTool>,
    ) -> Result<Reply<CallTool>, Error> {
        call.on_message(|_, _| async { Ok(()) });
        next.run(call).await
    }

    for way in Way::HANDSHAKE {
        let (shop, heard) = (Shop::default(), Events::default());
        let server = mounting(&shop).receiving("swallow", swallow).build().unwrap();
        let client = testkit::client().receiving("note", heard.notifications());
        let client = way.connect(client, &server).await;
        run(&client, "keep", json!({})).await;
        let kept = shop.kept.lock().unwrap().pop().unwrap();
        kept.notify_logging_message(log("info", "between calls")).await.unwrap();
        assert!(heard.next().await.contains("between calls"));

        tokio::spawn(client.call_tool("wait", ()).into_future());
        assert_eq!(shop.events.next().await, "waiting");
        kept.notify_logging_message(log("info", "during a call")).await.unwrap();
        assert!(heard.next().await.contains("during a call"));
    }
}

#[both_runtimes]
async fn nothing_overtakes_the_answer_to_initialize() {
    struct Eager;

    impl ServerHandler for Eager {
        async fn initialize(
            &self,
            _: InitializeRequestParams,
            cx: RequestContext<RoleServer>,
        ) -> Result<InitializeResult, ErrorData> {
            cx.peer.notify_logging_message(log("info", "hello")).await.unwrap();
            cx.peer.list_roots().await.unwrap_err();
            Ok(ServerConfig::new(typed(json!({"logging": {}}))))
        }
    }

    let (server, heard) = (testkit::server().mount(Eager).build().unwrap(), Events::default());
    let revision = Way::HANDSHAKE[0].revision;
    let client = testkit::client().revisions(revision..=revision).capability("roots", ());
    let client = client.receiving("note", heard.notifications()).build().unwrap();
    let (_client, wire) = soon(testing::connect(&client, &server)).await.unwrap();
    heard.next().await;
    let log = <Log as mcp_extend::Notification>::METHOD;
    assert_eq!(wire.methods(), ["initialize", "notifications/initialized", log]);
}
