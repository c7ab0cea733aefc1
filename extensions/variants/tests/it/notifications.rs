//! Subscriptions, and the tags on what variants announce.

use mcp_extend::{Entry, Kind, Message, Subscription};
use mcp_extend_testkit::{Way, client};
use mcp_extend_variants::VariantsHost;
use serde_json::json;

use crate::*;

/// The outer server, and the variants `a`, `b` and `hidden`, each with `r:1`, `r:2` and a template.
fn servers() -> (Server, [Server; 3]) {
    let ids = ["a", "b", "hidden"];
    let inners = ids.map(|id| {
        let template =
            Entry::template(&format!("{id}:{{n}}"), "t", |(), _| async { Ok(String::new()) });
        let texts = inner(id).entry(Entry::text("r:1", "1", "")).entry(Entry::text("r:2", "2", ""));
        texts.entry(template).build().unwrap()
    });
    let add = |all: Variants, (id, server): (_, &Server)| all.variant(variant(id), server.clone());
    (outer(ids.into_iter().zip(&inners).fold(Variants::new(), add).visible(staff_only)), inners)
}

async fn connect_in(id: &str, way: Way, server: &Server) -> Client {
    let preference = VariantsHost::new();
    preference.select(Some(id));
    way.connect(client().extension(preference), server).await
}

/// The next notification's tag, and its URI or else its method.
async fn next(subscription: &mut Subscription) -> String {
    let message: Message = subscription.message().await.unwrap();
    let subject = message.params()["uri"].as_str().unwrap_or(message.method().into());
    format!("{} {subject}", message.meta()[META_KEY].as_str().unwrap())
}

#[tokio::test]
async fn list_changes_are_tagged_and_a_hidden_variants_stay_unheard() {
    for way in Way::ALL {
        let (server, [a, b, hidden]) = servers();
        let client = connect_in("b", way, &server).await;
        let filter = json!({"toolsListChanged": true, "resourcesListChanged": true, "resourceSubscriptions": ["r:1"]});
        let mut changes = client.listen(filter).await.unwrap();
        for server in [&hidden, &a] {
            server.registry().remove(Kind::Tool, "who");
        }
        // A session hears of every variant that it may use, and a listen stream of its own.
        if way.revision.has_handshake() {
            assert_eq!(next(&mut changes).await, "a notifications/tools/list_changed");
        }
        b.registry().remove(Kind::Resource, "r:2");
        assert_eq!(next(&mut changes).await, "b notifications/resources/list_changed");
    }
}

#[tokio::test]
async fn updates_come_from_the_subscriptions_variant_while_the_resource_is_there() {
    for way in Way::ALL {
        let (server, [a, b, _]) = servers();
        let client = connect_in("b", way, &server).await;
        let mut updates =
            client.listen(json!({"resourceSubscriptions": ["r:1", "b:7"]})).await.unwrap();
        a.notifier().resource_updated("r:1");
        b.notifier().resource_updated("r:1");
        assert_eq!(next(&mut updates).await, "b r:1");

        b.registry().remove(Kind::Resource, "r:1");
        b.notifier().resource_updated("r:1");
        b.notifier().resource_updated("b:7");
        assert_eq!(next(&mut updates).await, "b b:7");
    }
}

#[tokio::test]
async fn a_resource_of_another_variant_cannot_be_subscribed_to() {
    for way in Way::ALL {
        let client = connect_in("b", way, &servers().0).await;
        let listening = client.listen(json!({"resourceSubscriptions": ["r:1", "a:7"]})).await;
        if way.revision.has_handshake() {
            let data = json!({"uri": "a:7", "activeVariant": "b"});
            assert_refusal(listening.unwrap_err(), "Resource not found: a:7", data);
        } else {
            assert_eq!(
                listening.unwrap().accepted()["resourceSubscriptions"].to_json(),
                r#"["r:1"]"#
            );
        }
    }
}

#[tokio::test]
async fn a_session_unsubscribes_from_any_variant_even_once_the_resource_is_gone() {
    for way in Way::HANDSHAKE {
        let (server, [a, b, _]) = servers();
        let client = way.connect(client(), &server).await;
        let change = |id, method| ask(&client, Some(id), method, json!({"uri": "r:1"}));
        change("b", "resources/subscribe").await.unwrap();
        let error = change("a", "resources/subscribe").await.unwrap_err();
        assert_eq!(error.message(), "Subscribed in the variant b; unsubscribe first");

        b.registry().remove(Kind::Resource, "r:1");
        change("a", "resources/unsubscribe").await.unwrap();
        let filter = json!({"resourceSubscriptions": ["r:1"], "toolsListChanged": true});
        let mut updates = client.listen(filter).await.unwrap();
        b.registry().add(Entry::text("r:1", "1", "")).unwrap();
        b.notifier().resource_updated("r:1");
        b.registry().remove(Kind::Tool, "who");
        assert_eq!(next(&mut updates).await, "b notifications/tools/list_changed");
        a.notifier().resource_updated("r:1");
        assert_eq!(next(&mut updates).await, "a r:1");
    }
}
