use mcp_extend::{
    Builder, Context, Entry, Error, Server,
    model::{CompleteRequestParams, ContentBlock, PromptMessage, Role},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::content::{embedded, image};

type Prompt = Result<Vec<PromptMessage>, Error>;

pub(super) fn add(server: Builder<Server>) -> Builder<Server> {
    [
        Entry::prompt("test_simple_prompt", simple).description("Has no arguments"),
        Entry::prompt("test_prompt_with_arguments", quoting)
            .description("Quotes two arguments")
            .complete(cities),
        Entry::prompt("test_prompt_with_embedded_resource", embedding)
            .description("Embeds a resource"),
        Entry::prompt("test_prompt_with_image", picturing).description("Shows an image"),
    ]
    .into_iter()
    .fold(server, Builder::entry)
}

pub(super) fn from_user(content: impl IntoIterator<Item = ContentBlock>) -> Prompt {
    Ok(content.into_iter().map(|block| PromptMessage::new(Role::User, block)).collect())
}

async fn simple(_: (), _: Context) -> Prompt {
    from_user([ContentBlock::text("This is a simple prompt for testing.")])
}

#[derive(Deserialize, JsonSchema)]
struct Pair {
    arg1: String,
    arg2: String,
}

async fn quoting(Pair { arg1, arg2 }: Pair, _: Context) -> Prompt {
    from_user([ContentBlock::text(format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"))])
}

async fn cities(params: CompleteRequestParams, _: Context) -> Result<Vec<String>, Error> {
    let cities = ["paris", "parma", "tallinn"].into_iter();
    Ok(cities.filter(|city| city.starts_with(&params.argument.value)).map(String::from).collect())
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Embedding {
    resource_uri: String,
}

async fn embedding(arguments: Embedding, _: Context) -> Prompt {
    from_user([
        embedded(&arguments.resource_uri, "text/plain", "Embedded resource content for testing."),
        ContentBlock::text("Please process the embedded resource above."),
    ])
}

async fn picturing(_: (), _: Context) -> Prompt {
    from_user([image(), ContentBlock::text("Please analyze the image above.")])
}
