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
        setup.sending("inherit", Layer::new(inherit).outermost());
        Ok(())
    }
}

async fn inherit(call: Call<CallTool>, next: Next<CallTool>) -> Result<Reply<CallTool>, Error> {
    let mut reply = next.run(call).await?;
    let warnings = Marks::on(&reply).warnings();
    if warnings != Marks::new() && reply.is_complete() {
        let blocks = reply.payload_mut().get_mut("content").and_then(Payload::items_mut);
        blocks.into_iter().flatten().for_each(|block| warnings.add_to(block));
    }
    Ok(reply)
}
