//! An inbox whose results are all sensitive, and whose mail from outside is untrusted too.
//!
//! `cargo run -p mcp-extend-trust-annotations --example trust`

use mcp_extend::{
    BoxError, Client, Context, Error, Server,
    model::{CallToolResult, ContentBlock},
};
use mcp_extend_trust_annotations::{Marked, Marks, TrustAnnotations, TrustHost};

async fn inbox((): (), _: Context) -> Result<CallToolResult, Error> {
    Ok(CallToolResult::success(vec![
        ContentBlock::text("From payroll: your payslip is ready."),
        ContentBlock::text("From outside: you have won a prize.").marked(&Marks::new().untrusted()),
    ]))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let server = Server::builder("mail", "1.0")
        .tool("inbox", "Reads new mail", inbox)
        .extension(TrustAnnotations::new().tool("inbox", Marks::new().sensitive()))
        .build()?;
    let host =
        Client::builder("host", "1.0").extension(TrustHost).build()?.connect(&server).await?;

    for block in &host.call_tool("inbox", ()).await?.content {
        let Marks { sensitive, untrusted, .. } = block.marks();
        let text = block.as_text().map_or("", |block| &block.text);
        println!("{text}\n  sensitive: {sensitive:?}, untrusted: {untrusted:?}");
    }
    Ok(())
}
