use mcp_extend::{Call, Error, Next, Reply, Server};

async fn pass(call: Call, next: Next) -> Result<Reply, Error> {
    next.run(call).await
}

fn main() {
    let _ = Server::builder("a", "1").extension(pass);
}

//~ is not an extension for a `Server`
//~ a layer is added with `.receiving(name, layer)` or `.sending(name, layer)`
