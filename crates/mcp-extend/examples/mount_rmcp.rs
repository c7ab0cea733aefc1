//! An `rmcp` handler, mounted as it is behind a layer.
//!
//! ```sh
//! cargo run -p mcp-extend --example mount_rmcp
//! ```

use std::sync::atomic::{AtomicU32, Ordering};

use mcp_extend::{BoxError, Call, Client, Error, Next, Reply, Server};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};

#[derive(Default)]
struct Counter(AtomicU32);

#[tool_router]
impl Counter {
    #[tool(description = "Adds one")]
    async fn increment(&self) -> String {
        (self.0.fetch_add(1, Ordering::Relaxed) + 1).to_string()
    }
}

#[tool_handler]
impl ServerHandler for Counter {}

async fn trace(call: Call, next: Next) -> Result<Reply, Error> {
    eprintln!("received {}", call.method());
    next.run(call).await
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let server = Server::builder("counter", "1.0")
        .mount(Counter::default())
        .receiving("trace", trace)
        .build()?;

    // A real server ends with `server.serve_stdio().await`.
    let client = Client::builder("host", "1.0").build()?.connect(&server).await?;
    let result = client.call_tool("increment", ()).await?;
    println!("the counter is at {}", result.payload()["content"][0]["text"]);
    Ok(())
}
