//! A server whose every line the test writes itself.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::support::*;

pub(crate) struct Scripted(BufReader<DuplexStream>);

impl Scripted {
    /// Connects a client in a handshake session.
    pub(crate) async fn connect(client: Builder<Client>) -> (Client, Self) {
        let (ours, theirs) = tokio::io::duplex(1 << 20);
        let (mut server, (reader, writer)) = (Self(BufReader::new(ours)), tokio::io::split(theirs));
        let client = client.revisions(..=Revision::V2025_11_25).build().unwrap();
        let handshake = async {
            let request = server.read().await;
            let info = json!({"name": "scripted", "version": "1"});
            let result =
                json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": info});
            server.answer(&request, result).await;
            assert_eq!(server.read().await["method"], Initialized::METHOD);
        };
        let (client, ()) = tokio::join!(client.connect(Transport::io(reader, writer)), handshake);
        (client.unwrap(), server)
    }

    pub(crate) async fn read(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub(crate) async fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.0.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    pub(crate) async fn answer(&mut self, request: &Value, result: Value) {
        self.write(json!({"id": request["id"], "result": result})).await;
    }

    pub(crate) async fn progress(&mut self, request: &Value, progress: usize) {
        let params = json!({"progressToken": request["params"]["_meta"]["progressToken"], "progress": progress});
        self.write(json!({"method": Progress::METHOD, "params": params})).await;
    }

    pub(crate) async fn note(&mut self, text: &str) {
        self.write(json!({"method": Note::METHOD, "params": {"text": text}})).await;
    }
}
