//! No caller can take the calls, streams or memory that another needs.

use futures_util::future::select_all;

use crate::support::*;

/// A second client, which the server can tell from the first by its caller or by its connection.
async fn pair(way: Way, server: &Server) -> (Client, Client) {
    match way.http && !way.revision.has_handshake() {
        true => (
            way.connect_as("greedy", client(), server).await,
            way.connect_as("good", client(), server).await,
        ),
        false => (way.connect(client(), server).await, way.connect(client(), server).await),
    }
}

#[both_runtimes]
async fn the_newest_call_of_a_greedy_caller_gives_way() {
    for way in Way::ALL {
        let events = Events::new();
        let server = echo_server()
            .entry(hanging_tool(&events))
            .limits(|limits| limits.calls = 3)
            .build()
            .unwrap();
        let (greedy, good) = pair(way, &server).await;
        let mut hanging = Vec::new();
        for _ in 0..3 {
            hanging.push(tokio::spawn(greedy.call_tool("hang", ()).into_future()));
            assert_eq!(events.next().await, "started");
        }
        assert_eq!(greedy.call::<Echo>(text("")).await.unwrap_err().code(), code::OVERLOADED);

        good.call::<Echo>(text("")).await.unwrap();
        assert_eq!(events.next().await, "handler Some(Displaced)");
        let (outcome, place, _others) = select_all(hanging).await;
        assert_eq!((outcome.unwrap().unwrap_err().code(), place), (code::OVERLOADED, 2));
    }
}

#[both_runtimes]
async fn streams_are_shared_out_evenly() {
    for way in Way::STATELESS {
        let server = echo_server().limits(|limits| limits.streams = 4).build().unwrap();
        let (greedy, good) = pair(way, &server).await;
        let mut open = Vec::new();
        for client in [&greedy, &greedy, &greedy, &greedy, &good, &good] {
            open.push(client.listen(()).await.unwrap());
        }
        for client in [&greedy, &good] {
            assert_eq!(client.listen(()).await.unwrap_err().code(), code::OVERLOADED);
        }
        for displaced in open.drain(2..4) {
            assert_eq!(displaced.finish().await.unwrap_err().code(), code::OVERLOADED);
        }
    }
}

#[both_runtimes]
async fn all_messages_in_memory_have_one_budget() {
    for way in Way::ALL {
        let events = Events::new();
        let server = echo_server().entry(hanging_tool(&events));
        let server = server
            .limits(|limits| (limits.message_size, limits.memory) = (100_000, 0))
            .build()
            .unwrap();
        let (greedy, good) = pair(way, &server).await;
        let large =
            || greedy.call_tool("hang", json!({"padding": "x".repeat(90_000)})).into_future();
        let mut hanging = Vec::new();
        for _ in 0..2 {
            hanging.push(tokio::spawn(large()));
            assert_eq!(events.next().await, "started");
        }
        let refusal = large().await.unwrap_err();
        assert_eq!(refusal.message(), "Too many bytes of messages in memory: the limit is 200000");
        assert_eq!(good.call::<Echo>(text("x".repeat(30_000))).await.unwrap().text.len(), 30_000);
    }
}
