use std::time::Duration;

use mcp_extend::{
    Builder, Entry, Payload, Server,
    model::{self, CacheScope, CallToolResult},
    rmcp::{ErrorData, RoleServer, ServerHandler, service::RequestContext},
};
use mcp_extend_apps::{
    Apps, AppsClient, Audience, Csp, DisplayMode, Entrypoint, ID, MIME_TYPE, Permission, ToolUi,
    View,
};
use mcp_extend_testkit::{Way, client, server};
use serde_json::json;

use crate::{HTML, URI, connect, view, with_tools};

#[tokio::test]
async fn a_views_metadata_is_on_its_definition_and_contents_and_not_on_the_tool() {
    let view = View::new(URI, "forecast", format!("\u{feff}{HTML}"))
        .csp(Csp::new().connect("wss://live.example.com").resource("https://*.example.com"))
        .permission(Permission::ClipboardWrite)
        .prefers_border(false)
        .display_modes([DisplayMode::Pip, DisplayMode::Inline]);
    let link = ToolUi::view(URI).entrypoint(Entrypoint::Thread);
    let server = with_tools(&["forecast"])
        .entry(Entry::text("about:us", "about", "own"))
        .extension(Apps::new().view(view).tool("forecast", link))
        .build()
        .unwrap();
    let expected = Payload::from(json!({"ui": {
        "csp": {"connectDomains": ["wss://live.example.com"], "resourceDomains": ["https://*.example.com"]},
        "permissions": {"clipboardWrite": {}},
        "prefersBorder": false,
        "availableDisplayModes": ["pip", "inline"],
        "preferredDisplayMode": "pip",
    }}));
    for way in Way::ALL {
        let host = connect(way, &server).await;
        let linked = json!({"ui": {"resourceUri": URI, "entrypoints": [{"type": "thread"}]}});
        assert_eq!(*host.list_tools().await.unwrap()[0].meta(), Payload::from(linked));

        let listed = host.list_resources().await.unwrap();
        assert_eq!((&*listed[0].uri, listed[1].meta()), ("about:us", &expected));
        let read = host.read_resource(URI).await.unwrap();
        let contents =
            json!([{"uri": URI, "mimeType": MIME_TYPE, "text": HTML, "_meta": expected}]);
        assert_eq!(read.payload()["contents"], Payload::from(contents));
    }
}

#[tokio::test]
async fn a_client_without_html_views_gets_plain_tools() {
    let apps = Apps::new()
        .view(view())
        .tool("forecast", ToolUi::view(URI))
        .tool("refresh", ToolUi::view(URI).only(Audience::App));
    let server = with_tools(&["forecast", "refresh"])
        .cache_lists(Duration::from_secs(60), CacheScope::Public)
        .extension(apps)
        .build()
        .unwrap();
    for way in Way::ALL {
        let other_type = client().extension_with(ID, |setup| {
            setup.advertise(json!({"mimeTypes": ["text/uri-list"]}));
            Ok(())
        });
        for plain in [client(), other_type] {
            let plain = way.connect(plain, &server).await;
            let list = plain.call_named::<Payload>("tools/list", ()).await.unwrap();
            assert_eq!(list["tools"].items().len(), 1);
            assert_eq!(list["tools"][0]["name"], "forecast");
            assert!(list["tools"][0].get("_meta").is_none());
            assert_ne!(list["cacheScope"], "public");
        }
        assert_eq!(connect(way, &server).await.list_tools().await.unwrap().len(), 2);
    }
}

/// Has tools with metadata of their own, and results for a view alone.
struct Weather;

impl ServerHandler for Weather {
    fn get_info(&self) -> model::ServerConfig {
        model::ServerConfig::new(model::ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<model::PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<model::ListToolsResult, ErrorData> {
        let tool =
            |name, meta| json!({"name": name, "inputSchema": {"type": "object"}, "_meta": meta});
        let tools = json!([
            tool("forecast", json!({"com.example/own": 1, "ui": {"visibility": ["model"]}})),
            tool("refresh", json!({"ui": {"visibility": ["app"]}})),
        ]);
        Ok(model::ListToolsResult::with_all_items(serde_json::from_value(tools).unwrap()))
    }

    async fn call_tool(
        &self,
        _: model::CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<model::CallToolResponse, ErrorData> {
        let mut result = CallToolResult::structured(json!({"degrees": 21}));
        result.content.clear();
        Ok(result.into())
    }
}

#[tokio::test]
async fn mounted_tools_are_linked_keep_their_metadata_and_give_plain_content() {
    let apps = Apps::new().view(view()).tool("forecast", ToolUi::view(URI));
    let server = server().mount(Weather).extension(apps).build().unwrap();
    for way in Way::ALL {
        let host = connect(way, &server).await;
        let meta =
            json!({"com.example/own": 1, "ui": {"visibility": ["model"], "resourceUri": URI}});
        assert_eq!(*host.tools_for(Audience::Model).await.unwrap()[0].meta(), Payload::from(meta));

        let plain = way.connect(client(), &server).await;
        let tools = plain.list_tools().await.unwrap();
        assert_eq!(
            (tools.len(), tools[0].meta()),
            (1, &Payload::from(json!({"com.example/own": 1})))
        );
        for client in [host, plain] {
            let result = client.call_tool("forecast", ()).await.unwrap();
            assert_eq!(result.payload()["content"][0]["text"], r#"{"degrees":21}"#);
        }
    }
}

#[track_caller]
fn assert_refused(server: Builder<Server>, apps: Apps, expected: &str) {
    let error = server.extension(apps).build().unwrap_err().to_string();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn mistakes_fail_the_build() {
    let (one, apps) = (|| with_tools(&["t"]), || Apps::new().view(view()));
    let missing = "the tool `t` links the view `ui://missing`, which is missing";
    assert_refused(one(), apps().tool("t", ToolUi::view("ui://missing")), missing);
    assert_refused(one(), apps().tool("t", ToolUi::view("https://example.com")), "has a bad link");
    assert_refused(one(), apps().tool("typo", ToolUi::new()), "`typo` does not exist");
    assert_refused(one(), apps().tool("t", ToolUi::new()).tool("t", ToolUi::new()), "twice");
    assert_refused(one(), apps().view(view()), "is added by");
    assert_refused(one(), Apps::new(), "requires the capability `resources`");
    assert_refused(server(), apps().tool("t", ToolUi::new()), "requires the capability `tools`");
    assert_refused(one(), Apps::new().view(View::new("app://a", "a", HTML)), "not a view's URI");
    let bad_origin = view().csp(Csp::new().frame("example.com"));
    assert_refused(one(), Apps::new().view(bad_origin), "\"example.com\", which is not an origin");
    let text = one().entry(Entry::text(URI, "text", ""));
    assert_refused(text, Apps::new().tool("t", ToolUi::view(URI)), "whose MIME type is not");

    let own = |key, value| {
        server().entry(Entry::tool("t", |(), _| async { Ok(String::new()) }).meta(key, value))
    };
    assert_refused(own("ui", json!({"resourceUri": "ui://missing"})), apps(), missing);
    assert_refused(own("ui/resourceUri", json!("ui://missing")), apps(), missing);
    assert_refused(own("ui", json!({"csp": {}})), apps(), "move them to its view");
}

#[tokio::test]
async fn a_view_that_build_cannot_see_may_be_named() {
    let page = |_: Payload, _| async { Ok(HTML.to_owned()) };
    let server = with_tools(&["t"])
        .entry(Entry::template("ui://weather/{page}", "pages", page).mime_type(MIME_TYPE))
        .extension(Apps::new().mounted_view(URI).tool("t", ToolUi::view(URI)))
        .build()
        .unwrap();
    for way in Way::ALL {
        let host = connect(way, &server).await;
        assert!(host.list_resources().await.unwrap().is_empty());
        assert_eq!(host.read_view(URI).await.unwrap().html, HTML);
    }
}
