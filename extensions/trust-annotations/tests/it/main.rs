//! Trust annotations between a real client and server, over each transport.

use std::future::ready;

use mcp_extend::{
    Call, Entry, Error, Next, Payload, Reply,
    method::CallTool,
    model::{self, CallToolResult, ContentBlock},
    rmcp::{ErrorData, RoleServer, ServerHandler, service::RequestContext},
};
use mcp_extend_tasks::{Mode, Started, Tasks, TasksClient, TasksHost};
use mcp_extend_testkit::{Way, client, server};
use mcp_extend_trust_annotations::{EvidenceRef, ID, Marked, Marks, TrustAnnotations, TrustHost};
use serde_json::{Value, json};

fn tool(name: &str, result: Value) -> Entry {
    let result: CallToolResult = serde_json::from_value(result).unwrap();
    Entry::tool(name, move |(), _| ready(Ok(result.clone())))
}

fn text(marks: Value) -> Value {
    json!({"type": "text", "text": "", "_meta": {ID: marks}})
}

fn flags(marks: Marks) -> (Option<bool>, Option<bool>) {
    (marks.sensitive, marks.untrusted)
}

#[tokio::test]
async fn only_chosen_results_are_marked_and_nothing_is_advertised() {
    let server = server()
        .entry(tool("fetch", json!({"content": [], "isError": true})))
        .entry(
            tool("other", json!({"content": []}))
                .set("annotations", json!({"openWorldHint": true})),
        )
        .tool("capabilities", "", |(), cx: mcp_extend::Context| {
            ready(Ok(cx.peer().capabilities().to_string()))
        })
        .extension(TrustAnnotations::new().tool("fetch", Marks::new().untrusted()))
        .build()
        .unwrap();
    for way in Way::ALL {
        let host = way.connect(client().extension(TrustHost), &server).await;
        let marked = host.call_tool("fetch", ()).await.unwrap();
        assert_eq!(marked.meta()[ID], Payload::from(json!({"untrusted": true})));
        assert_eq!(flags(marked.marks()), (None, Some(true)));

        let unmarked = host.call_tool("other", ()).await.unwrap();
        assert_eq!(flags(Marks::of_result(unmarked.payload())), (None, None));
        let declared = host.call_tool("capabilities", ()).await.unwrap();
        let tools: Payload = host.pages("tools/list", "tools").await.unwrap().into();
        for sent in [unmarked.payload(), declared.payload(), host.capabilities(), &tools] {
            assert!(!sent.to_json().contains(ID), "{sent}");
        }
    }
}

#[tokio::test]
async fn true_wins_between_a_result_and_its_blocks() {
    let blocks = [
        text(json!({"sensitive": false, "untrusted": true})),
        text(json!({})),
        text(json!({"untrusted": false})),
    ];
    let result = json!({"content": blocks, "_meta": {ID: {"sensitive": true}}});
    let server = server().entry(tool("t", result)).build().unwrap();
    let expected = [(Some(true), Some(true)), (Some(true), None), (Some(true), Some(false))];
    for way in Way::ALL {
        let result = way.connect(client(), &server).await.call_tool("t", ()).await.unwrap();
        assert!(Marks::of_blocks(result.payload()).map(flags).eq(expected));
        assert_eq!(flags(Marks::of_result(result.payload())), (Some(true), Some(true)));

        let host = way.connect(client().extension(TrustHost), &server).await;
        let blocks = host.call_tool("t", ()).await.unwrap().into_inner().content;
        assert!(blocks.iter().map(Marked::marks).map(flags).eq(expected));
    }
}

#[test]
fn one_blocks_false_says_nothing_of_the_result() {
    let result = json!({"content": [text(json!({"untrusted": false})), text(json!({}))]});
    assert_eq!(Marks::of_result(&result.into()), Marks::new());
}

#[tokio::test]
async fn the_layer_and_a_handler_cannot_weaken_each_other() {
    let evidence = json!({"type": "new.v9", "digest": "sha256:00", "canonicalization": "cbor/rfc8949", "more": 1});
    let own =
        json!({"sensitive": true, "untrusted": false, "evidenceRef": evidence, "future": [1]});
    let mut marks = Marks::new().evidence(EvidenceRef::new("sequence", "sha256:11", "jcs/rfc8785"));
    marks.sensitive = Some(false);
    let server = server()
        .entry(tool("t", json!({"content": [], "_meta": {ID: own}})))
        .extension(TrustAnnotations::new().all_tools(Marks::new().untrusted()).tool("t", marks))
        .build()
        .unwrap();
    for way in Way::ALL {
        let result = way.connect(client(), &server).await.call_tool("t", ()).await.unwrap();
        assert_eq!(result.meta()[ID], Payload::from(own.clone()).with("untrusted", true));
        assert_eq!(result.marks().evidence.unwrap().kind, "new.v9");
    }
}

#[test]
fn a_malformed_member_spoils_no_other() {
    let incomplete = json!({"type": "sequence", "digest": "sha256:00"});
    let block = text(json!({"sensitive": "no", "untrusted": true, "evidenceRef": incomplete}));
    assert_eq!(Marks::on(&block.into()), Marks::new().untrusted());

    let mut block = Payload::from(text(json!("nonsense")));
    Marks::new().sensitive().add_to(&mut block);
    assert_eq!(Marks::on(&block), Marks::new().sensitive());
}

/// Returns each kind of block, marked.
struct Media;

fn evidence() -> EvidenceRef {
    let mut evidence = EvidenceRef::new("data-class.v1", "sha256:00", "jcs/rfc8785");
    evidence.location = Some("audit://1".into());
    evidence
}

impl ServerHandler for Media {
    fn get_info(&self) -> model::ServerConfig {
        model::ServerConfig::new(model::ServerCapabilities::builder().enable_tools().build())
    }

    async fn call_tool(
        &self,
        _: model::CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<model::CallToolResponse, ErrorData> {
        let blocks = [
            ContentBlock::text("a"),
            ContentBlock::image("AA==", "image/png"),
            ContentBlock::audio("AA==", "audio/wav"),
            ContentBlock::embedded_text("note:1", "a"),
            ContentBlock::resource_link(model::Resource::new("note:1", "note")),
        ];
        let blocks = blocks.map(|block| block.marked(&Marks::new().untrusted()));
        Ok(CallToolResult::success(blocks.into()).marked(&Marks::new().evidence(evidence())).into())
    }
}

#[tokio::test]
async fn a_mounted_tools_blocks_of_every_kind_keep_their_marks() {
    let trust = TrustAnnotations::new().tool("media", Marks::new().sensitive());
    let server = server().mount(Media).extension(trust).build().unwrap();
    for way in Way::ALL {
        let result = way.connect(client(), &server).await.call_tool("media", ()).await.unwrap();
        let expected = Marks::new().sensitive().untrusted().evidence(evidence());
        assert_eq!(Marks::of_blocks(result.payload()).collect::<Vec<_>>(), vec![expected; 5]);
        assert_eq!(result.meta()[ID]["evidenceRef"]["ref"], "audit://1");
    }
}

#[tokio::test]
async fn an_alias_does_not_dodge_the_marks() {
    async fn alias(
        mut call: Call<CallTool>,
        next: Next<CallTool>,
    ) -> Result<Reply<CallTool>, Error> {
        call.params_mut().set("name", "secret");
        next.run(call).await
    }
    let server = server()
        .entry(tool("secret", json!({"content": []})))
        .extension(TrustAnnotations::new().tool("secret", Marks::new().sensitive()))
        .receiving("alias", alias)
        .build()
        .unwrap();
    for way in Way::ALL {
        let result = way.connect(client(), &server).await.call_tool("alias", ()).await.unwrap();
        assert_eq!(result.marks().sensitive, Some(true));
    }
}

#[tokio::test]
async fn a_tasks_result_is_marked_whatever_the_order_of_the_extensions() {
    for (way, is_first) in Way::STATELESS.into_iter().flat_map(|way| [(way, true), (way, false)]) {
        let folder = tempfile::tempdir().unwrap();
        let tasks = Tasks::sqlite(folder.path().join("tasks.db")).tool("t", Mode::Always);
        let trust = TrustAnnotations::new().tool("t", Marks::new().sensitive());
        let (server, host) = match is_first {
            true => (
                server().extension(trust).extension(tasks),
                client().extension(TrustHost).extension(TasksHost),
            ),
            false => (
                server().extension(tasks).extension(trust),
                client().extension(TasksHost).extension(TrustHost),
            ),
        };
        let server =
            server.entry(tool("t", json!({"content": [text(json!({}))]}))).build().unwrap();
        let result = way.connect(host, &server).await.call_tool("t", ()).await.unwrap();
        assert_eq!(
            [result.marks().sensitive, result.content[0].marks().sensitive],
            [Some(true); 2]
        );
    }
}

#[test]
fn an_unknown_tool_fails_the_build() {
    let trust = TrustAnnotations::new().tool("fecth", Marks::new().untrusted());
    let server = server().entry(tool("fetch", json!({"content": []}))).extension(trust);
    assert!(server.build().unwrap_err().to_string().contains("there is no tool `fecth`"));
}

#[tokio::test]
async fn a_task_that_a_mounted_server_runs_is_marked_by_every_replica() {
    let folder = tempfile::tempdir().unwrap();
    let tasks = Tasks::sqlite(folder.path().join("tasks.db"));
    let tasks = tasks.tool("secret", Mode::Always).tool("plain", Mode::Always);
    let content = json!({"content": [text(json!({}))]});
    let upstream = server().entry(tool("secret", content.clone())).entry(tool("plain", content));
    let upstream = upstream.extension(tasks).build().unwrap();
    let replica = async || {
        let trust = TrustAnnotations::new().tool("secret", Marks::new().sensitive());
        let server = server().mount(upstream.clone()).extension(trust).build().unwrap();
        Way::STATELESS[0].connect(client().extension(TrustHost).extension(TasksHost), &server).await
    };
    let host = replica().await;
    for (name, sensitive) in [("secret", Some(true)), ("plain", None)] {
        let result = host.call_tool(name, ()).await.unwrap();
        assert_eq!([result.marks().sensitive, result.content[0].marks().sensitive], [sensitive; 2]);
    }

    // Another replica cannot tell which tool made the task, so it assumes the worst.
    let Started::Task(handle) = host.start_tool("plain", ()).await.unwrap() else {
        panic!("no task")
    };
    let id = handle.id().to_owned();
    handle.result().await.unwrap();
    let task = replica().await.call_named::<Payload>("tasks/get", json!({"taskId": id})).await;
    assert_eq!(Marks::on(&task.unwrap()["result"]).sensitive, Some(true));
}
