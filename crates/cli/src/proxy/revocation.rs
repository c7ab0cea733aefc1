//! Takes their open streams from the callers that a reload removes.

use std::future::pending;

use mcp_extend::{Call, Caller, Error, Middleware, Next, Reply};
use tokio::sync::watch;

use super::http::Callers;

/// A layer for both chains. New requests need no check here: they have just shown their token.
#[derive(Clone)]
pub(super) struct Revocation(pub(super) watch::Receiver<Callers>);

impl Middleware for Revocation {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        let revoked = || Error::unauthenticated("the caller's token has been withdrawn");
        let is_for_session = call.is_outgoing() && call.related().is_none();
        let caller = call.caller().filter(|_| is_for_session || call.is_long_lived());
        let Some(caller) = caller.cloned() else { return next.run(call).await };

        let mut callers = self.0.clone();
        let token = token_of(&callers.borrow(), &caller).cloned().ok_or_else(revoked)?;
        let withdrawn = async {
            // The reloads end before the streams do, when the proxy shuts down.
            if callers.wait_for(|now| token_of(now, &caller) != Some(&token)).await.is_err() {
                pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            outcome = next.run(call) => outcome,
            () = withdrawn => Err(revoked()),
        }
    }
}

fn token_of<'a>(callers: &'a Callers, caller: &Caller) -> Option<&'a String> {
    callers.iter().find(|(known, _)| known == caller).map(|(_, token)| token)
}
