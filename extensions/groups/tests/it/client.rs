use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use mcp_extend::{Error, Kind, code, testing};
use mcp_extend_groups::{GroupsClient, ID};
use mcp_extend_testkit::{Way, server};
use serde_json::{Value, json};

use crate::*;

fn leading_to(names: impl IntoIterator<Item: ToString>) -> Value {
    let summary = |name: String| json!({"name": name, "description": "d"});
    json!({"groups": names.into_iter().map(|name| summary(name.to_string())).collect::<Vec<_>>()})
}

/// Another implementation's server, whose one top-level group is `0`.
fn foreign(get: impl Fn(&str) -> Result<Value, Error> + Send + Sync + 'static) -> Server {
    let install = |setup: &mut mcp_extend::Setup<Server>| {
        setup.advertise(()).on_named_request("groups/list", |(), _| async { Ok(leading_to([0])) });
        setup.on_named_request("groups/get", move |params: Payload, _| {
            std::future::ready(get(&params["name"].as_str().unwrap()))
        });
        Ok(())
    };
    server().extension_with(ID, install).build().unwrap()
}

#[tokio::test]
async fn a_walk_ends_on_cycles_and_has_each_thing_once() {
    let server = shop().build().unwrap();
    for way in Way::ALL {
        let walk = way.connect(grouping(), &server).await.walk_groups().await.unwrap();
        let found = walk.groups.iter().map(|(group, _)| &group.name);
        assert!(found.eq(["orders", "tone", "returns", "fraud"]));
        assert_eq!(names(walk.entries(Kind::Tool)), ["track", "refund", "block"]);
    }
}

#[tokio::test]
async fn a_walk_fetches_each_group_once_and_passes_over_those_that_are_gone() {
    let fetches = Arc::new(AtomicUsize::new(0));
    let counted = fetches.clone();
    let server = foreign(move |name| {
        counted.fetch_add(1, Ordering::Relaxed);
        match name {
            "18" => Err(Error::new(code::RESOURCE_NOT_FOUND, "gone")),
            "19" => Err(Error::invalid_params("gone")),
            _ => Ok(leading_to(0..20)),
        }
    });
    for way in Way::ALL {
        let walk = way.connect(grouping(), &server).await.walk_groups().await.unwrap();
        assert_eq!((walk.groups.len(), fetches.swap(0, Ordering::Relaxed)), (18, 20));
    }
}

#[tokio::test]
async fn a_walk_ends_where_names_never_do() {
    let server = foreign(|name| Ok(leading_to((0..1000).map(|n| format!("{name}-{n}")))));
    for way in Way::STATELESS {
        let error = way.connect(grouping(), &server).await.walk_groups().await.unwrap_err();
        assert_eq!(error.to_string(), "the server has more than 10000 groups");
    }
}

#[tokio::test]
async fn a_server_without_the_extension_is_not_asked() {
    let server = with_tools(&["t"]).build().unwrap();
    let (client, wire) = testing::connect(&grouping().build().unwrap(), &server).await.unwrap();
    assert!(client.walk_groups().await.unwrap().groups.is_empty());
    assert!(client.get_group("a").await.unwrap().is_none());
    assert_eq!(wire.methods(), ["server/discover"]);
}

#[tokio::test]
async fn a_grouped_tool_with_header_arguments_can_be_called() {
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let tool =
        Entry::tool("deploy", |arguments: Payload, _| async move { Ok(arguments.to_string()) })
            .set("inputSchema", json!({"type": "object", "properties": {"region": region}}));
    let server = with_tools(&["first"]).entry(tool).limits(|limits| limits.page_size = 1);
    let server = server.extension(groups([group("ops").tools(["deploy"])])).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(grouping(), &server).await;
        let result = client.call_tool("deploy", json!({"region": "eu"})).await.unwrap();
        assert_eq!(result.payload()["content"][0]["text"], r#"{"region":"eu"}"#);
    }
}

#[tokio::test]
async fn the_earlier_draft_with_its_wrapper_is_read_too() {
    let server = foreign(|name| {
        let mut contents = leading_to([1]);
        contents["tools"] = json!([{"name": format!("tool-{name}"), "inputSchema": {}}]);
        Ok(json!({"contents": contents}))
    });
    for way in Way::ALL {
        let walk = way.connect(grouping(), &server).await.walk_groups().await.unwrap();
        assert_eq!(names(walk.entries(Kind::Tool)), ["tool-0", "tool-1"]);
    }
}
