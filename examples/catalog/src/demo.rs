//! A tour: a server and a client in one process.

use anyhow::Context;
use mcp_extend::{Client, method::Progress};
use search::{Search, SearchClient};

use crate::{catalog, documents};

pub(crate) async fn run() -> anyhow::Result<()> {
    let server = catalog(documents::sample()).build()?;
    println!("== The configuration\n{}", server.config());

    let query = "  INVOICES ";
    println!("\n== A search for {query:?}, with its progress (the JSON lines are the audit log)");
    let client = Client::builder("tour", "1.0").extension(Search).build()?.connect(&server).await?;
    let mut search = client.search(query).stream();
    while let Some(message) = search.message().await {
        if let Some(step) = message.decode::<Progress>()? {
            println!(
                "progress {} of {}: {}",
                step.progress,
                step.total.unwrap_or_default(),
                step.message.unwrap_or_default()
            );
        }
    }
    let result = search.finish().await?;
    for hit in &result.hits {
        println!("hit: {} <{}>", hit.name, hit.uri);
    }
    println!(
        "labelled {} by the extension, and {} by the application",
        result.meta()[search::SOURCE],
        result.meta()["com.example/query"]
    );

    let hit = result.hits.first().context("the sample has invoices")?;
    println!("\n== A selection of {}", hit.name);
    client.select(query, hit).await?;
    let contents = client.read_resource(&hit.uri).await?;
    print!("{}", contents.payload()["contents"][0]["text"].as_str().unwrap_or_default());
    client.close().await;

    let refusal = catalog(Vec::new()).build().err().context("search needs resources")?;
    println!("\n== The same server without a resource does not build\n{refusal}");
    Ok(())
}
