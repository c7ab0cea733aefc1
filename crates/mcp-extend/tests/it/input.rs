//! Rounds of `input_required`, and the state that is carried between them.

use std::time::Duration;

use mcp_extend::model::{ElicitRequestParams, ElicitResult, ElicitationAction, ListRootsResult};

use crate::support::*;

fn question(message: &str) -> ElicitRequestParams {
    serde_json::from_value(
        json!({"message": message, "requestedSchema": {"type": "object", "properties": {}}}),
    )
    .unwrap()
}

/// Accepts, with the question as its answer.
fn answering() -> Builder<Client> {
    client().on_roots(|(), _| async { Ok(ListRootsResult::new(Vec::new())) }).on_elicitation(
        |params, _| async move {
            let content = json!({"echo": serde_json::to_value(params)?["message"]});
            Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content))
        },
    )
}

async fn interview(_: (), cx: Context) -> Result<String, Error> {
    let first = cx.input::<Elicit>("first", question("one"))?.content.unwrap();
    let roots = cx.input::<ListRoots>("roots", ())?.roots;
    let second = cx.input::<Elicit>("second", question("two"))?.content.unwrap();
    Ok(format!("{} {} {}", first["echo"], roots.len(), second["echo"]))
}

async fn stateful(_: (), cx: Context) -> Result<String, Error> {
    cx.request_state()?.ok_or_else(|| cx.require(InputRequired::new().state("kept")))
}

fn asking() -> Builder<Server> {
    let raw = |(), cx: Context| async move {
        Ok(match cx.request_state::<String>()? {
            Some(state) => model::CallToolResponse::from(CallToolResult::success(vec![
                model::ContentBlock::text(state),
            ])),
            None => model::InputRequiredResult::from_request_state("kept").into(),
        })
    };
    let endless = |(), cx: Context| async move {
        Err::<String, _>(cx.require(InputRequired::new().state(1)))
    };
    server()
        .tool("interview", "", interview)
        .tool("stateful", "", stateful)
        .tool("raw", "", raw)
        .tool("endless", "", endless)
}

#[both_runtimes]
async fn one_handler_asks_in_both_eras_and_each_round_passes_the_chains() {
    for way in Way::ALL {
        let (rounds, asked, answered) = (Events::new(), Events::new(), Events::new());
        let server = asking()
            .receiving("rounds", rounds.trace::<CallTool>("call"))
            .sending("asked", asked.trace::<Elicit>("ask"))
            .build()
            .unwrap();
        let client =
            way.connect(answering().receiving("answered", answered.methods()), &server).await;
        assert_eq!(
            first_text(&client.call_tool("interview", ()).await.unwrap()),
            r#""one" 0 "two""#
        );
        assert_eq!(rounds.take(), ["call in", "call out"].repeat(4));
        assert_eq!(answered.take(), [Elicit::METHOD, ListRoots::METHOD, Elicit::METHOD]);
        assert_eq!(
            asked.take(),
            ["ask in", "ask out"].repeat(if way.revision.has_handshake() { 2 } else { 0 })
        );
        for tool in ["stateful", "raw"] {
            assert_eq!(first_text(&client.call_tool(tool, ()).await.unwrap()), "kept");
        }
    }
}

#[both_runtimes]
async fn a_client_is_not_asked_for_what_it_did_not_declare() {
    let server = asking().build().unwrap();
    for way in Way::ALL {
        let error =
            way.connect(client(), &server).await.call_tool("interview", ()).await.unwrap_err();
        assert_eq!(error.code(), code::MISSING_CAPABILITY);
        assert_eq!(
            error.data().unwrap()["requiredCapabilities"],
            payload(json!({"elicitation": {}}))
        );
    }
}

#[both_runtimes]
async fn rounds_are_limited() {
    for way in Way::ALL {
        let client = way.connect(answering(), &asking().build().unwrap()).await;
        let error = client.call_tool("endless", ()).await.unwrap_err();
        assert!(
            way.revision.has_handshake() || error.to_string().contains("after 16 rounds"),
            "{error}"
        );
    }
}

#[both_runtimes]
async fn input_is_asked_only_where_the_protocol_allows_it() {
    let server = server()
        .on_named_request(
            "custom",
            |(), cx: Context| async move { cx.input::<ListRoots>("roots", ()) },
        )
        .build()
        .unwrap();
    let error = Way::ALL[0]
        .connect(answering(), &server)
        .await
        .call_named::<()>("custom", ())
        .await
        .unwrap_err();
    assert_eq!(error.code(), code::INTERNAL_ERROR);
}

async fn sealed(server: &Server, tool: &str) -> String {
    let client = Way::ALL[0].connect_as("ada", client(), server).await;
    client.call_tool(tool, ()).single_round().await.unwrap()["requestState"].decode().unwrap()
}

async fn accepts(server: &Server, caller: &str, tool: &str, state: &str) -> bool {
    let client = Way::ALL[0].connect_as(caller, client(), server).await;
    let outcome = client
        .call_named::<()>("tools/call", json!({"name": tool, "requestState": state}))
        .single_round()
        .await;
    outcome.inspect_err(|error| assert_eq!(error.code(), code::INVALID_PARAMS)).is_ok()
}

#[both_runtimes]
async fn state_is_bound_to_its_caller_its_tool_and_its_key() {
    let server = asking().tool("echo", "", echo_tool).build().unwrap();
    for tool in ["stateful", "raw"] {
        let state = sealed(&server, tool).await;
        assert!(accepts(&server, "ada", tool, &state).await);
        assert!(!accepts(&server, "bob", tool, &state).await);
        assert!(!accepts(&server, "ada", "echo", &state).await);
        assert!(!accepts(&server, "ada", tool, &format!("{state}A")).await);
        assert!(!accepts(&server, "ada", tool, "kept").await);
        assert!(!accepts(&asking().build().unwrap(), "ada", tool, &state).await);
    }
    let replica = || asking().state_key([7; 32]).build().unwrap();
    assert!(accepts(&replica(), "ada", "stateful", &sealed(&replica(), "stateful").await).await);
}

#[both_runtimes]
async fn state_expires() {
    let server = asking().limits(|limits| limits.state_lifetime = Duration::ZERO).build().unwrap();
    let state = sealed(&server, "stateful").await;
    // It is good within the millisecond of its sealing at most, and a try takes many microseconds.
    for _ in 0..1000 {
        if !accepts(&server, "ada", "stateful", &state).await {
            return;
        }
    }
    panic!("the state never expired");
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_person_takes_does_not_time_the_call_out() {
    let slow = || {
        client().on_roots(|(), _| async {
            tokio::time::sleep(Duration::from_secs(300)).await;
            Ok(ListRootsResult::new(Vec::new()))
        })
    };
    let count = |(), cx: Context| async move {
        Ok(cx.input::<ListRoots>("roots", ())?.roots.len().to_string())
    };
    let server = server().tool("count", "", count).build().unwrap();
    for way in [Way::STATELESS[0], Way::HANDSHAKE[0]] {
        assert_eq!(
            first_text(&way.connect(slow(), &server).await.call_tool("count", ()).await.unwrap()),
            "0"
        );
    }
}

#[both_runtimes]
async fn a_handshake_client_cannot_answer_what_it_was_not_asked() {
    let client = Way::HANDSHAKE[0].connect(answering(), &asking().build().unwrap()).await;
    let forged = json!({"first": {"action": "accept", "content": {"echo": "forged"}}});
    let result = client
        .call_named("tools/call", json!({"name": "interview", "inputResponses": forged}))
        .await
        .unwrap();
    assert_eq!(first_text(&result), r#""one" 0 "two""#);
}

/// Calls `interview` on the wire, and gives the result or the error.
async fn round(wire: &mut Wire, arguments: &str, more: Value) -> Payload {
    let mut params = json!({"name": "interview", "arguments": "ARGUMENTS"});
    params.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    params["_meta"] =
        json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}, "roots": {}}});
    let line =
        request(1, CallTool::METHOD, params).to_string().replace(r#""ARGUMENTS""#, arguments);
    let response = ask(wire, line).await;
    response.get("result").unwrap_or(&response["error"]).clone()
}

fn first_answer() -> Value {
    json!({"inputResponses": {"first": {"action": "accept", "content": {}}}})
}

#[both_runtimes]
async fn request_state_is_bound_to_what_the_arguments_mean() {
    let mut wire = Wire::new(&asking().build().unwrap());
    let asked = round(&mut wire, r#"{"file":"a","size":1}"#, first_answer()).await;
    let next =
        json!({"requestState": asked["requestState"], "inputResponses": {"roots": {"roots": []}}});

    let other = round(&mut wire, r#"{"file":"b","size":1}"#, next.clone()).await;
    assert_eq!(other["message"], "`requestState` has expired, or was not issued for this call");
    let respelled = round(&mut wire, r#"{ "size": 1.0, "file": "\u0061" }"#, next).await;
    assert!(respelled["inputRequests"]["second"].is_object(), "{respelled}");
}

fn noting_rounds(events: &Events) -> Server {
    let note =
        with_state(events.clone(), |events: Events, call: Call<CallTool>, next: Next<CallTool>| {
            events.push(call.is_continuation());
            next.run(call)
        });
    asking().receiving("note", note).build().unwrap()
}

#[both_runtimes]
async fn a_layer_can_tell_a_later_round_from_a_new_call() {
    for way in Way::ALL {
        let events = Events::new();
        let client = way.connect(answering(), &noting_rounds(&events)).await;
        client.call_tool("interview", ()).await.unwrap();
        assert_eq!(events.take(), ["false", "true", "true", "true"]);
    }
}

#[both_runtimes]
async fn a_client_can_neither_fake_nor_replay_a_round() {
    let events = Events::new();
    let mut wire = Wire::new(&noting_rounds(&events));
    round(&mut wire, r#"{"n":0}"#, first_answer()).await;
    round(&mut wire, r#"{"n":1}"#, json!({})).await;
    for arguments in [r#"{"n":2}"#, r#"{"n":1}"#, r#"{"n":1}"#] {
        round(&mut wire, arguments, first_answer()).await;
    }
    assert_eq!(events.take(), ["false", "false", "false", "true", "false"]);
}
