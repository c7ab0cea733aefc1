//! An application that composes two independent extensions with a layer of its own.

mod demo;
mod documents;

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Context;
use audit::Audit;
use clap::{Parser, Subcommand};
use mcp_extend::{Builder, Call, Entry, Error, Next, Reply, Server};
use search::{Query, Search};
use tokio::net::TcpListener;

/// A searchable catalog of text files, served over MCP. Without a command it shows a short tour.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the catalog on standard input and output, or over HTTP
    Serve {
        /// Serve the text files of this folder, hidden ones aside, in place of the sample
        #[arg(long)]
        dir: Option<PathBuf>,
        /// Serve at http://ADDR/mcp
        #[arg(long, value_name = "ADDR")]
        http: Option<SocketAddr>,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Some(Command::Serve { dir, http }) = Arguments::parse().command else {
        return demo::run().await;
    };
    let documents =
        dir.map_or_else(|| Ok(documents::sample()), |dir| documents::in_folder(&dir))?;
    // Declared, so that an empty folder is an empty catalog and not an unmet dependency.
    let server = catalog(documents).capability("resources", ()).build()?;
    match http {
        Some(address) => {
            let listener = TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on {address}"))?;
            eprintln!("serving http://{}/mcp", listener.local_addr()?);
            server.http().serve(listener).await?;
        }
        None => server.serve_stdio().await?,
    }
    Ok(())
}

fn catalog(documents: Vec<Entry>) -> Builder<Server> {
    let server = Server::builder("catalog", env!("CARGO_PKG_VERSION"))
        .extension(Search)
        .extension(Audit::to_stderr())
        .receiving_after("com.example/search#normalize", "echo-query", echo_query);
    documents.into_iter().fold(server, Builder::entry)
}

/// Stands between the search extension's two layers, so the query that it sees is normalized.
async fn echo_query(call: Call<Query>, next: Next<Query>) -> Result<Reply<Query>, Error> {
    let query = call.decode()?.query;
    let mut reply = next.run(call).await?;
    reply.meta_mut().insert("com.example/query", query)?;
    Ok(reply)
}
