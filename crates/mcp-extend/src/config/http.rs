//! What a server's configuration says about HTTP.

use http::Method;

use super::{Config, Owner};

#[derive(Debug, Clone, Default)]
pub(crate) struct HttpConfig {
    pub(crate) routes: Vec<RouteConfig>,
    pub(crate) authenticator: Option<Owner>,
    pub(crate) observers: Vec<Owner>,
}

#[derive(Debug, Clone)]
pub(crate) struct RouteConfig {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) is_public: bool,
    pub(crate) owner: Owner,
}

impl Config {
    /// The method, path and owner of each [route](crate::http::Route) beside the MCP endpoint.
    pub fn http_routes(&self) -> impl Iterator<Item = (&Method, &str, &Owner)> {
        self.http.routes.iter().map(|route| (&route.method, route.path.as_str(), &route.owner))
    }

    /// Who registered the [authenticator](crate::http::Authenticator), if there is one.
    pub fn authenticator(&self) -> Option<&Owner> {
        self.http.authenticator.as_ref()
    }
}

impl HttpConfig {
    /// Its part of the table.
    pub(super) fn rows(&self) -> Vec<(String, String)> {
        let row = |name: &str, owner: &Owner| (name.to_owned(), owner.to_string());
        let routes = self.routes.iter().map(|RouteConfig { method, path, is_public, owner }| {
            let public = if *is_public { ", public" } else { "" };
            (format!("{method} {path}"), format!("{owner}{public}"))
        });
        let authenticator = self.authenticator.iter().map(|owner| row("authenticator", owner));
        let observers = self.observers.iter().map(|owner| row("on failed authentication", owner));
        authenticator.chain(observers).chain(routes).collect()
    }
}
