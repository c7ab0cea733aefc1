use std::time::Duration;

use mcp_extend::{
    Builder, Client, Error, Kind, Message, Payload, Server, Subscription, Transport, Upstream,
};
use mcp_extend_gateway::{Gateway, GatewayBuilder, Member};
use mcp_extend_testkit as kit;
use serde_json::{Value, json};

/// Fails a test that would hang.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it happens")
}

/// A server whose tools each answer "SERVER TOOL".
pub(crate) fn origin(name: &str, tools: &[&str]) -> Builder<Server> {
    tools.iter().fold(kit::server(), |server, tool| {
        let answer = format!("{name} {tool}");
        server.tool(tool, "As it came", move |(), _| std::future::ready(Ok(answer.clone())))
    })
}

pub(crate) fn member(name: &str, server: Builder<Server>) -> Member {
    member_of(name, &server.build().unwrap())
}

pub(crate) fn member_of(name: &str, server: &Server) -> Member {
    let server = server.clone();
    Member::new(name, Upstream::builder(move || Transport::from(&server)))
}

/// It waits long enough for a loaded machine.
pub(crate) fn builder(members: impl IntoIterator<Item = Member>) -> GatewayBuilder {
    let builder = Gateway::builder().wait(Duration::from_secs(60));
    members.into_iter().fold(builder, GatewayBuilder::member)
}

pub(crate) fn serve(gateway: GatewayBuilder) -> (Server, Gateway) {
    let gateway = gateway.build().unwrap();
    (kit::server().mount(gateway.clone()).build().unwrap(), gateway)
}

pub(crate) async fn ids(client: &Client, kind: Kind) -> Vec<String> {
    let entries = soon(client.definitions(kind)).await.unwrap();
    entries.iter().map(|entry| entry[kind.id_key()].as_str().unwrap().into_owned()).collect()
}

pub(crate) async fn call(client: &Client, tool: &str) -> Result<String, Error> {
    let result = soon(client.call_tool(tool, ())).await?;
    Ok(result.payload()["content"][0]["text"].as_str().unwrap().into_owned())
}

pub(crate) async fn listen_to_tools(client: &Client) -> Subscription {
    let filter = Payload::object().with("toolsListChanged", true);
    let subscription = soon(client.listen(&filter)).await.unwrap();
    assert_eq!(*subscription.accepted(), filter);
    subscription
}

pub(crate) async fn expect_change(subscription: &mut Subscription) {
    let message = soon(subscription.message()).await.unwrap();
    assert_eq!(message.method(), "notifications/tools/list_changed");
}

pub(crate) async fn ask(client: &Client, method: &str, params: Value) -> Result<Payload, Error> {
    let request = client.request(Message::raw(method, params.into())).single_round();
    Ok(soon(request).await?.into_inner())
}

pub(crate) async fn read(client: &Client, uri: &str) -> Result<String, Error> {
    let result = ask(client, "resources/read", json!({"uri": uri})).await?;
    Ok(result["contents"][0]["text"].as_str().unwrap().into_owned())
}
