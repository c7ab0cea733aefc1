//! Serves interceptors to other clients and servers.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use mcp_extend::{Context, Error, ErrorKind, Payload, Request, Server, Setup, with_state};

use crate::{
    Descriptor, Interceptor, Invocation, Invoke, List, ListParams, ListResult, Mutation, Phase,
    Shape, Verdict,
    member::ConfigSchema,
    outcome,
    shape::{self, CORE_EVENTS, Envelope},
};

struct Hosted {
    interceptor: Interceptor,
    schema: ConfigSchema,
}

type Host = Arc<[Hosted]>;

pub(crate) fn install(
    interceptors: &[Interceptor],
    setup: &mut Setup<Server>,
) -> Result<(), String> {
    let hosted = interceptors.iter().enumerate().map(|(index, interceptor)| {
        interceptor.check(interceptors[..index].iter())?;
        let schema = ConfigSchema::of(&interceptor.descriptor)?;
        Ok(Hosted { interceptor: interceptor.clone(), schema })
    });
    let host: Host = hosted.collect::<Result<_, String>>()?;
    let hooks = interceptors.iter().flat_map(|interceptor| &interceptor.descriptor.hooks);
    let events: BTreeSet<_> = hooks.flat_map(|hook| &hook.events).collect();
    setup
        .advertise(serde_json::json!({"supportedEvents": events}))
        .on_named_request(List::METHOD, with_state(host.clone(), list))
        .on_request::<Invoke>(with_state(host, invoke));
    Ok(())
}

async fn list(host: Host, params: ListParams, _: Context) -> Result<Payload, Error> {
    let descriptors = host.iter().map(|hosted| &hosted.interceptor.descriptor);
    let wanted = descriptors.filter(|descriptor| match params.event.as_deref() {
        None | Some("*") => true,
        Some(event) => {
            descriptor.hooks(event, Phase::Request) || descriptor.hooks(event, Phase::Response)
        }
    });
    let mut result =
        Payload::encode(&ListResult { interceptors: wanted.map(spelled_out).collect() })?;
    result.meta_mut().insert(shape::META_KEY, Shape::Envelope)?;
    Ok(result)
}

/// Names the events that each pattern covers, since some invokers know no patterns, or only `*`.
fn spelled_out(descriptor: &Descriptor) -> Descriptor {
    let mut listed = descriptor.clone();
    for event in CORE_EVENTS {
        for hook in &mut listed.hooks {
            if hook.covers(event) && !hook.events.iter().any(|named| named == event) {
                hook.events.push(event.to_owned());
            }
        }
    }
    listed
}

async fn invoke(host: Host, mut invocation: Invocation, cx: Context) -> Result<Payload, Error> {
    let Hosted { interceptor, schema } = find(&host, &invocation)?;
    let (descriptor, phase) = (&interceptor.descriptor, invocation.phase);
    let name = descriptor.name.as_str();
    if let Some(config) = &invocation.config {
        schema.check(name, config).map_err(|cause| outcome::execution_failed(name, &cause))?;
    }

    let original = invocation.payload.clone();
    let envelope = Envelope::read(&invocation).filter(|(_, shape)| *shape != Shape::Envelope);
    if let Some((envelope, _)) = &envelope {
        invocation.payload = envelope.write(Shape::Envelope);
    }
    let limit = invocation.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
    invocation.caller = cx.caller().cloned();
    let started = Instant::now();
    let verdict = tokio::time::timeout(limit, interceptor.invoke(invocation)).await;
    let result = match verdict.unwrap_or(Verdict::TimedOut(limit)) {
        Verdict::Validation(validation) => {
            // The Go SDK reads only the nested copy, and takes its absence for a pass.
            let flat = Payload::encode(&validation.spelled_out())?;
            flat.clone().with("validation", flat)
        }
        Verdict::Mutation(mutation) => Payload::encode(&in_shape(mutation, original, envelope)?)?,
        Verdict::Failed(error) => {
            let shown = Error::from_wire(error.into_wire());
            return Err(outcome::execution_failed(name, &shown.message()));
        }
        Verdict::TimedOut(limit) => return Err(outcome::timed_out(name, limit, phase)),
    };
    Ok(result
        .with("interceptor", name)
        .with("type", Payload::encode(&descriptor.r#type)?)
        .with("phase", phase.as_str())
        .with("durationMs", outcome::millis(started.elapsed())))
}

/// Gives a mutation the payload to go on with, in the shape in which the invoker sent it.
fn in_shape(
    mut mutation: Mutation,
    original: Payload,
    envelope: Option<(Envelope, Shape)>,
) -> Result<Mutation, Error> {
    if let Some((envelope, _)) = &envelope {
        let checked = mutation.check(&envelope.write(Shape::Envelope));
        checked.map_err(|cause| Error::local(ErrorKind::Invalid, cause))?;
    }
    mutation.payload = Some(match (mutation.payload.filter(|_| mutation.modified), envelope) {
        (Some(replacement), Some((envelope, shape))) => envelope.export(replacement, shape),
        (Some(replacement), None) => replacement,
        (None, _) => original,
    });
    Ok(mutation)
}

fn find<'a>(host: &'a Host, invocation: &Invocation) -> Result<&'a Hosted, Error> {
    let Invocation { name, event, phase, .. } = invocation;
    let refusal = match host.iter().find(|hosted| hosted.interceptor.descriptor.name == *name) {
        Some(hosted) if hosted.interceptor.descriptor.hooks(event, *phase) => return Ok(hosted),
        Some(_) => {
            format!("The interceptor {name} does not hook the {} of {event}", phase.as_str())
        }
        None => format!("Unknown interceptor: {name}"),
    };
    Err(Error::invalid_params(refusal).with_data(serde_json::json!({"interceptor": name})))
}
