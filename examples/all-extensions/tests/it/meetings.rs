//! What one extension promises still holds beside another.

use std::{fs, io};

use all_extensions::{CARD, Part, Ticket, VIEW, client, server, tour};
use mcp_extend::{
    Builder, Call, Client, Error, Next, Payload, Reply, Server, code, method::ListTools,
};
use mcp_extend_action_metadata::{Action, Claims};
use mcp_extend_apps::{AppsClient, Audience, ToolUi};
use mcp_extend_groups::{Group, Groups, GroupsClient};
use mcp_extend_tasks::{KeepHandle, Started, TasksClient};
use mcp_extend_testkit::Way;
use mcp_extend_trust_annotations::Marks;
use mcp_extend_variants::{InVariant, VariantsHost};
use serde_json::json;
use tempfile::TempDir;

const TICKET: Ticket = Ticket { number: 7 };

fn desk(on: &[Part]) -> (Builder<Server>, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (server(on, folder.path(), io::sink()).unwrap(), folder)
}

/// The result of the task that `read` becomes, as the server stored it.
async fn stored_result(client: &Client) -> Payload {
    let Started::Task(task) = client.start_tool("read", TICKET).await.unwrap() else {
        panic!("not a task")
    };
    task.wait().await.unwrap();
    let task =
        client.call_named::<Payload>("tasks/get", json!({"taskId": task.id()})).await.unwrap();
    task["result"].clone()
}

fn manager() -> Builder<Client> {
    let preference = VariantsHost::new();
    preference.select(Some("manager"));
    client(&[Part::Groups, Part::Tasks]).extension(preference)
}

#[tokio::test]
async fn an_interceptor_redacts_a_tasks_result_before_it_is_stored() {
    for way in Way::STATELESS {
        let (server, folder) = desk(&Part::ALL);
        let server = server.build().unwrap();
        let result = stored_result(&way.connect(client(&[Part::Tasks]), &server).await).await;
        assert_eq!(result["content"][0]["text"], "#7: You charged [card] twice.");

        let files = fs::read_dir(folder.path())
            .unwrap()
            .flat_map(|file| fs::read(file.unwrap().path()).unwrap());
        let disk = String::from_utf8_lossy(&files.collect::<Vec<_>>()).into_owned();
        assert!(disk.contains("[card]") && !disk.contains(CARD));
    }
}

#[tokio::test]
async fn a_clients_interceptor_refuses_a_call_that_would_be_a_task() {
    let (server, _folder) = desk(&Part::ALL);
    let server = server.build().unwrap();
    let (client, wire) =
        mcp_extend::testing::connect(&client(&Part::ALL).build().unwrap(), &server).await.unwrap();
    let refused = client.start_tool("read", json!({"number": 7, "note": CARD})).await.unwrap_err();
    assert_eq!(refused.code(), code::INVALID_PARAMS);
    assert_eq!(wire.methods(), ["server/discover"]);
}

#[tokio::test]
async fn trust_marks_survive_a_task_and_its_redaction() {
    for way in Way::STATELESS {
        let (server, _folder) = desk(&Part::ALL);
        let server = server.build().unwrap();
        let client = way.connect(client(&Part::ALL), &server).await;
        let followed = client.call_tool("read", TICKET).await.unwrap().payload().clone();
        for result in [followed, stored_result(&client).await] {
            assert_eq!(Marks::on(&result).untrusted, Some(true));
            assert_eq!(Marks::on(&result["content"][0]).untrusted, Some(true));
        }
    }
}

#[tokio::test]
async fn each_variant_has_its_own_groups() {
    for way in Way::ALL {
        let (server, _folder) = desk(&Part::ALL);
        let server = server.build().unwrap();
        let agent = way.connect(client(&Part::ALL), &server).await;
        assert_eq!(agent.list_groups().await.unwrap().len(), 1);
        assert!(agent.get_group("reports").await.unwrap().is_none());

        let manager = way.connect(manager(), &server).await;
        assert_eq!(manager.list_tools().await.unwrap().len(), 1);
        assert_eq!(manager.list_groups().await.unwrap().len(), 2);
        assert_eq!(manager.get_group("reports").await.unwrap().unwrap().tools[0]["name"], "export");
    }
}

#[tokio::test]
async fn a_group_in_a_variant_hides_what_the_outer_server_hides() {
    async fn hide_export(
        call: Call<ListTools>,
        next: Next<ListTools>,
    ) -> Result<Reply<ListTools>, Error> {
        let mut reply = next.run(call).await?;
        reply.edit(|list| list.tools.retain(|tool| tool.name != "export"))?;
        Ok(reply)
    }
    for way in Way::ALL {
        let (server, _folder) = desk(&Part::ALL);
        let server = server.receiving("hide", hide_export).build().unwrap();
        let manager = way.connect(manager(), &server).await;
        assert!(manager.get_group("reports").await.unwrap().is_none());
        assert!(
            Action::of(&manager.get_group("wrap-up").await.unwrap().unwrap().tools[0]).is_some()
        );
    }
}

#[tokio::test]
async fn groups_on_the_outer_server_follow_the_variant() {
    for way in Way::ALL {
        let (server, _folder) = desk(&[Part::Variants]);
        let groups =
            Groups::new().dynamic().group(Group::new("reports", "Monthly").tools(["export"]));
        let server = server.extension(groups).build().unwrap();
        let agent = way.connect(client(&Part::ALL), &server).await;
        assert!(agent.list_groups().await.unwrap().is_empty());
        let manager = way.connect(manager(), &server).await;
        assert_eq!(manager.get_group("reports").await.unwrap().unwrap().tools[0]["name"], "export");
    }
}

#[test]
fn groups_both_outside_and_inside_a_variant_are_refused() {
    // Only one could answer `groups/list`, and the other's entries would be in no list at all.
    let (server, _folder) = desk(&[Part::Variants, Part::Groups]);
    let groups = Groups::new().dynamic().group(Group::new("reading", "First").tools(["read"]));
    let error = server.extension(groups).build().unwrap_err().to_string();
    assert!(error.contains("groups"), "{error}");
}

#[tokio::test]
async fn a_tool_in_a_variant_runs_as_a_task() {
    for way in Way::STATELESS {
        let (server, _folder) = desk(&Part::ALL);
        let server = server.build().unwrap();
        let client = way.connect(client(&Part::ALL), &server).await;
        let export = client.call_tool("export", ()).in_variant("manager").extension(KeepHandle);
        let handle = export.result_as::<Payload>().await.unwrap();
        assert_eq!(handle["resultType"], "task");
        // The handle works without naming the variant again.
        let result = client.task(handle["taskId"].as_str().unwrap()).result().await.unwrap();
        assert_eq!(result.content[0].as_text().unwrap().text, "7,[card]");

        let elsewhere = client.call_tool("export", ()).await.unwrap_err();
        assert_eq!(elsewhere.code(), code::INVALID_PARAMS);
    }
}

#[tokio::test]
async fn a_host_has_the_action_of_a_grouped_tool() {
    for way in Way::ALL {
        let (server, _folder) = desk(&Part::ALL);
        let server = server.build().unwrap();
        let client = way.connect(client(&Part::ALL), &server).await;
        assert!(Claims::fetch(&client).await.unwrap().action("close").is_some());
    }
}

#[tokio::test]
async fn a_view_calls_a_task_and_a_grouped_tool() {
    for way in Way::ALL {
        let (server, _folder) = desk(&Part::ALL);
        let server = server.build().unwrap();
        let client = way.connect(client(&Part::ALL), &server).await;
        let tools = client.tools_for(Audience::Model).await.unwrap();
        assert_eq!(ToolUi::of(tools[0].payload()).resource_uri.as_deref(), Some(VIEW));
        let view = client.read_view(VIEW).await.unwrap();
        for (tool, text) in [("read", "#7: You charged [card] twice."), ("close", "#7 is closed.")]
        {
            assert_eq!(
                view.call_tool(tool, TICKET).await.unwrap().payload()["content"][0]["text"],
                text
            );
        }
    }
}

#[tokio::test]
async fn search_finds_skills_and_views_and_audit_sees_each_call_once() {
    let official = [Part::Tasks, Part::Skills, Part::Apps];
    for way in Way::STATELESS {
        let folder = tempfile::tempdir().unwrap();
        let trail = folder.path().join("audit.jsonl");
        let server = server(&official, folder.path(), fs::File::create(&trail).unwrap())
            .unwrap()
            .build()
            .unwrap();
        let seen = tour(&way.connect_as("ada", client(&official), &server).await, &official)
            .await
            .unwrap();
        for uri in ["desk://hours", "skill://refunds/SKILL.md", VIEW] {
            assert!(seen.contains(&format!("found: {uri}")), "{seen:?}");
        }

        let lines: Vec<_> = fs::read_to_string(trail)
            .unwrap()
            .lines()
            .map(|line| Payload::parse(line).unwrap())
            .collect();
        let count = |method: &str| lines.iter().filter(|line| line["method"] == method).count();
        assert_eq!(["tools/call", "skills/list", "com.example/search"].map(count), [3, 1, 1]);
        // The view and the skill. What search reads for itself is not the caller's doing.
        assert_eq!(count("resources/read"), 2);
        assert!(count("tasks/get") + count("subscriptions/listen") >= 2);
        assert!(lines.iter().all(|line| line["caller"] == "ada"));
    }
}

#[tokio::test]
async fn a_look_up_has_each_grouped_tool_once_whatever_the_page_size() {
    for way in Way::ALL {
        let (server, _folder) = desk(&[Part::Groups]);
        let server = server.limits(|limits| limits.page_size = 1).build().unwrap();
        let client = way.connect(client(&[Part::Groups]), &server).await;
        let tools = client.definitions(mcp_extend::Kind::Tool).await.unwrap();
        assert_eq!(
            tools.iter().map(|tool| tool["name"].clone()).collect::<Vec<_>>(),
            ["read", "close", "export"]
        );
        assert_eq!(client.list_tools().await.unwrap().len(), 1);
    }
}
