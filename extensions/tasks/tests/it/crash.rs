//! `kill -9` in the middle of work, `KILL_ROUNDS` times.

use std::{cell::RefCell, time::Duration};

use futures_util::future::join_all;
use mcp_extend::{Client, Error};
use mcp_extend_tasks::{Started, Task, TaskStatus, TasksClient};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::{
    fixture::*,
    process::{Process, Settings},
};

const LEASE: Duration = Duration::from_millis(200);

/// What a client was told before the kill.
struct Acknowledged {
    id: String,
    token: String,
    never_ends: bool,
    ending: Option<Task>,
}

/// Makes tasks and polls them until the server is gone. Each answer adds a permit to `answers`.
async fn load(
    client: &Client,
    name: String,
    told: &RefCell<Vec<Acknowledged>>,
    answers: &Semaphore,
) -> Result<(), Error> {
    for n in 0.. {
        let (token, ms) = (format!("{name}-{n}"), [Some(0), None, Some(3)][n % 3]);
        let started = client.start_tool("work", json!({"token": token, "ms": ms})).await?;
        let Started::Task(task) = started else { panic!("the call was direct") };
        let (id, index) = (task.id().to_owned(), told.borrow().len());
        told.borrow_mut().push(Acknowledged { id, token, never_ends: ms.is_none(), ending: None });
        answers.add_permits(1);
        while ms.is_some() && told.borrow()[index].ending.is_none() {
            let state = task.get().await?;
            if state.status.is_terminal() {
                assert_eq!(state.status, TaskStatus::Completed);
                told.borrow_mut()[index].ending = Some(state);
                answers.add_permits(1);
            }
        }
    }
    Ok(())
}

async fn verify(client: &Client, told: &mut [Acknowledged]) {
    for told in told {
        let task = soon(client.task(&told.id).wait()).await.expect("no task is lost");
        match &task.result {
            Some(result) => {
                assert!(!told.never_ends && result["content"][0]["text"] == *told.token)
            }
            None => assert!(task.status_message.as_ref().unwrap().contains("server stopped")),
        }
        assert_eq!(told.ending.get_or_insert(task.clone()), &task, "an ending is final");
    }
}

async fn kill_repeatedly(settings: &Settings) {
    let rounds = std::env::var("KILL_ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let (mut random, mut all) = (StdRng::seed_from_u64(9), Vec::new());
    let mut process = Process::start(settings).await;
    for round in 0..rounds {
        let client = process.connect().await;
        let (told, answers) = (RefCell::default(), Semaphore::new(0));
        let loads =
            join_all((0..4).map(|n| load(&client, format!("{round}-{n}"), &told, &answers)));
        let kill = async {
            drop(soon(answers.acquire_many(random.random_range(13..40))).await);
            process.kill().await;
        };
        tokio::join!(loads, kill);

        process = Process::start(settings).await;
        let mut told = told.into_inner();
        verify(&process.connect().await, &mut told).await;
        all.append(&mut told);
    }
    verify(&process.connect().await, &mut all).await;

    let runs = settings.runs();
    let has_result = |told: &&Acknowledged| told.ending.as_ref().unwrap().result.is_some();
    let completed: Vec<_> = all.iter().filter(has_result).collect();
    assert!(completed.iter().all(|told| runs.contains(&told.token)));
    let (completed, failed) = (completed.len(), all.len() - completed.len());
    println!(
        "{rounds} kills: {completed} tasks completed, {failed} failed, none lost or run twice"
    );
    assert!(completed >= rounds && failed >= rounds);
}

#[tokio::test]
async fn kill_9_loses_nothing_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    kill_repeatedly(&Settings::within(folder.path(), LEASE)).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn kill_9_loses_nothing_on_postgres() {
    let folder = tempfile::tempdir().unwrap();
    let storage = mcp_extend_storage::testing::postgres_url().await;
    kill_repeatedly(&Settings { storage, ..Settings::within(folder.path(), LEASE) }).await;
}
