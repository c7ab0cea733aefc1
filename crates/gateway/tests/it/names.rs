//! What tools and prompts are called.

use mcp_extend::{
    Call, Entry, Kind, Next, Payload, code,
    model::{PromptMessage, Role},
};
use mcp_extend_middleware::access::{Access, Rule};
use mcp_extend_testkit::{self as kit, Way};

use crate::support::{builder, call, ids, member, origin, serve};

#[tokio::test]
async fn tools_and_prompts_get_their_members_name() {
    for way in Way::ALL {
        let prompt = Entry::prompt("greet", |(), _| async {
            Ok(vec![PromptMessage::new_text(Role::User, "hello")])
        });
        let paged = origin("a", &["x", "y", "z"]).limits(|limits| limits.page_size = 2);
        let second = origin("b", &["x"]).entry(prompt).instructions("Be brief.");
        let (server, _) = serve(builder([member("a", paged), member("My server!", second)]));
        let client = way.connect(kit::client(), &server).await;

        assert_eq!(ids(&client, Kind::Tool).await, ["a_x", "a_y", "a_z", "My-server_x"]);
        assert_eq!(call(&client, "a_x").await.unwrap(), "a x");
        assert_eq!(call(&client, "My-server_x").await.unwrap(), "b x");
        for unknown in ["x", "c_x", "a", "_", "", "é_x"] {
            assert_eq!(call(&client, unknown).await.unwrap_err().code(), code::INVALID_PARAMS);
        }
        assert_eq!(ids(&client, Kind::Prompt).await, ["My-server_greet"]);
        let prompt = client.get_prompt("My-server_greet", ()).await.unwrap();
        assert_eq!(prompt.payload()["messages"][0]["content"]["text"], "hello");
        let instructions = client.greeting()["instructions"].as_str().unwrap();
        assert!(instructions.contains("`My-server_`") && instructions.ends_with("Be brief."));
    }
}

#[tokio::test]
async fn a_renamed_tool_has_only_its_new_name_and_rules_see_that() {
    let files = member("files", origin("files", &["read", "remove"]))
        .rename_tool("read", "cat")
        .describe_tool("read", "Prints a file")
        .rename_tool("remove", "rm")
        .describe_tool("raed", "Misspelt");
    let gateway = builder([files]).build().unwrap();
    let access = Access::allow_by_default().rule(Rule::deny().tool("rm"));
    let server = kit::server().extension(access).mount(gateway.clone()).build().unwrap();
    let client = Way::ALL[0].connect(kit::client(), &server).await;

    let tools = client.definitions(Kind::Tool).await.unwrap();
    assert_eq!(tools.len(), 1);
    assert!(tools[0]["name"] == "cat" && tools[0]["description"] == "Prints a file");
    assert_eq!(call(&client, "cat").await.unwrap(), "files read");
    for refused in ["rm", "files_remove", "files_REMOVE", "files_read"] {
        assert_eq!(call(&client, refused).await.unwrap_err().code(), code::INVALID_PARAMS);
    }
    let misspelt = "the upstream `files` lists no tool \"raed\" to rename or describe";
    assert_eq!(gateway.mismatches(), [misspelt]);
}

#[tokio::test]
async fn a_clash_is_reported_and_the_listed_tool_is_the_one_that_runs() {
    let members = [member("a", origin("a", &["b_c", "d"])), member("a_b", origin("a_b", &["c"]))];
    let (server, gateway) = serve(builder(members));
    let client = Way::ALL[0].connect(kit::client(), &server).await;
    assert_eq!(ids(&client, Kind::Tool).await, ["a_d", "a_b_c"]);
    assert_eq!(call(&client, "a_b_c").await.unwrap(), "a_b c");
    let [clash] = &gateway.mismatches()[..] else { panic!("there is one clash") };
    assert!(clash.contains("\"b_c\" of the upstream `a`") && clash.contains("`a_b`"), "{clash}");
}

#[tokio::test]
async fn a_tool_that_clients_would_choke_on_costs_only_itself() {
    let spoil = |call: Call, next: Next| async {
        let mut reply = next.run(call).await?;
        if let Some(tool) = reply.payload_mut().pointer_mut("/tools/0") {
            tool.set("inputSchema", Payload::object());
        }
        Ok(reply)
    };
    let spoilt = origin("a", &["bad", "good"]).receiving("spoil", spoil);
    let (server, gateway) = serve(builder([member("a", spoilt)]));
    let client = Way::ALL[0].connect(kit::client(), &server).await;
    assert_eq!(ids(&client, Kind::Tool).await, ["a_good"]);
    assert!(gateway.mismatches()[0].contains("no valid `inputSchema`"));
}

#[tokio::test]
async fn names_that_cannot_work_fail_the_build() {
    let named = |name| member(name, kit::server());
    let cases = [
        (vec![named("a b"), named("a.b")], "prefix `a-b_`"),
        (vec![named("文件")], "ASCII"),
        (
            vec![named("a").rename_tool("x", "z"), named("b").rename_tool("y", "z")],
            "`a` and of `b`",
        ),
    ];
    for (members, cause) in cases {
        let error = builder(members).build().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_tool_that_is_listed_twice_is_offered_once() {
    let repeat = |call: Call, next: Next| async {
        let mut reply = next.run(call).await?;
        if let Some(tools) = reply.payload_mut().get_mut("tools").and_then(Payload::items_mut) {
            tools.push(tools[0].clone());
        }
        Ok(reply)
    };
    let (server, gateway) =
        serve(builder([member("a", origin("a", &["x"]).receiving("repeat", repeat))]));
    let client = Way::ALL[0].connect(kit::client(), &server).await;
    assert_eq!(ids(&client, Kind::Tool).await, ["a_x"]);
    assert!(gateway.mismatches()[0].contains("repeats an earlier one's name"));
}
