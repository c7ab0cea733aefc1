//! A `tools/call` over HTTP: an argument, the header that mirrors it, and one more header. The tool
//! runs only if the header says what serde_json reads in the body, and always if it is well made.
#![no_main]

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use mcp_extend::{Entry, Payload, Server, http::HttpService};
use mcp_extend_fuzz::{Json, SEPARATOR, block_on};
use serde_json::{Value, json};
use tower_service::Service;

const MIRROR: &str = "mcp-param-value";
const HEADERS: [(&str, &str); 8] = [
    ("host", "localhost"),
    ("origin", "http://localhost"),
    ("accept", "application/json, text/event-stream"),
    ("content-type", "application/json"),
    ("mcp-protocol-version", "2026-07-28"),
    ("mcp-method", "tools/call"),
    ("mcp-name", "run"),
    ("mcp-session-id", "none"),
];

static SERVICE: LazyLock<HttpService> = LazyLock::new(|| {
    let value = json!({"type": ["string", "integer", "boolean"], "x-mcp-header": "Value"});
    let tool = Entry::tool("run", |_: Payload, _| async { Ok("ran".to_owned()) })
        .set("inputSchema", json!({"type": "object", "properties": {"value": value}}));
    Server::builder("fuzz", "1").entry(tool).build().unwrap().http()
});

fn runs(argument: &str, changes: &[(&'static str, HeaderValue)]) -> bool {
    let meta = r#"{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}"#;
    let params = format!(r#"{{"name":"run","arguments":{{"value":{argument}}},"_meta":{meta}}}"#);
    let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    let request = HEADERS
        .iter()
        .fold(Request::post("/mcp"), |request, (name, value)| request.header(*name, *value));
    let mut request = request.body(Full::<bytes::Bytes>::from(body)).unwrap();
    for (name, value) in changes {
        request.headers_mut().insert(*name, value.clone());
    }
    let Ok(response) = block_on(SERVICE.clone().call(request));
    let status = response.status();
    let Ok(body) = block_on(response.into_body().collect());
    let reply: Value = serde_json::from_slice(&body.to_bytes()).unwrap();
    let has_run = reply["result"]["content"][0]["text"] == "ran";
    assert!(if has_run { status == 200 } else { status.is_client_error() }, "{status} {reply}");
    has_run
}

fn decode(header: &[u8]) -> Option<String> {
    let header = header.trim_ascii();
    match header.strip_prefix(b"=?base64?").and_then(|rest| rest.strip_suffix(b"?=")) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => String::from_utf8(header.into()).ok(),
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let fields: Vec<_> = input.splitn(3, |byte| *byte == SEPARATOR).collect();
    let [argument, header, [which, other @ ..]] = fields[..] else { return };
    let Ok(argument) = str::from_utf8(argument) else { return };
    let (text, number) = match Json::read(argument) {
        Ok(Json::String(text)) => (text, None),
        Ok(Json::Word(word)) if word != "null" => {
            (word, serde_json::from_str::<f64>(argument).ok())
        }
        _ => return,
    };
    let encoded = format!("=?base64?{}?=", BASE64_STANDARD.encode(&text));
    let well_made = (MIRROR, HeaderValue::try_from(encoded).unwrap());
    assert!(runs(argument, std::slice::from_ref(&well_made)), "a matching header was refused");

    if let Ok(value) = HeaderValue::from_bytes(header)
        && runs(argument, &[(MIRROR, value)])
    {
        let said = decode(header).expect("an unreadable header was accepted");
        let is_same_number = number.is_some() && serde_json::from_str::<f64>(&said).ok() == number;
        assert!(said == text || is_same_number, "{said:?} was taken for {text:?}");
    }

    let (name, proper) = HEADERS[usize::from(*which) % HEADERS.len()];
    if let Ok(value) = HeaderValue::from_bytes(other)
        && runs(argument, &[well_made, (name, value)])
        && matches!(name, "mcp-protocol-version" | "mcp-method" | "mcp-name")
    {
        assert_eq!(decode(other).as_deref(), Some(proper), "{name} does not match the body");
    }
});
