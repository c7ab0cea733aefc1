//! An OAuth issuer on loopback, which vouches for the one token that the load sends.

use std::{convert::Infallible, net::Ipv4Addr, sync::LazyLock};

use anyhow::Result;
use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;

const RESOURCE: &str = "https://mcp.example.com/mcp";

/// As long as a usual JWT. The proxy remembers either kind of token in the same way.
pub static TOKEN: LazyLock<String> = LazyLock::new(|| "token".repeat(160));

/// The variable from which the proxy reads its secret at the issuer.
pub const SECRET_VARIABLE: &str = "ISSUER_SECRET";

/// Serves until the driver ends. Returns the table of a proxy's configuration that trusts it.
pub async fn start() -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let issuer = format!("http://{}", listener.local_addr()?);
    let table = format!(
        "[auth]\nissuer = \"{issuer}\"\nresource = \"{RESOURCE}\"\n\
         introspection = {{ client_id = \"proxy\", secret_env = \"{SECRET_VARIABLE}\" }}\n"
    );
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let issuer = issuer.clone();
            let service = service_fn(move |request| answer(issuer.clone(), request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok(table)
}

async fn answer(
    issuer: String,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let answer = if request.uri().path() == "/introspect" {
        let form = request.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let is_ours = form.starts_with(format!("token={}&", *TOKEN).as_bytes());
        json!({"active": is_ours, "sub": "load", "aud": RESOURCE})
    } else {
        json!({"issuer": issuer, "introspection_endpoint": format!("{issuer}/introspect")})
    };
    Ok(Response::new(answer.to_string().into()))
}
