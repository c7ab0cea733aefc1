//! Our client. See `../README.md` for what it does, and for its arguments.

use std::time::Duration;

use mcp_extend::{
    BoxError, Client, Revision,
    oauth::{AuthorizationRequest, OAuth},
};
use mcp_extend_tasks::TasksHost;

async fn browse(url: String) -> Result<String, BoxError> {
    let browser = reqwest::Url::parse(&url)?.join("/browse")?;
    let response = reqwest::Client::new().post(browser).body(url).send().await?;
    Ok(response.error_for_status()?.text().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [name, version, url, basic, guarded, lifetime] = &arguments[..] else {
        return Err("usage: oauth-client NAME VERSION URL BASIC_TOOL GUARDED_TOOL LIFETIME".into());
    };
    let revision = Revision::all().find(|it| it.as_str() == version);
    let revision = revision.ok_or("no such protocol version")?;
    let request = AuthorizationRequest::new("http://127.0.0.1/callback").with_client_name(name);
    let transport = OAuth::user(request, browse).transport(url)?;
    let builder = Client::builder(name, "1.0").extension(TasksHost).revisions(revision..=revision);
    let client = builder.build()?.connect(transport).await?;

    let call = async |tool: &str| {
        let result = client.call_tool(tool, ()).await?;
        assert!(result.is_error != Some(true) && !result.content.is_empty(), "{result:?}");
        Ok::<(), BoxError>(())
    };
    assert!(client.list_tools().await?.iter().any(|tool| tool.name == *guarded));
    call(basic).await?;
    call(guarded).await?;
    tokio::time::sleep(Duration::from_secs(lifetime.parse::<u64>()? + 1)).await;
    call(guarded).await?;
    call(basic).await
}
