//! Tickets that can each be spent once.

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, Mutex},
};

use mcp_extend::Error;

use crate::common::lock;

/// How many of the latest tickets can be spent. Each takes one bit, so questions that nobody
/// answers cannot use up memory.
const WINDOW: u64 = 1 << 24;

type Spent = Pin<Box<dyn Future<Output = Result<bool, Error>> + Send>>;

/// The application's own record of spent tickets.
#[derive(Clone)]
pub(super) struct Ledger(pub(super) Arc<dyn Fn(String) -> Spent + Send + Sync>);

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").finish_non_exhaustive()
    }
}

/// Which approvals have been asked for and used. Clones are handles to the same record. See
/// [`Access::keep_approvals_in`](super::Access::keep_approvals_in).
#[derive(Clone)]
pub struct ApprovalRecord {
    /// Tells ours from those of another process that seals request state with the same key.
    prefix: String,
    window: Arc<Mutex<Window>>,
}

impl Default for ApprovalRecord {
    fn default() -> Self {
        Self { prefix: format!("{:032x}-", rand::random::<u128>()), window: Arc::default() }
    }
}

impl fmt::Debug for ApprovalRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApprovalRecord").finish_non_exhaustive()
    }
}

pub(super) struct Tickets {
    record: ApprovalRecord,
    ledger: Option<Ledger>,
}

#[derive(Default)]
struct Window {
    issued: u64,
    unspent: Vec<u64>,
}

impl Tickets {
    pub(super) fn new(record: ApprovalRecord, ledger: Option<Ledger>) -> Self {
        Self { record, ledger }
    }

    pub(super) fn issue(&self) -> String {
        let mut window = lock(&self.record.window);
        let number = window.issued;
        let (word, bit) = place(number);
        if word == window.unspent.len() {
            window.unspent.push(0);
        }
        window.unspent[word] |= bit;
        window.issued += 1;
        format!("{}{number}", self.record.prefix)
    }

    /// Whether this is the first time that `ticket` is spent.
    pub(super) async fn spend(&self, ticket: &str) -> Result<bool, Error> {
        match &self.ledger {
            Some(Ledger(spend)) => spend(ticket.to_owned()).await,
            None => Ok(self.spend_own(ticket)),
        }
    }

    fn spend_own(&self, ticket: &str) -> bool {
        let number =
            ticket.strip_prefix(&self.record.prefix).and_then(|number| number.parse().ok());
        let mut window = lock(&self.record.window);
        let latest = window.issued.saturating_sub(WINDOW)..window.issued;
        let Some(number) = number.filter(|number| latest.contains(number)) else { return false };
        let (word, bit) = place(number);
        let was_unspent = window.unspent[word] & bit != 0;
        window.unspent[word] &= !bit;
        was_unspent
    }
}

fn place(number: u64) -> (usize, u64) {
    ((number % WINDOW / 64) as usize, 1 << (number % 64))
}
