//! Tasks that a mounted server runs itself, whose results pass no `tools/call` layer.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Mutex, PoisonError},
};

use mcp_extend::Payload;

use crate::Marks;

pub(crate) const ID: &str = "io.modelcontextprotocol/tasks";
pub(crate) const GET: &str = "tasks/get";
pub(crate) const CHANGED: &str = "notifications/tasks";

const MOST_REMEMBERED: usize = 10_000;

/// The marks that each task's result is due.
pub(crate) struct MountedTasks {
    known: Mutex<Known>,
    /// For a task that was made on another replica, before a restart, or too long ago.
    otherwise: Marks,
}

#[derive(Default)]
struct Known {
    marks: HashMap<String, Marks>,
    oldest_first: VecDeque<String>,
}

impl MountedTasks {
    pub(crate) fn new(otherwise: Marks) -> Self {
        Self { known: Mutex::default(), otherwise }
    }

    pub(crate) fn remember(&self, id: &str, marks: Marks) {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        // Two upstream processes may give the same id, and then both tools' marks hold.
        let earlier = known.marks.remove(id);
        if earlier.is_none() {
            known.oldest_first.push_back(id.to_owned());
        }
        known.marks.insert(id.to_owned(), earlier.unwrap_or_default().union(marks));
        if known.marks.len() > MOST_REMEMBERED
            && let Some(oldest) = known.oldest_first.pop_front()
        {
            known.marks.remove(&oldest);
        }
    }

    /// Marks the result of a detailed task, if it has one.
    pub(crate) fn mark(&self, task: &mut Payload) {
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let marks = task["taskId"].as_str().and_then(|id| known.marks.get(&*id));
        if let Some(result) = task.get_mut("result").filter(|result| result.is_object()) {
            marks.unwrap_or(&self.otherwise).add_to(result);
        }
    }
}
