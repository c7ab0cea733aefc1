//! Slots, and a queue in which parties take turns, and the tenants of each.

use std::collections::{HashMap, VecDeque};

use mcp_extend::{Party, Tenant};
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

    /// Joins a queue of at most `length` requests. If it is full, another request must give way.
    pub(super) fn join(&mut self, tenant: &Tenant, length: usize) -> Option<oneshot::Receiver<()>> {
        if self.waiting >= length {
            let index = self.line_to_shorten(tenant)?;
            self.lines[index].requests.pop_back();
            self.waiting -= 1;
            if self.lines[index].requests.is_empty() {
                self.lines.remove(index);
            }
        }
        let own = self.lines.iter().position(|line| line.tenant == *tenant);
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

    /// The longest line of the party that has the most waiting, or else of the newcomer's own party.
    /// None gives way to a newcomer who would then have more.
    fn line_to_shorten(&self, newcomer: &Tenant) -> Option<usize> {
        let mut by_party: HashMap<&Party, usize> = HashMap::new();
        for line in &self.lines {
            *by_party.entry(line.tenant.party()).or_default() += line.requests.len();
        }
        let longest_of = |party: &Party| {
            let lines = self.lines.iter().enumerate().filter(|(_, it)| it.tenant.party() == party);
            lines.max_by_key(|(_, line)| line.requests.len())
        };
        let (largest, most) = by_party.iter().max_by_key(|(_, waiting)| **waiting)?;
        if *most > by_party.get(newcomer.party()).unwrap_or(&0) + 1 {
            return longest_of(largest).map(|(index, _)| index);
        }
        let own = self.lines.iter().find(|line| line.tenant == *newcomer);
        let (index, longest) = longest_of(newcomer.party())?;
        (longest.requests.len() > own.map_or(0, |line| line.requests.len()) + 1).then_some(index)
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
            // The turn was that of the whole party, so its other lines go to the back too.
            self.lines.make_contiguous().sort_by_key(|it| it.tenant.party() == line.tenant.party());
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
