//! A policy server hosts a validator. A tool server runs it from afar, beside a local redactor, and
//! the same chain guards a prompt for a model.

use mcp_extend::{BoxError, Client, Error, Payload, Server};
use mcp_extend_interceptors::{
    Direction, Event, Interceptor, Interceptors, Invocation, Mutation, Phase, Remote, Validation,
};
use serde_json::json;

async fn read_only(invocation: Invocation) -> Result<Validation, Error> {
    let sql = invocation.payload["params"]["arguments"]["sql"].as_str().unwrap_or_default();
    Ok(match sql.starts_with("SELECT ") {
        true => Validation::pass(),
        false => Validation::error("Only SELECT is allowed"),
    })
}

async fn redact(invocation: Invocation) -> Result<Mutation, Error> {
    let text = invocation.payload.to_json().replace("ada@example.com", "[email]");
    Ok(Mutation::replace(Payload::parse(&text)?))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let connector = Client::builder("example", "1.0").build()?;
    let validator = Interceptor::validator("read-only", read_only).on_request(["tools/call"]);
    let policy =
        Server::builder("policy", "1.0").extension(Interceptors::new().host(validator)).build()?;

    let redactor = Interceptor::mutator("redact", redact);
    let interceptors = Interceptors::new()
        .run(redactor.on_response(["tools/call"]).on_request(["llm/completion"]))
        .run_remote(Remote::connected("policy", connector.connect(&policy).await?));
    let chain = interceptors.chain()?;
    let server = Server::builder("database", "1.0")
        .tool("query", "Runs SQL", |_: Payload, _| async { Ok("Ada, ada@example.com".to_owned()) })
        .extension(interceptors)
        .build()?;

    let client = connector.connect(&server).await?;
    for sql in ["SELECT * FROM people", "DELETE FROM people"] {
        match client.call_tool("query", json!({"sql": sql})).await {
            Ok(result) => println!("{sql}: {}", result.payload()["content"][0]["text"]),
            Err(error) => println!("{sql}: {}", error.into_wire()),
        }
    }

    let prompt = json!({"messages": [{"role": "user", "content": "Write to ada@example.com"}]});
    let event = Event::new("llm/completion", Phase::Request, Direction::Sending, prompt);
    println!("to the model: {}", chain.run(event).await.into_result()?);
    Ok(())
}
