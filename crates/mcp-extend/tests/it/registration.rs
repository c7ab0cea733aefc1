//! Identifiers, claims and capabilities, and what `build()` says about clashes.

use crate::support::*;

fn nothing<R: Role>(_: &mut Setup<R>) -> Result<(), SetupError> {
    Ok(())
}

#[test]
fn a_repeated_identifier_is_refused_on_both_roles() {
    let error = server()
        .extension_with("com.example/a", nothing)
        .extension_with("com.example/a", nothing)
        .build()
        .unwrap_err();
    assert!(
        matches!(error.problems(), [Problem::DuplicateExtension { id, .. }] if id == "com.example/a")
    );
    let error = client()
        .extension_with("com.example/a", nothing)
        .extension_with("com.example/a", nothing)
        .build()
        .unwrap_err();
    assert_eq!(error.to_string(), "the extension `com.example/a` is added twice; remove one");
}

#[test]
fn a_malformed_identifier_is_refused() {
    for id in [
        "",
        "search",
        "com.example/",
        "/search",
        "com..example/a",
        "1com/a",
        "com.example/a/b",
        "com.example/-a",
        "com.example/a#b",
        "cöm.example/a",
    ] {
        assert!(
            refusal(server().extension_with(id, nothing))
                .contains("is not an extension identifier"),
            "{id}"
        );
    }
    server()
        .extension_with("io.modelcontextprotocol/tasks", nothing)
        .extension_with("a-1.b/c_d.e-f", nothing)
        .build()
        .unwrap();
}

#[test]
fn a_method_claimed_twice_names_both_claimants() {
    let second = |setup: &mut Setup<Server>| {
        setup.on_named_notification(Echo::METHOD, |(), _| async { Ok(()) });
        Ok(())
    };
    assert_eq!(
        refusal(server().on_request::<Echo>(echo).extension_with("com.example/b", second)),
        "the method `com.example/echo` is claimed by the application and by the extension `com.example/b`; rename or remove one"
    );
    assert!(client().on_request::<Echo>(echo).on_request::<Echo>(echo).build().is_err());
}

#[test]
fn core_methods_of_any_version_are_refused_by_exact_name() {
    for method in [
        "tools/call",
        "initialize",
        "ping",
        "server/discover",
        "resources/subscribe",
        "notifications/cancelled",
        "elicitation/create",
    ] {
        let problems = client().on_named_request(method, echo).build().unwrap_err();
        assert!(matches!(problems.problems(), [Problem::CoreMethod { .. }]), "{method}");
        assert!(refusal(server().on_named_request(method, echo)).contains("core method"));
    }
    server()
        .on_named_request("tasks/get", echo)
        .on_named_request("resources/directory/read", echo)
        .build()
        .unwrap();
}

#[test]
fn every_problem_is_reported_at_once() {
    let error = echo_server()
        .tool("echo", "Again", echo_tool)
        .on_named_request("tools/list", echo)
        .receiving_after("nowhere", "lost", pass)
        .entry(Entry::template("a://{?q}", "query", |(), _| async { Ok(String::new()) }))
        .state_key("short")
        .limits(|limits| limits.stream_buffer = 0)
        .extension_with("com.example/broken", |setup| {
            setup.require(Requirement::prompts()).check(|_| Err("the check fails".into()));
            Err("the file is missing".into())
        })
        .build()
        .unwrap_err();
    assert_eq!(error.problems().len(), 9, "{error}");
    assert!(
        error.to_string().contains(
            "the extension `com.example/broken` could not be set up: the file is missing"
        )
    );
    assert!(
        error
            .to_string()
            .contains("the tool `echo` is added by the application and by the application")
    );
}

#[test]
fn conflicting_settings_for_one_identifier_are_refused() {
    let with = |settings: Value| {
        server().capability("extensions", json!({"com.example/a": settings})).extension_with(
            "com.example/a",
            |setup| {
                setup.advertise(json!({"depth": 1, "on": true}));
                Ok(())
            },
        )
    };
    with(json!({"on": true, "depth": 1})).build().unwrap();
    for other in [json!({"depth": 2, "on": true}), json!({"depth": 1, "on": false}), json!({})] {
        assert!(matches!(
            with(other).build().unwrap_err().problems(),
            [Problem::ConflictingSettings { .. }]
        ));
    }
    let twice = server().extension_with("com.example/a", |setup| {
        setup.advertise(json!({"depth": 1})).advertise(json!({"depth": 2}));
        Ok(())
    });
    assert!(refusal(twice).contains("`extensions.com.example/a`"));
}

#[both_runtimes]
async fn settings_and_unrelated_entries_reach_the_peer() {
    fn declare<R: Role>(builder: Builder<R>) -> Builder<R> {
        builder
            .capability("experimental", json!({"x": {"y": null}}))
            .capability("extensions", json!({"org.other/thing": {"n": [1]}}))
            .extension_with("com.example/quiet", nothing)
            .extension_with("com.example/a", |setup| {
                setup.advertise(json!({"nested": {"list": [1, {"deep": true}]}}));
                Ok(())
            })
    }
    let expected = payload(json!({
        "experimental": {"x": {"y": null}},
        "extensions": {"org.other/thing": {"n": [1]}, "com.example/a": {"nested": {"list": [1, {"deep": true}]}}},
    }));
    let reflect = |(), cx: Context| async move {
        Ok(Payload::object().with("seen", cx.peer().capabilities().clone()))
    };
    let server = declare(server()).on_named_request("reflect", reflect).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(declare(client()), &server).await;
        assert_eq!(*client.capabilities(), expected);
        assert_eq!(client.call_named::<Payload>("reflect", ()).await.unwrap()["seen"], expected);
    }
}

#[test]
fn registrations_can_be_read_before_any_message() {
    let seen = Events::new();
    let events = seen.clone();
    let builder = echo_server()
        .extension_with("com.example/first", |setup| {
            setup.receiving("one", pass).sending("two", pass).check(move |config| {
                events.push(format!(
                    "{:?} {:?}",
                    config.extensions().collect::<Vec<_>>(),
                    config.receiving()
                ));
                Ok(())
            });
            Ok(())
        })
        .extension_with("com.example/second", |setup| {
            assert!(setup.extensions().eq(["com.example/first", "com.example/second"]));
            setup.advertise(()).revisions(Revision::V2026_07_28..);
            Ok(())
        })
        .receiving("own", pass);
    assert_eq!(builder.extensions().count(), 2);
    let server = builder.build().unwrap();
    assert_eq!(
        seen.take(),
        [r#"["com.example/first", "com.example/second"] ["com.example/first#one", "own"]"#]
    );
    assert_eq!(
        server.config().to_string(),
        r#"test-server 1.0 (server)
  protocol      2026-07-28, 2025-11-25, 2025-06-18, 2025-03-26, 2024-11-05
  capabilities  tools               {"listChanged":true}
  extensions    com.example/first   not advertised
                com.example/second  {}, only on 2026-07-28
  methods       com.example/echo    the application
  receiving     1. com.example/first#one
                2. own
  sending       1. com.example/first#two"#
    );
}

#[both_runtimes]
async fn middleware_alone_adds_no_method_and_no_capability() {
    let server = server().receiving("pass", pass).sending("pass", pass).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(client(), &server).await;
        assert_eq!(*client.capabilities(), Payload::object());
        assert_eq!(client.call::<Echo>(text("")).await.unwrap_err().code(), code::METHOD_NOT_FOUND);
        assert_eq!(client.list_tools().await.unwrap_err().code(), code::METHOD_NOT_FOUND);
    }
}
