use serde_json::{Value, json};

use super::support::{ALPHA, BETA, note, with_meta};
use crate::Role;
use crate::failure::{Checked, Failure, includes, same};
use crate::opening::{CLIENT_CAPABILITIES, declared_capabilities, suite_extensions};
use crate::probe::Probe;

super::list! { Capabilities:
    declared, "capability-declared", Full, Connection,
        "Each enabled extension is declared under its identifier in the `extensions` map.";
    settings, "capability-settings", Full, Connection,
        "An extension's settings are declared exactly as it gave them.";
    empty_settings, "capability-empty-settings", Full, Connection,
        "An extension without settings is declared with an empty object, to which its local dependencies add nothing.";
    unrelated, "capability-unrelated-kept", Full, Connection,
        "Enabling extensions keeps the core capabilities and the application's own entries.";
    peer, "capability-peer-readable", Full, Connection,
        "Extension code can read the extensions that the peer declared, with their settings.";
    per_request, "capability-per-request", Full, StatelessServer,
        "A handler reads the client capabilities of its own request, not those of another.";
}

fn declared_extensions(probe: &mut Probe) -> Value {
    declared_capabilities(probe.session)["extensions"].clone()
}

fn has_object(what: &str, observed: &Value, name: &str) -> Checked {
    if observed[name].is_object() {
        return Ok(());
    }
    Err(Failure::new(format!("{what} to have the object {name:?}"), observed))
}

async fn declared(probe: &mut Probe<'_>) -> Checked {
    let extensions = declared_extensions(probe);
    has_object("the declared extensions", &extensions, ALPHA)?;
    has_object("the declared extensions", &extensions, BETA)
}

async fn settings(probe: &mut Probe<'_>) -> Checked {
    let expected = json!({ "nonce": probe.nonce(), "limits": { "depth": 2, "kinds": ["a", "b"], "strict": false } });
    same("alpha's settings", &declared_extensions(probe)[ALPHA], expected)
}

async fn empty_settings(probe: &mut Probe<'_>) -> Checked {
    same("beta's settings", &declared_extensions(probe)[BETA], json!({}))
}

async fn unrelated(probe: &mut Probe<'_>) -> Checked {
    let capabilities = declared_capabilities(probe.session);
    let core = match probe.session.combination.role {
        Role::Server => "tools",
        Role::Client => "roots",
    };
    has_object("the declared capabilities", &capabilities, core)?;
    includes(
        "the declared extensions",
        &capabilities["extensions"],
        &json!({ "test.sep3371/app": { "kept": true } }),
    )
}

async fn peer(probe: &mut Probe<'_>) -> Checked {
    let event = match probe.session.combination.role {
        Role::Server => {
            let call = probe.call(note("question"));
            probe.complete(&call, note("answer")).await?;
            probe.await_events("handled", &call, 1).await?.remove(0)
        }
        Role::Client => {
            probe.session.recall_opening();
            probe.session.events("ready").next().cloned().unwrap_or_default()
        }
    };
    same(
        "the peer's extensions, as the fixture read them",
        &event["peer"],
        suite_extensions(probe.session.seed),
    )
}

async fn per_request(probe: &mut Probe<'_>) -> Checked {
    let mut calls = Vec::new();
    for n in 0..3 {
        let extensions = json!({ ALPHA: { "call": n }, format!("test.sep3371/only{n}"): {} });
        let meta = json!({ CLIENT_CAPABILITIES: { "extensions": extensions } });
        calls.push((probe.call(with_meta(note("question"), meta)), extensions));
    }
    for (call, _) in &calls {
        probe.arrival(call).await?;
    }
    for (call, extensions) in calls {
        probe.complete(&call, note("answer")).await?;
        same(
            "the extensions that the handler read",
            &probe.events("handled", &call)[0]["peer"],
            extensions,
        )?;
    }
    Ok(())
}
