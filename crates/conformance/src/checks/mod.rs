//! The shared scenarios.

mod baseline;
mod capabilities;
mod flow_control;
mod handshake;
mod input;
mod listening;
mod metadata;
mod methods;
mod middleware;
mod streaming;
mod support;

use futures_util::future::BoxFuture;
use serde::Serialize;

use crate::combination::{
    Combination, Direction, Mode, Role, Transport, Version, display_as_serialized,
};
use crate::driver::Driver;
use crate::failure::Checked;

/// Every wire check, in the order of a report.
pub fn checks() -> impl Iterator<Item = &'static Check> {
    [
        methods::CHECKS,
        capabilities::CHECKS,
        middleware::CHECKS,
        handshake::CHECKS,
        input::CHECKS,
        metadata::CHECKS,
        streaming::CHECKS,
        listening::CHECKS,
        flow_control::CHECKS,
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
    /// The first version of the fixture contract under which it can run.
    pub contract: u32,
    pub(crate) mode: Mode,
    pub(crate) scope: Scope,
    pub(crate) run: for<'a> fn(&'a mut Driver<'_>) -> BoxFuture<'a, Checked>,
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
    /// Those of them that the fixture handles.
    ReceivedOrderedStreams,
    /// Requests from a 2026-07-28 client to its server, whichever of them is the fixture.
    StatelessRequests,
    /// Requests that only a 2026-07-28 server gets.
    StatelessServer,
    /// Requests that only a 2026-07-28 client sends.
    StatelessClient,
}

impl Scope {
    pub(crate) fn directions(self) -> &'static [Option<Direction>] {
        match self {
            Self::Connection => &[None],
            Self::ReceivedRequests | Self::ReceivedOrderedStreams | Self::StatelessServer => {
                &[Some(Direction::Receiving)]
            }
            Self::SentRequests | Self::StatelessClient => &[Some(Direction::Sending)],
            Self::Notifications
            | Self::Requests
            | Self::OrderedStreams
            | Self::StatelessRequests => &[Some(Direction::Receiving), Some(Direction::Sending)],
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
            Self::StatelessClient => ((role, version) != (Role::Client, Version::Stateless))
                .then_some("Only a 2026-07-28 client sends subscriptions/listen."),
            Self::StatelessRequests if version == Version::Handshake => Some("2025-11-25 has no input rounds."),
            _ if from_server && version == Version::Stateless => Some("On 2026-07-28 a server sends no requests."),
            Self::OrderedStreams | Self::ReceivedOrderedStreams if from_server && transport == Transport::Http => {
                Some("Over HTTP a client's notifications are separate POSTs, which have no order.")
            }
            _ => None,
        }
    }
}

/// Lists the checks of a file: `function, "id", Mode, Scope, "requirement";` for each.
macro_rules! list {
    ($group:ident, since contract $contract:literal: $($run:ident, $id:literal, $mode:ident, $scope:ident, $requirement:literal;)*) => {
        pub(super) const CHECKS: &[super::Check] = &[$(super::Check {
            id: concat!("sep-3371-", $id),
            group: super::Group::$group,
            requirement: $requirement,
            contract: $contract,
            mode: super::Mode::$mode,
            scope: super::Scope::$scope,
            run: |driver| Box::pin($run(driver)),
        }),*];
    };
}
use list;
