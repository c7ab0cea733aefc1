//! Webhook delivery.

mod address;
mod dispatcher;
mod methods;
mod policy;
mod sender;
mod store;
mod vault;
mod worker;

pub use self::policy::Webhooks;
pub(super) use self::{
    dispatcher::Dispatcher,
    methods::{subscribe, unsubscribe},
};
