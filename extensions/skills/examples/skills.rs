//! Serves a folder of skills, and loads each one as a host would.
//!
//! `cargo run -p mcp-extend-skills --example skills [FOLDER]`

use mcp_extend::{BoxError, Client, Server};
use mcp_extend_skills::{Skills, SkillsClient, SkillsHost};

static SAMPLE: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/sample");

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let skills = std::env::args_os().nth(1).map_or(Skills::embedded(&SAMPLE), Skills::folder);
    let server = Server::builder("handbook", "1.0").extension(skills).build()?;
    let host = Client::builder("host", "1.0").extension(SkillsHost).build()?;
    let client = host.connect(&server).await?;

    for skill in client.skills("handbook").list().await?.skills {
        println!("{}: {}", skill.name(), skill.entry().frontmatter.description);
        // A real host asks its user here, and stores `skill.approval()`.
        let loaded = skill.load().await?;
        println!("Files: {}", loaded.read_directory("").await?.join(", "));
        loaded.labelled().lines().for_each(|line| println!("  | {line}"));
    }
    Ok(())
}
