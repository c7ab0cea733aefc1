//! Payloads arrive as they were sent, and `_meta` can be edited at any depth.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

use crate::support::*;

const ODD: &str = r#"{"content":[],"tools":1,"action":null,"isError":{},"big":123456789012345678901234567890,"tiny":1.0E-400,"half":"\ud800","nested":[{"_meta":{"odd key!":[]}}]}"#;

fn reflecting() -> Builder<Server> {
    let refuse = |params: Payload, _| async move {
        Err::<(), _>(Error::new(1, "no").with_data(params["value"].clone()))
    };
    server()
        .on_named_request(
            "reflect",
            |params: Payload, _| async move { Ok(params["value"].clone()) },
        )
        .on_named_request("refuse", refuse)
}

#[both_runtimes]
async fn results_and_error_data_arrive_as_sent_through_idle_layers() {
    async fn read(call: Call, next: Next) -> Result<Reply, Error> {
        assert!(call.params()["value"]["nested"][0].meta()["absent"].is_null());
        next.run(call).await
    }
    let server = reflecting().receiving("read", read).build().unwrap();
    let odd = Payload::parse(ODD).unwrap();
    for way in Way::ALL {
        let client = way.connect(client().sending("read", read), &server).await;
        let send = |method| {
            client.request(Message::raw(method, Payload::object().with("value", odd.clone())))
        };
        assert!(send("reflect").await.unwrap().to_json().starts_with(ODD.trim_end_matches('}')));
        assert_eq!(send("refuse").await.unwrap_err().data().unwrap().to_json(), ODD);
    }
}

#[both_runtimes]
async fn a_typed_result_keeps_its_raw_payload() {
    let annotations = json!({"readOnlyHint": true, "com.example/unknown": {"a": 1}});
    let server = server()
        .entry(Entry::tool("echo", echo_tool).set("annotations", &annotations))
        .build()
        .unwrap();
    for way in Way::ALL {
        let tools = way.connect(client(), &server).await.list_tools().await.unwrap();
        assert_eq!(tools[0].annotations.as_ref().unwrap().read_only_hint, Some(true));
        assert_eq!(tools[0].payload()["annotations"], payload(annotations.clone()));
    }
}

#[both_runtimes]
async fn a_typed_edit_of_a_list_keeps_what_rmcp_does_not_know() {
    async fn edit(call: Call<ListTools>, next: Next<ListTools>) -> Result<Reply<ListTools>, Error> {
        let mut reply = next.run(call).await?;
        reply.edit(|list| {
            list.tools.retain(|tool| tool.name != "b");
            list.tools.reverse();
            list.tools.iter_mut().for_each(|tool| tool.description = Some("edited".into()));
        })?;
        Ok(reply)
    }
    let tool = |name| {
        Entry::tool(name, echo_tool).set("annotations", json!({"owner": name})).set("extra", name)
    };
    let server = server()
        .entry(tool("a"))
        .entry(tool("b"))
        .entry(tool("c"))
        .receiving("edit", edit)
        .build()
        .unwrap();
    let tools = Way::ALL[0].connect(client(), &server).await.list_tools().await.unwrap();
    let summary = |tool: &Payload| {
        format!(
            "{} {} {} {}",
            tool["name"], tool["description"], tool["annotations"]["owner"], tool["extra"]
        )
    };
    assert!(
        tools
            .iter()
            .map(|tool| summary(tool.payload()))
            .eq([r#""c" "edited" "c" "c""#, r#""a" "edited" "a" "a""#])
    );
}

#[both_runtimes]
async fn meta_from_the_caller_a_layer_and_progress_is_one_object() {
    async fn add(mut call: Call<Echo>, next: Next<Echo>) -> Result<Reply<Echo>, Error> {
        call.meta_mut()
            .insert("com.example/layer", 1)?
            .insert_if_absent("com.example/caller", "lost")?;
        next.run(call).await
    }
    let (client, wire) = testing::connect(
        &client().sending("add", add).build().unwrap(),
        &echo_server().build().unwrap(),
    )
    .await
    .unwrap();
    let result =
        client.call::<Echo>(text("")).meta("com.example/caller", 2).progress(true).await.unwrap();
    let meta = wire.from_client()[1]["params"].meta().clone();
    assert_eq!(
        (meta["com.example/layer"].as_i64(), meta["com.example/caller"].as_i64()),
        (Some(1), Some(2))
    );
    assert!(meta.get("progressToken").is_some());
    assert!(
        result.meta().members().all(|(key, _)| key == "io.modelcontextprotocol/serverInfo"),
        "request metadata was copied"
    );
}

#[both_runtimes]
async fn one_metadata_value_serves_two_calls_with_distinct_tokens() {
    let (client, wire) =
        testing::connect(&client().build().unwrap(), &echo_server().build().unwrap())
            .await
            .unwrap();
    let params = payload(json!({"text": "", "_meta": {"com.example/shared": 1}}));
    let call = || client.request(Message::raw(Echo::METHOD, params.clone())).stream().finish();
    tokio::try_join!(call(), call()).unwrap();
    let token = |index: usize| wire.from_client()[index]["params"].meta()["progressToken"].clone();
    assert_ne!(token(1), token(2));
    assert_eq!(*params.meta(), payload(json!({"com.example/shared": 1})));
}

#[both_runtimes]
async fn reading_meta_adds_neither_meta_nor_params() {
    async fn read(mut call: Call, next: Next) -> Result<Reply, Error> {
        assert!(call.meta()["com.example/a"].is_null());
        assert!(call.meta_mut().remove("com.example/a")?.is_none());
        next.run(call).await
    }
    let client =
        client().revisions(..=Revision::V2025_11_25).sending("read", read).build().unwrap();
    let (client, wire) =
        testing::connect(&client, &echo_server().receiving("read", read).build().unwrap())
            .await
            .unwrap();
    client.call::<Echo>(text("")).await.unwrap();
    assert!(!wire.to_string().contains("_meta"));
    assert_eq!(
        wire.from_client()[1].to_json(),
        r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#
    );
}

#[test]
fn meta_is_added_changed_and_removed_at_any_depth() {
    let mut result =
        Payload::parse(r#"{"a/b":[{"_meta":{"odd key!":1,"gone":2}},{"x":1.50}]}"#).unwrap();
    let mut meta = result.pointer_mut("/a~1b/0").unwrap().meta_mut();
    meta.insert("odd key!", 3).unwrap().remove("gone").unwrap();
    for key in ["new odd key!", "1a/b", "a/b/c", "a./b", "-a"] {
        assert!(
            meta.insert(key, 1).unwrap_err().to_string().contains("not a valid `_meta` key"),
            "{key}"
        );
    }
    result.pointer_mut("/a~1b/1").unwrap().meta_mut().insert("com.example/new", "é\n").unwrap();
    assert_eq!(
        result.to_json(),
        r#"{"a/b":[{"_meta":{"odd key!":3}},{"x":1.50,"_meta":{"com.example/new":"é\n"}}]}"#
    );
}

#[test]
fn a_string_reads_as_in_serde_json_wherever_its_escapes_and_faults_stand() {
    let pieces = ["", "é", r"\\", r#"\""#, r#"\\\""#, r"\u00e9", r"\u00", r"\x", "\\", "\"", "\t"];
    for piece in pieces {
        for (before, after) in (0..140).flat_map(|before| [0, 1, 70].map(|after| (before, after))) {
            let json = format!(r#""{}{piece}{}""#, "a".repeat(before), "x".repeat(after));
            let read = Payload::parse(&json).ok().map(|it| it.as_str().unwrap().into_owned());
            assert_eq!(read, serde_json::from_str::<String>(&json).ok(), "{json}");
        }
    }
}

#[test]
fn an_escaped_key_is_the_same_key() {
    let mut params = Payload::parse(r#"{"n\u0061me":"\u0061","q\"":1}"#).unwrap();
    assert_eq!(params["name"], "a");
    params.set("name", "b");
    params.set("q\"", 2);
    assert_eq!(params.decode::<Value>().unwrap(), json!({"name": "b", "q\"": 2}));
}

#[both_runtimes]
async fn a_message_with_two_readings_is_refused() {
    let mut wire = Wire::new(&echo_server().build().unwrap());
    let template =
        request(1, "tools/call", json!({"name": "echo", "arguments": "ARGUMENTS"})).to_string();
    let many: String = (0..40).map(|n| format!(r#""k{n}":0,"#)).collect();
    let ambiguous = [
        r#"{"text":"a","text":"b"}"#.to_owned(),
        r#"{"text":"a","t\u0065xt":"b"}"#.to_owned(),
        r#"{"deep":[{"a":1,"a":1}]}"#.to_owned(),
        format!(r#"{{{many}"k7":0}}"#),
        r#"{"$serde_json::private::RawValue":"{\"text\":\"hidden\"}"}"#.to_owned(),
    ];
    for arguments in ambiguous {
        let response = ask(&mut wire, template.replace(r#""ARGUMENTS""#, &arguments)).await;
        assert_eq!(
            (code_of(&response), response["id"].as_i64()),
            (code::INVALID_REQUEST, Some(1)),
            "{arguments}"
        );
    }
}

#[both_runtimes]
async fn line_breaks_in_a_payload_do_not_split_its_message() {
    let server = reflecting().build().unwrap();
    let pretty = Payload::parse("{\"value\":{\"a\":\r\n[1,\n2]}}").unwrap();
    for way in Way::ALL {
        let result = way
            .connect(client(), &server)
            .await
            .request(Message::raw("reflect", pretty.clone()))
            .await
            .unwrap();
        assert_eq!(result["a"], payload(json!([1, 2])));
    }
}

#[test]
fn an_object_of_many_small_members_reads_and_edits_like_any_other() {
    let members: Vec<_> = (0..2000).map(|n| format!(r#" "k{n}" : {n}"#)).collect();
    let text = format!(r#"{{{} , "\u0061":[ ] }}"#, members.join(","));
    for edits in [1, 5, 200] {
        let mut ours = Payload::parse(&text).unwrap();
        let mut expected: serde_json::Map<String, Value> = serde_json::from_str(&text).unwrap();
        assert!(
            ours["a"].is_array()
                && ours.get("missing").is_none()
                && ours.remove("missing").is_none()
        );
        assert_eq!(ours.to_json(), text);
        for n in 0..edits {
            let [changed, removed, added] = [n * 7, 1999 - n, 2000 + n].map(|n| format!("k{n}"));
            for key in [changed, added] {
                ours.set(&key, "new");
                expected.insert(key.clone(), json!("new"));
                assert_eq!(ours[&*key], "new");
            }
            assert_eq!(
                ours.remove(&removed).unwrap().as_i64(),
                expected.remove(&removed).unwrap().as_i64()
            );
        }
        assert_eq!(ours.members().len(), expected.len());
        assert_eq!(ours.decode::<serde_json::Map<String, Value>>().unwrap(), expected);
    }
    assert!(
        Payload::parse(&text.replace("k1999", r"k\u0035"))
            .unwrap_err()
            .message()
            .contains("repeated")
    );
}

#[test]
fn any_shape_is_encoded_as_serde_json_writes_it() {
    #[derive(serde::Serialize)]
    struct Pair(String, i128);

    #[derive(serde::Serialize)]
    enum Shape {
        Unit,
        Newtype(Option<String>),
        Tuple(Pair, (String, char)),
        Struct { raw: Box<RawValue>, bytes: bytes::Bytes, by_key: BTreeMap<String, Value> },
    }

    for text in ["é\n".to_owned(), "a \"quoted\" line\u{1}\u{7f}, é😀 \\\n".repeat(1000)] {
        let shapes = [
            Shape::Unit,
            Shape::Newtype(Some(text.clone())),
            Shape::Tuple(Pair(text.clone(), i128::MIN), (text.clone(), '"')),
            Shape::Struct {
                raw: to_raw_value(&[&text]).unwrap(),
                bytes: text.clone().into(),
                by_key: [(text.clone(), json!([text, 1.5, null]))].into(),
            },
        ];
        let expected = serde_json::to_string(&shapes).unwrap();
        assert_eq!(Payload::encode(&shapes).unwrap().to_json(), expected);
    }
}

#[both_runtimes]
async fn long_texts_arrive_whole_in_every_kind_of_content() {
    use model::{ContentBlock, ResourceContents};

    let long = "a \"quoted\" line\u{1}, é😀 \\\n".repeat(1000);
    let result = CallToolResult::success(vec![
        ContentBlock::text("short"),
        ContentBlock::text(&long),
        ContentBlock::image(&long, "image/png"),
        ContentBlock::resource(ResourceContents::text(&long, "a:b")),
    ]);
    let (tool, file) = (result.clone(), long.clone());
    let server = server().tool("all", "", move |(), _| std::future::ready(Ok(tool.clone())));
    let read = move |(), _| std::future::ready(Ok(vec![ResourceContents::text(&file, "a:b")]));
    let client = Way::ALL[0]
        .connect(client(), &server.entry(Entry::resource("a:b", "b", read)).build().unwrap())
        .await;
    assert_eq!(client.call_tool("all", ()).await.unwrap().content, result.content);
    assert_eq!(client.read_resource("a:b").await.unwrap().payload()["contents"][0]["text"], *long);

    let payload = Payload::from(long.clone());
    assert_eq!(
        (payload.to_json().into_owned(), payload.json_len()),
        (json!(long).to_string(), json!(long).to_string().len())
    );
}
