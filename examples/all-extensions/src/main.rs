//! Prints a tour of the desk. The audit trail goes to standard error.

use all_extensions::{Part, client, server, tour};
use mcp_extend::BoxError;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let server = server(&Part::ALL, folder.path(), std::io::stderr())?.build()?;
    let client = client(&Part::ALL).build()?.connect(&server).await?;
    for line in tour(&client, &Part::ALL).await? {
        println!("{line}");
    }
    client.close().await;
    server.shutdown().await;
    Ok(())
}
