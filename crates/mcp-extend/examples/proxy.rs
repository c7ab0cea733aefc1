//! A proxy on standard input and output: your own layer in front of a server in any language.
//!
//! ```sh
//! cargo build -p mcp-extend --examples
//! cd target/debug/examples && ./client ./proxy ./stdio_server
//! ```

use mcp_extend::{BoxError, Call, Error, Next, Reply, Server, Transport, Upstream};

async fn trace(call: Call, next: Next) -> Result<Reply, Error> {
    eprintln!("passing on {:?}", call.method());
    next.run(call).await
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut arguments = std::env::args_os().skip(1);
    let program = arguments.next().ok_or("give a server's command")?;
    let arguments: Vec<_> = arguments.collect();

    // The function is called again whenever the upstream has to be restarted.
    let upstream = Upstream::builder(move || {
        let mut command = Transport::command(&program);
        command.args(&arguments);
        command
    });
    let server = Server::builder("proxy", "1.0")
        .mount(upstream.transparent().build())
        .receiving("trace", trace)
        .build()?;
    Ok(server.serve_stdio().await?)
}
