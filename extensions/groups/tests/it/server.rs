use std::time::Duration;

use mcp_extend::{Call, Next, Reply, code, method::ListTools, model::CacheScope};
use mcp_extend_groups::{Get, GetParams, GroupsClient, List, ListParams};
use mcp_extend_testkit::{Way, client};
use serde_json::json;

use crate::*;

#[tokio::test]
async fn each_entry_and_group_has_one_place() {
    let server = shop().limits(|limits| limits.page_size = 1).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(grouping(), &server).await;
        assert_eq!(listed(&client, "tools").await, ["search"]);
        assert_eq!(listed(&client, "resources").await, ["about"]);
        assert!(listed(&client, "prompts").await.is_empty());

        let page = client.call::<List>(ListParams::default()).await.unwrap();
        let expected = json!([
            {"name": "orders", "title": "Orders", "description": "When it is needed"},
            {"name": "tone", "description": "When it is needed", "_meta": {"com.example/kind": "guide"}},
        ]);
        assert_eq!(page.payload()["groups"], Payload::from(expected));

        let returns = client.get_group("returns").await.unwrap().unwrap();
        assert_eq!(names(&returns.tools), ["track", "refund"]);
        assert_eq!(names(&returns.prompts), ["apology"]);
        assert_eq!(names(&returns.resources), ["policy"]);
        assert_eq!(returns.instructions.unwrap(), "Call refund.");
        assert_eq!(returns.groups[0].name, "fraud");
    }
}

#[tokio::test]
async fn other_clients_get_full_lists_with_the_same_definitions() {
    let server = shop().build().unwrap();
    for way in Way::ALL {
        let plain = way.connect(client(), &server).await;
        assert_eq!(listed(&plain, "tools").await, ["track", "search", "refund", "block"]);
        let refusal = plain.call::<List>(ListParams::default()).await.unwrap_err();
        assert_eq!(refusal.code(), code::MISSING_CAPABILITY);

        let (track, client) =
            (&plain.list_tools().await.unwrap()[0], way.connect(grouping(), &server).await);
        for name in ["orders", "returns"] {
            assert_eq!(&client.get_group(name).await.unwrap().unwrap().tools[0], track.payload());
        }
    }
}

#[tokio::test]
async fn each_request_decides_and_no_list_is_shared() {
    let server = shop().cache_lists(Duration::from_secs(9), CacheScope::Public).build().unwrap();
    for way in Way::STATELESS {
        let client = way.connect(grouping(), &server).await;
        let list = || client.call_named::<Payload>("tools/list", ());
        let (scoped, full) =
            (list().await.unwrap(), list().capabilities(Payload::object()).await.unwrap());
        assert_eq!((scoped["tools"].items().len(), full["tools"].items().len()), (1, 4));
        assert!(scoped["cacheScope"] == "private" && full["cacheScope"] == "private");
    }
}

#[tokio::test]
async fn grouped_entries_work_without_a_fetch() {
    let server = shop().build().unwrap();
    for way in Way::ALL {
        let client = way.connect(grouping(), &server).await;
        assert_eq!(
            client.call_tool("block", ()).await.unwrap().payload()["content"][0]["text"],
            "block"
        );
        let policy = client.read_resource("shop:policy").await.unwrap();
        assert_eq!(policy.payload()["contents"][0]["text"], "30 days");
        client.get_prompt("apology", ()).await.unwrap();
    }
}

async fn staff_only(
    call: Call<ListTools>,
    next: Next<ListTools>,
) -> Result<Reply<ListTools>, mcp_extend::Error> {
    let is_staff = call.caller().is_some_and(|caller| caller.id() == "staff");
    let mut reply = next.run(call).await?;
    reply.edit(|list| {
        list.tools.retain(|tool| is_staff || !["refund", "block"].contains(&&*tool.name))
    })?;
    Ok(reply)
}

#[tokio::test]
async fn a_group_has_only_what_its_caller_may_list() {
    let stock =
        || groups([group("all").groups(["risk", "returns"]), group("risk").tools(["block"])]);
    let returns = group("returns").instructions("Call refund.").tools(["track", "refund"]);
    let inner =
        || with_tools(&["track", "refund", "block"]).extension(stock().group(returns.clone()));
    let outer = with_tools(&[]).mount(inner().build().unwrap());
    for server in [inner(), outer].map(|it| it.receiving("guard", staff_only).build().unwrap()) {
        for way in Way::ALL {
            let staff =
                way.connect_as("staff", grouping(), &server).await.walk_groups().await.unwrap();
            assert_eq!(names(staff.entries(mcp_extend::Kind::Tool)), ["block", "track", "refund"]);

            let guest = way.connect_as("guest", grouping(), &server).await;
            let returns = guest.get_group("returns").await.unwrap().unwrap();
            assert_eq!((names(&returns.tools), returns.instructions), (vec!["track".into()], None));
            assert_eq!(returns.cache_scope, "private");
            assert_eq!(guest.get_group("all").await.unwrap().unwrap().groups.len(), 1);
            for name in ["risk", "nothing"] {
                let error = guest.call::<Get>(GetParams { name: name.into() }).await.unwrap_err();
                let expected = json!({"code": -32602, "message": format!("Unknown group: {name}"), "data": {"name": name}});
                assert_eq!(error.into_wire(), Payload::from(expected));
            }
        }
    }
}

#[tokio::test]
async fn groups_are_paged() {
    let many = groups((0..5).map(|n| group(&format!("g{n}")).instructions("Read.")));
    let server =
        with_tools(&[]).extension(many.page_size(2).ttl(Duration::from_secs(3))).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(grouping(), &server).await;
        let first = client.call::<List>(ListParams::default()).await.unwrap();
        assert_eq!((first.groups.len(), first.ttl_ms), (2, 3000));
        assert_eq!(listed(&client, "groups").await, ["g0", "g1", "g2", "g3", "g4"]);
        for cursor in ["x", "6", "-1"] {
            let error = client.call::<List>(ListParams { cursor: Some(cursor.into()) }).await;
            assert_eq!(error.unwrap_err().message(), "Invalid cursor");
        }
    }
}

#[tokio::test]
async fn a_dynamic_member_appears_with_its_entry() {
    for way in Way::ALL {
        let later = groups([group("later").tools(["new"])]).dynamic();
        let server = with_tools(&["old"]).extension(later).build().unwrap();
        let client = way.connect(grouping(), &server).await;
        assert!(client.list_groups().await.unwrap().is_empty());

        let new = Entry::tool("new", |(), _| async { Ok(String::new()) });
        server.registry().add(new.set("annotations", json!({"com.example/odd": 1}))).unwrap();
        let later = client.get_group("later").await.unwrap().unwrap();
        assert_eq!(later.tools[0]["annotations"]["com.example/odd"].as_i64(), Some(1));
        assert_eq!(listed(&client, "tools").await, ["old"]);
    }
}
