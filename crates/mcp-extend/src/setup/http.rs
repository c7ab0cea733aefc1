//! Registering what a server adds to its HTTP transport. None of it needs the feature `http-server`.

use http::uri::PathAndQuery;

use super::{Builder, Setup, builder::forward};
use crate::{
    config::{Owner, Problem, RouteConfig},
    server::{Authenticator, DEFAULT_PATH, FailedAuthentication, Route, Server},
};

impl Setup<Server> {
    /// Serves a further HTTP route, under every protocol version.
    pub fn http_route(&mut self, route: Route) -> &mut Self {
        let (Route { method, path, is_public, .. }, owner) = (&route, &self.contributor().owner);
        let (method, path, owner) = (method.clone(), path.clone(), owner.clone());
        let whole_path = from_root(&path);
        if !PathAndQuery::try_from(&whole_path).is_ok_and(|parsed| parsed.path() == whole_path) {
            self.fail(format!("`{path}` is not the path of a URL; percent-encode it"));
        } else if path.is_empty() || path == DEFAULT_PATH {
            self.fail(format!("its route `{path}` is the MCP endpoint; choose another path"));
        }
        let mut earlier = self.server_parts().http_config.routes.iter();
        let clash = earlier.find(|it| it.method == method && from_root(&it.path) == whole_path);
        if let Some(first) = clash.map(|route| route.owner.clone()) {
            self.clash(format!("the HTTP route `{method} {whole_path}`"), &first);
        }
        let server = self.server_parts_mut();
        server.http_config.routes.push(RouteConfig { method, path, is_public: *is_public, owner });
        server.http.routes.push(route);
        self
    }

    /// Has `authenticator` name the caller of each HTTP request. A server can have only one.
    pub fn authenticator(&mut self, authenticator: impl Authenticator) -> &mut Self {
        let owner = self.contributor().owner.clone();
        let server = self.server_parts_mut();
        server.http.credential_headers = authenticator.credential_headers();
        server.http.authenticator = Some(Box::new(authenticator));
        if let Some(first) = server.http_config.authenticator.replace(owner) {
            self.clash("the authenticator".to_owned(), &first);
        }
        self
    }

    /// Sees each HTTP request that is turned away for its credentials, and so reaches no layer.
    /// Anyone can set it off, so it must not block.
    pub fn on_failed_authentication(
        &mut self,
        observer: impl Fn(&FailedAuthentication<'_>) + Send + Sync + 'static,
    ) -> &mut Self {
        let owner = self.contributor().owner.clone();
        let server = self.server_parts_mut();
        server.http_config.observers.push(owner);
        server.http.observers.push(Box::new(observer));
        self
    }

    fn clash(&mut self, addition: String, first: &Owner) {
        let (first, second) = (first.to_string(), self.contributor().owner.clone());
        self.parts.problems.push(Problem::DuplicateAddition { addition, first, second });
    }
}

fn from_root(path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{DEFAULT_PATH}/{path}") }
}

impl Builder<Server> {
    forward! {
        http_route(route: Route);
        authenticator(authenticator: impl Authenticator);
        on_failed_authentication(observer: impl Fn(&FailedAuthentication<'_>) + Send + Sync + 'static);
    }
}
