//! Tasks, Skills and Apps.

use mcp_extend::Payload;
use mcp_extend_apps::{Apps, AppsClient, AppsHost, ToolUi, View};
use mcp_extend_skills::{Skills, SkillsClient, SkillsHost};
use mcp_extend_tasks::{Mode, Started, Tasks, TasksClient, TasksHost, store::MemoryStore};

use crate::{
    input,
    measure::{Case, Meter, Outcome, check},
    rig::{self, connect},
};

/// A task from its start to its result, on a store that has `kept` finished ones at first.
async fn task(label: &str, tasks: Tasks, kept: usize) -> Outcome<Case> {
    let tasks = tasks.tool("echo", Mode::Always).options(|options| {
        options.max_kept = u32::MAX as _;
        // The wait between polls takes no CPU time, and would only make the run long.
        options.poll_interval = std::time::Duration::from_millis(1);
    });
    let pair = connect(rig::server().extension(tasks), rig::client().extension(TasksHost)).await?;
    let text = input::prose(20);
    let run = async move |client: &mcp_extend::Client| {
        let started =
            client.start_tool("echo", Payload::object().with("text", text.as_str())).await?;
        let Started::Task(task) = started else { return check(false, "kind of result") };
        let result = task.result().await?;
        check(
            result.content.first().and_then(|it| it.as_text()).is_some_and(|it| it.text == text),
            "echo",
        )
    };
    for _ in 0..kept / 50 {
        futures_util::future::try_join_all((0..50).map(|_| run(&pair.client))).await?;
    }
    Ok(pair.case(label, run))
}

pub async fn tasks(meter: Meter) -> Outcome {
    let folder = tempfile::tempdir()?;
    let cases = vec![
        connect(rig::server(), rig::client()).await?.echo("A direct call", 20),
        task("A task in memory", Tasks::new(MemoryStore::default()), 0).await?,
        task("A task in SQLite", Tasks::sqlite(folder.path().join("empty.db")), 0).await?,
        task(
            "A task in SQLite, beside 5,000 kept ones",
            Tasks::sqlite(folder.path().join("full.db")),
            5000,
        )
        .await?,
    ];
    meter.compare("A task, from its start to its result", cases).await
}

pub async fn skills(meter: Meter) -> Outcome {
    let (mut lists, mut loads) = (Vec::new(), Vec::new());
    for count in [10, 100, 1000] {
        let (names, body) = (input::names(count), input::prose(4096));
        let files = names.iter().flat_map(|name| {
            let skill = format!(
                "---\nname: {name}\ndescription: {}\n---\n{body}",
                Payload::from(input::prose(150))
            );
            [
                (format!("{name}/SKILL.md"), skill),
                (format!("{name}/references/notes.md"), input::prose(1024)),
            ]
        });
        let pair = connect(
            rig::server().extension(Skills::files(files)),
            rig::client().extension(SkillsHost),
        )
        .await?;
        let (source, uri) =
            (pair.client.skills("costs"), format!("skill://{}/SKILL.md", names[count / 2]));
        let load = Case::new("Getting and verifying one of 4 KiB", async move || {
            check(source.get(&uri).await?.load().await?.body().trim() == body.trim(), "skill")
        });
        loads.push(load.size(count));
        let names: std::collections::HashSet<_> = names.into_iter().collect();
        let list = pair.case("Listing, with each entry checked", async move |client| {
            let skills = client.skills("costs").list().await?.skills;
            check(
                skills.len() == count && skills.iter().all(|skill| names.contains(skill.name())),
                "skills",
            )
        });
        lists.push(list.size(count));
    }
    lists.extend(loads);
    meter.grow("Skills", "Skills", lists).await
}

pub async fn apps(meter: Meter) -> Outcome {
    const URI: &str = "ui://costs/view";
    let html = input::prose(64 << 10);
    let apps = || Apps::new().view(View::new(URI, "view", html.clone()));
    let mut cases = Vec::new();
    for count in [50, 500, 5000] {
        let names = input::names(count);
        let apps = names.iter().fold(apps(), |apps, name| apps.tool(name, ToolUi::view(URI)));
        let pair =
            connect(rig::server_with(&names).extension(apps), rig::client().extension(AppsHost))
                .await?;
        let case = pair.case("Listing tools that all have a view", async move |client| {
            let tools = client.tools_for(mcp_extend_apps::Audience::Model).await?;
            let is_linked = |tool: &Payload| tool.meta()["ui"]["resourceUri"] == URI;
            check(
                tools.len() == count && tools.iter().all(|tool| is_linked(tool.payload())),
                "links",
            )
        });
        cases.push(case.size(count));
    }
    let pair = connect(rig::server().extension(apps()), rig::client().extension(AppsHost)).await?;
    cases.push(pair.case("Reading a view of 64 KiB", async move |client| {
        check(client.read_view(URI).await?.html == html, "view")
    }));
    meter.grow("Apps", "Tools", cases).await
}
