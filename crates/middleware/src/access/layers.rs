//! The layers that put the rules into both chains.

use std::sync::{Arc, Mutex};

use mcp_extend::{
    Call, Error, Kind, Middleware, Next, Payload, Reply,
    method::{Complete, Listen, ReadResource},
};

use super::{
    approval::Approvals,
    rule::Rule,
    unmatched::Unmatched,
    view::{Policy, Verdict, View},
};
use crate::common::lock;

pub(super) struct Shared {
    pub(super) policy: Policy,
    pub(super) approvals: Approvals,
    pub(super) unmatched: Mutex<Unmatched>,
}

impl Shared {
    /// Refuses a result or a task's state if it holds a request that a rule denies.
    fn check_input_requests(&self, view: &View<'_>, value: &Payload) -> Result<(), Error> {
        let requests = value["inputRequests"].members().map(|(_, request)| request);
        for request in requests.filter(|it| !self.approvals.is_own_question(&it["params"])) {
            let method = request["method"].as_str().unwrap_or_default();
            view.enforce(view.method(&method, true), || {
                Error::invalid_params(format!(
                    "This call needs {method} from the client, which the access rules deny"
                ))
            })?;
        }
        Ok(())
    }

    fn warn_of_unmatched(&self, kind: Kind, page: &Payload) {
        let (rules, mut unmatched) = (&self.policy.rules, lock(&self.unmatched));
        unmatched.see(rules, kind, page[kind.list_key()].items());
        if !page["nextCursor"].is_string() {
            for problem in unmatched.end(rules, kind) {
                tracing::warn!("{problem}");
            }
        }
    }
}

/// Stands around what the client sends.
pub(super) struct Guard(pub(super) Arc<Shared>);

impl Middleware for Guard {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        let Self(shared) = self;
        let view = shared.policy.view(call.caller());
        let asking_rule = if view.may_block(call.params()) {
            let (shared, call) = (shared.clone(), call.clone());
            let check = move || shared.policy.view(call.caller()).check_request(&call);
            tokio::task::spawn_blocking(check).await.map_err(Error::internal)??
        } else {
            view.check_request(&call)?
        };
        if call.is::<Listen>() {
            view.narrow_listen(call.params_mut());
        }
        let completion = call.is::<Complete>().then(|| call.params().clone());
        let (listed, is_read) = (Kind::listed_by(call.method()), call.is::<ReadResource>());

        let mut reply = match asking_rule {
            Some(rule) => Box::pin(shared.approvals.run(call, next, rule)).await?,
            None => next.run(call).await?,
        };
        shared.check_input_requests(&view, &reply)?;
        if let Some(kind) = listed {
            shared.warn_of_unmatched(kind, &reply);
        }
        if is_read {
            view.check_contents(&reply)?;
        }
        if let Some(filtered) = view.filtered(&reply) {
            *reply.payload_mut() = filtered;
        }
        if let Some(params) = completion {
            view.hide_completions(&params, reply.payload_mut());
        }
        let gets_hint = (listed.is_some() || is_read) && reply.is_complete();
        if (gets_hint || reply.get("cacheScope").is_some())
            && shared.policy.rules.iter().any(Rule::depends_on_caller)
        {
            reply.payload_mut().set("cacheScope", "private");
        }
        Ok(reply)
    }
}

/// Stands around what the server sends.
pub(super) struct Messages(pub(super) Arc<Shared>);

impl Middleware for Messages {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        let Self(shared) = self;
        let view = shared.policy.view(call.caller());
        if !call.is_notification() {
            if !shared.approvals.is_own_question(call.params()) {
                let verdict = view.method(call.method(), call.is_core());
                view.enforce(verdict, || Error::method_not_found(call.method()))?;
            }
            return next.run(call).await;
        }
        if view.method(call.method(), true) != Verdict::Allow
            || view.points_at_denied(call.params())
            || shared.check_input_requests(&view, call.params()).is_err()
        {
            return Ok(Reply::empty());
        }
        if let Some(filtered) = view.filtered(call.params()) {
            *call.params_mut() = filtered;
        }
        next.run(call).await
    }
}
