//! The tasks that a provider makes itself belong to their callers.

use std::sync::atomic::{AtomicUsize, Ordering};

use mcp_extend::{
    Call, Client, Error, Manifest, Message, Payload, Provider, Reply, Revision, Server, code,
};
use mcp_extend_tasks::{ID, PrivateTasks, Storage};
use mcp_extend_testkit::{self as kit, Way};
use serde_json::{Value, json};

/// Numbers its tasks from 1, and shows any of them to anybody.
#[derive(Default)]
struct Trusting(AtomicUsize);

impl Provider for Trusting {
    fn manifest(&self, _: Revision) -> Option<Manifest> {
        Some(Manifest::new("trusting", json!({"tools": {}, "extensions": {ID: {}}})))
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let new_id = || (self.0.fetch_add(1, Ordering::Relaxed) + 1).to_string();
        match call.method() {
            "tools/call" if call.revision().has_handshake() => {
                Reply::new(json!({"content": [], "task": {"taskId": new_id()}}))
            }
            "tools/call" => Reply::new(json!({"resultType": "task", "taskId": new_id()})),
            "tasks/list" => Reply::new(json!({"tasks": [{"taskId": "1"}, {"taskId": "2"}]})),
            "subscriptions/listen" => {
                let acknowledged = "notifications/subscriptions/acknowledged";
                let filter = json!({"notifications": call.params()["notifications"]});
                call.peer().notify_named(acknowledged, filter).await?;
                std::future::pending().await
            }
            method if method.starts_with("tasks/") => Reply::new(json!({"secret": true})),
            other => Err(Error::method_not_found(other)),
        }
    }
}

fn server() -> Server {
    kit::server().mount(PrivateTasks::new(Trusting::default())).build().unwrap()
}

/// Connects as `caller`, and makes a task.
async fn owner(way: Way, caller: &str, server: &Server) -> Client {
    let client = kit::client().capability("extensions", json!({ID: {}}));
    let client = way.connect_as(caller, client, server).await;
    client.call_tool("job", ()).single_round().await.unwrap();
    client
}

async fn ask(client: &Client, method: &str, params: Value) -> Result<Payload, i32> {
    let outcome = client.request(Message::raw(method, params.into())).await;
    outcome.map(|result| result.into_inner()).map_err(|error| error.code())
}

#[tokio::test]
async fn only_its_maker_reaches_a_task_in_either_era() {
    for way in Way::ALL {
        let server = server();
        let (ann, bob) = (owner(way, "ann", &server).await, owner(way, "bob", &server).await);
        let anonymous = way.connect(kit::client(), &server).await;
        for method in ["tasks/get", "tasks/update", "tasks/cancel", "tasks/result"] {
            assert!(ask(&ann, method, json!({"taskId": "1"})).await.is_ok());
            assert!(ask(&bob, method, json!({"taskId": "2"})).await.is_ok());
            for other in [&bob, &anonymous] {
                let refused = ask(other, method, json!({"taskId": "1"})).await;
                assert_eq!(refused, Err(code::INVALID_PARAMS));
            }
        }
        let listed = ask(&bob, "tasks/list", json!({})).await.unwrap();
        assert_eq!(listed["tasks"].to_json(), r#"[{"taskId":"2"}]"#);
    }
}

#[tokio::test]
async fn no_other_way_of_naming_a_task_reaches_it() {
    let (server, way) = (server(), Way::STATELESS[0]);
    let (_ann, bob) = (owner(way, "ann", &server).await, owner(way, "bob", &server).await);
    let related = json!({"io.modelcontextprotocol/related-task": {"taskId": "1"}});
    for (method, params) in [
        ("tasks/get", json!({"taskId": "2", "TASKID": "1"})),
        ("tasks/get", json!({"taskId": "2", "ta\u{17f}\u{212a}Id": "1"})),
        ("tasks/get", json!({"taskId": ["1"]})),
        ("tasks/get", json!({"taskId": 1})),
        ("tools/call", json!({"name": "job", "_meta": related})),
    ] {
        assert_eq!(ask(&bob, method, params).await, Err(code::INVALID_PARAMS));
    }
    let listening = bob.listen(json!({"taskIds": ["1", "2"]})).await.unwrap();
    assert_eq!(listening.accepted()["taskIds"].to_json(), r#"["2"]"#);
}

#[tokio::test]
async fn a_task_of_no_known_owner_is_open_only_without_an_identity() {
    let (server, way) = (server(), Way::STATELESS[0]);
    let (ann, anonymous) = (owner(way, "ann", &server).await, way.connect(kit::client(), &server));
    let earlier = json!({"taskId": "from before the start"});
    assert!(ask(&anonymous.await, "tasks/get", earlier.clone()).await.is_ok());
    assert_eq!(ask(&ann, "tasks/get", earlier).await, Err(code::INVALID_PARAMS));
}

async fn owners_outlast_their_process(storage: Storage) {
    let way = Way::STATELESS[0];
    let replica = || {
        let private = PrivateTasks::new(Trusting::default()).storage(storage.clone());
        kit::server().mount(private).build().unwrap()
    };
    let reaches = async |caller: &str, server: &Server| {
        let client = way.connect_as(caller, kit::client(), server).await;
        ask(&client, "tasks/get", json!({"taskId": "1"})).await.is_ok()
    };
    let (first, second) = (replica(), replica());
    owner(way, "ann", &first).await;
    assert!(reaches("ann", &second).await && !reaches("bob", &second).await);
    let anonymous = way.connect(kit::client(), &second).await;
    assert!(ask(&anonymous, "tasks/get", json!({"taskId": "1"})).await.is_err());

    // The second's provider chooses the same id, which gives neither caller the other's task.
    owner(way, "bob", &second).await;
    assert!(reaches("bob", &second).await);
    assert!(!reaches("bob", &first).await && !reaches("ann", &second).await);
}

mod stored {
    use super::*;

    /// Makes a task for Ann, and tells who reaches it before and after a restart.
    async fn reach_with_a_file_on_demand(path: &std::path::Path, id: usize) -> [[bool; 2]; 2] {
        let (way, mut reach) = (Way::STATELESS[0], [[false; 2]; 2]);
        let [before, after] = [(); 2].map(|()| {
            let private = PrivateTasks::new(Trusting((id - 1).into())).file_on_demand(path);
            kit::server().mount(private).build().unwrap()
        });
        owner(way, "ann", &before).await;
        for (server, reach) in [before, after].iter().zip(&mut reach) {
            for (caller, reaches) in ["ann", "bob"].into_iter().zip(reach) {
                let client = way.connect_as(caller, kit::client(), server).await;
                let task = ask(&client, "tasks/get", json!({"taskId": id.to_string()})).await;
                *reaches = task.is_ok();
            }
        }
        reach
    }

    #[tokio::test]
    async fn a_file_on_demand_keeps_only_long_ids_and_is_not_needed_to_serve() {
        let folder = tempfile::tempdir().unwrap();
        let (path, long) = (folder.path().join("owners.db"), 10_usize.pow(15));
        let (only_ann, nobody) = ([true, false], [false, false]);
        assert_eq!(reach_with_a_file_on_demand(&path, 1).await, [only_ann, nobody]);
        assert!(!path.exists());
        assert_eq!(reach_with_a_file_on_demand(&path, long).await, [only_ann, only_ann]);
        let impossible = path.join("below-a-file.db");
        assert_eq!(reach_with_a_file_on_demand(&impossible, long).await, [only_ann, nobody]);
    }

    #[tokio::test]
    async fn sqlite() {
        let folder = tempfile::tempdir().unwrap();
        owners_outlast_their_process(Storage::sqlite(folder.path().join("owners.db"))).await;
    }

    #[cfg(feature = "postgres")]
    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn postgres() {
        let url = mcp_extend_storage::testing::postgres_url().await;
        owners_outlast_their_process(Storage::postgres(&url).unwrap()).await;
    }
}
