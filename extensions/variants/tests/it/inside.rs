//! Other extensions, and what they see, inside a variant.

use mcp_extend::{Call, Next, method::ListTools};
use mcp_extend_groups::{Group, Groups, GroupsClient};
use mcp_extend_testkit::{Way, client};
use mcp_extend_variants::VariantsHost;

use crate::*;

#[tokio::test]
async fn groups_work_inside_a_variant_under_the_outer_servers_guards() {
    let groups = Groups::new()
        .group(Group::new("own", "Its own").tools(["b", "guarded"]))
        .group(Group::new("more", "More").instructions("Read."));
    let grouped = inner("b").tool("guarded", "", |(), _| async { Ok(String::new()) });
    let guard = |call: Call<ListTools>, next: Next<ListTools>| async move {
        let mut reply = next.run(call).await?;
        reply.edit(|list| list.tools.retain(|tool| tool.name != "guarded")).map(|()| reply)
    };
    let grouped = grouped.limits(|limits| limits.page_size = 1).extension(groups.page_size(1));
    let variants = serving([("a", inner("a")), ("b", grouped)]);
    let server = server().receiving("guard", guard).extension(variants).build().unwrap();
    for way in Way::ALL {
        let preference = VariantsHost::new();
        let client = client().extension(preference.clone()).extension(Groups::new());
        let client = way.connect(client, &server).await;
        assert!(client.walk_groups().await.unwrap().groups.is_empty());
        assert_eq!(client.list_tools().await.unwrap().len(), 2);

        preference.select(Some("b"));
        let walk = client.walk_groups().await.unwrap();
        assert_eq!(walk.groups.len(), 2);
        assert!(walk.entries(mcp_extend::Kind::Tool).map(|tool| &tool["name"]).eq(["b"]));
        assert!(client.list_tools().await.unwrap().iter().map(|tool| &tool.name).eq(["who"]));
    }
}

#[tokio::test]
async fn a_variants_server_never_sees_the_selection() {
    let meta =
        server().tool("meta", "", |(), cx: Context| async move { Ok(cx.meta().to_string()) });
    let server = outer(serving([("a", meta)]));
    for way in Way::ALL {
        let seen = call(&way.connect(client(), &server).await, Some("a"), "meta").await.unwrap();
        assert!(!seen.contains(META_KEY), "{seen}");
    }
}
