use std::ops::RangeBounds;

use rmcp::model::Implementation;
use serde::Serialize;

use super::{Contributor, Extension, Place, Role, Setup, SetupError, build, order::Placements};
use crate::{
    base::{Cancellation, Limits, Payload, payload::is_meta_key},
    call::{Direction, Handler, IntoLayer, IntoProvider, Rules},
    config::{BuildError, Config, Owner, Problem},
    protocol::{Body, Notification, Request, Revision},
};

/// An application's configuration of a client or server.
///
/// It takes the same contributions as an extension's [`Setup`], and has the last word on the order
/// of the layers.
#[derive(Debug)]
#[must_use]
pub struct Builder<R: Role> {
    pub(super) setup: Setup<R>,
    info: Implementation,
    limits: Limits,
    placements: [Placements; 2],
}

/// Offers methods of [`Setup`] by value.
macro_rules! forward {
    ($($name:ident $([$($generics:tt)*])? $(::<$turbofish:ty>)? ($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("See [`Setup::", stringify!($name), "`].")]
        pub fn $name$(<$($generics)*>)?(mut self, $($argument: $type),*) -> Self {
            self.setup.$name$(::<$turbofish>)?($($argument),*);
            self
        }
    )*};
}
pub(super) use forward;

impl<R: Role> Builder<R> {
    pub(crate) fn new(name: &str, version: &str) -> Self {
        Self {
            setup: Setup::new(),
            info: Implementation::new(name, version),
            limits: Limits::default(),
            placements: Default::default(),
        }
    }

    /// Installs an MCP [`Extension`] on this client or server.
    ///
    /// Its layers stand here among the others.
    pub fn extension<E: Extension<R>>(self, extension: E) -> Self {
        self.extension_with(E::ID, |setup| extension.install(setup))
    }

    /// Installs an MCP extension whose identifier is known only at run time.
    pub fn extension_with(
        mut self,
        id: &str,
        install: impl FnOnce(&mut Setup<R>) -> Result<(), SetupError>,
    ) -> Self {
        if self.extensions().any(|other| other == id) {
            self.setup.parts.problems.push(Problem::DuplicateExtension { id: id.to_owned() });
            return self;
        }
        let setup = &mut self.setup;
        if !(is_meta_key(id) && id.split_once('/').is_some_and(|(_, name)| !name.is_empty())) {
            setup.parts.problems.push(Problem::InvalidIdentifier { id: id.to_owned() });
        }
        setup.owner = setup.parts.owners.len();
        setup.parts.owners.push(Contributor::new(Owner::Extension(id.to_owned())));
        if let Err(cause) = install(setup) {
            setup.fail(cause);
        }
        setup.owner = 0;
        self
    }

    /// The identifiers of the MCP extensions that are installed so far.
    pub fn extensions(&self) -> impl Iterator<Item = &str> {
        self.setup.extensions()
    }

    /// Replaces the name and version with a fuller description.
    pub fn info(mut self, info: Implementation) -> Self {
        self.info = info;
        self
    }

    /// Changes limits: `.limits(|limits| limits.calls = 100)`.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.limits);
        self
    }

    /// Speaks only these protocol versions. `..=Revision::V2025_11_25` pins the handshake era, and
    /// `Revision::V2026_07_28..` the stateless one.
    pub fn revisions(mut self, revisions: impl RangeBounds<Revision>) -> Self {
        self.setup.revisions(revisions);
        self
    }

    forward! {
        capability(name: &str, settings: impl Serialize);
        on_request[M: Request]::<M>(handler: impl Handler<M::Params, M::Result>);
        on_named_request[P: Body, T: Body](method: &str, handler: impl Handler<P, T>);
        on_notification[N: Notification]::<N>(handler: impl Handler<N::Params, ()>);
        on_named_notification[P: Body](method: &str, handler: impl Handler<P, ()>);
        watch[N: Notification]::<N>(handler: impl Handler<N::Params, ()>);
        receiving[K](name: &str, layer: impl IntoLayer<K>);
        sending[K](name: &str, layer: impl IntoLayer<K>);
        rules(method: &str, rules: Rules);
        mount[K: 'static](provider: impl IntoProvider<R, K> + 'static);
        check(check: impl FnOnce(&Config) -> Result<(), SetupError> + Send + 'static);
        on_start(start: impl Future<Output = Result<(), SetupError>> + Send + 'static);
        background[F: Future<Output = ()> + Send + 'static](work: impl FnOnce(Cancellation) -> F + Send + 'static);
    }

    /// Adds a receiving layer just outside the one called `anchor`.
    pub fn receiving_before<K>(self, anchor: &str, name: &str, layer: impl IntoLayer<K>) -> Self {
        self.receiving(name, layer).place_receiving(name, Place::Before(anchor.to_owned()))
    }

    /// Adds a receiving layer just inside the one called `anchor`.
    pub fn receiving_after<K>(self, anchor: &str, name: &str, layer: impl IntoLayer<K>) -> Self {
        self.receiving(name, layer).place_receiving(name, Place::After(anchor.to_owned()))
    }

    /// Adds a sending layer just outside the one called `anchor`.
    pub fn sending_before<K>(self, anchor: &str, name: &str, layer: impl IntoLayer<K>) -> Self {
        self.sending(name, layer).place_sending(name, Place::Before(anchor.to_owned()))
    }

    /// Adds a sending layer just inside the one called `anchor`.
    pub fn sending_after<K>(self, anchor: &str, name: &str, layer: impl IntoLayer<K>) -> Self {
        self.sending(name, layer).place_sending(name, Place::After(anchor.to_owned()))
    }

    /// Moves any receiving layer. One extension's layers may be interleaved, but not swapped.
    pub fn place_receiving(mut self, name: &str, place: Place) -> Self {
        self.placements[Direction::Receiving as usize].places.push((name.to_owned(), place));
        self
    }

    /// Moves any sending layer. One extension's layers may be interleaved, but not swapped.
    pub fn place_sending(mut self, name: &str, place: Place) -> Self {
        self.placements[Direction::Sending as usize].places.push((name.to_owned(), place));
        self
    }

    /// Gives the whole receiving chain, outermost first, naming each layer once.
    pub fn receiving_order(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.placements[Direction::Receiving as usize].whole =
            Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Gives the whole sending chain, outermost first, naming each layer once.
    pub fn sending_order(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.placements[Direction::Sending as usize].whole =
            Some(names.into_iter().map(Into::into).collect());
        self
    }

    pub(super) fn finish(self) -> Result<build::Built, BuildError> {
        let info = Payload::encode(&self.info).expect("a name and version serialize").flattened();
        build::build(R::SIDE, self.setup.parts, info, self.limits, &self.placements)
    }
}
