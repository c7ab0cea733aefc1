//! `events/subscribe` and `events/unsubscribe`.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{SubsecRound, Utc};
use mcp_extend::{Caller, Context, Error, Payload};

use super::{Dispatcher, store::Terms};
use crate::{
    Mode, errors,
    server::{
        access::{Access, Interest},
        digest,
        reader::Reader,
    },
    wire,
};

pub(in crate::server) async fn subscribe(
    dispatcher: Arc<Dispatcher>,
    params: wire::SubscribeParams,
    cx: Context,
) -> Result<wire::SubscribeResult, Error> {
    let wire::SubscribeParams { name, arguments, delivery, cursor, max_age_ms, ttl_ms } = params;
    let caller = authenticated(&cx)?;
    if delivery.mode != Mode::Webhook {
        return Err(Error::invalid_params("`delivery.mode` must be \"webhook\""));
    }
    let interest = Interest {
        caller: Some(caller.clone()),
        name,
        arguments: arguments.clone(),
        mode: Mode::Webhook,
    };
    let access = Access::grant(&dispatcher.core, interest).await?;
    let shared = dispatcher.shared()?;
    let policy = &shared.sender.policy;
    let url = policy.check_url(&delivery.url)?;

    let id = identify(caller, &delivery.url, access.name(), &arguments);
    let mut terms = Terms {
        principal: caller.id().to_owned(),
        url: delivery.url,
        arguments,
        descriptor: access.descriptor().expect("it was admitted").clone(),
        secret: delivery.secret,
        replaced: None,
        expires: None,
        reported: 0,
    };
    let asked_at = Utc::now().trunc_subsecs(3);
    terms.expires = policy.grant(ttl_ms).map(|ttl| asked_at + ttl);
    if !policy.has_consented(caller, &url) && !shared.store.has_consent(&terms).await? {
        shared.sender.challenge(caller, &url, &terms.recipient(&id, policy)).await?;
    }

    let core = dispatcher.core.clone();
    let (reader, skipped) = Reader::open(core, access, cursor.as_deref(), max_age_ms).await?;
    let (subscription, before) = dispatcher.upsert(&id, terms, reader.position).await?;
    let progress = subscription.progress;
    Ok(wire::SubscribeResult {
        id,
        refresh_before: subscription.terms.expires,
        cursor: Some(reader.topic.cursor(progress.watermark)),
        truncated: before.as_ref().map_or(skipped, |before| before.reported < progress.abandoned),
        delivery_status: before.map(|_| wire::DeliveryStatus {
            active: true,
            last_delivery_at: progress.last_delivery_at,
            last_error: progress.last_error,
            failed_since: progress.failed_since,
            throttled: None,
            retry_after_ms: None,
        }),
    })
}

/// It asks for no permission, since a caller who has lost it may still want to stop.
pub(in crate::server) async fn unsubscribe(
    dispatcher: Arc<Dispatcher>,
    params: wire::UnsubscribeParams,
    cx: Context,
) -> Result<(), Error> {
    let id = identify(authenticated(&cx)?, &params.delivery.url, &params.name, &params.arguments);
    dispatcher.remove(&id).await?.then_some(()).ok_or_else(|| errors::not_found("subscription"))
}

fn authenticated(cx: &Context) -> Result<&Caller, Error> {
    cx.caller().ok_or_else(|| errors::forbidden("webhooks need an authenticated caller"))
}

fn identify(caller: &Caller, url: &str, name: &str, arguments: &Payload) -> String {
    format!("sub_{}", digest(&[caller.id(), url, name, &canonical(arguments).to_json()]))
}

/// One spelling for each value. Unlike RFC 8785, it keeps integers beyond 2^53 apart.
fn canonical(value: &Payload) -> Payload {
    const EXACT: f64 = (1_u64 << 53) as f64;
    if value.is_object() {
        let members: BTreeMap<_, _> =
            value.members().map(|(key, it)| (key, canonical(it))).collect();
        Payload::encode(&members).expect("an object serializes")
    } else if value.is_array() {
        value.items().iter().map(canonical).collect()
    } else if let Some(text) = value.as_str() {
        Payload::from(&*text)
    } else if let Some(number) = value.as_f64().filter(|number| number.abs() < EXACT) {
        if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
    } else {
        value.clone()
    }
}
