//! Skills between a real client and server, over each transport.

mod frontmatter;
mod host;
mod loading;
mod private;
mod serving;
mod stored;

use mcp_extend::{Client, Server};
use mcp_extend_skills::{Skills, SkillsHost};
use mcp_extend_testkit::{Way, client, server};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/sample");
const GIT: &str = "skill://git-workflow/SKILL.md";
const REFUNDS: &str = "skill://billing/refunds/SKILL.md";

/// The smallest `SKILL.md`.
fn document(name: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n---\nBody\n")
}

fn serve(skills: Skills) -> Server {
    server().extension(skills).build().unwrap()
}

async fn connect(way: Way, server: &Server) -> Client {
    way.connect(client().extension(SkillsHost), server).await
}
