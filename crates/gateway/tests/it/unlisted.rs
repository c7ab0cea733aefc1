//! URIs and methods that no list has. Only the member that they are meant for may see them.

use std::sync::{Arc, Mutex};

use mcp_extend::{
    Builder, Call, Entry, Layer, Next, Payload, Reply, Server, code,
    method::{ListTools, ReadResource},
};
use mcp_extend_gateway::Member;
use mcp_extend_testkit::{self as kit, Way};
use serde_json::json;
use tokio::sync::mpsc;

use crate::support::{ask, builder, member, member_of, origin, read, serve, soon};

/// The names of the members that got a message with "secret" in it.
#[derive(Clone, Default)]
struct Witnesses(Arc<Mutex<Vec<&'static str>>>);

impl Witnesses {
    /// A member that answers each read and each custom request with its name.
    fn member(&self, name: &'static str, server: Builder<Server>) -> Member {
        let witnesses = self.clone();
        let answer = move |call: Call, next: Next| {
            if call.params().to_json().contains("secret") {
                witnesses.0.lock().unwrap().push(name);
            }
            async move {
                if call.is::<ReadResource>() {
                    Reply::new(json!({"contents": [{"uri": call.params()["uri"], "text": name}]}))
                } else if call.is_core() {
                    next.run(call).await
                } else {
                    Reply::new(json!({"is": name, "file": format!("named-by-{name}://secret")}))
                }
            }
        };
        member(name, server.receiving("answer", Layer::new(answer).first()))
    }

    fn take(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

fn listing(uri: &str) -> Builder<Server> {
    kit::server().entry(Entry::text(uri, "listed", "text"))
}

fn with_extension(id: &str) -> Builder<Server> {
    kit::server().capability("experimental", json!({id: {}}))
}

#[tokio::test]
async fn an_unlisted_uri_reaches_one_member_or_none() {
    for way in Way::ALL {
        let name_view = |call: Call<ListTools>, next: Next<ListTools>| async {
            let mut reply = next.run(call).await?;
            let meta = Payload::from(json!({"ui": {"resourceUri": "ui://secret"}}));
            reply.payload_mut().pointer_mut("/tools/0").unwrap().set("_meta", meta);
            Ok(reply)
        };
        let seen = Witnesses::default();
        let (server, _) = serve(builder([
            seen.member("a", listing("notes://ann/1")),
            seen.member("b", listing("notes://bob/1")),
            seen.member("c", listing("c://1")).uri_prefix("vault:"),
            seen.member("d", origin("d", &["show"]).receiving("view", name_view)),
        ]));
        let client = way.connect(kit::client(), &server).await;

        for (uri, owner) in
            [("notes://bob/secret", "b"), ("vault:secret", "c"), ("ui://secret", "d")]
        {
            assert_eq!(read(&client, uri).await.unwrap(), owner);
            assert_eq!(seen.take(), [owner]);
        }
        for uri in ["notes://bobby/secret", "other://secret"] {
            assert!(read(&client, uri).await.is_err(), "{uri}");
            let _ = soon(client.listen(json!({"resourceSubscriptions": [uri]}))).await;
            assert_eq!(seen.take(), [""; 0]);
        }
    }
}

#[tokio::test]
async fn the_only_member_with_resources_gets_any_uri() {
    let seen = Witnesses::default();
    let members = [seen.member("a", origin("a", &["x"])), seen.member("b", listing("b://1"))];
    let (server, _) = serve(builder(members));
    let client = Way::ALL[0].connect(kit::client(), &server).await;
    assert_eq!(read(&client, "other://secret").await.unwrap(), "b");
    assert_eq!(seen.take(), ["b"]);
}

#[tokio::test]
async fn a_resource_that_is_newer_than_the_last_list_is_found() {
    let b = listing("b://1").build().unwrap();
    let (server, _) = serve(builder([member("a", listing("a://1")), member_of("b", &b)]));
    let client = Way::ALL[0].connect(kit::client(), &server).await;
    read(&client, "a://1").await.unwrap();
    b.registry().add(Entry::text("a://new", "new", "of b")).unwrap();
    assert_eq!(read(&client, "a://new").await.unwrap(), "of b");
}

#[tokio::test]
async fn a_custom_method_reaches_one_member_or_none() {
    for way in Way::ALL {
        let seen = Witnesses::default();
        let (server, _) = serve(builder([
            seen.member("a", with_extension("com.example/search")),
            seen.member("b", with_extension("com.example/jobs")),
            seen.member("c", with_extension("org.other/x")).method_prefix("admin/"),
        ]));
        let client = way.connect(kit::client(), &server).await;

        for (method, owner) in [
            ("com.example/search", "a"),
            ("com.example/jobs/run", "b"),
            ("job/run", "b"),
            ("org.other/y", "c"),
            ("admin/wipe", "c"),
        ] {
            let answer = ask(&client, method, json!({"key": "secret"})).await.unwrap();
            assert!(answer["is"] == owner && seen.take() == [owner], "{method}");
        }
        for method in ["com.example/other", "unheard/of"] {
            let error = ask(&client, method, json!({"key": "secret"})).await.unwrap_err();
            assert_eq!((error.code(), seen.take().len()), (code::METHOD_NOT_FOUND, 0));
        }

        assert_eq!(read(&client, "named-by-b://secret").await.unwrap(), "b");
        let below = json!({"uri": "named-by-b://secret"});
        assert_eq!(ask(&client, "resources/directory/read", below).await.unwrap()["is"], "b");
    }
}

#[tokio::test]
async fn a_custom_notification_reaches_only_its_member() {
    let (sender, mut heard) = mpsc::unbounded_channel();
    let members = ["a", "b"].map(|name| {
        let sender = sender.clone();
        let hear = move |call: Call, next: Next| {
            if !call.is_core() {
                sender.send(format!("{name} {}", call.method())).unwrap();
            }
            next.run(call)
        };
        member(name, with_extension(&format!("com.example/{name}")).receiving("hear", hear))
    });
    let (server, _) = serve(builder(members));
    let client = Way::HANDSHAKE[0].connect(kit::client(), &server).await;
    for name in ["b", "a", "b"] {
        let method = format!("notifications/{name}/changed");
        client.notify_named(&method, ()).await.unwrap();
        assert_eq!(soon(heard.recv()).await.unwrap(), format!("{name} {method}"));
    }
}
