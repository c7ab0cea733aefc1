//! What a server author says about an event type.

use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
};

use futures_util::{FutureExt, future::BoxFuture};
use mcp_extend::{
    Caller, Error, ErrorKind, Payload, Rules,
    rmcp::handler::server::common::{schema_for_empty_input, schema_for_input, schema_for_output},
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{schema::Schema, topic::Entry};
use crate::{Descriptor, EventType, Mode};

const MAX_NAME: usize = 256;

/// Who subscribes, and to what.
#[derive(Debug)]
#[non_exhaustive]
pub struct Subscriber<A> {
    /// The authenticated caller, if the transport has one. A webhook always has.
    pub caller: Option<Caller>,
    /// The subscription's arguments, which fit the input schema.
    pub arguments: A,
}

type Permission = BoxFuture<'static, Result<bool, Error>>;
type Hook<A, D, T> = Option<Box<dyn Fn(&Subscriber<A>, &D) -> T + Send + Sync>>;
type Authorize<A> = Option<Box<dyn Fn(Arc<Subscriber<A>>) -> Permission + Send + Sync>>;

struct Hooks<A, D> {
    filter: Hook<A, D, bool>,
    transform: Hook<A, D, D>,
    authorize: Authorize<A>,
}

/// An event type as a server offers it, for [`Events::define`](super::Events::define). Its schemas
/// come from its types.
///
/// It must say who gets its events: with [`authorize`](Self::authorize), [`filter`](Self::filter) or
/// [`public`](Self::public).
#[must_use]
pub struct Definition<A, D> {
    descriptor: Descriptor,
    hooks: Hooks<A, D>,
    is_public: bool,
    fault: Option<Error>,
}

impl<A, D> Definition<A, D>
where
    A: DeserializeOwned + JsonSchema + Send + Sync + 'static,
    D: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static,
{
    /// `description` tells a model when the event occurs.
    pub fn new(of: &EventType<A, D>, description: &str) -> Self {
        let input =
            if is_unit::<A>() { Ok(schema_for_empty_input()) } else { schema_for_input::<A>() };
        let encode = |schema| Payload::encode(&schema).expect("a JSON object serializes");
        let descriptor = Descriptor {
            name: of.name().to_owned(),
            description: description.to_owned(),
            delivery: vec![Mode::Poll, Mode::Push, Mode::Webhook],
            // Arguments that are no object are refused later, unless `input_schema` is called.
            input_schema: input.map(|schema| encode((*schema).clone())).unwrap_or_default(),
            payload_schema: encode((*schema_for_output::<D>()).clone()),
            meta: None,
        };
        let hooks = Hooks { filter: None, transform: None, authorize: None };
        Self { descriptor, hooks, is_public: false, fault: None }
    }

    /// Offers only these modes.
    pub fn modes(mut self, modes: &[Mode]) -> Self {
        self.descriptor.delivery.retain(|mode| modes.contains(mode));
        self
    }

    /// Says that anyone who can call the server may have every event.
    pub fn public(mut self) -> Self {
        self.is_public = true;
        self
    }

    /// Gives a subscriber only the events that pass, such as those of its own
    /// [`caller`](Subscriber::caller). It runs for each subscriber and event, so it must be quick.
    pub fn filter(
        mut self,
        filter: impl Fn(&Subscriber<A>, &D) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.hooks.filter = Some(Box::new(filter));
        self
    }

    /// Shapes the data of an event that passed, for one subscriber.
    pub fn transform(
        mut self,
        transform: impl Fn(&Subscriber<A>, &D) -> D + Send + Sync + 'static,
    ) -> Self {
        self.hooks.transform = Some(Box::new(transform));
        self
    }

    /// Decides who may subscribe: on each request, and [again](super::Settings::recheck) while the
    /// subscription lasts. `Ok(false)` refuses or ends it. An error holds its events back until a
    /// later check succeeds.
    pub fn authorize<F>(
        mut self,
        authorize: impl Fn(Arc<Subscriber<A>>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<bool, Error>> + Send + 'static,
    {
        self.hooks.authorize = Some(Box::new(move |subscriber| authorize(subscriber).boxed()));
        self
    }

    /// Replaces the schema of the arguments.
    pub fn input_schema(mut self, schema: impl Into<Payload>) -> Self {
        self.descriptor.input_schema = schema.into();
        self
    }

    /// Replaces the schema of the data.
    pub fn payload_schema(mut self, schema: impl Into<Payload>) -> Self {
        self.descriptor.payload_schema = schema.into();
        self
    }

    /// Adds a `_meta` entry to the descriptor.
    pub fn meta(mut self, key: &str, value: impl Serialize) -> Self {
        let meta = self.descriptor.meta.take().unwrap_or_else(Payload::object);
        let mut holder = Payload::object().with("_meta", meta);
        self.fault = self.fault.or(holder.meta_mut().insert(key, value).err());
        self.descriptor.meta = holder.remove("_meta");
        self
    }

    pub(super) fn compile(self, has_webhooks: bool) -> Result<Defined, Error> {
        let Self { mut descriptor, hooks, is_public, fault } = self;
        descriptor.delivery.retain(|mode| has_webhooks || *mode != Mode::Webhook);
        let name = descriptor.name.clone();
        let refuse = |cause: String| {
            Error::local(
                ErrorKind::Invalid,
                format!("cannot define the event type {name:?}: {cause}"),
            )
        };
        if !(1..=MAX_NAME).contains(&name.len()) || name.contains(char::is_control) {
            return Err(refuse(format!(
                "a name is 1 to {MAX_NAME} bytes, with no control character"
            )));
        }
        if descriptor.delivery.is_empty() {
            return Err(refuse(
                "it has no delivery mode; webhooks need `Settings::webhooks`".into(),
            ));
        }
        if let Some(cause) = fault.or(Rules::check_param_headers(&descriptor.input_schema).err()) {
            return Err(refuse(cause.to_string()));
        }
        if !is_public && hooks.authorize.is_none() && hooks.filter.is_none() {
            return Err(refuse(
                "it does not say who gets its events; add `.authorize(…)` or `.filter(…)`, \
                 or `.public()` if every caller may have them all"
                    .into(),
            ));
        }
        let compile = |which: &str, schema| {
            Schema::compile(schema)
                .map_err(|cause| refuse(format!("its {which} is invalid: {cause}")))
        };
        let hooks = Arc::new(hooks);
        Ok(Defined {
            input: compile("input schema", &descriptor.input_schema)?,
            payload: compile("payload schema", &descriptor.payload_schema)?,
            descriptor: Arc::new(descriptor),
            bind: Box::new(move |caller, arguments| {
                // To serde, `()` is `null`.
                let arguments = if is_unit::<A>() { &Value::Null.into() } else { arguments };
                let invalid = |cause| Error::invalid_params(format!("Invalid arguments: {cause}"));
                let arguments = arguments.decode().map_err(invalid)?;
                let subscriber = Arc::new(Subscriber { caller, arguments });
                Ok(Box::new(Bound { hooks: hooks.clone(), subscriber }))
            }),
        })
    }
}

impl<A, D> fmt::Debug for Definition<A, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Definition").field(&self.descriptor).finish()
    }
}

fn is_unit<T: Any>() -> bool {
    TypeId::of::<T>() == TypeId::of::<()>()
}

type Bind = Box<dyn Fn(Option<Caller>, &Payload) -> Result<Box<dyn View>, Error> + Send + Sync>;

/// A definition that was checked, without its types.
pub(super) struct Defined {
    pub(super) descriptor: Arc<Descriptor>,
    pub(super) payload: Schema,
    input: Schema,
    bind: Bind,
}

impl Defined {
    pub(super) fn view(
        &self,
        caller: Option<Caller>,
        arguments: &Payload,
    ) -> Result<Box<dyn View>, Error> {
        self.input.check("arguments", arguments)?;
        (self.bind)(caller, arguments)
    }
}

/// An event type as one subscriber sees it.
pub(super) trait View: Send + Sync {
    fn is_permitted(&self) -> Permission;

    /// The data to deliver, if any.
    fn select(&self, entry: &Entry) -> Result<Option<Payload>, Error>;
}

struct Bound<A, D> {
    hooks: Arc<Hooks<A, D>>,
    subscriber: Arc<Subscriber<A>>,
}

impl<A, D> View for Bound<A, D>
where
    A: Send + Sync + 'static,
    D: Serialize + DeserializeOwned + Send + Sync + 'static,
{
    fn is_permitted(&self) -> Permission {
        match &self.hooks.authorize {
            Some(authorize) => authorize(self.subscriber.clone()),
            None => Box::pin(async { Ok(true) }),
        }
    }

    fn select(&self, entry: &Entry) -> Result<Option<Payload>, Error> {
        let data = entry.data::<D>()?;
        if self.hooks.filter.as_ref().is_some_and(|passes| !passes(&self.subscriber, &data)) {
            return Ok(None);
        }
        match &self.hooks.transform {
            Some(transform) => Payload::encode(&transform(&self.subscriber, &data)).map(Some),
            None => Ok(Some(entry.occurrence.data.clone())),
        }
    }
}
