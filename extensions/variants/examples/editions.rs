//! One endpoint with a reader's, an editor's and a staff-only variant, and a client that switches.

use mcp_extend::{BoxError, BuildError, Client, Server};
use mcp_extend_variants::{Variant, Variants, VariantsClient, VariantsHost};

fn wiki(tools: &[&'static str]) -> Result<Server, BuildError> {
    let add = |server: mcp_extend::Builder<Server>, &name: &&'static str| {
        server.tool(name, "Acts on a page", move |(), _| async move { Ok(format!("{name}: done")) })
    };
    tools.iter().fold(Server::builder("wiki", "1.0"), add).build()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let variants = Variants::new()
        .variant(
            Variant::new("editor", "Reads and writes").hint("useCase", "ide"),
            wiki(&["read", "write"])?,
        )
        .variant(Variant::new("reader", "Only reads").hint("useCase", "chat"), wiki(&["read"])?)
        .variant(Variant::new("staff", "Maintenance"), wiki(&["purge"])?)
        .visible(|variant, cx| {
            variant.id != "staff" || cx.caller().is_some_and(|it| it.id() == "ops")
        });
    let server = Server::builder("wiki", "1.0").extension(variants).build()?;

    let preference = VariantsHost::new().prefer("useCase", ["chat"]);
    let connector = Client::builder("assistant", "1.0").extension(preference.clone()).build()?;
    let client = connector.connect(&server).await?;
    for variant in client.variants()?.variants {
        println!("offered {}: {}", variant.id, variant.description);
    }
    for selected in [None, Some("editor"), Some("staff")] {
        preference.select(selected);
        match client.list_tools().await {
            Ok(tools) => {
                println!("{selected:?}: {:?}", tools.iter().map(|it| &it.name).collect::<Vec<_>>());
            }
            Err(error) => println!("{selected:?}: {error}"),
        }
    }
    Ok(())
}
