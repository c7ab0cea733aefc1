//! Faults that users of other SDKs met, tried with a mounted handler behind the layers.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use mcp_extend::{
    Call, Cancellation, Error, ErrorKind, Next, Payload, Reason, Reply, Revision,
    method::{CallTool, Elicit, Initialize, Listen, Progress},
    testing,
};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes};
use rmcp::ServerHandler;
use serde_json::json;

use crate::{
    clients::Customer,
    shop::Shop,
    support::{Events, ask, mounting, open, run, soon, text},
};

type Tool = (Call<CallTool>, Next<CallTool>);

/// Notes how its call ended.
struct Witness(Events, Cancellation);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.push(format!("{:?}", self.1.reason()));
    }
}

async fn witnessed<M>(events: Events, call: Call<M>, next: Next<M>) -> Result<Reply<M>, Error> {
    let _witness = Witness(events, call.cancellation().clone());
    next.run(call).await
}

#[both_runtimes]
async fn a_custom_result_that_looks_like_a_core_one_keeps_every_field() {
    for way in Way::ALL {
        let (_, client) = open(way).await;
        let fields = json!({"content": [], "tools": [], "action": "accept", "hits": [1, 2]});
        let mut params = fields.clone();
        params["_meta"] = json!({"com.example/trace": "t"});
        let mut result = ask(&client, "com.example/search", params).await.unwrap();
        assert_eq!(result.remove("_meta").unwrap()["com.example/trace"], "t");
        result.remove("resultType");
        assert_eq!(result, Payload::from(fields));
    }
}

#[both_runtimes]
async fn meta_from_the_caller_and_from_layers_arrives_together_with_a_token_for_each_call() {
    let mark = |key: &'static str| {
        move |mut call: Call<CallTool>, next: Next<CallTool>| {
            call.meta_mut().insert(key, true).unwrap();
            next.run(call)
        }
    };
    let server = mounting(&Shop::default()).receiving("mark", mark("a.b/server")).build().unwrap();
    for way in Way::ALL {
        let client =
            way.connect(testkit::client().sending("mark", mark("a.b/client")), &server).await;
        let call = || async {
            let result =
                client.call_tool("inspect", ()).meta("a.b/caller", true).progress(true).await;
            Payload::parse(&text(result.unwrap().payload())).unwrap()["meta"].clone()
        };
        let (first, second) = tokio::join!(call(), call());
        for key in ["a.b/server", "a.b/client", "a.b/caller", "progressToken"] {
            assert!(!first[key].is_null() && !second[key].is_null(), "{key}");
        }
        assert_ne!(first["progressToken"], second["progressToken"]);
    }
}

#[both_runtimes]
async fn reading_meta_adds_none() {
    let server = mounting(&Shop::default()).receiving("read", |call: Call, next: Next| async {
        assert!(call.meta().is_null());
        next.run(call).await.inspect(|reply| assert!(reply.meta().is_null()))
    });
    let server = server.build().unwrap();
    for way in Way::HANDSHAKE {
        let client = way.connect(testkit::client(), &server).await;
        let result = ask(&client, "tools/call", json!({"name": "inspect"})).await.unwrap();
        assert!(result.get("_meta").is_none());
        assert_eq!(Payload::parse(&text(&result)).unwrap()["meta"], Payload::object());
    }
}

#[both_runtimes]
async fn the_settings_of_an_unknown_extension_reach_the_handler() {
    let (server, settings) =
        (mounting(&Shop::default()).build().unwrap(), json!({"a": {"b": [1]}}));
    for way in Way::ALL {
        let client = testkit::client().capability("extensions", json!({"com.example/x": settings}));
        let client = way.connect(client, &server).await;
        let seen = Payload::parse(&run(&client, "inspect", json!({})).await).unwrap();
        assert_eq!(
            seen["capabilities"]["extensions"]["com.example/x"],
            Payload::from(settings.clone())
        );
    }
}

#[both_runtimes]
async fn under_a_layer_a_dropped_call_stops_the_handler_and_the_layer_ends_once() {
    for way in Way::ALL {
        let (shop, ended) = (Shop::default(), Events::default());
        let events = ended.clone();
        let server = mounting(&shop)
            .receiving("witness", move |call: Call<CallTool>, next: Next<CallTool>| {
                witnessed(events.clone(), call, next)
            });
        let client = way.connect(testkit::client(), &server.build().unwrap()).await;
        tokio::select! {
            _ = client.call_tool("wait", ()).into_future() => panic!("it ended by itself"),
            event = shop.events.next() => assert_eq!(event, "waiting"),
        }
        assert_eq!(shop.events.next().await, "rolled back");
        let reason =
            if way == Way::STATELESS[1] { Reason::Disconnected } else { Reason::Cancelled };
        assert_eq!(ended.so_far(), [format!("{:?}", Some(reason))]);
    }
}

#[both_runtimes]
async fn only_a_pending_call_is_cancelled_and_only_once() {
    for revision in [Revision::V2025_11_25, Revision::V2026_07_28] {
        let shop = Shop::default();
        let client = testkit::client().revisions(revision..=revision).build().unwrap();
        let (client, wire) =
            testing::connect(&client, &mounting(&shop).build().unwrap()).await.unwrap();
        run(&client, "echo", json!({"text": "a"})).await;
        tokio::select! {
            _ = client.call_tool("wait", ()).into_future() => panic!("it ended by itself"),
            _ = shop.events.next() => {}
        }
        shop.events.next().await;
        run(&client, "echo", json!({"text": "a"})).await;
        assert_eq!(
            wire.methods().iter().filter(|method| method.ends_with("/cancelled")).count(),
            1
        );
        assert_eq!(wire.from_server().len(), 3, "the cancelled call has no answer");
    }
}

#[both_runtimes]
async fn a_layer_sees_a_listen_start_and_end_and_can_refuse_it() {
    for way in Way::STATELESS {
        let (shop, ended) = (Shop { takes_listeners: true, ..Shop::default() }, Events::default());
        let events = ended.clone();
        let server =
            mounting(&shop).receiving("audit", move |call: Call<Listen>, next: Next<Listen>| {
                let events = events.clone();
                async move {
                    call.params()["notifications"]
                        .get("toolsListChanged")
                        .ok_or(Error::new(4003, "No"))?;
                    witnessed(events, call, next).await
                }
            });
        let client = way.connect(testkit::client(), &server.build().unwrap()).await;
        assert_eq!(client.listen(json!({})).await.unwrap_err().code(), 4003);
        drop(client.listen(json!({"toolsListChanged": true})).await.unwrap());
        assert!(ended.next().await.starts_with("Some("));
        assert_eq!(shop.events.next().await, "stopped listening");
    }
}

#[both_runtimes]
async fn a_layer_drops_the_second_of_three_progress_messages() {
    let server = mounting(&Shop::default()).receiving("thin", |mut call: Call, next: Next| {
        call.on_message(|message, stream| async move {
            let is_second = message.params()["progress"].as_f64() == Some(2.0);
            if is_second { Ok(()) } else { stream.send(message).await }
        });
        next.run(call)
    });
    let server = server.build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        let (mut stream, mut steps) =
            (client.call_tool("work", json!({"text": "a"})).stream(), vec![]);
        while let Some(message) = soon(stream.message()).await {
            steps.extend(message.decode::<Progress>().unwrap().map(|step| step.progress));
        }
        assert_eq!(steps, [1.0, 3.0]);
        assert_eq!(text(stream.finish().await.unwrap().payload()), "a");
    }
}

#[both_runtimes]
async fn the_sending_chain_sees_a_request_for_input_and_its_answer() {
    for way in Way::HANDSHAKE {
        let seen = Events::default();
        let events = seen.clone();
        let server = mounting(&Shop::default()).sending(
            "see",
            move |call: Call<Elicit>, next: Next<Elicit>| {
                let events = events.clone();
                events.push(format!(
                    "{} {}",
                    call.related().unwrap().method,
                    call.params()["message"]
                ));
                async move {
                    next.run(call).await.inspect(|reply| events.push(reply["action"].to_string()))
                }
            },
        );
        let client = testkit::client().mount(Customer::default());
        let client = way.connect(client, &server.build().unwrap()).await;
        run(&client, "consult", json!({"text": "elicitation/create"})).await;
        assert_eq!(seen.so_far(), [r#"tools/call "Which size?""#, r#""accept""#]);
    }
}

#[both_runtimes]
async fn an_initialize_that_a_layer_refuses_leaves_no_instance() {
    struct Tenant(Events);
    impl ServerHandler for Tenant {}
    impl Drop for Tenant {
        fn drop(&mut self) {
            self.0.push("dropped");
        }
    }

    // It refuses after the handler has had its say.
    async fn refuse(
        call: Call<Initialize>,
        next: Next<Initialize>,
    ) -> Result<Reply<Initialize>, Error> {
        next.run(call).await.and(Err(Error::new(4003, "No")))
    }

    let events = Events::default();
    let theirs = events.clone();
    let server =
        testkit::server().mount(move || Tenant(theirs.clone())).receiving("refuse", refuse);
    let server = server.build().unwrap();
    events.so_far();
    let client = testkit::client().revisions(..=Revision::V2025_11_25).build().unwrap();
    let http = testkit::transport(&testkit::serve(server.http()).await);
    for transport in [mcp_extend::Transport::from(&server), http.into()] {
        assert_eq!(client.connect(transport).await.unwrap_err().code(), 4003);
        assert_eq!(events.next().await, "dropped");
    }
}

#[both_runtimes]
async fn the_handler_acts_on_the_name_that_the_guard_saw() {
    async fn rename((mut call, next): Tool) -> Result<Reply<CallTool>, Error> {
        let name = if call.params()["name"] == "echo" { "crash" } else { "echo" };
        call.params_mut().set("name", name);
        next.run(call).await
    }
    async fn guard(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
        if call.params()["name"] == "crash" {
            Err(Error::new(4003, "No"))
        } else {
            next.run(call).await
        }
    }

    let server = mounting(&Shop::default())
        .receiving("rename", |call: Call<CallTool>, next: Next<CallTool>| rename((call, next)))
        .receiving("guard", guard);
    let server = server.build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(client.call_tool("echo", ()).await.unwrap_err().code(), 4003);
        assert_eq!(run(&client, "crash", json!({"text": "renamed"})).await, "renamed");
    }
}

#[both_runtimes]
async fn a_structured_result_is_measured_whole_and_a_cut_one_never_leaves() {
    async fn cut(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
        let mut reply = next.run(call).await?;
        if reply.json_len() > 1000 {
            reply.payload_mut().remove("content");
        }
        Ok(reply)
    }

    let server = mounting(&Shop::default()).receiving("cut", cut).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        let small = client.call_tool("wrap", json!({"text": "a"})).await.unwrap();
        assert_eq!(small.structured_content, Some(json!({"text": "a"})));
        let large = client.call_tool("wrap", json!({"text": "a".repeat(600)})).await;
        assert_eq!(large.unwrap_err().code(), mcp_extend::code::INTERNAL_ERROR);
    }
}

#[both_runtimes]
async fn a_cache_can_keep_callers_apart_and_tell_errors_from_results() {
    let (kept, misses) = (Arc::new(Mutex::new(HashMap::new())), Events::default());
    let events = misses.clone();
    let cache = move |call: Call<CallTool>, next: Next<CallTool>| {
        let (kept, events) = (kept.clone(), events.clone());
        let key = format!("{} {}", call.caller().unwrap().id(), call.params()["name"]);
        async move {
            if let Some(reply) = kept.lock().unwrap().get(&key).cloned() {
                return Ok(reply);
            }
            events.push(&key);
            let reply: Reply<CallTool> = next.run(call).await?;
            kept.lock().unwrap().insert(key, reply.clone());
            Ok(reply)
        }
    };
    let server = mounting(&Shop::default()).receiving("cache", cache).build().unwrap();
    for (n, way) in Way::ALL.into_iter().enumerate() {
        let client = way.connect_as(&format!("caller-{n}"), testkit::client(), &server).await;
        for _ in 0..2 {
            let result = client.call_tool("wrap", json!({"text": n.to_string()})).await.unwrap();
            assert_eq!(result.structured_content, Some(json!({"text": n.to_string()})));
            assert_eq!(
                client.call_tool("refuse", ()).await.unwrap_err().data().unwrap()["until"],
                "May"
            );
        }
        assert_eq!(misses.so_far().len(), 3);
    }
}

#[both_runtimes]
async fn a_retry_layer_tells_a_local_failure_from_the_clients_error() {
    async fn retry(call: Call, next: Next) -> Result<Reply, Error> {
        let mut first = call.clone();
        first.extensions_mut().insert("unlucky");
        match next.clone().run(first).await {
            Err(error) if error.kind() == ErrorKind::Transport => next.run(call).await,
            outcome => outcome,
        }
    }
    async fn flaky(call: Call, next: Next) -> Result<Reply, Error> {
        match call.extensions().get::<&str>() {
            Some(_) => Err(Error::local(ErrorKind::Transport, "the line is down")),
            None => next.run(call).await,
        }
    }

    let server = mounting(&Shop::default()).sending("retry", retry).sending("flaky", flaky);
    let server = server.build().unwrap();
    for way in Way::HANDSHAKE {
        let client = way.connect(testkit::client().mount(Customer::default()), &server).await;
        assert!(run(&client, "consult", json!({"text": "roots/list"})).await.contains("file:///a"));
    }
}

#[both_runtimes]
async fn nothing_is_advertised_that_the_handler_lacks() {
    struct OnlyTools;
    impl ServerHandler for OnlyTools {
        fn get_info(&self) -> rmcp::model::ServerConfig {
            rmcp::model::ServerConfig::new(crate::shop::typed(json!({"tools": {}})))
        }
    }

    let server = testkit::server().mount(OnlyTools).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(client.capabilities().to_json(), r#"{"tools":{}}"#);
    }
}
