//! A line that a server prints while a call waits, and then the end of its output. The call always
//! ends. A proper response is read as serde_json reads it, also with stray output around it.
#![no_main]

use std::sync::LazyLock;

use mcp_extend::{Client, Connector, Error, Payload, Revision, Transport};
use mcp_extend_fuzz::{Json, SEPARATOR, Unread, block_on};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

const NESTING: usize = 8;
/// The id of the first request after `initialize`.
const ID: &str = "2";

static CONNECTOR: LazyLock<Connector> = LazyLock::new(|| {
    let client = Client::builder("fuzz", "1").revisions(..=Revision::V2025_11_25);
    client.limits(|limits| limits.nesting = NESTING).build().unwrap()
});

async fn serve(stream: DuplexStream, line: Vec<u8>) {
    let mut lines = BufReader::new(stream).lines();
    while let Some(message) = lines.next_line().await.unwrap() {
        let message: Value = serde_json::from_str(&message).unwrap();
        if message["method"] == "initialize" {
            let info = json!({"name": "fuzz", "version": "1"});
            let result =
                json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info});
            let response = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
            lines.get_mut().write_all(format!("{response}\n").as_bytes()).await.unwrap();
        } else if message["method"] == "fuzz/call" {
            assert_eq!(serde_json::to_string(&message["id"]).unwrap(), ID);
            return lines.get_mut().write_all(&line).await.unwrap();
        }
    }
}

/// The outcome of a call that the server answers with `line`.
fn outcome(line: &[u8]) -> Result<String, Error> {
    block_on(async {
        let (ours, theirs) = tokio::io::duplex(8 << 10);
        let server = tokio::spawn(serve(theirs, line.to_vec()));
        let (reader, writer) = tokio::io::split(ours);
        let client = CONNECTOR.connect(Transport::io(reader, writer)).await.unwrap();
        let result = client.call_named::<Payload>("fuzz/call", ()).await;
        client.close().await;
        server.await.unwrap();
        result.map(|result| result.payload().to_string())
    })
}

/// The result in `sent`, if that is a proper and complete answer to the call.
fn proper_result(sent: &Json) -> Option<&Json> {
    let result = sent.get("result").filter(|result| matches!(result, Json::Object(_)))?;
    let is_proper = sent.is_acceptable(NESTING)
        && sent.get("jsonrpc") == Some(&Json::String("2.0".into()))
        && sent.get("id") == Some(&Json::Word(ID.into()))
        && ["method", "error"].iter().all(|key| sent.get(key).is_none())
        && result.get("resultType").is_none();
    is_proper.then_some(result)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut fields = input.splitn(2, |byte| *byte == SEPARATOR);
    let (line, stray) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
    if input.contains(&b'\n') {
        return;
    }
    let got = outcome(line).map(|result| Json::read(&result));
    match &got {
        Ok(Ok(result)) => assert!(result.is_acceptable(NESTING), "two readings of {result:?}"),
        Ok(Err(unread)) => assert_eq!(unread, &Unread::Surrogate),
        Err(_) => {}
    }

    let Ok(Ok(sent)) = str::from_utf8(line).map(Json::read) else { return };
    let Some(result) = proper_result(&sent) else { return };
    assert_eq!(got.unwrap().as_ref(), Ok(result));
    // Output with a brace could be a message itself, and keys are only recognized unescaped.
    if !stray.contains(&b'{') && !line.contains(&b'\\') {
        let got = outcome(&[b"log: ", stray, line, stray].concat()).unwrap();
        assert_eq!(Json::read(&got).as_ref(), Ok(result));
    }
});
