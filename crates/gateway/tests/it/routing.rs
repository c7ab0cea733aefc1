//! All that finds its member by something other than a tool's name.

use mcp_extend::{
    Builder, Call, Context, Entry, Kind, Next, Payload, Reply, Revision, Server, code,
    method::{CallTool, Elicit},
};
use mcp_extend_tasks::{Mode, Tasks};
use mcp_extend_testkit::{self as kit, Way};
use serde_json::json;

use crate::support::{
    ask, builder, call, expect_change, ids, listen_to_tools, member, member_of, origin, read,
    serve, soon,
};

/// Each of its resources holds its name.
fn library(name: &'static str) -> Builder<Server> {
    let template = |text: &str| {
        Entry::template(text, "template", move |_: Payload, _| async move { Ok(name.to_owned()) })
    };
    let link = Entry::tool("link", |(), _| async {
        let link = json!({"type": "resource_link", "uri": "any://7", "name": "seven"});
        Payload::from(json!({"content": [link]})).decode::<mcp_extend::model::CallToolResult>()
    });
    kit::server()
        .entry(Entry::text("both://x", "both", name))
        .entry(Entry::text(&format!("own://{name}"), "own", name))
        .entry(
            template(&format!("{name}://{{id}}/page"))
                .complete(move |_, _| async move { Ok(vec![name.to_owned()]) }),
        )
        .entry(template(&format!("any://{{{name}}}")))
        .entry(link)
}

#[tokio::test]
async fn resources_and_completions_find_their_member() {
    for way in Way::ALL {
        let members = [member("none", origin("none", &["x"]))];
        let members = members.into_iter().chain(["a", "b"].map(|it| member(it, library(it))));
        let (server, gateway) = serve(builder(members));
        let client = way.connect(kit::client(), &server).await;

        for (uri, owner) in [("own://b", "b"), ("b://1/page", "b"), ("both://x", "a")] {
            assert_eq!(read(&client, uri).await.unwrap(), owner);
        }
        let unknown = read(&client, "other://x").await.unwrap_err();
        assert!(matches!(unknown.code(), code::RESOURCE_NOT_FOUND | code::INVALID_PARAMS));
        assert_eq!(ids(&client, Kind::Resource).await, ["both://x", "own://a", "own://b"]);
        assert!(gateway.mismatches()[0].contains("\"both://x\" of the upstream `b`"));

        assert_eq!(read(&client, "any://7").await.unwrap(), "a");
        client.call_tool("b_link", ()).await.unwrap();
        assert_eq!(read(&client, "any://7").await.unwrap(), "b");

        let reference = json!({"type": "ref/resource", "uri": "b://{id}/page"});
        let params = json!({"ref": reference, "argument": {"name": "id", "value": ""}});
        let completed = ask(&client, "completion/complete", params).await.unwrap();
        assert_eq!(completed["completion"]["values"][0], "b");
    }
}

#[tokio::test]
async fn one_subscription_hears_all_members() {
    for way in Way::ALL {
        let a = library("a").build().unwrap();
        let b = library("b").revisions(..Revision::V2026_07_28).build().unwrap();
        let (server, _) = serve(builder([member_of("a", &a), member_of("b", &b)]));
        let client = way.connect(kit::client(), &server).await;

        let filter = json!({"resourceSubscriptions": ["own://a", "own://b"]});
        let mut updates = soon(client.listen(&filter)).await.unwrap();
        assert_eq!(*updates.accepted(), Payload::from(filter));
        for (member, uri) in [(&b, "own://b"), (&a, "own://a")] {
            member.notifier().resource_updated(uri);
            assert_eq!(soon(updates.message()).await.unwrap().params()["uri"], uri);
        }

        let mut changes = listen_to_tools(&client).await;
        b.registry().add(Entry::tool("new", |(), _| async { Ok("new".to_owned()) })).unwrap();
        expect_change(&mut changes).await;
        assert_eq!(call(&client, "b_new").await.unwrap(), "new");
    }
}

#[tokio::test]
async fn a_member_of_either_era_can_ask_the_caller() {
    let asking = || {
        kit::server().tool("ask", "Asks", |(), cx: Context| async move {
            let schema = json!({"type": "object", "properties": {}});
            let question = json!({"message": "Well?", "requestedSchema": schema});
            let answer = cx.input::<Elicit>("question", Payload::from(question).decode()?)?;
            Ok(Payload::encode(&answer)?["action"].to_string())
        })
    };
    for way in Way::ALL {
        let old = asking().revisions(..Revision::V2026_07_28);
        let (server, _) = serve(builder([member("new", asking()), member("old", old)]));
        let client = kit::client()
            .on_elicitation(|_, _| async { Payload::from(json!({"action": "decline"})).decode() });
        let client = way.connect(client, &server).await;
        for tool in ["new_ask", "old_ask"] {
            assert_eq!(call(&client, tool).await.unwrap(), "\"decline\"");
        }
    }
}

#[tokio::test]
async fn a_task_goes_back_to_its_member() {
    for way in Way::STATELESS {
        let folder = tempfile::tempdir().unwrap();
        let members = ["a", "b"].map(|name| {
            let tasks = Tasks::sqlite(folder.path().join(name)).tool("job", Mode::Always);
            let server = origin(name, &["job"]).extension(tasks).build().unwrap();
            member_of(name, &server)
        });
        let (server, _) = serve(builder(members));
        let client = kit::client().capability("extensions", json!({mcp_extend_tasks::ID: {}}));
        let client = client.rules("tasks/get", mcp_extend::Rules::new().name_header("taskId"));
        let client = way.connect(client, &server).await;
        assert!(client.extension(mcp_extend_tasks::ID).is_some());

        let handle = ask(&client, "tools/call", json!({"name": "b_job"})).await.unwrap();
        let id = handle["taskId"].as_str().unwrap().into_owned();
        let task = loop {
            let task = ask(&client, "tasks/get", json!({"taskId": id})).await.unwrap();
            if task["status"] != "working" {
                break task;
            }
        };
        assert!(task["taskId"] == *id && task["result"]["content"][0]["text"] == "b job");
        for other in [id.replacen("b:", "a:", 1), id.replacen("b:", "", 1)] {
            let error = ask(&client, "tasks/get", json!({"taskId": other})).await.unwrap_err();
            assert_eq!(error.code(), code::INVALID_PARAMS);
        }
    }
}

/// A server with the tasks of 2025-11-25, whose one task has the id "1".
fn old_tasks(name: &'static str) -> Builder<Server> {
    let start = |call: Call<CallTool>, _: Next<CallTool>| async move {
        call.peer().notify_named("notifications/tasks/status", json!({"taskId": "1"})).await?;
        Reply::new(json!({"content": [], "task": {"taskId": "1"}}))
    };
    let result = move |params: Payload, _| async move {
        assert_eq!(params["taskId"], "1");
        Ok(json!({"of": name, "_meta": {"io.modelcontextprotocol/related-task": {"taskId": "1"}}}))
    };
    origin(name, &["job"])
        .capability("tasks", json!({"list": {}}))
        .receiving("start", start)
        .on_named_request("tasks/result", result)
        .on_named_request("tasks/list", async |_: Payload, _| {
            Ok(json!({"tasks": [{"taskId": "1"}]}))
        })
}

#[tokio::test]
async fn members_may_choose_the_same_task_id() {
    let (server, _) = serve(builder(["a", "b"].map(|name| member(name, old_tasks(name)))));
    let client = kit::client().revisions(..Revision::V2026_07_28).build().unwrap();
    let (client, transcript) = mcp_extend::testing::connect(&client, &server).await.unwrap();

    let started = ask(&client, "tools/call", json!({"name": "b_job"})).await.unwrap();
    assert_eq!(started["task"]["taskId"], "b:1");
    assert!(transcript.from_server().iter().any(|it| it["params"]["taskId"] == "b:1"));
    let listed = ask(&client, "tasks/list", json!({})).await.unwrap();
    assert_eq!(listed["tasks"], Payload::from(json!([{"taskId": "a:1"}, {"taskId": "b:1"}])));
    let result = ask(&client, "tasks/result", json!({"taskId": "b:1"})).await.unwrap();
    assert_eq!(result["of"], "b");
    assert_eq!(result.meta()["io.modelcontextprotocol/related-task"]["taskId"], "b:1");
}
