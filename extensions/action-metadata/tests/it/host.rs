use std::time::Duration;

use mcp_extend::{Payload, Server};
use mcp_extend_action_metadata::{Action, Claims, ID, Outcome, UndoError};
use mcp_extend_testkit::{Way, client, server};
use serde_json::{Value, json};

use crate::tool;

/// A server without the extension, so that nothing checks what `book` declares.
fn foreign(action: Value, schema: Value) -> Server {
    server()
        .entry(tool("book").set("annotations", json!({ID: action})))
        .entry(tool("cancel").set("inputSchema", schema))
        .build()
        .unwrap()
}

/// `cancel` answers with its arguments, so the booking's result says whether the undo fails.
fn undoable(schema: Value) -> Server {
    let arguments = json!({"content": "/a~1b/0", "isError": "/fails"});
    let undo = json!({"tool": "cancel", "windowSec": 60, "argumentsFrom": arguments});
    foreign(json!({"outcome": "consequential", "undo": undo, "cost": {"max": 40}}), schema)
}

fn schema() -> Value {
    json!({"type": "object", "properties": {"isError": {"type": "boolean"}}})
}

fn booked(fails: Value) -> Payload {
    json!({"structuredContent": {"a/b": [[{"type": "text", "text": "17"}]], "fails": fails}}).into()
}

async fn fetch(way: Way, server: &Server) -> Claims {
    Claims::fetch(&way.connect(client(), server).await).await.unwrap()
}

#[tokio::test]
async fn unknown_and_malformed_members_are_kept_and_hide_nothing() {
    let declared = json!({
        "outcome": "catastrophic",
        "requiresReview": true,
        "inputMetadata": {"destination": null, "retention": "P1D"},
        "cost": "a lot",
        "reason": {"code": 7},
    });
    let server = foreign(declared, schema());
    for way in Way::ALL {
        let action = fetch(way, &server).await.action("book").unwrap();
        assert_eq!(action.requires_review, Some(true));
        assert_eq!(action.outcome, Some(Outcome::Other(json!("catastrophic"))));
        assert_eq!(json!(action.input_metadata), json!({"retention": "P1D"}));
        assert_eq!(json!(action.other), json!({"cost": "a lot", "reason": {"code": 7}}));
    }
}

#[tokio::test]
async fn an_invalid_undo_is_ignored() {
    for (outcome, undo_tool) in [("irreversible", "cancel"), ("consequential", "elsewhere")] {
        let server = foreign(json!({"outcome": outcome, "undo": {"tool": undo_tool}}), schema());
        for way in Way::ALL {
            let host = way.connect(client(), &server).await;
            assert!(
                Action::of(host.list_tools().await.unwrap()[0].payload()).unwrap().undo.is_some()
            );
            let claims = Claims::fetch(&host).await.unwrap();
            assert!(claims.action("book").unwrap().undo.is_none());
            assert!(matches!(
                claims.prepare_undo("book", &booked(json!(false))),
                Err(UndoError::NotDeclared)
            ));
        }
    }
}

#[tokio::test]
async fn an_undo_is_built_from_the_result_and_validated() {
    let server = undoable(schema());
    for way in Way::ALL {
        let mut claims = fetch(way, &server).await;
        let refusal = |result| claims.prepare_undo("book", &result).unwrap_err();
        assert!(matches!(
            refusal(json!({"structuredContent": {"fails": false}}).into()),
            UndoError::Unresolved { .. }
        ));
        assert!(matches!(refusal(booked(json!("no"))), UndoError::InvalidArguments { .. }));
        assert!(matches!(
            refusal(booked(json!(false)).with("isError", true)),
            UndoError::NothingToUndo
        ));

        let undo = claims.prepare_undo("book", &booked(json!(false))).unwrap();
        assert_eq!(claims.undo(undo).await.unwrap().payload()["content"][0]["text"], "17");
        assert!(claims.action("book").unwrap().undo.is_some());
    }
}

#[tokio::test]
async fn a_schema_that_refers_to_a_file_is_not_followed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("anything.json");
    std::fs::write(&path, "true").unwrap();
    let server = undoable(json!({"type": "object", "$ref": format!("file://{}", path.display())}));
    let undo = fetch(Way::STATELESS[0], &server).await.prepare_undo("book", &booked(json!(false)));
    assert!(matches!(undo, Err(UndoError::InvalidArguments { .. })));
}

#[tokio::test]
async fn a_failed_undo_and_an_exceeded_max_end_the_trust_in_those_claims() {
    let server = undoable(schema());
    for way in Way::ALL {
        let mut claims = fetch(way, &server).await;
        claims.charged("book", 40.0);
        assert_eq!(claims.action("book").unwrap().cost.unwrap().max, Some(40.0));

        claims.charged("book", 40.01);
        let undo = claims.prepare_undo("book", &booked(json!(true))).unwrap();
        assert!(matches!(claims.undo(undo).await, Err(UndoError::Failed(_))));
        claims.refresh().await.unwrap();
        let action = claims.action("book").unwrap();
        assert_eq!((action.undo, action.cost.unwrap().max), (None, None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_undo_is_not_sent_and_costs_no_trust() {
    let server = undoable(schema());
    let mut claims = fetch(Way::STATELESS[0], &server).await;
    let undo = claims.prepare_undo("book", &booked(json!(true))).unwrap();
    tokio::time::advance(Duration::from_secs(61)).await;
    assert!(matches!(claims.undo(undo).await, Err(UndoError::Expired)));
    assert!(claims.action("book").unwrap().undo.is_some());
}
