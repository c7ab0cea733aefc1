//! The layers that put the rules into both chains.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use mcp_extend::{
    Call, Caller, Error, Kind, Message, Middleware, Next, Payload, Reply,
    method::{Complete, Listen, ReadResource},
};

use super::{
    approval::Approvals,
    request::refused,
    rule::Rule,
    unmatched::Unmatched,
    view::{Policy, Verdict, View},
};
use crate::common::lock;

pub(super) struct Shared {
    pub(super) policy: Policy,
    pub(super) approvals: Approvals,
    pub(super) unmatched: Mutex<Unmatched>,
    /// Some layer stands between [`Answers`] and the outer [`Guard`].
    pub(super) has_layers_outside: AtomicBool,
}

impl Shared {
    /// Refuses a result or a task's state if it holds a request that a rule denies.
    fn check_input_requests(&self, view: &View<'_>, value: &Payload) -> Result<(), Error> {
        let requests = value["inputRequests"].iter_members().map(|(_, request)| request);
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
        for entry in page[kind.list_key()].iter_items() {
            unmatched.see(rules, kind, &entry);
        }
        if !page["nextCursor"].is_string() {
            for problem in unmatched.end(rules, kind) {
                tracing::warn!("{problem}");
            }
        }
    }
}

/// All that the rules read of a call.
#[derive(Clone, Copy)]
struct Request<'a> {
    caller: Option<&'a Caller>,
    message: &'a Message,
    is_core: bool,
}

impl Request<'_> {
    /// Gives the number of the rule that wants the request approved, if one does.
    async fn check(self, shared: &Arc<Shared>, view: &View<'_>) -> Result<Option<usize>, Error> {
        let Self { caller, message, is_core } = self;
        if !view.may_block(message.params()) {
            return view.check_request(message, is_core);
        }
        let (shared, caller, message) = (shared.clone(), caller.cloned(), message.clone());
        let check = move || shared.policy.view(caller.as_ref()).check_request(&message, is_core);
        tokio::task::spawn_blocking(check).await.map_err(Error::internal)?
    }
}

/// What the checks of a result need to know of its request.
struct Asked {
    listed: Option<Kind>,
    is_read: bool,
    /// The params of a completion.
    completion: Option<Payload>,
}

impl Asked {
    fn by(request: &Message) -> Self {
        Self {
            listed: Kind::listed_by(request.method()),
            is_read: request.is::<ReadResource>(),
            completion: request.is::<Complete>().then(|| request.params().clone()),
        }
    }

    /// `reply` without the denied.
    fn screen(self, shared: &Shared, view: &View<'_>, mut reply: Reply) -> Result<Reply, Error> {
        shared.check_input_requests(view, &reply)?;
        if let Some(kind) = self.listed {
            shared.warn_of_unmatched(kind, &reply);
        }
        if self.is_read {
            view.check_contents(&reply)?;
        }
        if let Some(filtered) = view.filtered(&reply)? {
            *reply.payload_mut() = filtered;
        }
        if let Some(params) = self.completion {
            view.hide_completions(&params, reply.payload_mut());
        }
        let gets_hint = (self.listed.is_some() || self.is_read) && reply.is_complete();
        if (gets_hint || reply.get("cacheScope").is_some())
            && shared.policy.rules.iter().any(Rule::depends_on_caller)
        {
            reply.payload_mut().set("cacheScope", "private");
        }
        Ok(reply)
    }
}

/// Stands around what the client sends.
pub(super) struct Guard(pub(super) Arc<Shared>);

impl Middleware for Guard {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        let Self(shared) = self;
        let view = shared.policy.view(call.caller());
        let screened = call.extensions_mut().remove::<Screened>();
        let request =
            Request { caller: call.caller(), message: call.message(), is_core: call.is_core() };
        let asking_rule = request.check(shared, &view).await?;
        if call.is::<Listen>() {
            view.narrow_listen(call.params_mut());
        }
        let asked = Asked::by(call.message());
        let reply = match asking_rule {
            Some(rule) => Box::pin(shared.approvals.run(call, next, rule)).await?,
            None => next.run(call).await?,
        };
        let reply = asked.screen(shared, &view, reply)?;
        if let Some(Screened(flag)) = screened {
            flag.store(true, Ordering::Relaxed);
        }
        Ok(reply)
    }
}

/// In a call's typed map. It is set once a [`Guard`] has let a result of the call pass.
#[derive(Clone, Default)]
struct Screened(Arc<AtomicBool>);

/// Applies the rules where a layer further out than the [`Guard`] answers by itself. The guard itself
/// stands where it was added, so that an audit log or a rate limit can see its refusals.
pub(super) struct Answers(pub(super) Arc<Shared>);

impl Answers {
    /// Checks a request, and its answer, that no [`Guard`] has seen.
    async fn screen(&self, request: Request<'_>, reply: Reply) -> Result<Reply, Error> {
        let Self(shared) = self;
        let view = shared.policy.view(request.caller);
        match request.check(shared, &view).await? {
            Some(rule) if !reply.is_input_required() => {
                let error = Error::invalid_params("This call was answered before it was approved");
                Err(refused(error, Some(rule)))
            }
            _ => Asked::by(request.message).screen(shared, &view, reply),
        }
    }
}

impl Middleware for Answers {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        if !self.0.has_layers_outside.load(Ordering::Relaxed) || call.is_notification() {
            return next.run(call).await;
        }
        // These share what they hold, while a clone of the call would be allocated.
        let (caller, message) = (call.caller().cloned(), call.message().clone());
        let (is_core, screened) = (call.is_core(), Screened::default());
        call.extensions_mut().insert(screened.clone());
        let reply = next.run(call).await?;
        if screened.0.load(Ordering::Relaxed) {
            return Ok(reply);
        }
        let request = Request { caller: caller.as_ref(), message: &message, is_core };
        Box::pin(self.screen(request, reply)).await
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
            if let Some(filtered) = view.filtered_question(call.params())? {
                *call.params_mut() = filtered;
            }
            return next.run(call).await;
        }
        if view.method(call.method(), true) != Verdict::Allow
            || view.points_at_denied(call.params())
            || shared.check_input_requests(&view, call.params()).is_err()
        {
            return Ok(Reply::empty());
        }
        match view.filtered(call.params()) {
            Ok(Some(filtered)) => *call.params_mut() = filtered,
            Ok(None) => {}
            Err(error) => {
                tracing::warn!(%error, "a notification was dropped");
                return Ok(Reply::empty());
            }
        }
        next.run(call).await
    }
}
