//! HTTP routes for those who run a server. For readiness, see [`Route::readiness`].
//!
//! ```
//! use mcp_extend::{Server, http::Route};
//! use mcp_extend_gateway::operation;
//!
//! // Give `reader` to your meter provider, with `with_reader`.
//! let (reader, metrics) = operation::prometheus("/metrics")?;
//! Server::builder("files", "1.0")
//!     .http_route(operation::liveness("/healthz"))
//!     .http_route(Route::readiness("/readyz"))
//!     .http_route(metrics)
//!     .build()?;
//! # Ok::<(), mcp_extend::BoxError>(())
//! ```

use std::future::ready;

use http::{
    Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};
use mcp_extend::{Caller, Error, code, http::Route};
pub use opentelemetry_prometheus::PrometheusExporter;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};

/// A public route that answers 200 for as long as the server answers at all.
pub fn liveness(path: impl Into<String>) -> Route {
    Route::get(path, |_, _| ready(respond("text/plain", "ok\n".into()))).public()
}

/// A reader for an OpenTelemetry meter provider, and the route at which Prometheus scrapes it.
///
/// Metrics show which tools all callers use, so every authenticated caller gets 403. This suits a
/// server without authentication; any other names its scraper with [`prometheus_for`].
pub fn prometheus(path: impl Into<String>) -> Result<(PrometheusExporter, Route), Error> {
    prometheus_for(path, |caller| caller.is_none())
}

/// [`prometheus`](prometheus()), for those callers whom `admits` accepts. The others get 403.
pub fn prometheus_for(
    path: impl Into<String>,
    admits: impl Fn(Option<&Caller>) -> bool + Send + Sync + 'static,
) -> Result<(PrometheusExporter, Route), Error> {
    let registry = Registry::new();
    let reader = opentelemetry_prometheus::exporter().with_registry(registry.clone());
    let scrape = move |caller: Option<&Caller>| {
        if !admits(caller) {
            let error = Error::new(code::INVALID_REQUEST, "this caller may not read the metrics");
            return Err(error.with_http_status(StatusCode::FORBIDDEN));
        }
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        respond(TEXT_FORMAT, text.map_err(Error::internal)?)
    };
    let route = Route::get(path, move |request, _| ready(scrape(request.extensions().get())));
    Ok((reader.build().map_err(Error::internal)?, route))
}

fn respond<B: From<String>>(content_type: &str, text: String) -> Result<Response<B>, Error> {
    let response = Response::builder().header(CONTENT_TYPE, content_type);
    response.header(CACHE_CONTROL, "no-store").body(text.into()).map_err(Error::internal)
}
