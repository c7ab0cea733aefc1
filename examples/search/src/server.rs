use mcp_extend::{
    Call, Context, Error, Extension, Kind, Next, Payload, Reply, Request, Requirement, Server,
    Setup, SetupError, method::ReadResource,
};

use crate::{Hit, Query, Search, SearchParams, SearchResult, Selected, Selection, Settings};

/// The `_meta` key that labels a result.
pub const SOURCE: &str = "com.example/source";

impl Extension<Server> for Search {
    const ID: &'static str = crate::ID;

    fn install(self, setup: &mut Setup<Server>) -> Result<(), SetupError> {
        setup
            .advertise(Settings { selection_notifications: true })
            .require(Requirement::resources())
            .on_request::<Query>(search)
            .on_notification::<Selected>(selected)
            .receiving("normalize", normalize)
            .receiving("label", label);
        Ok(())
    }
}

async fn normalize(mut call: Call<Query>, next: Next<Query>) -> Result<Reply<Query>, Error> {
    call.edit(|params| params.query = params.query.trim().to_lowercase())?;
    next.run(call).await
}

async fn label(call: Call<Query>, next: Next<Query>) -> Result<Reply<Query>, Error> {
    let mut reply = next.run(call).await?;
    reply.meta_mut().insert(SOURCE, "catalog")?;
    Ok(reply)
}

/// Lists and reads through the server's own chain, so it finds only what this caller may read.
async fn search(params: SearchParams, cx: Context) -> Result<SearchResult, Error> {
    let query = fold(&params.query);
    let matches = |text: &Payload| text.as_str().is_some_and(|text| fold(&text).contains(&query));
    let resources = cx.list(Kind::Resource).await?;

    let mut hits = Vec::new();
    for (index, resource) in resources.iter().enumerate() {
        if matches(&resource["name"])
            || read(resource, &cx).await.items().iter().any(|part| matches(&part["text"]))
        {
            hits.push(resource.decode::<Hit>()?);
        }
        cx.progress(
            (index + 1) as f64,
            Some(resources.len() as f64),
            resource["name"].as_str().as_deref(),
        )
        .await;
    }
    Ok(SearchResult { hits })
}

/// A resource's contents. One that cannot be read has none, and does not spoil the search.
async fn read(resource: &Payload, cx: &Context) -> Payload {
    let request =
        cx.subrequest(ReadResource::METHOD, Payload::object().with("uri", resource["uri"].clone()));
    let reply = cx
        .dispatch(request)
        .await
        .inspect_err(|error| tracing::warn!(uri = %resource["uri"], ?error, "not searched"));
    reply.map_or(Payload::null(), |reply| reply["contents"].clone())
}

/// By way of upper case, so that `ß` finds `SS`, and a final sigma any other.
fn fold(text: &str) -> String {
    text.to_lowercase().to_uppercase()
}

async fn selected(selection: Selection, _: Context) -> Result<(), Error> {
    tracing::info!(query = ?selection.query, uri = ?selection.uri, "a hit was selected");
    Ok(())
}
