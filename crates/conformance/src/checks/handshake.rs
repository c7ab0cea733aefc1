//! The request with which a client begins. Layers report it under its method, since it has no probe.

use serde_json::Value;

use super::support::{chain, expect_trail, member_of_each, outward};
use crate::combination::Role;
use crate::driver::Driver;
use crate::failure::{Checked, expect_eq};
use crate::protocol::first_method;
use crate::transport::is_response;

super::list! { Middleware, since contract 2:
    handshake, "middleware-handshake", Full, Connection,
        "Layers wrap `initialize` and `server/discover` like any request.";
}

async fn handshake(driver: &mut Driver<'_>) -> Checked {
    driver.session.recall_startup();
    let (session, direction) = (&*driver.session, driver.direction);
    let method = first_method(session.combination.version);
    // A client may discover more than once. The first time is the one that counts.
    let layers = |event| {
        let events = session.events(event).filter(|event| event["key"] == method);
        member_of_each(&events.take(chain(direction).len()).cloned().collect::<Vec<_>>(), "layer")
    };
    expect_eq(&format!("the layers that {method} entered"), &layers("enter"), chain(direction))?;
    expect_eq(&format!("the layers that {method} left"), &layers("exit"), outward(direction))?;

    let mut messages = session.received();
    match session.combination.role {
        Role::Server => {
            let response = messages.find(|message| is_response(message)).unwrap_or(&Value::Null);
            expect_trail("the result", &response["result"], outward(direction))
        }
        Role::Client => {
            let request = messages.find(|message| message["method"] == method);
            expect_trail(
                "the request",
                &request.unwrap_or(&Value::Null)["params"],
                chain(direction),
            )
        }
    }
}
