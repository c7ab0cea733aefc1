//! An OpenTelemetry span for each message, with its context carried in `_meta`.
//!
//! It suits both chains of both roles, as the first layer: a sending chain makes client spans, and
//! a receiving chain server spans.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::trace::Trace;
//!
//! // Install your exporter first, with `opentelemetry::global::set_tracer_provider`.
//! let trace = Trace::new();
//! Server::builder("files", "1.0").receiving("trace", trace.clone()).sending("trace", trace).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! Names and attributes follow the semantic conventions for MCP: a span is called
//! `tools/call search`, and has `mcp.method.name`, `mcp.protocol.version`, `jsonrpc.request.id`,
//! the tool, prompt or resource, and on failure `error.type` and `rpc.response.status_code`.
//! A stream that is closed by its client, or by shutdown, has not failed.
//! Arguments and results are never recorded, nor a URI's query or credentials. An error's message is.
//!
//! The span is the current OpenTelemetry context while the rest of the chain runs, and the call's
//! `traceparent` names it from here on, so whatever forwards the call continues the trace.
//! `traceparent`, `tracestate` and `baggage` have their W3C formats, whatever the global propagator.

use std::sync::Arc;

use mcp_extend::{Call, Error, Kind, Middleware, Next, Reply};
use opentelemetry::{
    Context, KeyValue,
    context::FutureExt,
    global::{self, BoxedTracer, ObjectSafeTracer},
    propagation::{Injector, TextMapCompositePropagator, TextMapPropagator},
    trace::{Link, SpanBuilder, SpanKind, Status, TraceContextExt, TracerProvider},
};
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};

use crate::common::{
    failure::Failures,
    observe::{self, Outcome},
    otel,
    redaction::Redaction,
};

/// The layer. See the [module](self).
#[derive(Debug, Clone)]
pub struct Trace {
    tracer: Arc<BoxedTracer>,
    propagator: Arc<TextMapCompositePropagator>,
}

impl Trace {
    /// Traces with the global provider, which must be installed by now.
    pub fn new() -> Self {
        Self::with_tracer(global::tracer_with_scope(otel::scope()))
    }

    /// Traces with `provider`.
    pub fn with_provider<P>(provider: &P) -> Self
    where
        P: TracerProvider<Tracer: ObjectSafeTracer + Send + Sync + 'static>,
    {
        Self::with_tracer(BoxedTracer::new(Box::new(provider.tracer_with_scope(otel::scope()))))
    }

    fn with_tracer(tracer: BoxedTracer) -> Self {
        let propagator = TextMapCompositePropagator::new(vec![
            Box::new(TraceContextPropagator::new()),
            Box::new(BaggagePropagator::new()),
        ]);
        Self { tracer: Arc::new(tracer), propagator: Arc::new(propagator) }
    }

    fn start(&self, call: &Call) -> Context {
        let (mut span, ambient) = (describe(call), Context::current());
        let around = ambient.span().span_context().clone();
        let parent = if call.is_outgoing() && around.is_valid() {
            ambient
        } else {
            let carried =
                |key: &str| Some((key.to_owned(), call.meta()[key].as_str()?.into_owned()));
            let carried: std::collections::HashMap<_, _> =
                self.propagator.fields().filter_map(carried).collect();
            self.propagator.extract_with_context(&ambient, &carried)
        };
        // The transport's own span, such as that of an HTTP server.
        if around.is_valid() && around.span_id() != parent.span().span_context().span_id() {
            span = span.with_links(vec![Link::with_context(around)]);
        }
        parent.with_span(span.start_with_context(&*self.tracer, &parent))
    }
}

impl Default for Trace {
    fn default() -> Self {
        Self::new()
    }
}

impl Middleware for Trace {
    async fn call(&self, mut call: Call, next: Next) -> Result<Reply, Error> {
        let (context, failures) = (self.start(&call), Failures::of(&call));
        let redaction = Redaction::of(&call);
        self.propagator.inject_context(&context, &mut Meta(&mut call));
        observe::run(call, next, |outcome| end(&context, failures, &redaction, outcome))
            .with_context(context.clone())
            .await
    }
}

fn describe(call: &Call) -> SpanBuilder {
    let mut name = observe::method(call);
    let mut attributes = otel::fixed_attributes(call);
    attributes.push(KeyValue::new(otel::METHOD, name.clone()));
    if let Some(id) = observe::id(call) {
        attributes.push(KeyValue::new("jsonrpc.request.id", id));
    }
    if let Some((kind, subject)) = observe::subject(call) {
        if kind != Kind::Resource {
            name = format!("{name} {subject}");
        }
        attributes.push(KeyValue::new(otel::subject_key(kind), subject));
    }
    let kind = match (call.is_subrequest(), call.is_outgoing()) {
        (true, _) => SpanKind::Internal,
        (false, true) => SpanKind::Client,
        (false, false) => SpanKind::Server,
    };
    SpanBuilder::from_name(name).with_kind(kind).with_attributes(attributes)
}

fn end(context: &Context, failures: Failures, redaction: &Redaction, outcome: Outcome<'_>) {
    let span = context.span();
    if let Some(failure) = failures.class(outcome) {
        span.set_attribute(KeyValue::new(otel::ERROR_TYPE, failure));
        let message = outcome.err().map(|error| redaction.text(&error.message()));
        span.set_status(Status::error(message.unwrap_or_default()));
    }
    if let Some(code) = outcome.err().and_then(observe::rpc_code) {
        span.set_attribute(KeyValue::new(otel::STATUS_CODE, code.to_string()));
    }
    span.end();
}

struct Meta<'a>(&'a mut Call);

impl Injector for Meta<'_> {
    fn set(&mut self, key: &str, value: String) {
        // These fail only where `_meta` is not an object, and tracing must not fail a call.
        let mut meta = self.0.meta_mut();
        if value.is_empty() { drop(meta.remove(key)) } else { drop(meta.insert(key, value)) }
    }
}
