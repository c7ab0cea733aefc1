//! Input requests and their answers, embedded or not.

use mcp_extend::{Builder, Client, Context, Error, Payload, Server, code, method::Elicit};
use mcp_extend_testkit::{Way, client, server};
use serde_json::json;

use crate::support::*;

const ELICIT: [&str; 1] = ["elicitation/create"];

/// Its `echo` asks the user its text, and answers with what the user says.
pub(crate) fn asking() -> Builder<Server> {
    async fn ask(arguments: Payload, cx: Context) -> Result<String, Error> {
        let schema = json!({"type": "object", "properties": {"said": {"type": "string"}}});
        let question = Payload::from(json!({"mode": "form", "requestedSchema": schema}));
        let question = question.with("message", arguments["text"].clone()).decode()?;
        let answer = Payload::encode(&cx.input::<Elicit>("q", question)?)?;
        Ok(answer["content"]["said"].as_str().unwrap().into_owned())
    }
    server().tool("echo", "Asks", ask)
}

/// A user who says what they were asked.
pub(crate) fn parrot() -> Builder<Client> {
    client().on_elicitation(|question, _| async move {
        let said = Payload::object().with("said", Payload::encode(&question)?["message"].clone());
        Payload::object().with("action", "accept").with("content", said).decode()
    })
}

#[tokio::test]
async fn an_input_request_and_its_answer_are_each_intercepted_once() {
    let interceptors = running([signing("q").on_request(ELICIT), signing("a").on_response(ELICIT)]);
    for client in on_each_side(&interceptors, asking, parrot).await {
        assert_eq!(echo(&client, "$").await.unwrap(), "qa$");
    }
}

#[tokio::test]
async fn so_they_are_in_a_mounted_server() {
    let interceptors = running([signing("q").on_request(ELICIT), signing("a").on_response(ELICIT)]);
    let server = server().mount(asking().extension(interceptors).build().unwrap()).build().unwrap();
    for way in Way::ALL {
        assert_eq!(echo(&way.connect(parrot(), &server).await, "$").await.unwrap(), "qa$");
    }
}

#[tokio::test]
async fn a_refused_question_or_answer_fails_the_call() {
    let guard = || forbidding("guard", "password");
    for guard in [guard().on_request(ELICIT), guard().on_response(ELICIT)] {
        for client in on_each_side(&running([guard]), asking, parrot).await {
            assert_eq!(echo(&client, "name?").await.unwrap(), "name?");
            let error = echo(&client, "password?").await.unwrap_err();
            assert_eq!(error.code(), code::INVALID_PARAMS);
            assert_eq!(error.data().unwrap()["validationErrors"][0]["interceptor"], "guard");
        }
    }
}

#[tokio::test]
async fn only_the_last_round_is_a_response() {
    let seen = Seen::default();
    for client in on_each_side(&running([seen.by("a").on_response(CALL)]), asking, parrot).await {
        echo(&client, "hi").await.unwrap();
        let [only] = &seen.take()[..] else { panic!("one response") };
        assert_eq!(only.payload["result"]["content"][0]["text"], "hi");
    }
}

#[tokio::test]
async fn an_answer_that_was_never_asked_for_does_not_get_past_the_guard() {
    let guard = running([forbidding("guard", "password").on_response(ELICIT)]);
    let server = asking().extension(guard).build().unwrap();
    let unasked = json!({"q": {"action": "accept", "content": {"said": "password"}}});
    let params = json!({"name": "echo", "arguments": {"text": "hi"}, "inputResponses": unasked});
    for way in Way::ALL {
        let client = way.connect(parrot(), &server).await;
        let result = client.call_named::<Payload>("tools/call", &params).await;
        // A handshake session has no such member, so there the user is asked.
        match way.revision.has_handshake() {
            true => assert_eq!(result.unwrap()["content"][0]["text"], "hi"),
            false => assert!(
                result.unwrap_err().message().starts_with("Interceptor validation failed: guard")
            ),
        }
    }
}
