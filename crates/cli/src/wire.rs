//! `--wire`: each message of a client, on standard error.

use mcp_extend::{Builder, Call, Client, Error, ErrorKind, Layer, Next, Payload, Reply};

use crate::terminal::{self, one_line};

/// Stands next to the transport in both chains, so that no layer changes what it has shown.
pub(crate) fn show(client: Builder<Client>) -> Builder<Client> {
    client.sending("wire", Layer::new(print).last()).receiving("wire", Layer::new(print).first())
}

async fn print(call: Call, next: Next) -> Result<Reply, Error> {
    let (there, back) = if call.is_outgoing() { ('>', '<') } else { ('<', '>') };
    let mut envelope = Payload::object().with("jsonrpc", "2.0");
    if let Some(id) = call.id() {
        envelope.set("id", id);
    }
    let line =
        |arrow, message: Payload| terminal::eprint(format!("{arrow} {}\n", one_line(message)));
    line(
        there,
        envelope.clone().with("method", call.method()).with("params", call.params().clone()),
    );

    let (is_answered, is_ours) = (!call.is_notification(), !call.is_outgoing());
    let outcome = next.run(call).await;
    match &outcome {
        _ if !is_answered => {}
        Ok(result) => line(back, envelope.with("result", Payload::clone(result))),
        Err(error) if is_ours || error.kind() == ErrorKind::Peer => {
            line(back, envelope.with("error", error.payload().clone()));
        }
        Err(error) => terminal::eprint(format!("! {}\n", one_line(error))),
    }
    outcome
}
