use std::future::ready;

use mcp_extend::{Entry, ErrorKind, Payload, Server};
use mcp_extend_apps::{
    Apps, AppsClient, Audience, Csp, DisplayMode, Entrypoint, MIME_TYPE, ToolUi,
};
use mcp_extend_testkit::{Way, server};
use serde_json::{Value, json};

use crate::{URI, connect, view, with_tools};

/// A server that writes a view's `ui` itself, with the document `<p>` as a blob.
fn foreign(listed: Value, read: Value) -> Server {
    let contents = json!({"uri": URI, "mimeType": "text/html; profile=mcp-app", "blob": "PHA+", "_meta": {"ui": read}});
    let result = Payload::from(json!({"contents": [contents]}));
    let entry = Entry::resource(URI, "view", move |(), _| ready(Ok(result.clone())));
    server()
        .entry(entry.meta("ui", listed))
        .entry(Entry::text("ui://text", "text", ""))
        .build()
        .unwrap()
}

#[tokio::test]
async fn the_model_and_a_view_each_reach_only_their_own_tools() {
    let apps = Apps::new()
        .view(view())
        .tool("app", ToolUi::new().only(Audience::App))
        .tool("model", ToolUi::view(URI).only(Audience::Model));
    let server = with_tools(&["both", "app", "model"]).extension(apps).build().unwrap();
    for way in Way::ALL {
        let host = connect(way, &server).await;
        let tools = host.tools_for(Audience::Model).await.unwrap();
        assert_eq!(tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["both", "model"]);

        let view = host.read_view(URI).await.unwrap();
        for name in ["both", "app"] {
            assert_eq!(
                view.call_tool(name, ()).await.unwrap().payload()["content"][0]["text"],
                name
            );
        }
        for name in ["model", "on-another-server"] {
            assert_eq!(view.call_tool(name, ()).await.unwrap_err().kind(), ErrorKind::NotAllowed);
        }
    }
}

#[tokio::test]
async fn the_contents_win_over_the_definition() {
    let listed = json!({"prefersBorder": true, "domain": "listed"});
    for (read, border, domain) in [
        (json!({"prefersBorder": false}), Some(false), None),
        (json!({}), None, None),
        (json!(null), Some(true), Some("listed")),
    ] {
        let server = foreign(listed.clone(), read);
        for way in Way::ALL {
            let view = connect(way, &server).await.read_view(URI).await.unwrap();
            assert_eq!(
                (&*view.html, view.ui.prefers_border, view.ui.domain.as_deref()),
                ("<p>", border, domain)
            );
        }
    }
}

#[tokio::test]
async fn what_is_malformed_is_skipped_and_grants_nothing() {
    let ui = json!({
        "csp": {"connectDomains": ["https://a.example; script-src *", 7, "https://b.example"], "frameDomains": "*"},
        "permissions": {"camera": false, "microphone": true, "geolocation": {}, "clipboardWrite": {}, "usb": {}},
        "availableDisplayModes": ["hologram", "pip"],
        "preferredDisplayMode": "hologram",
    });
    let server = foreign(json!({}), ui);
    for way in Way::ALL {
        let host = connect(way, &server).await;
        let ui = host.read_view(URI).await.unwrap().ui;
        assert_eq!(ui.csp.policy(), Csp::new().connect("https://b.example").policy());
        assert_eq!(ui.allow(), "geolocation; clipboard-write");
        assert_eq!(
            (ui.available_display_modes, ui.preferred_display_mode),
            (vec![DisplayMode::Pip], None)
        );

        assert!(host.read_view("ui://text").await.unwrap_err().message().contains(MIME_TYPE));
        assert_eq!(host.read_view("notes://1").await.unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[test]
fn a_tools_metadata_is_read_leniently_and_fails_closed() {
    let read = |meta| ToolUi::of(&json!({"_meta": meta}).into());
    assert_eq!(read(json!({"ui/resourceUri": URI})), ToolUi::view(URI));
    assert_eq!(
        read(json!({"ui/resourceUri": "ui://old", "ui": {"resourceUri": URI}})),
        ToolUi::view(URI)
    );
    let entrypoints = json!([{"type": "dock"}, "global", {"type": "global", "more": 1}]);
    assert_eq!(read(json!({"ui": {"entrypoints": entrypoints}})).entrypoints, [Entrypoint::Global]);
    for visibility in [json!("model"), json!([]), json!(["robot"])] {
        assert!(!read(json!({"ui": {"visibility": visibility}})).is_visible_to(Audience::Model));
    }
}

#[test]
fn the_policy_allows_only_what_is_declared() {
    assert_eq!(
        Csp::new().policy(),
        "default-src 'none'; script-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:; \
         style-src 'self' 'unsafe-inline' blob: data:; img-src 'self' blob: data:; \
         media-src 'self' blob: data:; font-src blob: data:; worker-src blob:; connect-src 'none'; \
         frame-src 'none'; base-uri 'self'; object-src 'none'"
    );
    assert_eq!(
        Csp::new().strict_policy(),
        "default-src 'none'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; \
         img-src 'self' data:; media-src 'self' data:; font-src 'none'; connect-src 'none'; \
         frame-src 'none'; base-uri 'self'; object-src 'none'"
    );
    let csp = Csp::new()
        .resource("https://r")
        .connect("wss://c")
        .frame("https://f")
        .base_uri("https://b");
    assert_eq!(
        csp.strict_policy(),
        "default-src 'none'; script-src 'self' 'unsafe-inline' https://r; style-src 'self' 'unsafe-inline' https://r; \
         img-src 'self' data: https://r; media-src 'self' data: https://r; font-src https://r; connect-src wss://c; \
         frame-src https://f; base-uri https://b; object-src 'none'"
    );
}

#[test]
fn only_origins_reach_the_policy() {
    for origin in [
        "https://*.example.com",
        "http://localhost:3000",
        "HTTPS://Example.com/",
        "ws://[::1]:80",
        "https://xn--bcher-kva.example",
    ] {
        assert!(Csp::new().frame(origin).policy().contains(&format!("frame-src {origin};")));
    }
    for text in [
        "",
        "*",
        "https:",
        "data:",
        "'unsafe-eval'",
        "example.com",
        "https://",
        "https://*",
        "https://*.com",
        "https://a.*.example",
        "https://a.example:*",
        "https://a.example:99999",
        "https://a.example/path",
        "https://user@a.example",
        "https://a.example *",
        "https://a.example;",
        "https://a.example,b",
        "https://a.example\r\nX: y",
        "https://a.example\"",
        "https://bücher.example",
        "file://a",
        "https://[;]",
    ] {
        let csp = Csp::new().resource(text).connect(text).frame(text).base_uri(text);
        assert_eq!(csp.policy(), Csp::new().policy(), "{text:?}");
        assert_eq!(csp.refused().count(), 4);
    }
}
