use mcp_extend::{Context, Error, Payload, Server};

async fn echo(_: Context, arguments: Payload) -> Result<String, Error> {
    Ok(arguments.to_string())
}

fn main() {
    let _ = Server::builder("a", "1").tool("echo", "Echoes", echo);
}

//~ cannot be the arguments of a tool or prompt
//~ a handler takes its arguments first, and its `Context` second
