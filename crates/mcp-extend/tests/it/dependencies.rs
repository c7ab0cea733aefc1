//! Requirements are checked against the finished configuration, for each protocol version.

use crate::support::*;

fn needing<R: Role>(builder: Builder<R>, requirement: Requirement) -> Builder<R> {
    builder.extension_with("com.example/needy", |setup| {
        setup.require(requirement);
        Ok(())
    })
}

fn resource() -> Entry {
    Entry::text("a://b", "b", "text")
}

#[test]
fn a_dependency_may_be_registered_later() {
    needing(server(), Requirement::resources()).entry(resource()).build().unwrap();
    needing(server(), Requirement::extension("com.example/base"))
        .extension_with("com.example/base", |_| Ok(()))
        .build()
        .unwrap();
    needing(client(), Requirement::capability("elicitation.form"))
        .on_elicitation(|_, _| std::future::pending())
        .build()
        .unwrap();
}

#[test]
fn an_unmet_dependency_names_the_extension_the_requirement_and_the_fix() {
    assert_eq!(
        refusal(needing(server(), Requirement::resources())),
        "the extension `com.example/needy` requires the capability `resources`, which is missing; add a resource, or mount a handler that has resources"
    );
    assert!(
        refusal(needing(server(), Requirement::extension("com.example/base")))
            .contains("requires the extension `com.example/base`")
    );
}

#[test]
fn disabled_unknown_and_inapplicable_capabilities_fail() {
    let disabled = || server().capability("tools", json!({"listChanged": false}));
    needing(disabled(), Requirement::tools()).build().unwrap();
    assert!(needing(disabled(), Requirement::capability("tools.listChanged")).build().is_err());
    assert!(needing(echo_server(), Requirement::capability("tolos")).build().is_err());
    assert!(needing(client(), Requirement::tools()).build().is_err());
}

#[test]
fn the_form_of_the_sep_is_understood() {
    let pattern = || {
        Requirement::matching(
            json!({"resources": {}, "tools": {"listChanged": true}, "extensions": {"com.example/search": {}}}),
        )
    };
    let search = |setup: &mut Setup<Server>| {
        setup.advertise(json!({"selectionNotifications": true}));
        Ok(())
    };
    needing(echo_server(), pattern())
        .entry(resource())
        .extension_with("com.example/search", search)
        .build()
        .unwrap();
    assert!(needing(echo_server(), pattern()).entry(resource()).build().is_err());
    assert!(
        needing(server(), pattern())
            .entry(resource())
            .extension_with("com.example/search", search)
            .build()
            .is_err()
    );
}

#[test]
fn the_dependencies_of_a_dependency_are_checked() {
    let builder = needing(server(), Requirement::extension("com.example/base")).extension_with(
        "com.example/base",
        |setup| {
            setup.require(Requirement::prompts());
            Ok(())
        },
    );
    assert!(
        refusal(builder)
            .starts_with("the extension `com.example/base` requires the capability `prompts`")
    );
}

#[test]
fn a_predicate_is_quoted() {
    let two_tools =
        || Requirement::predicate("two tools", |config, _| config.entries(Kind::Tool).count() == 2);
    assert!(refusal(needing(echo_server(), two_tools())).contains("requires two tools"));
    needing(echo_server(), two_tools()).tool("other", "", echo_tool).build().unwrap();
}

#[test]
fn an_extension_is_never_on_where_its_dependency_is_off() {
    let base = |setup: &mut Setup<Server>| {
        setup.revisions(Revision::V2025_11_25..).entry(resource());
        Ok(())
    };
    for requirement in [Requirement::resources, || Requirement::extension("com.example/base")] {
        let builder = || needing(server(), requirement()).extension_with("com.example/base", base);
        assert!(refusal(builder()).contains("missing on 2025-06-18, 2025-03-26, 2024-11-05"));
        builder().revisions(Revision::V2025_11_25..).build().unwrap();
    }
}

#[test]
fn a_requirement_adds_nothing_to_the_wire() {
    let server = needing(server(), Requirement::resources()).entry(resource()).build().unwrap();
    assert!(server.config().capabilities(Revision::LATEST).get("extensions").is_none());
}
