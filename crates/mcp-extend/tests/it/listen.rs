//! `subscriptions/listen`, and its stand-in in handshake sessions.

use crate::support::*;

fn changing() -> Builder<Server> {
    echo_server().entry(Entry::text("a://1", "1", "")).entry(Entry::text("a://2", "2", ""))
}

#[both_runtimes]
async fn a_listener_gets_what_it_asked_for_and_nothing_else() {
    for way in Way::ALL {
        let server = changing().build().unwrap();
        let client = way.connect(client(), &server).await;
        let filter = json!({"toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": ["a://1"], "unknown": true});
        let mut changes = client.listen(filter).await.unwrap();
        assert_eq!(
            *changes.accepted(),
            payload(json!({"toolsListChanged": true, "resourceSubscriptions": ["a://1"]}))
        );

        server.notifier().resource_updated("a://2");
        server.registry().add(Entry::text("a://3", "3", "")).unwrap();
        server.notifier().resource_updated("a://1");
        server.registry().add(Entry::tool("new", echo_tool)).unwrap();
        assert_eq!(
            changes.message().await.unwrap().decode::<ResourceUpdated>().unwrap().unwrap().uri,
            "a://1"
        );
        assert!(changes.message().await.unwrap().is::<ToolsChanged>());
    }
}

#[both_runtimes]
async fn each_message_of_a_stream_carries_its_subscription_id() {
    let server = changing().build().unwrap();
    let mut wire = Wire::new(&server);
    let acknowledgement = ask(
        &mut wire,
        request("s", Listen::METHOD, json!({"notifications": {"toolsListChanged": true}})),
    )
    .await;
    server.notifier().publish::<ToolsChanged>(()).unwrap();
    server.shutdown().await;
    let (change, end) = (wire.receive().await.unwrap(), wire.receive().await.unwrap());

    assert_eq!(acknowledgement["method"], Acknowledged::METHOD);
    assert_eq!(change["method"], ToolsChanged::METHOD);
    for body in [&acknowledgement["params"], &change["params"], &end["result"]] {
        assert_eq!(body.meta()["io.modelcontextprotocol/subscriptionId"], "s");
    }
}

#[both_runtimes]
async fn a_layer_sees_a_listen_start_can_refuse_it_and_learns_how_it_ended() {
    async fn refuse(call: Call<Listen>, next: Next<Listen>) -> Result<Reply<Listen>, Error> {
        assert!(call.is_long_lived());
        if call.params()["notifications"].members().len() == 0 {
            Err(Error::new(1, "empty"))
        } else {
            next.run(call).await
        }
    }
    for way in Way::STATELESS {
        let events = Events::new();
        let server = changing()
            .receiving("audit", events.guarded::<Listen>("audit"))
            .receiving("refuse", refuse)
            .build()
            .unwrap();
        let client = way.connect(client(), &server).await;
        assert_eq!(client.listen(()).await.unwrap_err().code(), 1);
        assert_eq!(events.next().await, "audit None");
        drop(client.listen(json!({"toolsListChanged": true})).await.unwrap());
        assert_eq!(
            events.next().await,
            if way.http { "audit Some(Disconnected)" } else { "audit Some(Cancelled)" }
        );
    }
}

#[both_runtimes]
async fn a_listener_that_overflows_is_ended_with_an_error() {
    let notes = |setup: &mut Setup<Server>| {
        setup.listen_key(ListenKey::flag::<Note>("notes"));
        Ok(())
    };
    for way in Way::STATELESS {
        let server = changing()
            .extension_with("x/notes", notes)
            .limits(|limits| limits.stream_buffer = 4)
            .build()
            .unwrap();
        let client = way.connect(client(), &server).await;
        let flooded = client.listen(json!({"notes": true})).await.unwrap();
        (0..50).for_each(|n| server.notifier().publish::<Note>(text(n)).unwrap());
        assert_eq!(flooded.finish().await.unwrap_err().code(), code::OVERLOADED);
        client.call::<Echo>(text("")).await.unwrap();
    }
}

#[both_runtimes]
async fn a_burst_of_changes_ends_no_listener_and_leaves_no_resource_out() {
    for way in Way::ALL {
        let server = changing().limits(|limits| limits.stream_buffer = 4).build().unwrap();
        let client = way.connect(client(), &server).await;
        let uris: Vec<_> = (0..10).map(|n| format!("a://{n}")).collect();
        let mut changes = client.listen(json!({"resourceSubscriptions": uris})).await.unwrap();
        for uri in &uris {
            (0..50).for_each(|_| server.notifier().resource_updated(uri));
        }
        for uri in &uris {
            while changes.message().await.unwrap().params()["uri"] != **uri {}
        }
    }
}

#[both_runtimes]
async fn a_relay_carries_changes_to_another_replica_without_an_echo() {
    let (one, two) = (changing().build().unwrap(), changing().build().unwrap());
    for (from, to) in [(&one, two.notifier().clone()), (&two, one.notifier().clone())] {
        from.notifier().relay(move |message| to.deliver(message));
    }
    let client = Way::ALL[0].connect(client(), &two).await;
    let mut changes =
        client.listen(json!({"resourceSubscriptions": ["a://1", "a://2"]})).await.unwrap();
    for uri in ["a://1", "a://2"] {
        one.notifier().resource_updated(uri);
        assert_eq!(changes.message().await.unwrap().params()["uri"], uri);
    }
}

#[both_runtimes]
async fn a_session_unsubscribes_when_its_last_subscription_goes() {
    let client = client().revisions(..=Revision::V2025_11_25).build().unwrap();
    let (client, wire) = testing::connect(&client, &changing().build().unwrap()).await.unwrap();
    let filter = || json!({"resourceSubscriptions": ["a://1"]});
    let subscriptions =
        [client.listen(filter()).await.unwrap(), client.listen(filter()).await.unwrap()];
    wire.clear();
    for subscription in subscriptions {
        drop(subscription);
        client.call::<Ping>(()).await.unwrap();
    }
    assert_eq!(wire.methods(), ["ping", "resources/unsubscribe", "ping"]);
}

#[both_runtimes]
async fn a_watcher_runs_while_the_subscription_is_only_held() {
    for way in Way::ALL {
        let (server, events) = (changing().build().unwrap(), Events::new());
        let watcher = with_state(events.clone(), |events: Events, (): (), _| async move {
            events.push("changed");
            Ok(())
        });
        let client = way.connect(client().watch::<ToolsChanged>(watcher), &server).await;
        let _held = client.listen(json!({"toolsListChanged": true})).await.unwrap();
        server.notifier().publish::<ToolsChanged>(()).unwrap();
        assert_eq!(events.next().await, "changed");
    }
}
