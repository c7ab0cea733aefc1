use mcp_extend::{
    Server,
    rmcp::{RoleServer, Service},
};

fn mount<S: Service<RoleServer>>(make: fn() -> S) {
    let _ = Server::builder("a", "1").mount(move || Ok(make()));
}

fn main() {}

//~ cannot be mounted on a `
//~ `service.into_dyn()`
