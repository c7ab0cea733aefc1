//! A client that starts any server's command, and lists its tools.
//!
//! ```sh
//! cargo run -p mcp-extend --example client -- npx -y @modelcontextprotocol/server-everything
//! ```

use mcp_extend::{BoxError, Client, Transport};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mut arguments = std::env::args_os().skip(1);
    let mut command = Transport::command(arguments.next().ok_or("give a server's command")?);
    command.args(arguments);

    // For a URL, connect to `mcp_extend::http::HttpTransport::new(url)`.
    let client = Client::builder("lister", "1.0").build()?.connect(command).await?;
    println!("{} speaks {}", client.info()["name"], client.revision());

    if client.capabilities()["tools"].is_object() {
        for tool in client.list_tools().await? {
            // `{:?}` escapes any control codes in the server's text.
            println!("{:?}: {:?}", tool.name, tool.description.as_deref().unwrap_or_default());
        }
    }
    client.close().await;
    Ok(())
}
