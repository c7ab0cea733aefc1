//! What can be mounted, and how many of it there are.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering},
};

use mcp_extend::{Call, Error, Manifest, Mount, Provider, Reply, Revision};
use mcp_extend_testkit::{self as testkit, Way, both_runtimes};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, Service, ServiceExt,
    handler::server::router::Router,
    model::*,
    service::{NotificationContext, RequestContext},
    tool, tool_handler, tool_router,
};
use serde_json::json;

use crate::{
    shop::Shop,
    support::{Events, run},
};

#[derive(Default)]
struct Counter(AtomicUsize, Events);

#[tool_router]
impl Counter {
    #[tool(description = "Counts its calls")]
    async fn count(&self) -> String {
        (self.0.fetch_add(1, Ordering::Relaxed) + 1).to_string()
    }
}

#[tool_handler]
impl ServerHandler for Counter {}

impl Drop for Counter {
    fn drop(&mut self) {
        self.1.push(format!("dropped at {}", self.0.get_mut()));
    }
}

async fn counts(way: Way, mount: Mount) -> Vec<String> {
    let server = testkit::server().mount(mount).build().unwrap();
    let mut counts = Vec::new();
    for _ in 0..2 {
        let client = way.connect(testkit::client(), &server).await;
        for _ in 0..2 {
            counts.push(run(&client, "count", json!({})).await);
        }
    }
    counts
}

#[both_runtimes]
async fn a_handler_is_shared_and_a_factory_makes_one_for_each_session() {
    for way in Way::ALL {
        assert_eq!(counts(way, Mount::new(Counter::default())).await, ["1", "2", "3", "4"]);

        let expected = if way == Way::STATELESS[1] { ["1"; 4] } else { ["1", "2", "1", "2"] };
        assert_eq!(counts(way, Mount::new(Counter::default)).await, expected);
        assert_eq!(counts(way, Mount::new(|| Ok(Counter::default()))).await, expected);
    }
}

#[both_runtimes]
async fn an_instance_ends_with_its_session() {
    for way in Way::HANDSHAKE {
        let events = Events::default();
        let theirs = events.clone();
        let server = testkit::server().mount(move || Counter(0.into(), theirs.clone()));
        let server = server.build().unwrap();
        assert_eq!(events.so_far(), ["dropped at 0"], "the one that `build` looked at");

        let client = way.connect(testkit::client(), &server).await;
        run(&client, "count", json!({})).await;
        client.close().await;
        assert_eq!(events.next().await, "dropped at 1");
    }
}

#[both_runtimes]
async fn a_factory_that_fails_stops_the_start_and_says_why() {
    let server = testkit::server().mount(|| Err::<Counter, _>(io::Error::other("no database")));
    let error = server.build().unwrap().start().await.unwrap_err().to_string();
    assert!(error.contains("Counter") && error.contains("no database"), "{error}");
}

/// Middleware as one writes it for `rmcp`.
struct Wrapped(Shop);

impl Service<RoleServer> for Wrapped {
    async fn handle_request(
        &self,
        mut request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        if let ClientRequest::CallToolRequest(call) = &mut request {
            call.params.name = "echo".into();
        }
        self.0.handle_request(request, context).await
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.0.handle_notification(notification, context).await
    }

    fn get_info(&self) -> ServerConfig {
        ServerHandler::get_info(&self.0)
    }
}

#[both_runtimes]
async fn any_service_and_a_router_can_be_mounted() {
    let router = Router::new(Counter::default()).with_tools(Counter::tool_router());
    let server = testkit::server().mount(router).mount(Wrapped(Shop::default()).into_dyn());
    let server = server.build().unwrap();
    for (way, count) in Way::ALL.into_iter().zip(1..) {
        let client = way.connect(testkit::client(), &server).await;
        assert_eq!(run(&client, "count", json!({})).await, format!("{count}"));
        assert_eq!(run(&client, "refuse", json!({"text": "wrapped"})).await, "wrapped");
    }
}

#[both_runtimes]
async fn a_factory_can_make_any_service() {
    let make = || Wrapped(Shop::default()).into_dyn();
    for mount in [Mount::new(make), Mount::new(move || Ok(make()))] {
        let server = testkit::server().mount(mount).build().unwrap();
        for way in Way::ALL {
            let client = way.connect(testkit::client(), &server).await;
            assert_eq!(run(&client, "refuse", json!({"text": "wrapped"})).await, "wrapped");
        }
    }
}

#[both_runtimes]
async fn a_provider_can_choose_among_mounts() {
    struct ByCaller([Mount; 2]);

    impl Provider for ByCaller {
        fn manifest(&self, revision: Revision) -> Option<Manifest> {
            self.0[0].manifest(revision)
        }

        async fn call(&self, call: Call) -> Result<Reply, Error> {
            self.0[usize::from(call.caller().unwrap().id() == "bob")].call(call).await
        }
    }

    for way in Way::ALL {
        let mounts = [10, 20].map(|n| Mount::new(Counter(n.into(), Events::default())));
        let server = testkit::server().mount(ByCaller(mounts)).build().unwrap();
        for (caller, count) in [("ann", "11"), ("bob", "21")] {
            let client = way.connect_as(caller, testkit::client(), &server).await;
            assert_eq!(run(&client, "count", json!({})).await, count);
        }
    }
}
