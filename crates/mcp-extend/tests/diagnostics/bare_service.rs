use mcp_extend::{
    Server,
    rmcp::{RoleServer, Service},
};

fn mount(service: impl Service<RoleServer>) {
    let _ = Server::builder("a", "1").mount(service);
}

fn main() {}

//~ cannot be mounted on a `
//~ `service.into_dyn()`
