//! The execution model, through the direct API.

use std::{sync::Arc, time::Duration};

use mcp_extend::Payload;
use mcp_extend_interceptors::{
    Direction, Event, Hook, Interceptor, Interceptors, Mutation, Overrides, Phase, Priority,
    Severity, Status, Summary, Validation, Verdict,
};
use mcp_extend_testkit::{client, server};
use serde_json::json;
use tokio::sync::Barrier;

use crate::support::*;

#[tokio::test]
async fn each_phase_has_its_own_priorities() {
    let both = |it: Interceptor| it.on_request(["llm/completion"]).on_response(["llm/*"]);
    let early_then_late = Priority::Each { request: i32::MIN, response: i32::MAX };
    let chain = running([signing("b").priority(early_then_late), signing("a")].map(both));
    for (phase, expected) in [(Phase::Request, "ba$"), (Phase::Response, "ab$")] {
        let event = Event::new("llm/completion", phase, Direction::Sending, "$");
        assert_eq!(chain.chain().unwrap().run(event).await.into_result().unwrap(), expected);
    }
}

#[tokio::test]
async fn validators_run_together_and_all_finish_before_a_rejection() {
    let barrier = Arc::new(Barrier::new(2));
    let meeting = |name, severity| {
        let barrier = barrier.clone();
        Interceptor::validator(name, move |_| {
            let barrier = barrier.clone();
            async move {
                barrier.wait().await;
                Ok(Validation::pass().with(severity, "met"))
            }
        })
    };
    let validators =
        [forbidding("first", "$"), meeting("a", Severity::Warn), meeting("b", Severity::Info)];
    let outcome = run(running(validators.map(|it| it.on_request(CALL)))).await;
    assert_eq!(outcome.summary(), Summary { errors: 1, warnings: 1, infos: 1 });
    assert_eq!(outcome.status(), Status::ValidationFailed);
    assert_eq!(outcome.payload.unwrap_err().at.interceptor, "first");
}

#[test]
fn only_an_error_blocks_and_a_missing_severity_is_one() {
    let finding = |severity| json!([{"message": "m", "severity": severity}]);
    for (answer, blocks) in [
        (json!({"valid": true}), false),
        (json!({"valid": false}), true),
        (json!({"valid": false, "severity": "warn"}), false),
        (json!({"valid": false, "severity": "info"}), false),
        (json!({"valid": true, "severity": "error"}), true),
        (json!({"valid": false, "messages": finding("warn")}), false),
        (json!({"valid": false, "messages": finding("error")}), true),
    ] {
        let validation: Validation = Payload::from(answer.clone()).decode().unwrap();
        assert_eq!(validation.blocks(), blocks, "{answer}");
    }
}

#[tokio::test]
async fn an_audited_mutation_is_reported_and_discarded() {
    let outcome = run(running([signing("a").audit().on_request(CALL)])).await;
    let Verdict::Mutation(Mutation { payload: Some(shadow), .. }) = &outcome.results[0].verdict
    else {
        panic!("{outcome:?}")
    };
    assert_eq!(shadow, "a$");
    assert_eq!(outcome.into_result().unwrap(), "$");
}

#[tokio::test(start_paused = true)]
async fn the_chains_timeout_blocks_even_what_fails_open() {
    let (slow, mut dropped) = hanging("slow");
    let chain = running([slow.fail_open().on_request(CALL)]);
    assert_eq!(run(chain.clone()).await.status(), Status::Success);
    dropped.try_recv().unwrap();

    let outcome = run(chain.timeout(Duration::from_secs(1))).await;
    assert_eq!((outcome.status(), outcome.duration), (Status::Timeout, Duration::from_secs(1)));
    dropped.try_recv().unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_chains_time_is_shared_by_active_interceptors_alone() {
    let slow = |name| {
        let wait = |_| async {
            tokio::time::sleep(Duration::from_secs(2)).await;
            Ok(Mutation::unchanged())
        };
        Interceptor::mutator(name, wait).on_request(CALL)
    };
    let limit = Duration::from_secs(3);
    let outcome = run(running([slow("a"), slow("b")]).timeout(limit)).await;
    assert_eq!(outcome.payload.unwrap_err().at.interceptor, "b");
    let outcome = run(running([slow("a").audit(), slow("b")]).timeout(limit)).await;
    assert_eq!(outcome.status(), Status::Success);
}

#[tokio::test]
async fn overrides_read_from_a_file() {
    let text = r#"
        mode = "active"
        failOpen = true
        priority_hint = { request = -1 }
        timeout_ms = 500
        hooks = [{ events = ["tools/call"], phase = "request" }]
        config = { level = "high" }
    "#;
    let chain = running([signing("a").on_request(CALL)])
        .run_with(signing("b").audit().on_request(["tools/*"]), toml::from_str(text).unwrap());
    assert_eq!(run(chain).await.into_result().unwrap(), "ba$");
    let misspelt = toml::from_str::<Overrides>("fail_opne = true").unwrap_err();
    assert!(misspelt.to_string().contains("unknown field `fail_opne`"));
}

#[test]
fn a_bad_set_up_fails_the_build_and_says_why() {
    let one = || signing("a").on_request(["tools/*"]);
    let with = |overrides| Interceptors::new().run_with(one(), overrides);
    let hooks = |phase, event| Overrides {
        hooks: Some(vec![Hook::new(phase, [event])]),
        ..Overrides::default()
    };
    let config = Overrides { config: Some(json!({"level": "s3cret"})), ..Overrides::default() };
    let schema = json!({"properties": {"level": {"type": "integer"}}});
    for (interceptors, expected) in [
        (running([one(), one()]), "two interceptors are called `a`"),
        (Interceptors::new().host(one()).host(one()), "two interceptors are called `a`"),
        (running([signing("a")]), "`a` hooks no event"),
        (running([signing("")]), "has no name"),
        (with(hooks(Phase::Request, "*")), "does not hook the request of `*`"),
        (with(hooks(Phase::Response, "tools/call")), "does not hook the response of `tools/call`"),
        (with(Overrides { timeout_ms: Some(0), ..Overrides::default() }), "is 0"),
        (Interceptors::new().run_with(one().config_schema(schema), config), "at `/level`"),
        (Interceptors::new().host(one().config_schema(json!({"type": 7}))), "`configSchema`"),
    ] {
        let error = server().extension(interceptors).build().unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("s3cret"), "{error}");
    }
    let error = client().extension(Interceptors::new().host(one())).build().unwrap_err();
    assert!(error.to_string().contains("only a server can host"));
}
