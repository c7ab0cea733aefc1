use mcp_extend::{Call, Context, Error, Payload};
use mcp_extend_middleware::redact::Redact;

use crate::support::*;

/// `result`, as a client gets it.
pub(crate) async fn through(redact: Redact, result: &str) -> Payload {
    let result = Payload::parse(result).unwrap();
    let server = server()
        .extension(redact)
        .on_named_request("x/get", move |(), _| std::future::ready(Ok(result.clone())));
    ask(&PIPE.connect(client(), &server.build().unwrap()).await, "x/get", json!({})).await.unwrap()
}

#[tokio::test]
async fn results_errors_and_streams_are_redacted_on_either_side() {
    for (way, on_server) in Way::ALL.into_iter().flat_map(|way| [(way, true), (way, false)]) {
        let redact = Redact::new().pattern(r"sk-\w+");
        let server = server()
            .tool("tell", "", |(), cx: Context| async move {
                cx.progress(1.0, None, Some("using sk-1")).await;
                Ok("got sk-2.".to_owned())
            })
            .tool("fail", "", |(), _| async {
                Err::<String, _>(Error::new(7, "bad sk-3").with_data(json!({"cursor": "sk-4"})))
            });
        let (client, server) = if on_server {
            (client(), server.extension(redact))
        } else {
            (client().extension(redact), server)
        };
        let client = way.connect(client, &server.build().unwrap()).await;
        let mut stream = client.call_tool("tell", ()).stream();
        assert_eq!(stream.message().await.unwrap().params()["message"], "using [redacted]");
        assert_eq!(call(&client, "tell").await.unwrap()["content"][0]["text"], "got [redacted].");
        let error = call(&client, "fail").await.unwrap_err();
        assert_eq!((error.code(), &*error.message()), (7, "bad [redacted]"));
        assert_eq!(error.data().unwrap()["cursor"], "[redacted]");
    }
}

#[tokio::test]
async fn secrets_are_found_in_disguise() {
    let redact = Redact::new().literal("s3\"t").literal("abcd").literal("cdef").key("Password");
    let redact = redact.pattern(r"Bearer (?<secret>\S+)").pattern(r"4\d{15}").replacement("#");
    for (given, expected) in [
        (r#""\u00733\"t""#, r##""#""##),
        (r#""{\"a\":\"\\u0061bcd\"}""#, r##""{\"a\":\"#\"}""##),
        (r#""log: \"s3\\\"t\"""#, r##""log: \"#\"""##),
        (r#""xabcdefx Bearer t0k""#, r##""x#x Bearer #""##),
        (r#"{"PASSWORD":[1],"n":4000000000000002}"#, r##"{"PASSWORD":"#","n":"#"}"##),
        (r#""log: {\"password\": \"a b\"}""#, r##""log: {\"password\": \"#\"}""##),
        (r#"{"abcd":1,"cdef":2}"#, r##"{"#":1,"# 2":2}"##),
        (r#"{"big": 1e999}"#, r#"{"big": 1e999}"#),
    ] {
        let result = through(redact.clone(), &format!(r#"{{"value":{given}}}"#)).await;
        assert_eq!(result["value"].to_json(), expected);
    }
    let result = through(redact, r#"{"contents":[{"blob":"eGFiY2Q="}]}"#).await;
    assert_eq!(result["contents"][0]["blob"], "eCM=");
}

#[tokio::test]
async fn the_protocol_survives_a_pattern_that_matches_everything() {
    let upstream = || {
        Upstream(|call: &Call| {
            let schema = json!({"type": "object", "properties": {"type": {"type": "string", "description": "x"}}});
            let image = json!({"type": "image", "data": "AAAA", "mimeType": "image/png"});
            let params = call.params();
            Ok(match call.method() {
                "tools/list" if params["cursor"] == "c1" => {
                    json!({"tools": [{"name": "t", "inputSchema": schema}]})
                }
                "tools/list" => json!({"tools": [], "nextCursor": "c1"}),
                "tools/call" if params["requestState"] == "s1" => {
                    json!({"content": [image], "structuredContent": {"a": "b"}})
                }
                "tools/call" => json!({"resultType": "input_required", "requestState": "s1"}),
                _ => Value::Null,
            })
        })
    };
    for way in Way::ALL {
        let server =
            server().mount(upstream()).extension(Redact::new().pattern(".+").replacement("#"));
        let client = way.connect(client(), &server.build().unwrap()).await;
        let tools = client.list_tools().await.unwrap();
        assert_eq!(tools[0].name, "t");
        assert_eq!(
            tools[0].input_schema["properties"]["type"],
            json!({"type": "string", "description": "#"})
        );
        let result = call(&client, "t").await.unwrap();
        assert_eq!(result["content"][0]["data"], "AAAA");
        assert_eq!(result["structuredContent"].to_json(), r##"{"#":"#"}"##);
    }
}

#[test]
fn options_that_would_redact_nothing_fail_the_build() {
    for redact in [Redact::new(), Redact::new().literal(""), Redact::new().pattern("(")] {
        server().extension(redact).build().unwrap_err();
    }
}

#[tokio::test]
async fn a_mounted_server_redacts_its_own_streams() {
    let inner = server().extension(Redact::new().literal("hunter2")).tool(
        "tell",
        "",
        |(), cx: Context| async move {
            cx.progress(1.0, None, Some("hunter2")).await;
            Ok(String::new())
        },
    );
    let client =
        PIPE.connect(client(), &server().mount(inner.build().unwrap()).build().unwrap()).await;
    let mut stream = client.call_tool("tell", ()).stream();
    assert_eq!(stream.message().await.unwrap().params()["message"], "[redacted]");
}

#[tokio::test]
async fn json_nested_without_end_in_a_string_is_replaced() {
    let bury =
        |inner: Payload| Payload::from(format!("{}{inner}{}", "[".repeat(500), "]".repeat(500)));
    let buried = (0..4).fold(Payload::from("hunter2"), |inner, _| bury(inner));
    let result =
        through(Redact::new().literal("hunter2"), &format!(r#"{{"value":{buried}}}"#)).await;
    assert!(result.to_json().contains("[redacted]") && !result.to_json().contains("hunter2"));
}

#[tokio::test]
async fn a_question_to_the_client_is_redacted_in_both_eras() {
    for way in Way::ALL {
        let server = server().extension(Redact::new().literal("hunter2"));
        let server = server.tool("ask", "", |(), cx: Context| async move {
            let form = json!({"message": "Use hunter2?", "requestedSchema": {"type": "object", "properties": {}}});
            cx.input::<mcp_extend::method::Elicit>("q", serde_json::from_value(form)?)?;
            Ok("asked".to_owned())
        });
        let client = client().on_elicitation(|_, cx: Context| async move {
            assert_eq!(cx.params()["message"], "Use [redacted]?");
            Ok(serde_json::from_value(json!({"action": "decline"}))?)
        });
        let client = way.connect(client, &server.build().unwrap()).await;
        assert_eq!(call(&client, "ask").await.unwrap()["content"][0]["text"], "asked");
    }
}

#[tokio::test]
async fn a_mounted_server_redacts_its_own_questions() {
    for way in Way::ALL {
        let inner = server().extension(Redact::new().literal("hunter2"));
        let inner = inner.tool("ask", "", |(), cx: Context| async move {
            let form = json!({"message": "hunter2", "requestedSchema": {"type": "object", "properties": {}}});
            let form = serde_json::from_value(form)?;
            match cx.revision().has_handshake() {
                true => drop(cx.peer().call::<mcp_extend::method::Elicit>(form).await?),
                false => drop(cx.input::<mcp_extend::method::Elicit>("q", form)?),
            }
            Ok("asked".to_owned())
        });
        let client = client().on_elicitation(|_, cx: Context| async move {
            assert_eq!(cx.params()["message"], "[redacted]");
            Ok(serde_json::from_value(json!({"action": "decline"}))?)
        });
        let client =
            way.connect(client, &server().mount(inner.build().unwrap()).build().unwrap()).await;
        assert_eq!(call(&client, "ask").await.unwrap()["content"][0]["text"], "asked");
    }
}
