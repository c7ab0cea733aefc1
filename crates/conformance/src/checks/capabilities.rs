use serde_json::{Value, json};

use super::support::{ALPHA, BETA, note, with_meta};
use crate::combination::Role;
use crate::driver::Driver;
use crate::failure::{Checked, Failure, expect_eq, expect_members};
use crate::protocol::{CLIENT_CAPABILITIES, suite_extensions};
use crate::startup::declared_capabilities;

super::list! { Capabilities, since contract 1:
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

fn declared_extensions(driver: &mut Driver) -> Value {
    declared_capabilities(driver.session)["extensions"].clone()
}

fn expect_object(what: &str, observed: &Value, name: &str) -> Checked {
    if observed[name].is_object() {
        return Ok(());
    }
    Err(Failure::new(format!("{what} to have the object {name:?}"), observed))
}

async fn declared(driver: &mut Driver<'_>) -> Checked {
    let extensions = declared_extensions(driver);
    expect_object("the declared extensions", &extensions, ALPHA)?;
    expect_object("the declared extensions", &extensions, BETA)
}

async fn settings(driver: &mut Driver<'_>) -> Checked {
    let expected = json!({ "nonce": driver.nonce(), "limits": { "depth": 2, "kinds": ["a", "b"], "strict": false } });
    expect_eq("alpha's settings", &declared_extensions(driver)[ALPHA], expected)
}

async fn empty_settings(driver: &mut Driver<'_>) -> Checked {
    expect_eq("beta's settings", &declared_extensions(driver)[BETA], json!({}))
}

async fn unrelated(driver: &mut Driver<'_>) -> Checked {
    let capabilities = declared_capabilities(driver.session);
    let core = match driver.session.combination.role {
        Role::Server => "tools",
        Role::Client => "roots",
    };
    expect_object("the declared capabilities", &capabilities, core)?;
    expect_members(
        "the declared extensions",
        &capabilities["extensions"],
        &json!({ "test.sep3371/app": { "kept": true } }),
    )
}

async fn peer(driver: &mut Driver<'_>) -> Checked {
    let event = match driver.session.combination.role {
        Role::Server => {
            let call = driver.call(note("question"));
            driver.complete(&call, note("answer")).await?;
            driver.await_events("handled", &call, 1).await?.remove(0)
        }
        Role::Client => {
            driver.session.recall_startup();
            driver.session.events("ready").next().cloned().unwrap_or_default()
        }
    };
    expect_eq(
        "the peer's extensions, as the fixture read them",
        &event["peer"],
        suite_extensions(driver.session.seed),
    )
}

async fn per_request(driver: &mut Driver<'_>) -> Checked {
    let mut calls = Vec::new();
    for n in 0..3 {
        let extensions = json!({ ALPHA: { "call": n }, format!("test.sep3371/only{n}"): {} });
        let meta = json!({ CLIENT_CAPABILITIES: { "extensions": extensions } });
        calls.push((driver.call(with_meta(note("question"), meta)), extensions));
    }
    for (call, _) in &calls {
        driver.arrival(call).await?;
    }
    for (call, extensions) in calls {
        driver.complete(&call, note("answer")).await?;
        expect_eq(
            "the extensions that the handler read",
            &driver.events("handled", &call)[0]["peer"],
            extensions,
        )?;
    }
    Ok(())
}
