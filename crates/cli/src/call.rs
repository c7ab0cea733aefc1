//! `mcp-extend call`: one request, with its messages and its result as JSON lines.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use mcp_extend::{Call, Client, Error, ErrorKind, Kind, Message, Next, Payload};

use crate::{arguments, target, terminal};

const EXAMPLES: &str = r#"Examples:
  mcp-extend call add a=1 b=2 -- python server.py
  mcp-extend call tools/list --servers mcp.json --server files
  mcp-extend call tools/call '{"name": "add", "arguments": {"a": 1, "b": 2}}' --url http://127.0.0.1:8000/mcp"#;
const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A tool, or any method, core or custom
    name: String,
    /// For a tool, key=value for each argument. For a method, a JSON object, or - to read one from standard input
    params: Vec<String>,
    /// The client capabilities to declare, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}")]
    capabilities: String,
    /// Ask for log messages from this level up
    #[arg(long, value_name = "LEVEL", value_parser = LEVELS)]
    log_level: Option<String>,
    #[command(flatten)]
    connection: target::ConnectArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let request = Request::read(args.name, args.params).await?;
    let mut client = target::client().receiving("print", print_notification);
    for (name, settings) in object("--capabilities", &args.capabilities)?.members() {
        client = client.capability(&name, settings);
    }
    // The result is printed before closing, which a slow server can drag out.
    let work = async |client: &Client| {
        let message = request.into_message(client).await?;
        report(send(client, message, args.log_level).await)
    };
    args.connection.run(client, work).await?
}

enum Request {
    Method(Message),
    /// With no arguments, a name that the server does not list is taken for a method.
    Tool {
        name: String,
        pairs: Vec<String>,
    },
}

impl Request {
    async fn read(name: String, params: Vec<String>) -> anyhow::Result<Self> {
        let is_pair =
            |text: &String| text.contains('=') && !text.trim_start().starts_with(['{', '[']);
        let json = match &params[..] {
            [] if name.contains('/') || name == "ping" => "{}".to_owned(),
            [only] if only == "-" => {
                tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await??
            }
            [only] if !is_pair(only) => only.clone(),
            pairs => {
                ensure!(pairs.iter().all(is_pair), "write each argument as key=value");
                return Ok(Self::Tool { name, pairs: params });
            }
        };
        Ok(Self::Method(Message::raw(&name, object("PARAMS", &json)?)))
    }

    async fn into_message(self, client: &Client) -> anyhow::Result<Message> {
        let (name, pairs) = match self {
            Self::Method(message) => return Ok(message),
            Self::Tool { name, pairs } => (name, pairs),
        };
        let tools = match client.capabilities().get("tools") {
            Some(_) => client.definitions(Kind::Tool).await.map_err(target::unreachable)?,
            None => Vec::new(),
        };
        let Some(tool) = tools.iter().find(|tool| tool["name"] == name.as_str()) else {
            ensure!(
                pairs.is_empty(),
                "the server lists no tool {name:?}; `inspect` shows its tools"
            );
            return Ok(Message::raw(&name, Payload::object()));
        };
        let arguments = arguments::typed(&pairs, &tool["inputSchema"])?;
        let params = Payload::object().with("name", name).with("arguments", arguments);
        Ok(Message::raw("tools/call", params))
    }
}

fn object(what: &str, json: &str) -> anyhow::Result<Payload> {
    let object = Payload::parse(json.trim_start_matches('\u{feff}'));
    let object = object.with_context(|| format!("{what} is not JSON"))?;
    ensure!(object.is_object(), "{what} must be a JSON object");
    Ok(object)
}

async fn send(
    client: &Client,
    message: Message,
    log_level: Option<String>,
) -> Result<Payload, Error> {
    if let Some(level) = log_level {
        client.set_log_level(Payload::from(level).decode()?).await?;
    }
    let lacks_token = message.meta()["progressToken"].is_null();
    let outcome = client.request(message).progress(lacks_token).single_round().no_timeout().await;
    client.caught_up().await;
    Ok(outcome?.into_inner())
}

async fn print_notification(call: Call, next: Next) -> Result<mcp_extend::Reply, Error> {
    if call.is_notification() {
        let message = Payload::object().with("method", call.method());
        print(&message.with("params", call.params().clone())).map_err(Error::internal)?;
    }
    next.run(call).await
}

fn report(outcome: Result<Payload, Error>) -> anyhow::Result<ExitCode> {
    match outcome {
        Ok(result) => {
            print(&result)?;
            Ok(ExitCode::from(u8::from(result["isError"].as_bool() == Some(true))))
        }
        Err(error) if error.kind() == ErrorKind::Peer => {
            print(&Payload::object().with("error", error.clone().into_wire()))?;
            Err(error.into())
        }
        Err(error) if error.kind() == ErrorKind::NotAllowed => Err(error.into()),
        Err(error) => Err(target::unreachable(error)),
    }
}

fn print(json: &Payload) -> anyhow::Result<()> {
    terminal::print(terminal::one_line(json) + "\n")
}
