//! What mcp-extend has switched on while it is measured.

use mcp_extend::{Builder, Call, Error, Next, Payload, Reply, Role};

/// Adds two extensions, and five pass-through layers on each chain.
pub fn extended<R: Role>(builder: Builder<R>) -> Builder<R> {
    async fn pass(call: Call, next: Next) -> Result<Reply, Error> {
        next.run(call).await
    }
    let extend = |builder: Builder<R>, id: &str| {
        builder.extension_with(id, |setup| {
            setup.advertise(()).on_named_request(id, |params: Payload, _| async { Ok(params) });
            for name in ["outer", "inner"] {
                setup.receiving(name, pass).sending(name, pass);
            }
            Ok(())
        })
    };
    let builder = ["com.example/first", "com.example/second"].into_iter().fold(builder, extend);
    builder.receiving("own", pass).sending("own", pass)
}
