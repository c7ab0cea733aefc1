//! A server in an axum router, which knows its caller by a token and drains on Ctrl-C.
//!
//! ```sh
//! export TOKEN=$(openssl rand -hex 16)
//! cargo run -p mcp-extend --example http_server -- 127.0.0.1:8000 &
//! mcp-extend call tools/call '{"name": "whoami"}' --url http://127.0.0.1:8000/mcp --bearer-env TOKEN
//! ```

use axum::{Router, routing::get};
use mcp_extend::{BoxError, Caller, Context, Error, Server};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

async fn whoami(_: (), cx: Context) -> Result<String, Error> {
    Ok(cx.caller().map_or("nobody", Caller::id).to_owned())
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let address = std::env::args().nth(1).ok_or("give an address, such as 127.0.0.1:8000")?;
    let token = std::env::var("TOKEN").map_err(|_| "set TOKEN to the token that callers send")?;
    // Digests are compared, so the time that a comparison takes says nothing about the token.
    let expected = Sha256::digest(format!("Bearer {token}"));

    let server =
        Server::builder("team", "1.0").tool("whoami", "Names the caller", whoami).build()?;
    let service = server.http().authenticate(move |request| {
        let given = Sha256::digest(request.headers.get("authorization")?);
        (given == expected).then(|| Caller::new("alice"))
    });
    let app = Router::new().route("/health", get("ok")).route_service("/mcp", service.clone());

    let listener = TcpListener::bind(address).await?;
    println!("http://{}/mcp", listener.local_addr()?);
    tokio::spawn(server.shutdown_on(tokio::signal::ctrl_c()));
    Ok(service.serve_app(listener, app).await?)
}
