//! Rules that ask.

use std::sync::{Arc, Mutex};

use mcp_extend::{
    Builder, Call, Client, Error, Layer, Message, Next, Payload, Reply, Server, code,
    method::{CallTool, Elicit},
};
use mcp_extend_middleware::access::{Access, Condition, Rule};

use crate::support::*;

const KEY: &str = "mcp-extend/approval";

fn asking() -> Access {
    Access::allow_by_default().rule(Rule::ask().tool("write").tool("quiz"))
}

/// Counts the calls that finish. `quiz` first has a question of its own.
fn origin(runs: &Counter) -> Builder<Server> {
    let runs = runs.clone();
    server().mount(Upstream(move |call: &Call| {
        let params = call.params();
        if !call.is::<CallTool>() {
            return Ok(Value::Null);
        }
        assert!(!params.to_json().contains(KEY), "the tool gets nothing of ours: {params}");
        if params["name"] == "quiz" && params["requestState"] != "its own" {
            let schema = json!({"type": "object", "properties": {}});
            let params = json!({"message": "Sure?", "requestedSchema": schema});
            let requests = json!({"own": {"method": "elicitation/create", "params": params}});
            return Ok(json!({"resultType": "input_required", "inputRequests": requests, "requestState": "its own"}));
        }
        runs.next();
        Ok(json!({"content": []}))
    }))
}

/// A client whose user always gives `action`, and the questions that they were asked.
fn person(action: &'static str) -> (Builder<Client>, Arc<Mutex<Vec<String>>>) {
    let questions = Arc::new(Mutex::new(Vec::new()));
    let asked = questions.clone();
    let answer = Layer::new(move |call: Call, _: Next| {
        asked.lock().unwrap().push(call.params()["message"].as_str().unwrap().into_owned());
        async move { Reply::new(json!({"action": action})) }
    });
    (client().capability("elicitation", ()).receiving("user", answer.only::<Elicit>()), questions)
}

async fn round(client: &Client, params: &Value) -> Result<Payload, Error> {
    let request = client.request(Message::raw("tools/call", params.clone().into()));
    Ok(request.single_round().await?.into_inner())
}

/// `params` with a yes to whatever the next round asks.
async fn accept(client: &Client, mut params: Value) -> Value {
    let asked = round(client, &params).await.unwrap();
    let (key, _) = asked["inputRequests"].members().next().unwrap();
    params["inputResponses"] = json!({key: {"action": "accept"}});
    params["requestState"] = asked["requestState"].as_str().unwrap().into();
    params
}

#[tokio::test]
async fn only_a_yes_runs_the_call() {
    for way in Way::ALL {
        for (action, expected) in [("accept", 1), ("decline", 0), ("cancel", 0)] {
            let (runs, (client, questions)) = (Counter::default(), person(action));
            let client =
                way.connect(client, &origin(&runs).extension(asking()).build().unwrap()).await;
            let arguments = json!({"content": "Grüße\n\"path\": \u{202e}", "path": "/a"});
            let outcome =
                ask(&client, "tools/call", json!({"name": "write", "arguments": arguments})).await;
            assert_eq!((runs.get(), outcome.is_ok()), (expected, expected == 1), "{outcome:?}");
            let shown = "Allow this call of the tool \"write\"?\n\n\"path\": \"/a\"\n\
                         \"content\": \"Grüße\\n\\\"path\\\": \\u202e\"";
            assert_eq!(*questions.lock().unwrap(), [shown]);
        }
    }
}

#[tokio::test]
async fn a_client_that_cannot_ask_is_refused() {
    let runs = Counter::default();
    let server = origin(&runs).extension(asking()).build().unwrap();
    for way in Way::ALL {
        for client in [client(), client().capability("elicitation", json!({"url": {}}))] {
            let error = call(&way.connect(client, &server).await, "write").await.unwrap_err();
            assert_eq!(error.code(), code::MISSING_CAPABILITY);
        }
    }
    assert_eq!(runs.get(), 0);
}

#[tokio::test]
async fn an_approval_runs_that_call_once_for_that_caller() {
    let runs = Counter::default();
    let server = origin(&runs).extension(asking()).build().unwrap();
    let ann = PIPE.connect_as("ann", person("decline").0, &server).await;
    let bob = PIPE.connect_as("bob", person("decline").0, &server).await;
    let approved = accept(&ann, json!({"name": "write", "arguments": {"path": "/a"}})).await;

    let _ = round(&bob, &approved).await;
    for (key, value) in [
        ("arguments", json!({"path": "/b"})),
        ("Arguments", json!({"path": "/b"})),
        ("name", json!("quiz")),
        ("requestState", Value::Null),
        ("inputResponses", json!({})),
    ] {
        let mut altered = approved.clone();
        altered[key] = value;
        let _ = round(&ann, &altered).await;
    }
    assert_eq!(runs.get(), 0);

    let approved = accept(&ann, json!({"name": "write", "arguments": {"path": "/a"}})).await;
    let (first, second) = tokio::join!(round(&ann, &approved), round(&ann, &approved));
    assert!(first.is_ok() != second.is_ok() && round(&ann, &approved).await.is_err());
    assert_eq!(runs.get(), 1);
}

#[tokio::test]
async fn an_approved_tool_has_its_own_rounds_and_none_can_be_replayed() {
    let runs = Counter::default();
    let server = origin(&runs).extension(asking()).build().unwrap();
    for way in Way::ALL {
        let (client, questions) = person("accept");
        call(&way.connect(client, &server).await, "quiz").await.unwrap();
        assert_eq!(questions.lock().unwrap()[1..], ["Sure?"]);
    }
    let client = PIPE.connect(person("decline").0, &server).await;
    let last = accept(&client, accept(&client, json!({"name": "quiz"})).await).await;
    round(&client, &last).await.unwrap();
    round(&client, &last).await.unwrap_err();
    assert_eq!(runs.get(), Way::ALL.len() + 1);
}

#[tokio::test]
async fn denying_the_servers_questions_leaves_ours() {
    let access = asking().rule(Rule::deny().method("elicitation/create"));
    let server = origin(&Counter::default()).extension(access).build().unwrap();
    for way in Way::ALL {
        let client = way.connect(person("accept").0, &server).await;
        call(&client, "write").await.unwrap();
        call(&client, "quiz").await.unwrap_err();
    }
}

#[tokio::test]
async fn a_call_that_a_layer_edits_is_shown_again() {
    let edit = Layer::new(|mut call: Call, next: Next| {
        call.params_mut().entry("arguments").set("force", true);
        next.run(call)
    });
    let runs = Counter::default();
    let server = origin(&runs).extension(asking()).receiving("edit", edit.only::<CallTool>());
    let (client, questions) = person("accept");
    call(&PIPE.connect(client, &server.build().unwrap()).await, "write").await.unwrap();
    assert!(questions.lock().unwrap()[1].ends_with("\"force\": true") && runs.get() == 1);
}

#[tokio::test]
async fn a_layer_cannot_repeat_an_approved_call() {
    let twice = Layer::new(|call: Call, next: Next| async move {
        next.clone().run(call.clone()).await?;
        next.run(call).await
    });
    let runs = Counter::default();
    let server = origin(&runs).extension(asking()).receiving("twice", twice.only::<CallTool>());
    let client = PIPE.connect(person("accept").0, &server.build().unwrap()).await;
    assert!(call(&client, "write").await.is_err() && runs.get() == 1);
}

#[tokio::test]
async fn an_unclear_argument_is_asked_about_only_where_it_would_be_allowed() {
    let rule = Rule::ask().tool("write").argument("path", Condition::under(["/a"]));
    for (access, expected) in [(Access::allow_by_default(), 1), (Access::deny_by_default(), 0)] {
        let (runs, (client, questions)) = (Counter::default(), person("accept"));
        let server = origin(&runs).extension(access.rule(rule.clone())).build().unwrap();
        let params = json!({"name": "write", "arguments": {"path": "relative"}});
        let _ = ask(&PIPE.connect(client, &server).await, "tools/call", params).await;
        assert_eq!((questions.lock().unwrap().len(), runs.get()), (expected, expected));
    }
}

#[tokio::test]
async fn replicas_honour_an_approval_only_by_a_shared_record() {
    let spent = Arc::new(Mutex::new(std::collections::HashSet::new()));
    let sharing = asking()
        .spend_approvals_with(move |id| std::future::ready(Ok(spent.lock().unwrap().insert(id))));
    for (access, runs_elsewhere) in [(asking(), false), (sharing, true)] {
        let runs = Counter::default();
        let replica =
            || origin(&runs).state_key([7; 32]).extension(access.clone()).build().unwrap();
        let one = PIPE.connect(person("decline").0, &replica()).await;
        let other = PIPE.connect(person("decline").0, &replica()).await;
        let approved = accept(&one, json!({"name": "write"})).await;
        assert_eq!(round(&other, &approved).await.is_ok(), runs_elsewhere);
        assert_eq!(round(&one, &approved).await.is_ok(), !runs_elsewhere);
        assert_eq!(runs.get(), 1);
    }
}
