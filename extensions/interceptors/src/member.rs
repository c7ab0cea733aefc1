//! One interceptor of a chain, with the invoker's policy applied.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::Value;

use crate::{Descriptor, Hook, Interceptor, Invocation, Mode, Priority, Type, Verdict, link::Link};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// An invoker's policy for an interceptor, which goes before what the interceptor declares.
///
/// It can be read from a configuration file, with its keys in camel case or snake case.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Overrides {
    /// Whether it has any effect.
    pub mode: Option<Mode>,
    /// Whether a message goes on when it fails or times out.
    #[serde(alias = "failOpen")]
    pub fail_open: Option<bool>,
    /// Where it stands among the mutators.
    #[serde(alias = "priorityHint")]
    pub priority_hint: Option<Priority>,
    /// How long one invocation may take. The default is 10 s.
    #[serde(alias = "timeoutMs")]
    pub timeout_ms: Option<u64>,
    /// The part of its hooks to use. One that it does not declare is refused.
    pub hooks: Option<Vec<Hook>>,
    /// The object that it gets as [`Invocation::config`].
    pub config: Option<Value>,
}

impl Overrides {
    /// These, with `fallback` for what they leave open.
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self {
            mode: self.mode.or(fallback.mode),
            fail_open: self.fail_open.or(fallback.fail_open),
            priority_hint: self.priority_hint.or(fallback.priority_hint),
            timeout_ms: self.timeout_ms.or(fallback.timeout_ms),
            hooks: self.hooks.or(fallback.hooks),
            config: self.config.or(fallback.config),
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis)
    }
}

pub(crate) enum Place {
    Local(Box<Interceptor>),
    Remote(Arc<Link>),
}

pub(crate) struct Member {
    /// With the overrides applied.
    pub(crate) descriptor: Descriptor,
    pub(crate) overrides: Overrides,
    place: Place,
}

impl Member {
    pub(crate) fn new(
        mut descriptor: Descriptor,
        overrides: Overrides,
        place: Place,
    ) -> Result<Self, String> {
        let name = &descriptor.name;
        for Hook { events, phase } in overrides.hooks.iter().flatten() {
            // An override may itself be a pattern. Only a pattern at least as wide covers it.
            if let Some(event) = events.iter().find(|event| !descriptor.hooks(event, *phase)) {
                return Err(format!(
                    "the interceptor `{name}` does not hook the {} of `{event}`; overrides can only narrow its hooks",
                    phase.as_str()
                ));
            }
        }
        if overrides.timeout().is_zero() {
            return Err(format!("the timeout of the interceptor `{name}` is 0; give it some time"));
        }
        if let Some(config) = &overrides.config {
            ConfigSchema::of(&descriptor)?.check(name, config)?;
        }
        descriptor.mode = match descriptor.r#type {
            Type::Validation | Type::Mutation => overrides.mode.unwrap_or(descriptor.mode),
            // A sink only watches.
            Type::Other(_) => Mode::Audit,
        };
        descriptor.fail_open = overrides.fail_open.unwrap_or(descriptor.fail_open);
        descriptor.priority_hint = overrides.priority_hint.or(descriptor.priority_hint);
        descriptor.hooks = overrides.hooks.clone().unwrap_or(descriptor.hooks);
        Ok(Self { descriptor, overrides, place })
    }

    pub(crate) async fn invoke(&self, invocation: Invocation) -> Verdict {
        match &self.place {
            Place::Local(interceptor) => interceptor.invoke(invocation).await,
            Place::Remote(link) => link.invoke(&self.descriptor.r#type, invocation).await,
        }
    }
}

/// An interceptor's `configSchema`, compiled.
pub(crate) struct ConfigSchema(Option<jsonschema::Validator>);

impl ConfigSchema {
    pub(crate) fn of(descriptor: &Descriptor) -> Result<Self, String> {
        let compiled = descriptor.config_schema.as_ref().map(jsonschema::validator_for).transpose();
        compiled.map(Self).map_err(|cause| {
            format!(
                "the `configSchema` of the interceptor `{}` is invalid: {cause}",
                descriptor.name
            )
        })
    }

    pub(crate) fn check(&self, name: &str, config: &Value) -> Result<(), String> {
        let cause = match self.0.as_ref().map(|schema| schema.validate(config)) {
            _ if !config.is_object() => "it must be an object".to_owned(),
            // Masked, since a configuration may hold secrets.
            Some(Err(error)) => format!("at `{}`, {}", error.instance_path(), error.masked()),
            _ => return Ok(()),
        };
        Err(format!("the configuration of the interceptor `{name}` is invalid: {cause}"))
    }
}
