//! Three layers: one times every message, one refuses a tool, and one adds to results.
//!
//! ```sh
//! cargo run -p mcp-extend --example middleware
//! ```

use std::time::Instant;

use mcp_extend::{BoxError, Call, Client, Error, Next, Reply, Server, method::CallTool};

async fn time(call: Call, next: Next) -> Result<Reply, Error> {
    let (method, start) = (call.method().to_owned(), Instant::now());
    let outcome = next.run(call).await;
    println!("{method} took {:?}", start.elapsed());
    outcome
}

/// This layer is typed for `tools/call`, so no other method enters it.
async fn read_only(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
    if call.decode()?.name == "erase" {
        return Err(Error::new(403, "This server is read-only"));
    }
    next.run(call).await
}

async fn label(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
    let mut reply = next.run(call).await?;
    reply.meta_mut().insert("com.example/region", "eu")?;
    Ok(reply)
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // The first layer is outermost, so `time` also sees the calls that `read-only` refuses.
    let server = Server::builder("notes", "1.0")
        .tool("read", "Reads the note", async |(), _| Ok("Buy milk"))
        .tool("erase", "Erases the note", async |(), _| Ok("Erased"))
        .receiving("time", time)
        .receiving("read-only", read_only)
        .receiving("label", label)
        .build()?;
    let client = Client::builder("host", "1.0").build()?.connect(&server).await?;

    let note = client.call_tool("read", ()).await?;
    println!("read in the region {}", note.meta()["com.example/region"]);
    if let Err(error) = client.call_tool("erase", ()).await {
        println!("refused: {}", error.message());
    }
    Ok(())
}
