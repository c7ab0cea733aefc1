//! OpenTelemetry histograms of how long each message takes, with bounded labels.
//!
//! It suits both chains of both roles, outside the limits, so that it counts their refusals.
//!
//! ```
//! use mcp_extend::Server;
//! use mcp_extend_middleware::metrics::Metrics;
//!
//! // Install your exporter first, with `opentelemetry::global::set_meter_provider`.
//! Server::builder("files", "1.0").receiving("metrics", Metrics::new()).build()?;
//! # Ok::<(), mcp_extend::BuildError>(())
//! ```
//!
//! A receiving chain records `mcp.server.operation.duration`, and a sending chain
//! `mcp.client.operation.duration`, in seconds. Subrequests are part of their call.
//!
//! The labels are `mcp.method.name`, `mcp.protocol.version`, `gen_ai.operation.name`,
//! `gen_ai.tool.name` or `gen_ai.prompt.name`, the `network.*` of an HTTP request, and on failure
//! `error.type` and `rpc.response.status_code`. A stream that is closed by its client, or by
//! shutdown, has not failed. Callers and URIs are never labels. A name that is refused as unknown,
//! or that comes after the [limit](Metrics::max_names), reads `_OTHER`.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use mcp_extend::{Call, Error, Kind, Middleware, Next, Reply, code};
use opentelemetry::{
    KeyValue, StringValue, global,
    metrics::{Histogram, MeterProvider},
};
use tokio::time::Instant;

use crate::common::{failure::Failures, lock, observe, otel};

/// The boundaries that the semantic conventions advise, in seconds.
const BUCKETS: [f64; 14] =
    [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];

type Names = HashSet<Arc<str>>;

/// The layer. Clones share their labels. See the [module](self).
#[derive(Debug, Clone)]
#[must_use]
pub struct Metrics {
    received: Histogram<f64>,
    sent: Histogram<f64>,
    names: Arc<Mutex<HashMap<&'static str, Names>>>,
    max_names: usize,
}

impl Metrics {
    /// Records with the global provider, which must be installed by now.
    pub fn new() -> Self {
        Self::with_provider(&*global::meter_provider())
    }

    /// Records with `provider`.
    pub fn with_provider(provider: &(impl MeterProvider + ?Sized)) -> Self {
        let meter = provider.meter_with_scope(otel::scope());
        let seconds = |name, description| {
            let histogram = meter.f64_histogram(name).with_description(description);
            histogram.with_unit("s").with_boundaries(BUCKETS.into()).build()
        };
        Self {
            received: seconds("mcp.server.operation.duration", "Time to handle a received message"),
            sent: seconds("mcp.client.operation.duration", "Time until a sent message is answered"),
            names: Arc::default(),
            max_names: 128,
        }
    }

    /// How many request methods, notification methods, tools, prompts and error types, each, get a
    /// label of their own. The default is 128.
    pub fn max_names(mut self, names: usize) -> Self {
        self.max_names = names;
        self
    }

    /// Each group has a limit of its own, so that junk in one cannot crowd out another.
    fn label(&self, group: &'static str, name: &str, is_real: bool) -> StringValue {
        let mut groups = lock(&self.names);
        let names = groups.entry(group).or_default();
        if is_real && names.len() < self.max_names && !names.contains(name) {
            names.insert(name.into());
        }
        names.get(name).map_or("_OTHER".into(), |name| name.clone().into())
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self::new()
    }
}

impl Middleware for Metrics {
    async fn call(&self, call: Call, next: Next) -> Result<Reply, Error> {
        if call.is_subrequest() {
            return next.run(call).await;
        }
        let histogram = if call.is_outgoing() { &self.sent } else { &self.received };
        let methods = if call.is_notification() { "notifications" } else { "requests" };
        let (method, failures) = (observe::method(&call), Failures::of(&call));
        let mut labels = otel::fixed_attributes(&call);
        let subject = observe::subject(&call).filter(|(kind, _)| *kind != Kind::Resource);
        let started = Instant::now();
        observe::run(call, next, |outcome| {
            let code = outcome.err().and_then(observe::rpc_code);
            // An overloaded server has not looked at the name.
            let is_served = !matches!(code, Some(code::METHOD_NOT_FOUND | code::OVERLOADED));
            labels.push(KeyValue::new(otel::METHOD, self.label(methods, &method, is_served)));
            if let Some((kind, name)) = subject {
                let key = otel::subject_key(kind);
                let is_real = is_served && code != Some(code::INVALID_PARAMS);
                labels.push(KeyValue::new(key, self.label(key, &name, is_real)));
            }
            if let Some(failure) = failures.class(outcome) {
                let failure = self.label("errors", &failure, true);
                if code.is_some() {
                    labels.push(KeyValue::new(otel::STATUS_CODE, failure.clone()));
                }
                labels.push(KeyValue::new(otel::ERROR_TYPE, failure));
            }
            histogram.record(started.elapsed().as_secs_f64(), &labels);
        })
        .await
    }
}
