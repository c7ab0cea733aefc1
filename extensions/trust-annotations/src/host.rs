use mcp_extend::{
    Call, Client, Error, Extension, Layer, Next, Payload, Reply, Setup, SetupError,
    method::CallTool,
};

use crate::{Marks, tasks};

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
        let inherit = Layer::new(inherit).only::<CallTool>().only_named(tasks::GET);
        setup.sending("inherit", inherit.outermost());
        setup.receiving("inherit", Layer::new(inherit_in_change).only_named(tasks::CHANGED));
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
        copy_to_blocks(result);
    }
    Ok(reply)
}

async fn inherit_in_change(mut call: Call, next: Next) -> Result<Reply, Error> {
    if let Some(result) = call.params_mut().get_mut("result") {
        copy_to_blocks(result);
    }
    next.run(call).await
}

fn copy_to_blocks(result: &mut Payload) {
    let warnings = Marks::on(result).warnings();
    if warnings != Marks::new() {
        for block in result.get_mut("content").and_then(Payload::items_mut).into_iter().flatten() {
            warnings.add_to(block);
        }
    }
}
