//! The shared scenarios.

mod baseline;
mod capabilities;
mod metadata;
mod methods;
mod middleware;
mod streaming;
mod support;

use futures_util::future::BoxFuture;
use serde::Serialize;

use crate::combination::{Mode, display_as_serialized};
use crate::failure::Checked;
use crate::probe::Probe;
use crate::{Combination, Direction, Role, Transport, Version};

/// Every wire check, in the order of a report.
pub fn checks() -> impl Iterator<Item = &'static Check> {
    [
        methods::CHECKS,
        capabilities::CHECKS,
        middleware::CHECKS,
        metadata::CHECKS,
        streaming::CHECKS,
        baseline::CHECKS,
    ]
    .into_iter()
    .flatten()
}

/// One requirement of SEP-3371 that can be seen from outside an SDK.
#[derive(Debug)]
pub struct Check {
    /// The check's identifier, such as `sep-3371-middleware-order`.
    pub id: &'static str,
    /// The scenarios that it belongs to.
    pub group: Group,
    /// What an SDK must do to pass.
    pub requirement: &'static str,
    pub(crate) mode: Mode,
    pub(crate) scope: Scope,
    pub(crate) run: for<'a> fn(&'a mut Probe<'_>) -> BoxFuture<'a, Checked>,
}

/// The five groups of shared scenarios, and the SDK's own tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Group {
    /// Requests and notifications that an extension defines.
    CustomMethods,
    /// Declarations and their settings.
    Capabilities,
    /// Order, edits, early outcomes, metadata and isolation.
    Middleware,
    /// Messages before a result, cancellation and cleanup.
    Streaming,
    /// Behaviour without extensions.
    Baseline,
    /// What the wire cannot show.
    #[serde(rename = "sdk-local")]
    Local,
}

display_as_serialized!(Group);

/// The messages that a check is about, which decides where the protocol lets it run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Connection,
    Notifications,
    Requests,
    ReceivedRequests,
    SentRequests,
    /// Requests whose notifications must keep their order.
    OrderedStreams,
    /// Requests that only a 2026-07-28 server gets.
    StatelessServer,
}

impl Scope {
    pub(crate) fn directions(self) -> &'static [Option<Direction>] {
        match self {
            Self::Connection => &[None],
            Self::ReceivedRequests | Self::StatelessServer => &[Some(Direction::Receiving)],
            Self::SentRequests => &[Some(Direction::Sending)],
            Self::Notifications | Self::Requests | Self::OrderedStreams => {
                &[Some(Direction::Receiving), Some(Direction::Sending)]
            }
        }
    }

    /// Why the protocol rules the check out here, if it does.
    pub(crate) fn ruled_out(
        self,
        combination: Combination,
        direction: Option<Direction>,
    ) -> Option<&'static str> {
        let Combination { role, transport, version } = combination;
        let from_server = direction != Some(role.client_to_server());
        match self {
            Self::Connection | Self::Notifications => None,
            Self::StatelessServer => ((role, version) != (Role::Server, Version::Stateless))
                .then_some("Only a 2026-07-28 server receives per-request capabilities and subscriptions/listen."),
            _ if from_server && version == Version::Stateless => Some("On 2026-07-28 a server sends no requests."),
            Self::OrderedStreams if from_server && transport == Transport::Http => {
                Some("Over HTTP a client's notifications are separate POSTs, which have no order.")
            }
            _ => None,
        }
    }
}

/// Lists the checks of a file: `function, "id", Mode, Scope, "requirement";` for each.
macro_rules! list {
    ($group:ident: $($run:ident, $id:literal, $mode:ident, $scope:ident, $requirement:literal;)*) => {
        pub(super) const CHECKS: &[super::Check] = &[$(super::Check {
            id: concat!("sep-3371-", $id),
            group: super::Group::$group,
            requirement: $requirement,
            mode: super::Mode::$mode,
            scope: super::Scope::$scope,
            run: |probe| Box::pin($run(probe)),
        }),*];
    };
}
use list;
