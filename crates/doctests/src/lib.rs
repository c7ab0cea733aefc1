//! Compiles and runs the examples of the manual.
#![cfg(doctest)]

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../../", $path))]
        mod $name {}
    )*};
}

pages! {
    access = "docs/access.md",
    architecture = "docs/architecture.md",
    authorization = "docs/authorization.md",
    clients = "docs/clients.md",
    compatibility = "docs/compatibility.md",
    extensions = "docs/extensions.md",
    gateway = "docs/gateway.md",
    middleware = "docs/middleware.md",
    migrating = "docs/migrating.md",
    packaging = "docs/packaging.md",
    production = "docs/production.md",
    proxy = "docs/proxy.md",
    readme = "README.md",
    servers = "docs/servers.md",
}

#[doc = include_str!(concat!(env!("OUT_DIR"), "/tutorial.md"))]
mod tutorial {}
