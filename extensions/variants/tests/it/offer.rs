//! What each caller is offered.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use mcp_extend::Entry;
use mcp_extend_testkit::{Way, client};
use mcp_extend_variants::{Deprecation, ID, VariantsHost};
use serde_json::json;

use crate::*;

fn hinted() -> Variants {
    let old = Deprecation {
        message: "Move".into(),
        replacement: Some("hidden".into()),
        removal_date: None,
    };
    let all = [
        ("old", variant("old").hint("modelFamily", "x").deprecated(old)),
        ("beta", variant("beta").hint("useCase", "ide").experimental()),
        ("generic", variant("generic").hint("modelFamily", "any")),
        ("x", variant("x").hint("modelFamily", "x")),
        ("y", variant("y").hint("modelFamily", "y")),
        ("hidden", variant("hidden").hint("modelFamily", "y").hint("useCase", "ide")),
    ];
    let add = |all: Variants, (id, variant)| all.variant(variant, inner(id).build().unwrap());
    all.into_iter().fold(Variants::new(), add).visible(staff_only)
}

#[tokio::test]
async fn the_default_is_the_head_of_the_callers_own_ranking() {
    let (server, prefer) =
        (outer(hinted()), |key, values: &[&str]| VariantsHost::new().prefer(key, values.to_vec()));
    for (preference, expected) in [
        (VariantsHost::new(), ["generic", "x", "y", "beta", "old"]),
        (prefer("unknown", &["?"]), ["generic", "x", "y", "beta", "old"]),
        (prefer("modelFamily", &["y", "x"]), ["y", "x", "generic", "beta", "old"]),
        (prefer("modelFamily", &["x"]), ["x", "generic", "y", "beta", "old"]),
        // The best match is experimental, and comes first only when that is asked for.
        (prefer("useCase", &["ide"]), ["generic", "beta", "x", "y", "old"]),
        (prefer("useCase", &["ide"]).experimental(), ["beta", "generic", "x", "y", "old"]),
    ] {
        for way in Way::ALL {
            let client = way.connect(client().extension(preference.clone()), &server).await;
            assert_eq!(offered(&client), expected);
            assert_eq!(who(&client, None).await, expected[0]);
        }
    }
}

#[tokio::test]
async fn a_stateless_request_is_ranked_by_its_own_hints_however_they_are_written() {
    let server = outer(hinted());
    for way in Way::STATELESS {
        let client = way.connect(client(), &server).await;
        for (hints, expected) in [
            (json!({"hints": {"modelFamily": "y", "odd": {"a": 1}}}), "y"),
            (json!({"hints": {"modelFamily": [7, "x"]}}), "x"),
            (json!("nonsense"), "generic"),
        ] {
            let capabilities = json!({"extensions": {ID: {"variantHints": hints}}});
            let result =
                client.call_tool("who", ()).capabilities(capabilities.into()).await.unwrap();
            assert_eq!(result.payload()["content"][0]["text"], expected);
        }
    }
}

#[tokio::test]
async fn a_selection_is_checked_against_what_was_offered() {
    let by_length = |variant: &Variant, _: &_| -i64::try_from(variant.id.len()).unwrap();
    let server = outer(hinted().rank_by(by_length).offer_at_most(2));
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        assert!(client.variants().unwrap().has_more);
        let data = json!({"requestedVariant": "generic", "availableVariants": ["x", "y"]});
        let error = call(&client, Some("generic"), "who").await.unwrap_err();
        assert_refusal(error, "Invalid server variant", data);
    }
}

#[tokio::test]
async fn a_hidden_variant_is_like_one_that_does_not_exist() {
    let install = |setup: &mut mcp_extend::Setup<Server>| {
        setup.advertise(()).on_named_request("com.example/hidden", |(), _| async { Ok(()) });
        Ok(())
    };
    let hidden =
        inner("hidden").instructions("hidden").extension_with("com.example/hidden", install);
    let old = Deprecation { replacement: Some("hidden".into()), ..Deprecation::default() };
    let old =
        |all: Variants| all.variant(variant("old").deprecated(old), inner("old").build().unwrap());
    let server = outer(old(serving([("hidden", hidden), ("a", inner("a"))])));
    for way in Way::ALL {
        let guest = way.connect_as("guest", client(), &server).await;
        assert!(!guest.greeting().to_json().contains("hidden"), "{}", guest.greeting());
        for id in ["hidden", "nothing"] {
            let data = json!({"requestedVariant": id, "availableVariants": ["a", "old"]});
            let error = call(&guest, Some(id), "who").await.unwrap_err();
            assert_refusal(error, "Invalid server variant", data);
            let error = call(&guest, None, id).await.unwrap_err();
            assert_refusal(error, &format!("Unknown tool: {id}"), json!({"activeVariant": "a"}));
        }
        let error = ask(&guest, None, "com.example/hidden", json!({})).await.unwrap_err();
        assert_eq!(error.code(), mcp_extend::code::METHOD_NOT_FOUND);

        let staff = way.connect_as("staff", client(), &server).await;
        assert_eq!(who(&staff, None).await, "hidden");
        assert_eq!(staff.greeting()["instructions"], "hidden");
        assert!(staff.extension("com.example/hidden").is_some());
        let old = staff.variants().unwrap().variants.remove(2).deprecation_info.unwrap();
        assert_eq!(old.replacement.unwrap(), "hidden");
        ask(&staff, None, "com.example/hidden", json!({})).await.unwrap();
    }
}

#[tokio::test]
async fn a_caller_with_no_variant_gets_nothing() {
    let server = outer(plain(&["hidden"]));
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        assert_eq!(client.extension(ID).unwrap().get("availableVariants"), None);
        assert!(client.list_tools().await.unwrap().is_empty());
        assert_eq!(call(&client, None, "who").await.unwrap_err().message(), "Unknown tool: who");
    }
}

#[tokio::test]
async fn a_session_keeps_its_offer() {
    for way in Way::HANDSHAKE {
        let swapped = Arc::new(AtomicBool::new(false));
        let flag = swapped.clone();
        let visible =
            move |it: &Variant, _: &Context| (it.id == "b") == flag.load(Ordering::Relaxed);
        let server = outer(plain(&["a", "b"]).visible(visible));
        let early = way.connect(client(), &server).await;
        swapped.store(true, Ordering::Relaxed);
        let late = way.connect(client(), &server).await;
        assert_eq!([who(&early, None).await, who(&late, None).await], ["a", "b"]);
        assert_eq!(
            call(&early, Some("b"), "who").await.unwrap_err().message(),
            "Invalid server variant"
        );
    }
}

#[tokio::test]
async fn capabilities_are_the_same_in_every_variant() {
    let prompt = |name| {
        Entry::prompt(name, |(), _| async { Ok(Vec::<mcp_extend::model::PromptMessage>::new()) })
    };
    let completing = prompt("p").complete(|_, _| async { Ok(vec!["value".to_owned()]) });
    let rich = inner("rich").entry(completing).entry(Entry::text("r:1", "one", "1"));
    let server =
        outer(serving([("bare", server()), ("rich", rich), ("mute", server().entry(prompt("p")))]));
    let complete =
        json!({"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a", "value": ""}});
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        for kind in ["tools", "prompts", "resources"] {
            assert_eq!(client.capabilities()[kind]["listChanged"].as_bool(), Some(true));
            assert!(client.pages(&format!("{kind}/list"), kind).await.unwrap().is_empty());
        }
        for (method, params) in [
            ("tools/call", json!({"name": "who"})),
            ("prompts/get", json!({"name": "p"})),
            ("resources/read", json!({"uri": "r:1"})),
            ("completion/complete", complete.clone()),
        ] {
            let error = ask(&client, None, method, params.clone()).await.unwrap_err();
            assert_eq!(error.data().unwrap()["activeVariant"], "bare", "{error:?}");
            ask(&client, Some("rich"), method, params).await.unwrap();
        }
        let none =
            ask(&client, Some("mute"), "completion/complete", complete.clone()).await.unwrap();
        assert!(none["completion"]["values"].items().is_empty());
    }
}

#[tokio::test]
async fn a_short_offer_keeps_a_stable_fallback() {
    let add =
        |all: Variants, id| all.variant(variant(id).experimental(), inner(id).build().unwrap());
    let server = outer(["x", "y", "z"].into_iter().fold(plain(&["stable"]), add).offer_at_most(2));
    for way in Way::ALL {
        let daring = client().extension(VariantsHost::new().experimental());
        assert_eq!(offered(&way.connect(daring, &server).await), ["x", "stable"]);
    }
}
