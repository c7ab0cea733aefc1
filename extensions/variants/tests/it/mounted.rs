//! Variants that are `rmcp` handlers.

use mcp_extend::{
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
        PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse,
        ReadResourceResult, ResourceContents, ResourceUpdatedNotificationParam, ServerConfig,
        SubscribeRequestParams,
    },
    rmcp::{ErrorData, RoleServer, ServerHandler, service::RequestContext},
};
use mcp_extend_groups::{Group, Groups, GroupsClient};
use mcp_extend_testkit::{Way, client};
use mcp_extend_variants::VariantsHost;
use serde_json::json;

use crate::*;

/// It has the resource `r:1`. Its tool `who` announces changes, and answers with its name.
#[derive(Clone)]
struct Handler(&'static str);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities =
            json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}});
        ServerConfig::new(serde_json::from_value(capabilities).unwrap())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = json!({"name": "who", "description": self.0, "inputSchema": {"type": "object"}});
        Ok(ListToolsResult::with_all_items(vec![serde_json::from_value(tool).unwrap()]))
    }

    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        cx: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        cx.peer
            .notify_resource_updated(ResourceUpdatedNotificationParam::new("r:1"))
            .await
            .unwrap();
        cx.peer.notify_tool_list_changed().await.unwrap();
        Ok(CallToolResult::success(vec![ContentBlock::text(self.0)]).into())
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        match params.uri.as_str() {
            "r:1" => {
                Ok(ReadResourceResult::new(vec![ResourceContents::text(self.0, "r:1")]).into())
            }
            _ => Err(ErrorData::resource_not_found("No such resource", None)),
        }
    }

    async fn subscribe(
        &self,
        _: SubscribeRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }
}

#[tokio::test]
async fn mounted_handlers_serve_variants_and_what_they_announce_is_tagged() {
    let mounted = |id| (id, server().mount(Handler(id)));
    let server = outer(serving([("native", inner("native")), mounted("a"), mounted("b")]));
    for (way, id) in Way::ALL.into_iter().flat_map(|way| [(way, "a"), (way, "b")]) {
        let preference = VariantsHost::new();
        // On stateless HTTP, what a handler announces reaches only the same caller's listeners.
        let client = way.connect_as("ada", client().extension(preference.clone()), &server).await;
        assert_eq!(who(&client, None).await, "native");

        preference.select(Some(id));
        let filter = json!({"toolsListChanged": true, "resourceSubscriptions": ["r:1"]});
        let mut changes = client.listen(filter).await.unwrap();
        assert_eq!(client.list_tools().await.unwrap()[0].payload()["description"], id);
        assert_eq!(who(&client, None).await, id);
        for method in ["notifications/resources/updated", "notifications/tools/list_changed"] {
            let change = changes.message().await.unwrap();
            assert_eq!((change.method(), &change.meta()[META_KEY]), (method, &id.into()));
        }
        let error = client.read_resource("r:2").await.unwrap_err();
        assert_eq!(error.data().unwrap()["activeVariant"], id);
    }
}

#[tokio::test]
async fn a_mounted_handlers_tools_can_be_grouped_inside_a_variant() {
    let groups = Groups::new().group(Group::new("all", "All of it").tools(["who"])).dynamic();
    let server = outer(serving([("a", server().mount(Handler("a")).extension(groups))]));
    for way in Way::ALL {
        let client = way.connect(client().extension(Groups::new()), &server).await;
        assert!(client.list_tools().await.unwrap().is_empty());
        assert_eq!(client.get_group("all").await.unwrap().unwrap().tools[0]["description"], "a");
        assert_eq!(who(&client, None).await, "a");
    }
}
