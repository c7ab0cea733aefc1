//! `tasks/get`, `tasks/update` and `tasks/cancel`.

use std::sync::Arc;

use mcp_extend::{
    Context, Error,
    model::{CancelTaskParams, GetTaskParams},
};

use super::{runner::Runner, state::State};
use crate::{ID, Task, method::UpdateTaskParams, wire::undeclared};

pub(super) fn require_declared(cx: &Context) -> Result<(), Error> {
    cx.peer().extension(ID).map(drop).ok_or_else(undeclared)
}

async fn authorize(runner: &Runner, id: &str, cx: &Context) -> Result<Task, Error> {
    require_declared(cx)?;
    let task = runner.ledger.find(id, cx).await?;
    task.ok_or_else(|| Error::invalid_params("No such task: it never existed, or has expired"))
}

async fn change(
    runner: &Runner,
    id: &str,
    cx: &Context,
    change: impl Fn(&mut State) -> Result<(), Error>,
) -> Result<(), Error> {
    authorize(runner, id, cx).await?;
    runner.ledger.update(id, change).await?;
    runner.wake(id);
    Ok(())
}

pub(super) async fn get(
    runner: Arc<Runner>,
    params: GetTaskParams,
    cx: Context,
) -> Result<Task, Error> {
    authorize(&runner, &params.task_id, &cx).await
}

pub(super) async fn update(
    runner: Arc<Runner>,
    params: UpdateTaskParams,
    cx: Context,
) -> Result<(), Error> {
    if !params.input_responses.is_object() {
        return Err(Error::invalid_params("`inputResponses` must be an object"));
    }
    change(&runner, &params.task_id, &cx, |state| state.answer(&params.input_responses)).await
}

/// Only the runner sets the status, so `cancelled` means that the work was dropped.
pub(super) async fn cancel(
    runner: Arc<Runner>,
    params: CancelTaskParams,
    cx: Context,
) -> Result<(), Error> {
    let request = |state: &mut State| {
        (state.is_cancelling, state.is_signalled) = (true, true);
        Ok(())
    };
    change(&runner, &params.task_id, &cx, request).await
}
