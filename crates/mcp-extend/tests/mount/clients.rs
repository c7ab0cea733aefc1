//! A `ClientHandler` on our client.

use mcp_extend::{
    Context, Error, Payload,
    method::{CreateMessage, Elicit, ListRoots},
};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes};
use rmcp::{
    ClientHandler, ErrorData, RoleClient,
    model::*,
    service::{NotificationContext, RequestContext},
};
use serde_json::json;

use crate::{
    shop::{Shop, typed},
    support::{Events, ask, mounting, run, soon},
};

type Cx = RequestContext<RoleClient>;
type Notified = NotificationContext<RoleClient>;

#[derive(Clone, Default)]
pub(crate) struct Customer(pub(crate) Events);

impl ClientHandler for Customer {
    fn get_info(&self) -> ClientConfig {
        let capabilities = json!({
            "elicitation": {"form": {}},
            "sampling": {},
            "roots": {},
            "extensions": {"io.modelcontextprotocol/tasks": {}},
        });
        ClientConfig::new(typed(capabilities), Implementation::new("test-client", "1.0"))
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: Cx,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(typed(json!({"action": "accept", "content": {"size": "M"}})))
    }

    async fn create_message(
        &self,
        _: CreateMessageRequestParams,
        cx: Cx,
    ) -> Result<CreateMessageResult, ErrorData> {
        let server = cx.peer.peer_info().unwrap().server_info.clone().unwrap().name;
        let content = json!({"type": "text", "text": "Hi"});
        Ok(typed(json!({"role": "assistant", "model": server, "content": content})))
    }

    async fn list_roots(&self, _: Cx) -> Result<ListRootsResult, ErrorData> {
        Ok(typed(json!({"roots": [{"uri": "file:///a"}]})))
    }

    async fn on_custom_request(
        &self,
        it: CustomRequest,
        cx: Cx,
    ) -> Result<CustomResult, ErrorData> {
        Ok(CustomResult(json!({"method": it.method, "seen": cx.meta.get("a.b/c")})))
    }

    async fn on_progress(&self, it: ProgressNotificationParam, _: Notified) {
        self.0.push(format!("progress {}", it.progress));
    }

    async fn on_logging_message(&self, it: LoggingMessageNotificationParam, _: Notified) {
        self.0.push(format!("log {:?}", it.level));
    }

    async fn on_custom_notification(&self, it: CustomNotification, _: Notified) {
        self.0.push(it.method);
    }

    async fn on_tool_list_changed(&self, cx: Notified) {
        let tools = cx.peer.list_all_tools().await.unwrap();
        let echo =
            CallToolRequestParams::new("echo").with_arguments(typed(json!({"text": "again"})));
        let result = json!(cx.peer.call_tool(echo).await.unwrap());
        let has_echo = tools.iter().any(|tool| tool.name == "echo");
        self.0.push(format!("{has_echo} {}", result["content"][0]["text"]));
    }
}

#[both_runtimes]
async fn it_answers_elicitation_sampling_and_roots() {
    async fn interview((): (), cx: Context) -> Result<String, Error> {
        let schema = json!({"type": "object", "properties": {}});
        let form =
            cx.input::<Elicit>("a", typed(json!({"message": "?", "requestedSchema": schema})))?;
        let sample =
            cx.input::<CreateMessage>("b", typed(json!({"messages": [], "maxTokens": 9})))?;
        let roots = cx.input::<ListRoots>("c", ())?.roots;
        Ok(format!("{} {} {}", form.content.unwrap()["size"], sample.model, roots[0].uri))
    }

    let server = testkit::server().tool("interview", "Asks thrice", interview).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(testkit::client().mount(Customer::default()), &server).await;
        assert_eq!(run(&client, "interview", json!({})).await, r#""M" test-server file:///a"#);
    }
}

#[both_runtimes]
async fn it_answers_the_requests_of_a_mounted_server() {
    let server = mounting(&Shop::default()).build().unwrap();
    for way in Way::HANDSHAKE {
        let client = way.connect(testkit::client().mount(Customer::default()), &server).await;
        for (method, part) in [
            ("elicitation/create", r#"{"size":"M"}"#),
            ("sampling/createMessage", r#""text":"Hi""#),
            ("roots/list", "file:///a"),
            ("com.example/ask", r#"{"method":"com.example/ask","seen":1}"#),
        ] {
            let answer = run(&client, "consult", json!({"text": method})).await;
            assert!(answer.contains(part), "{answer}");
        }
    }
}

#[both_runtimes]
async fn it_gets_its_callbacks_in_order() {
    let server = mounting(&Shop::default()).build().unwrap();
    for way in Way::ALL {
        let customer = Customer::default();
        let client = way.connect(testkit::client().mount(customer.clone()), &server).await;
        let meta = json!({"io.modelcontextprotocol/logLevel": "debug", "progressToken": 7});
        let params = json!({"name": "work", "arguments": {"text": "a"}, "_meta": meta});
        let _: Payload = ask(&client, "tools/call", params).await.unwrap();
        for event in
            ["progress 1", "progress 2", "progress 3", "log Debug", "log Error", "com.example/note"]
        {
            assert_eq!(customer.0.next().await, event);
        }
    }
}

#[both_runtimes]
async fn it_hears_progress_on_a_call_that_did_not_ask_for_it() {
    let server = mounting(&Shop::default()).build().unwrap();
    for way in Way::ALL {
        let customer = Customer::default();
        let client = way.connect(testkit::client().mount(customer.clone()), &server).await;
        soon(client.call_tool("work", json!({"text": "a"}))).await.unwrap();
        for event in ["progress 1", "progress 2", "progress 3"] {
            assert_eq!(customer.0.next().await, event);
        }
    }
}

#[both_runtimes]
async fn a_callback_can_call_the_server_through_the_sending_chain() {
    let server = mounting(&Shop::default()).build().unwrap();
    for way in Way::ALL {
        let (customer, sent) = (Customer::default(), Events::default());
        let events = sent.clone();
        let client = testkit::client().mount(customer.clone());
        let client =
            client.sending("note", move |call: mcp_extend::Call, next: mcp_extend::Next| {
                events.push(call.method());
                next.run(call)
            });
        let client = way.connect_as("ann", client, &server).await;
        let changes = client.listen(json!({"toolsListChanged": true})).await.unwrap();
        tokio::spawn(changes.finish());
        run(&client, "restock", json!({})).await;
        assert_eq!(customer.0.next().await, r#"true "again""#);
        assert!(sent.so_far().contains(&"tools/list".to_owned()));
    }
}

#[both_runtimes]
async fn it_opens_as_rmcp_would_unless_the_builder_or_the_server_says_otherwise() {
    use mcp_extend::Revision::{V2025_11_25, V2026_07_28};

    let mounted = || testkit::client().mount(Customer::default());
    for (client, server, expected) in [
        (mounted(), testkit::server(), V2025_11_25),
        (mounted().revisions(..), testkit::server(), V2026_07_28),
        (mounted(), testkit::server().revisions(V2026_07_28..), V2026_07_28),
    ] {
        let client = client.build().unwrap().connect(&server.build().unwrap()).await.unwrap();
        assert_eq!(client.revision(), expected);
    }
}
