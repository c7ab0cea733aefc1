//! The client's feed, against our server.

use mcp_extend::{ErrorKind, Reason};
use mcp_extend_events::{EventsClient, Mode};
use mcp_extend_testkit::{self as testkit, Way};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};

use crate::{endpoint, support::*};

const MODES: [Mode; 3] = [Mode::Poll, Mode::Push, Mode::Webhook];

#[tokio::test]
async fn each_mode_follows_resumes_and_ends_alike() {
    for way in Way::STATELESS {
        for mode in MODES {
            let (rig, receiver) = (Rig::hooked(way, |_| {}).await, endpoint::receiver().await);
            let open = |filter| {
                rig.client.events(&INCIDENT, filter).mode(mode).receiver(&receiver).floor(TICK)
            };
            let (mut feed, mut twin) =
                (open(only("db")).await.unwrap(), open(only("db")).await.unwrap());
            let start = next_cursor(&mut feed).await;
            rig.events.publish(incident("web", "filtered")).await.unwrap();
            rig.emit(&["a"]).await;
            assert_eq!([take(&mut feed, 1).await, take(&mut twin, 1).await], [["a"], ["a"]]);
            feed.close().await;

            let mut feed = open(only("db")).resume(start).await.unwrap();
            assert_eq!(take(&mut feed, 1).await, ["a"]);
            assert_eq!(
                take(&mut open(only("")).resume("stale".to_owned()).await.unwrap(), 1).await,
                ["gap"]
            );

            rig.events.define(definition().authorize(|_| async { Ok(false) })).unwrap();
            assert_eq!(take(&mut feed, 1).await, ["error -32024"]);
            assert!(soon(feed.update()).await.is_none());
            assert_eq!(refusal(open(only("")).await).0, -32024);
        }
    }
}

#[tokio::test]
async fn the_best_mode_on_offer_is_taken() {
    for way in Way::STATELESS {
        let (rig, receiver) = (Rig::hooked(way, |_| {}).await, endpoint::receiver().await);
        let open = || rig.client.events(&INCIDENT, only(""));
        assert_eq!(open().receiver(&receiver).await.unwrap().mode(), Mode::Webhook);
        assert_eq!(open().await.unwrap().mode(), Mode::Push);
        rig.events.define(definition().modes(&[Mode::Poll, Mode::Webhook])).unwrap();
        assert_eq!(open().await.unwrap().mode(), Mode::Poll);
        assert_eq!(refusal(open().mode(Mode::Push).await).0, -32026);
        assert!(open().mode(Mode::Webhook).await.unwrap_err().to_string().contains(".receiver("));

        let plain = way.connect(testkit::client(), &rig.server).await;
        let error = plain.events(&INCIDENT, only("")).await.unwrap_err();
        assert!(error.to_string().contains(".extension(EventsHost)"));
    }
}

#[tokio::test]
async fn a_feed_outlives_a_new_schema_but_not_its_type_or_its_client() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let mut feed = rig.client.events(&INCIDENT, only("")).await.unwrap();
        rig.events.define(definition().payload_schema(json!({"type": "object"}))).unwrap();
        rig.emit(&["a"]).await;
        assert_eq!(take(&mut feed, 1).await, ["a"]);
        rig.events.remove("incident");
        assert_eq!(take(&mut feed, 1).await, ["error -32023"]);

        rig.events.define(definition()).unwrap();
        let mut feed = rig.client.events(&INCIDENT, only("")).await.unwrap();
        next_cursor(&mut feed).await;
        rig.client.close().await;
        let end = soon(feed.update()).await.unwrap().unwrap_err();
        assert_eq!(end.kind(), ErrorKind::Cancelled(Reason::Disconnected));
    }
}

#[tokio::test]
async fn a_reader_that_pauses_loses_nothing() {
    for way in Way::STATELESS {
        let rig = Rig::new(way).await;
        let cramped = client().limits(|it| (it.stream_buffer, it.stall_timeout) = (2, TICK));
        let client = way.connect(cramped, &rig.server).await;
        let mut feed = client.events(&INCIDENT, only("")).await.unwrap();
        let titles: Vec<_> = (0..80).map(|it| it.to_string()).collect();
        rig.emit(&titles.iter().map(String::as_str).collect::<Vec<_>>()).await;
        // On a byte stream this is answered only once the unread stream has been cancelled.
        soon(client.list_events()).await.unwrap();
        assert_eq!(take(&mut feed, 80).await, titles);
    }
}

#[tokio::test]
async fn over_http_a_feed_outlives_its_server_and_its_connections() {
    let http = Way::STATELESS[1];
    let address = async |rig: &Rig| {
        let url = testkit::serve(rig.server.http()).await;
        url.split('/').nth(2).unwrap().to_owned()
    };
    for mode in [Mode::Poll, Mode::Push] {
        // A balancer that cuts all connections when it is given a server.
        let first = Rig::new(http).await;
        let (switch, mut target) = watch::channel(address(&first).await);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let address = target.borrow_and_update().clone();
                let mut target = target.clone();
                tokio::spawn(async move {
                    let mut far = TcpStream::connect(address).await.unwrap();
                    tokio::select! {
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                        _ = target.changed() => {}
                    }
                });
            }
        });
        let client = client().build().unwrap().connect(testkit::transport(&url)).await.unwrap();
        let mut feed = client.events(&INCIDENT, only("")).mode(mode).floor(TICK).await.unwrap();

        switch.send_modify(|_| {});
        first.emit(&["cut"]).await;
        assert_eq!(take(&mut feed, 1).await, ["cut"]);

        first.server.shutdown().await;
        first.emit(&["down"]).await;
        assert!(tokio::time::timeout(TICK * 25, take(&mut feed, 1)).await.is_err());
        let second = Rig::on(first.database.clone(), http, |_| {}).await;
        switch.send_replace(address(&second).await);
        assert_eq!(take(&mut feed, 1).await, ["down"]);
    }
}
