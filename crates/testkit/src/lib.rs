//! What the workspace's tests share: one way to connect over each transport, in each era.

use std::sync::LazyLock;

use axum::{extract::Request, serve::ListenerExt};
use mcp_extend::{
    Builder, Caller, Client, Revision, Server,
    http::{HttpService, HttpTransport},
    testing,
};

pub use mcp_extend_test_macros::both_runtimes;

/// A transport and a protocol version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Way {
    /// Streamable HTTP on loopback, or else a byte stream.
    pub http: bool,
    /// What the client is pinned to.
    pub revision: Revision,
}

impl Way {
    /// Both transports on 2026-07-28.
    pub const STATELESS: [Self; 2] = Self::both(Revision::V2026_07_28);
    /// Both transports on 2025-11-25.
    pub const HANDSHAKE: [Self; 2] = Self::both(Revision::V2025_11_25);
    /// All four.
    pub const ALL: [Self; 4] =
        [Self::STATELESS[0], Self::STATELESS[1], Self::HANDSHAKE[0], Self::HANDSHAKE[1]];

    const fn both(revision: Revision) -> [Self; 2] {
        [Self { http: false, revision }, Self { http: true, revision }]
    }

    /// Connects an anonymous client.
    pub async fn connect(self, client: Builder<Client>, server: &Server) -> Client {
        self.connect_with(None, client, server).await
    }

    /// Connects a client that the server takes for `caller`.
    pub async fn connect_as(
        self,
        caller: &str,
        client: Builder<Client>,
        server: &Server,
    ) -> Client {
        self.connect_with(Some(caller), client, server).await
    }

    async fn connect_with(
        self,
        caller: Option<&str>,
        client: Builder<Client>,
        server: &Server,
    ) -> Client {
        // Shown with a failure, to tell which way it was on.
        println!("{self:?}");
        let client =
            client.revisions(self.revision..=self.revision).build().expect("the client builds");
        let connected = match (self.http, caller) {
            (false, None) => client.connect(server).await,
            (false, Some(caller)) => {
                testing::connect_as(caller, &client, server).await.map(|(client, _)| client)
            }
            (true, _) => {
                let transport = transport(&serve(server.http()).await);
                client.connect(caller.into_iter().fold(transport, HttpTransport::bearer)).await
            }
        };
        connected.expect("the client connects")
    }
}

/// A client with nothing registered.
pub fn client() -> Builder<Client> {
    Client::builder("test-client", "1.0")
}

/// A server with nothing registered.
pub fn server() -> Builder<Server> {
    Server::builder("test-server", "1.0")
}

/// Serves `service` in axum on loopback until the test ends, and gives its URL. A request's bearer
/// token is taken as its caller's id.
pub async fn serve(service: HttpService) -> String {
    async fn authenticate(mut request: Request) -> Request {
        let header = request.headers().get("authorization").and_then(|value| value.to_str().ok());
        if let Some(caller) =
            header.and_then(|value| value.strip_prefix("Bearer ")).map(Caller::new)
        {
            request.extensions_mut().insert(caller);
        }
        request
    }
    let app = axum::Router::new()
        .route_service("/mcp", service)
        .layer(axum::middleware::map_request(authenticate));
    format!("{}/mcp", serve_router(app).await)
}

/// Serves on loopback, but has the server take every client to be at `address`. Gives the endpoint's URL.
pub async fn serve_as_if_from(address: &str, server: &Server) -> String {
    let address: std::net::SocketAddr = address.parse().unwrap();
    let app = axum::Router::new().route_service("/mcp", server.http());
    serve_router(app.layer(axum::Extension(address))).await + "/mcp"
}

/// Serves `app` on loopback until the test ends, and gives its origin.
pub async fn serve_router(app: axum::Router) -> String {
    let listener =
        tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("loopback has a free port");
    let origin = format!("http://{}", listener.local_addr().expect("it is bound"));
    tokio::spawn(
        axum::serve(listener.tap_io(|socket| drop(socket.set_nodelay(true))), app).into_future(),
    );
    origin
}

/// An HTTP client that all tests share, since making one reads the system's certificates. It keeps
/// no connections, because each test has a runtime of its own.
pub fn http_client() -> reqwest::Client {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        reqwest::Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0)
            .build()
            .expect("a client builds")
    });
    CLIENT.clone()
}

/// The transport to `url`, on [`http_client`].
pub fn transport(url: &str) -> HttpTransport {
    HttpTransport::new(url).client(http_client())
}
