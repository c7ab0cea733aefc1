//! One connection to a host, and how its answers are read.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use futures_util::FutureExt;
use mcp_extend::{Client, Error, ErrorKind, Payload, code};

use crate::{
    Invocation, Invoke, Mutation, Shape, TIMEOUT, Type, Validation, Verdict, shape::Envelope,
};

pub(crate) struct Link {
    pub(crate) client: Client,
    shape: Shape,
    has_failed: AtomicBool,
    /// The host no longer knows an interceptor that it had listed.
    is_outdated: AtomicBool,
}

impl Link {
    pub(crate) fn new(client: Client, shape: Shape) -> Self {
        Self { client, shape, has_failed: false.into(), is_outdated: false.into() }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed) || self.client.closed().now_or_never().is_some()
    }

    pub(crate) fn is_outdated(&self) -> bool {
        self.is_outdated.load(Ordering::Relaxed)
    }

    pub(crate) async fn invoke(&self, r#type: &Type, invocation: Invocation) -> Verdict {
        let limit = Duration::from_millis(invocation.timeout_ms.unwrap_or_default());
        self.ask(r#type, invocation).await.unwrap_or_else(|error| {
            match (error.kind(), error.code()) {
                (ErrorKind::Peer, TIMEOUT) => return Verdict::TimedOut(limit),
                (ErrorKind::Peer, code::INVALID_PARAMS) => {
                    self.is_outdated.store(true, Ordering::Relaxed)
                }
                (ErrorKind::Transport, _) => self.has_failed.store(true, Ordering::Relaxed),
                _ => {}
            }
            Verdict::Failed(error)
        })
    }

    async fn ask(&self, r#type: &Type, mut invocation: Invocation) -> Result<Verdict, Error> {
        // A payload that the application gave to a chain in another shape goes as it is.
        let envelope = match Envelope::read(&invocation) {
            Some((envelope, Shape::Envelope)) => Some(envelope),
            _ => None,
        };
        if let Some(envelope) = &envelope {
            invocation.payload = envelope.write(self.shape);
        }
        let is_error = envelope.is_none()
            && invocation.payload["method"] == invocation.event.as_str()
            && invocation.payload["error"].is_object();
        // The chain keeps the time, and dropping the request cancels it on the host.
        let result = self.client.call::<Invoke>(invocation).no_timeout().await?.into_inner();
        match r#type {
            Type::Validation => validation(&result).map(Verdict::Validation),
            Type::Mutation => {
                let mut mutation = mutation(&result)?;
                // The reference invokers send no errors. A mutator that is written for them reads one
                // as an empty result, and answers with that.
                if is_error && self.shape != Shape::Envelope {
                    mutation.modified &= mutation
                        .payload
                        .as_ref()
                        .is_none_or(|it| it.get("error").is_some() || it.get("method").is_some());
                }
                if let Some(envelope) = envelope
                    && let Some(replacement) = mutation.payload.take().filter(|_| mutation.modified)
                {
                    let imported = envelope.import(replacement, self.shape);
                    mutation.payload =
                        Some(imported.map_err(|cause| Error::local(ErrorKind::Invalid, cause))?);
                }
                Ok(Verdict::Mutation(mutation))
            }
            Type::Other(_) => Ok(Verdict::Validation(Validation::pass())),
        }
    }
}

/// The Go SDK nests the verdict under `validation`.
fn validation(result: &Payload) -> Result<Validation, Error> {
    match result.get("validation") {
        Some(nested) if result.get("valid").is_none() => nested.decode(),
        _ => result.decode(),
    }
}

/// The Go SDK nests it under `mutation`, and its invoker applies any `payload` beside that.
fn mutation(result: &Payload) -> Result<Mutation, Error> {
    match result.get("mutation") {
        Some(nested) if result.get("modified").is_none() => {
            let mut mutation: Mutation = nested.decode()?;
            if let Some(payload) = result.get("payload") {
                mutation.modified = true;
                mutation.payload = Some(payload.clone());
            }
            Ok(mutation)
        }
        _ => result.decode(),
    }
}
