//! An interceptor that runs in this process.

use std::{fmt, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use mcp_extend::Error;
use serde_json::Value;

use crate::{
    Compat, Descriptor, Hook, Invocation, Mode, Mutation, Phase, Priority, Type, Validation,
    Verdict,
};

type Run = dyn Fn(Invocation) -> BoxFuture<'static, Result<Verdict, Error>> + Send + Sync;

/// A validator or mutator, to [run](crate::Interceptors::run) here or to
/// [host](crate::Interceptors::host) for others.
///
/// Its function is dropped when its time is up or its call is cancelled. An `Err` or a panic is a
/// failure, and not a negative answer.
#[derive(Clone)]
#[must_use]
pub struct Interceptor {
    pub(crate) descriptor: Descriptor,
    run: Arc<Run>,
}

impl Interceptor {
    /// One that judges payloads.
    pub fn validator<F>(name: &str, judge: impl Fn(Invocation) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Validation, Error>> + Send + 'static,
    {
        let run = move |it| judge(it).map(|answer| answer.map(Verdict::Validation)).boxed();
        Self::new(name, Type::Validation, Arc::new(run))
    }

    /// One that replaces payloads.
    pub fn mutator<F>(name: &str, change: impl Fn(Invocation) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Mutation, Error>> + Send + 'static,
    {
        let run = move |it| change(it).map(|answer| answer.map(Verdict::Mutation)).boxed();
        Self::new(name, Type::Mutation, Arc::new(run))
    }

    fn new(name: &str, r#type: Type, run: Arc<Run>) -> Self {
        let descriptor = Descriptor {
            name: name.to_owned(),
            version: None,
            description: None,
            r#type,
            hooks: Vec::new(),
            mode: Mode::Active,
            fail_open: false,
            priority_hint: None,
            compat: None,
            config_schema: None,
        };
        Self { descriptor, run }
    }

    /// Hooks the requests of these [events](Hook::events).
    pub fn on_request(mut self, events: impl IntoIterator<Item: Into<String>>) -> Self {
        self.descriptor.hooks.push(Hook::new(Phase::Request, events));
        self
    }

    /// Hooks the responses of these [events](Hook::events).
    pub fn on_response(mut self, events: impl IntoIterator<Item: Into<String>>) -> Self {
        self.descriptor.hooks.push(Hook::new(Phase::Response, events));
        self
    }

    /// Sets the description.
    pub fn description(mut self, description: &str) -> Self {
        self.descriptor.description = Some(description.to_owned());
        self
    }

    /// Sets the version.
    pub fn version(mut self, version: &str) -> Self {
        self.descriptor.version = Some(version.to_owned());
        self
    }

    /// Sets a mutator's place. The lowest runs first.
    pub fn priority(mut self, priority: impl Into<Priority>) -> Self {
        self.descriptor.priority_hint = Some(priority.into());
        self
    }

    /// Has it neither block nor change anything, unless an invoker overrides that.
    pub fn audit(mut self) -> Self {
        self.descriptor.mode = Mode::Audit;
        self
    }

    /// Lets a message go on when it fails or times out, unless an invoker overrides that.
    pub fn fail_open(mut self) -> Self {
        self.descriptor.fail_open = true;
        self
    }

    /// States the protocol versions that it was written for.
    pub fn compat(mut self, compat: Compat) -> Self {
        self.descriptor.compat = Some(compat);
        self
    }

    /// Sets the JSON Schema that its [configuration](Invocation::config) must fit.
    pub fn config_schema(mut self, schema: Value) -> Self {
        self.descriptor.config_schema = Some(schema);
        self
    }

    /// Checks that it has a name which none of `others` has, and that it can ever run.
    pub(crate) fn check<'a>(
        &self,
        mut others: impl Iterator<Item = &'a Self>,
    ) -> Result<(), String> {
        let Descriptor { name, hooks, .. } = &self.descriptor;
        if name.is_empty() {
            Err("an interceptor has no name; give it one".to_owned())
        } else if others.any(|other| other.descriptor.name == *name) {
            Err(format!("two interceptors are called `{name}`; rename one"))
        } else if hooks.iter().all(|hook| hook.events.is_empty()) {
            Err(format!(
                "the interceptor `{name}` hooks no event; call `on_request` or `on_response`"
            ))
        } else {
            Ok(())
        }
    }

    pub(crate) async fn invoke(&self, invocation: Invocation) -> Verdict {
        let answer = AssertUnwindSafe(async { (self.run)(invocation).await }).catch_unwind().await;
        answer
            .unwrap_or_else(|_| Err(Error::internal("the interceptor panicked")))
            .unwrap_or_else(Verdict::Failed)
    }
}

impl fmt::Debug for Interceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Interceptor").field(&self.descriptor).finish()
    }
}
