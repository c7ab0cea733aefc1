use mcp_extend::Server;

fn main() {
    let _ = Server::builder("a", "1").receiving("pass", |call, next| next.run(call));
}

//~ consider giving this closure parameter an explicit type
