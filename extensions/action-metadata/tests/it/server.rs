use std::time::Duration;

use mcp_extend::{
    Call, Error, Kind, Next, Payload, Reply, Server,
    method::{ListTools, ToolsChanged},
    model,
    rmcp::{ErrorData, RoleServer, ServerHandler, service::RequestContext},
};
use mcp_extend_action_metadata::{Action, ActionHost, ActionMetadata, Claims, ID, Outcome, Undo};
use mcp_extend_testkit::{Way, client, server};
use serde_json::json;
use tokio::sync::mpsc;

use crate::{tool, undone_by};

/// Has `book` and `cancel`, and does not declare `listChanged`.
struct Bookings;

impl ServerHandler for Bookings {
    fn get_info(&self) -> model::ServerConfig {
        model::ServerConfig::new(model::ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<model::PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<model::ListToolsResult, ErrorData> {
        let tools = ["book", "cancel"].map(|name| {
            model::Tool::new(name, "", model::JsonObject::new())
                .with_annotations(model::ToolAnnotations::new().destructive(true))
        });
        Ok(model::ListToolsResult::with_all_items(tools.into()))
    }
}

async fn annotations(way: Way, server: &Server) -> Vec<Payload> {
    let host = way.connect(client().extension(ActionHost), server).await;
    assert!(host.extension(ID).is_none());
    let tools = host.list_tools().await.unwrap();
    tools.iter().map(|tool| tool.payload()["annotations"].clone()).collect()
}

#[tokio::test]
async fn native_and_mounted_tools_carry_their_action_beside_the_core_hints() {
    let undo = Undo::with_tool("cancel").within(Duration::from_secs(60)).argument("id", "/id");
    let action = Action::new(Outcome::Consequential)
        .input("external", json!(["pii", {"regulated": {"scopes": ["gdpr"]}}]))
        .returns("the-moon", "public")
        .requires_review()
        .undo(undo)
        .cost("USD", 38.5, 40.5);
    let server = server()
        .entry(tool("native").set("annotations", json!({"destructiveHint": true})))
        .mount(Bookings)
        .extension(
            ActionMetadata::new().tool("native", action.clone()).tool("book", action.clone()),
        )
        .build()
        .unwrap();
    let hints = Payload::from(json!({"destructiveHint": true}));
    let declared = json!({
        "inputMetadata": {"destination": "external", "sensitivity": ["pii", {"regulated": {"scopes": ["gdpr"]}}]},
        "returnMetadata": {"source": "the-moon", "sensitivity": "public"},
        "outcome": "consequential",
        "requiresReview": true,
        "undo": {"tool": "cancel", "windowSec": 60, "argumentsFrom": {"id": "/id"}},
        "cost": {"currency": "USD", "typical": 38.5, "max": 40.5},
    });
    let both = hints.clone().with(ID, declared);
    for way in Way::ALL {
        assert_eq!(annotations(way, &server).await, [both.clone(), both.clone(), hints.clone()]);
        let claims = Claims::fetch(&way.connect(client(), &server).await).await.unwrap();
        assert_eq!((claims.action("book"), claims.action("cancel")), (Some(action.clone()), None));
    }
}

#[tokio::test]
async fn an_undo_is_listed_only_while_its_tool_is_on_some_page() {
    for way in Way::ALL {
        let server = server()
            .limits(|limits| limits.page_size = 1)
            .entry(tool("a"))
            .entry(tool("b"))
            .entry(tool("c"))
            .extension(ActionMetadata::new().tool("a", undone_by("c")).tool("b", undone_by("a")))
            .build()
            .unwrap();
        let undos = async || {
            let listed = annotations(way, &server).await;
            json!([listed[0][ID]["undo"]["tool"], listed[1][ID]["undo"]["tool"]])
        };
        assert_eq!(undos().await, json!(["c", "a"]));
        server.registry().remove(Kind::Tool, "c");
        assert_eq!(undos().await, json!([null, "a"]));
    }
}

#[tokio::test]
async fn an_undo_does_not_name_a_tool_that_an_outer_layer_hides() {
    async fn hide(call: Call<ListTools>, next: Next<ListTools>) -> Result<Reply<ListTools>, Error> {
        let mut reply = next.run(call).await?;
        reply.payload_mut().entry("tools").items_mut().unwrap().retain(|tool| tool["name"] != "b");
        Ok(reply)
    }
    let server = server().receiving("hide", hide).entry(tool("a")).entry(tool("b"));
    let server = server.extension(ActionMetadata::new().tool("a", undone_by("b"))).build().unwrap();
    for way in Way::ALL {
        let listed = annotations(way, &server).await;
        assert!(listed[0][ID]["outcome"].is_string() && listed[0][ID]["undo"].is_null());
    }
}

#[tokio::test]
async fn a_change_is_announced() {
    for way in Way::ALL {
        let mut actions = ActionMetadata::new().tool("book", Action::new(Outcome::Benign));
        let editor = actions.editor();
        let server = server().mount(Bookings).extension(actions).build().unwrap();
        let (published, mut publications) = mpsc::unbounded_channel();
        server.notifier().relay(move |_| published.send(()).unwrap());

        let host = way.connect(client(), &server).await;
        let mut changes = host.listen(json!({"toolsListChanged": true})).await.unwrap();
        let mut claims = Claims::fetch(&host).await.unwrap();

        editor.set("book", &Action::new(Outcome::Benign)).unwrap();
        editor
            .set("book", &Action::new(Outcome::Benign).undo(Undo::with_tool("cancel")))
            .unwrap_err();
        assert!(publications.try_recv().is_err(), "nothing has changed yet");

        for action in [Some(undone_by("cancel")), None] {
            action
                .as_ref()
                .map_or_else(|| editor.remove("book"), |it| editor.set("book", it))
                .unwrap();
            let change = tokio::time::timeout(Duration::from_secs(30), changes.message());
            assert!(change.await.unwrap().unwrap().is::<ToolsChanged>());
            claims.refresh().await.unwrap();
            assert_eq!(claims.action("book"), action);
        }
    }
}

#[test]
fn a_bad_declaration_fails_the_build() {
    let refused = |server: mcp_extend::Builder<Server>, actions, expected: &str| {
        let error = server.extension::<ActionMetadata>(actions).build().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    };
    let pointing = |pointer| undone_by("t").undo(Undo::with_tool("t").argument("id", pointer));
    for (action, expected) in [
        (Action::new(Outcome::Irreversible).undo(Undo::with_tool("t")), "only a `consequential`"),
        (Action::default().undo(Undo::with_tool("t")), "only a `consequential`"),
        (undone_by("missing"), "its undo tool \"missing\" is not listed"),
        (pointing("id"), "not a JSON Pointer"),
        (pointing("/a~2"), "not a JSON Pointer"),
        (Action::default().cost("$", 1.0, 2.0), "ISO 4217"),
        (Action::default().cost("USD", 3.0, 2.0), "`typical` ≤ `max`"),
        (Action::default().cost("USD", -1.0, 2.0), "`typical` ≤ `max`"),
    ] {
        let own = tool("t").set("annotations", json!({ID: action}));
        refused(server().entry(own), ActionMetadata::new(), expected);
        refused(server().entry(tool("t")), ActionMetadata::new().tool("t", action), expected);
    }
    let one = || ActionMetadata::new().tool("t", Action::default());
    refused(server().entry(tool("other")), one(), "there is no such tool");
    refused(server().entry(tool("t")), one().tool("t", Action::default()), "twice");
    refused(server(), one(), "requires the capability `tools`");
    let malformed = tool("t").set("annotations", json!({ID: {"requiresReview": "yes"}}));
    refused(server().entry(malformed), ActionMetadata::new(), "`requiresReview` is malformed");
}
