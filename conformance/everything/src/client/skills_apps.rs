//! A host that lists skills, and then reads all that it can verify.

use anyhow::ensure;
use mcp_extend::Revision;
use mcp_extend_apps::AppsHost;
use mcp_extend_skills::{RemoteSkill, SkillError, SkillsClient, SkillsHost};

use super::Scenario;

/// Prints the URI and size of each file that it verified.
pub(super) async fn play(scenario: &Scenario) -> anyhow::Result<()> {
    let mut host = scenario.client().extension(SkillsHost).extension(AppsHost);
    if scenario.context["handshake"] == true {
        host = host.revisions(..=Revision::V2025_11_25);
    }
    let listing = scenario.connect(host).await?.skills("suite").list().await?;
    ensure!(listing.refused.is_empty(), "entries were refused: {:?}", listing.refused);
    if scenario.name == "sep-2640-client-no-prefetch" {
        return Ok(());
    }
    for skill in listing.skills {
        // The suite's own servers have no `skills/get`.
        let skill =
            if scenario.context["refresh"] == true { skill.refresh().await? } else { skill };
        match read_all(&skill).await {
            Err(error) if error.is_verification_failure() => println!("refused: {error}"),
            outcome => outcome?,
        }
    }
    Ok(())
}

async fn read_all(skill: &RemoteSkill) -> Result<(), SkillError> {
    let loaded = skill.load().await?;
    for file in skill.files().unwrap_or_default() {
        println!("{} {}", file.uri, loaded.read(&file.uri).await?.bytes.len());
    }
    Ok(())
}
