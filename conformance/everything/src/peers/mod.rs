//! Our side of the tests against other SDKs. `conformance/peers/README.md` says what each does.

mod client;
mod reference;

use mcp_extend::{
    Call, Context, Error, Extension, Layer, Next, Reply, Request, Server, Setup, SetupError,
    method::CallTool,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::client::Visit;
use crate::server::ask;

const TRACE: &str = "com.example/trace";

#[derive(Serialize, Deserialize)]
struct Text {
    text: String,
}

enum Shout {}

impl Request for Shout {
    const METHOD: &'static str = "com.example/shout";
    type Params = Text;
    type Result = Text;
}

pub(crate) struct Peers;

impl Extension<Server> for Peers {
    const ID: &'static str = "com.example/peers";

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        setup
            .advertise(())
            .on_request::<Shout>(shout)
            .tool("welcome", "Asks for a name, and greets it", welcome)
            .receiving("trace", Layer::new(return_trace).only::<Shout>().only::<CallTool>());
        Ok(())
    }
}

async fn shout(params: Text, _: Context) -> Result<Text, Error> {
    Ok(Text { text: params.text.to_uppercase() })
}

async fn welcome(_: (), cx: Context) -> Result<String, Error> {
    cx.progress(1.0, Some(1.0), None).await;
    Ok(format!("Hello, {}!", ask(&cx, "who", "Who is there?", "name")?))
}

async fn return_trace(call: Call, next: Next) -> Result<Reply, Error> {
    let trace = call.meta().get(TRACE).cloned();
    let mut reply = next.run(call).await?;
    if let Some(trace) = trace {
        reply.meta_mut().insert(TRACE, trace)?;
    }
    Ok(reply)
}
