//! The extension, against real peers over both transports and in both eras.

mod build;
mod experimental;
mod inside;
mod mounted;
mod notifications;
mod offer;
mod selection;

use mcp_extend::{Builder, Client, Context, Error, Payload, Server};
use mcp_extend_testkit::server;
use mcp_extend_variants::{META_KEY, Variant, Variants, VariantsClient};

/// A server whose tool `who` answers with `id`, and which has a tool called `id` too.
fn inner(id: &'static str) -> Builder<Server> {
    let answer = move |(), _| async move { Ok(id.to_owned()) };
    server().tool("who", "Names the variant", answer).tool(id, "Is only here", answer)
}

fn variant(id: &str) -> Variant {
    Variant::new(id, "For tests")
}

fn serving(variants: impl IntoIterator<Item = (&'static str, Builder<Server>)>) -> Variants {
    let add = |all: Variants, (id, server): (_, Builder<Server>)| {
        all.variant(variant(id), server.build().unwrap())
    };
    variants.into_iter().fold(Variants::new(), add).visible(staff_only)
}

fn plain(ids: &[&'static str]) -> Variants {
    serving(ids.iter().map(|&id| (id, inner(id))))
}

/// The variant `hidden` is for the caller `staff`.
fn staff_only(variant: &Variant, cx: &Context) -> bool {
    variant.id != "hidden" || cx.caller().is_some_and(|caller| caller.id() == "staff")
}

fn outer(variants: Variants) -> Server {
    server().extension(variants).build().unwrap()
}

fn offered(client: &Client) -> Vec<String> {
    client.variants().unwrap().variants.into_iter().map(|variant| variant.id).collect()
}

/// Sends a request that selects `id`, if there is one.
async fn ask(
    client: &Client,
    id: Option<&str>,
    method: &str,
    params: serde_json::Value,
) -> Result<Payload, Error> {
    let request = client.call_named::<Payload>(method, params);
    Ok(id.into_iter().fold(request, |request, id| request.meta(META_KEY, id)).await?.into_inner())
}

async fn call(client: &Client, id: Option<&str>, tool: &str) -> Result<String, Error> {
    let result = ask(client, id, "tools/call", serde_json::json!({"name": tool})).await?;
    Ok(result["content"][0]["text"].as_str().unwrap().into_owned())
}

async fn who(client: &Client, id: Option<&str>) -> String {
    call(client, id, "who").await.unwrap()
}

#[track_caller]
fn assert_refusal(error: Error, message: &str, data: serde_json::Value) {
    let expected = serde_json::json!({"code": -32602, "message": message, "data": data});
    assert_eq!(error.into_wire(), Payload::from(expected));
}
