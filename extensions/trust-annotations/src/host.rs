use mcp_extend::{
    Call, Client, Error, Extension, Layer, Next, Payload, Reply, Setup, SetupError,
    method::CallTool,
};

use crate::Marks;

/// The extension for a client: `.extension(TrustHost)`.
///
/// It copies what a result claims to be `true` onto each of its blocks, so that a block stays marked
/// when it is passed on alone.
#[derive(Debug, Clone, Copy, Default)]
pub struct TrustHost;

impl Extension<Client> for TrustHost {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Client>) -> Result<(), SetupError> {
        // Outermost, since a layer further in may only then turn a task into its result.
        // A caller that keeps a task's handle fetches the result itself.
        let inherit = Layer::new(inherit).only::<CallTool>().only_named("tasks/get");
        setup.sending("inherit", inherit.outermost());
        Ok(())
    }
}

async fn inherit(call: Call, next: Next) -> Result<Reply, Error> {
    let is_direct = call.is::<CallTool>();
    let mut reply = next.run(call).await?;
    let result = match is_direct {
        true => reply.is_complete().then(|| reply.payload_mut()),
        false => reply.payload_mut().get_mut("result"),
    };
    if let Some(result) = result {
        let warnings = Marks::on(result).warnings();
        if warnings != Marks::new() {
            let blocks = result.get_mut("content").and_then(Payload::items_mut);
            blocks.into_iter().flatten().for_each(|block| warnings.add_to(block));
        }
    }
    Ok(reply)
}
