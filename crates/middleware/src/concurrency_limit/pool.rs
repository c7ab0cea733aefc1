//! Slots, and a queue in which tenants take turns.

use std::collections::VecDeque;

use mcp_extend::Tenant;
use tokio::sync::oneshot;

#[derive(Debug, Default)]
pub(super) struct Pool {
    running: usize,
    waiting: usize,
    /// One for each tenant that waits, in the order of their turns. None is empty.
    lines: VecDeque<Line>,
}

#[derive(Debug)]
struct Line {
    tenant: Tenant,
    /// Oldest first. Each is told when it gets a slot, or is dropped when it loses its place.
    requests: VecDeque<oneshot::Sender<()>>,
}

impl Pool {
    /// Takes a slot, if fewer than `slots` are taken.
    pub(super) fn try_run(&mut self, slots: usize) -> bool {
        let is_free = self.running < slots;
        self.running += usize::from(is_free);
        is_free
    }

    /// Joins a queue of at most `length` requests. If it is full, the longest line loses its newest,
    /// unless the tenant's own would then be longer.
    pub(super) fn join(&mut self, tenant: &Tenant, length: usize) -> Option<oneshot::Receiver<()>> {
        let own = self.lines.iter().position(|line| line.tenant == *tenant);
        if self.waiting >= length {
            let wanted = own.map_or(0, |index| self.lines[index].requests.len()) + 1;
            let longest = self.lines.iter_mut().max_by_key(|line| line.requests.len());
            longest.filter(|line| line.requests.len() > wanted)?.requests.pop_back();
            self.waiting -= 1;
        }
        let (request, turn) = oneshot::channel();
        match own {
            Some(index) => self.lines[index].requests.push_back(request),
            None => {
                self.lines.push_back(Line { tenant: tenant.clone(), requests: [request].into() })
            }
        }
        self.waiting += 1;
        Some(turn)
    }

    /// Takes the requests of a tenant out of the queue that no longer wait for their turn.
    pub(super) fn leave(&mut self, tenant: &Tenant) {
        let Some(index) = self.lines.iter().position(|line| line.tenant == *tenant) else { return };
        let requests = &mut self.lines[index].requests;
        self.waiting -= requests.len();
        requests.retain(|request| !request.is_closed());
        self.waiting += requests.len();
        if requests.is_empty() {
            self.lines.remove(index);
        }
    }

    /// Gives a slot back, to the tenant whose turn it is.
    pub(super) fn release(&mut self) {
        while let Some(mut line) = self.lines.pop_front() {
            let request = line.requests.pop_front();
            self.waiting -= 1;
            if !line.requests.is_empty() {
                self.lines.push_back(line);
            }
            if request.is_some_and(|request| request.send(()).is_ok()) {
                return;
            }
        }
        self.running -= 1;
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running == 0
    }
}
