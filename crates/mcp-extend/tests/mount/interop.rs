//! `rmcp` as the peer, in both roles.

use mcp_extend::{Client, Context, Error, Payload, Transport};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes};
use rmcp::{
    RoleClient, ServiceExt,
    model::*,
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::json;
use tokio::io::{duplex, split};

use crate::{
    clients::Customer,
    raw::serve_with_rmcp,
    shop::{Shop, typed},
    support::{ask, mounting, run, soon},
};

async fn their_client(way: Way, customer: Customer) -> RunningService<RoleClient, Customer> {
    async fn native(params: Payload, cx: Context) -> Result<Payload, Error> {
        let mut result = Payload::object().with("q", params["q"].clone());
        result.meta_mut().insert("com.example/trace", &cx.meta()["com.example/trace"])?;
        Ok(result)
    }

    println!("{way:?}");
    let server = mounting(&Shop::default()).on_named_request("com.example/native", native);
    let server = server.build().unwrap();
    let lifecycle = match way.revision.has_handshake() {
        true => ClientLifecycleMode::Initialize,
        false => ClientLifecycleMode::Discover { preferred_versions: vec![way.revision.into()] },
    };
    if way.http {
        let config =
            StreamableHttpClientTransportConfig::with_uri(testkit::serve(server.http()).await);
        let transport = StreamableHttpClientTransport::with_client(testkit::http_client(), config);
        return soon(customer.serve_with_lifecycle(transport, lifecycle)).await.unwrap();
    }
    let (theirs, ours) = duplex(1 << 16);
    let (reader, writer) = split(ours);
    tokio::spawn(async move { server.serve(reader, writer).await });
    soon(customer.serve_with_lifecycle(theirs, lifecycle)).await.unwrap()
}

#[both_runtimes]
async fn their_client_uses_our_server() {
    for way in Way::ALL {
        let customer = Customer::default();
        let client = their_client(way, customer.clone()).await;
        assert_eq!(client.peer_info().unwrap().protocol_version, way.revision.into());
        assert_eq!(soon(client.list_all_resources()).await.unwrap().len(), 2);

        let order =
            json!(soon(client.call_tool(CallToolRequestParams::new("order"))).await.unwrap());
        assert_eq!(order["content"][0]["text"], r#"my "state" "M""#);

        let work = CallToolRequestParams::new("work").with_arguments(typed(json!({"text": "a"})));
        soon(client.call_tool(work)).await.unwrap();
        while customer.0.next().await != "progress 3" {}

        for method in ["com.example/search", "com.example/native"] {
            let params = json!({"q": "hat", "_meta": {"com.example/trace": [1]}});
            let request = CustomRequest::new(method, Some(params)).into();
            let result = json!(soon(client.send_request(request)).await.unwrap());
            assert_eq!(result["q"], "hat");
            assert_eq!(result["_meta"]["com.example/trace"], json!([1]));
        }
        soon(client.cancel()).await.unwrap();
    }
}

#[both_runtimes]
async fn their_client_follows_a_task_and_reads_skills() {
    for way in Way::ALL {
        let client = their_client(way, Customer::default()).await;
        let created = soon(client.call_tool_once(CallToolRequestParams::new("defer"))).await;
        assert!(matches!(created.unwrap(), CallToolResponse::Task(_)));
        let id = json!({"taskId": "t1"});
        assert_eq!(
            json!(soon(client.get_task(typed(id.clone()))).await.unwrap())["status"],
            "working"
        );
        soon(client.cancel_task(typed(id))).await.unwrap();
        assert_eq!(soon(client.list_all_skills()).await.unwrap()[0].name(), "restock");
    }
}

async fn our_client(way: Way, shop: Shop, customer: Customer) -> Client {
    println!("{way:?}");
    let transport: Transport = if way.http {
        testkit::transport(&serve_with_rmcp(shop).await).into()
    } else {
        let (theirs, ours) = duplex(1 << 16);
        tokio::spawn(async { shop.serve(theirs).await.unwrap().waiting().await });
        let (reader, writer) = split(ours);
        Transport::io(reader, writer)
    };
    let client = testkit::client().mount(customer).revisions(..=way.revision).build().unwrap();
    soon(client.connect(transport)).await.unwrap()
}

#[both_runtimes]
async fn our_client_uses_their_server() {
    for way in Way::ALL {
        let shop = Shop { takes_listeners: true, ..Shop::default() };
        let client = our_client(way, shop.clone(), Customer::default()).await;
        assert_eq!(client.revision(), way.revision);
        assert_eq!(soon(client.list_resources()).await.unwrap().len(), 2);

        let params = json!({"q": "hat", "_meta": {"com.example/trace": [1]}});
        let result = ask(&client, "com.example/search", params).await.unwrap();
        assert_eq!(result["q"], "hat");
        assert_eq!(result.meta()["com.example/trace"].to_json(), "[1]");

        let mut work = client.call_tool("work", json!({"text": "a"})).stream();
        assert_eq!(soon(work.message()).await.unwrap().params()["progress"].as_f64(), Some(1.0));
        soon(work.finish()).await.unwrap();

        tokio::select! {
            _ = client.call_tool("wait", ()).into_future() => panic!("it ended by itself"),
            event = shop.events.next() => assert_eq!(event, "waiting"),
        }
        assert_eq!(shop.events.next().await, "rolled back");

        if way.revision.has_handshake() {
            let answer = run(&client, "consult", json!({"text": "elicitation/create"})).await;
            assert!(answer.contains(r#"{"size":"M"}"#), "{answer}");
        } else {
            assert_eq!(run(&client, "order", json!({})).await, r#"my "state" "M""#);
            let filter = json!({"resourceSubscriptions": ["shop://hats"]});
            let mut changes = soon(client.listen(filter)).await.unwrap();
            assert_eq!(soon(changes.message()).await.unwrap().params()["uri"], "shop://hats");
        }
        soon(client.close()).await;
    }
}

#[both_runtimes]
async fn their_client_uses_a_mounted_handler_without_a_session() {
    let server = mounting(&Shop::default()).build().unwrap();
    let url = testkit::serve(server.http().without_sessions()).await;
    let config = StreamableHttpClientTransportConfig::with_uri(url);
    let transport = StreamableHttpClientTransport::with_client(testkit::http_client(), config);
    let customer = Customer::default();
    let opening = customer.clone().serve_with_lifecycle(transport, ClientLifecycleMode::Initialize);
    let client = soon(opening).await.unwrap();
    assert_eq!(soon(client.list_all_resources()).await.unwrap().len(), 2);

    let work = CallToolRequestParams::new("work").with_arguments(typed(json!({"text": "a"})));
    soon(client.call_tool(work)).await.unwrap();
    while customer.0.next().await != "progress 3" {}
}
