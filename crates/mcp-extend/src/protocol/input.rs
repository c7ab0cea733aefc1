//! The shape of `input_required` results, and of the requests that answer them.

use crate::{
    base::{Error, Payload},
    protocol::core,
};

pub(crate) const REQUESTS: &str = "inputRequests";
pub(crate) const RESPONSES: &str = "inputResponses";
pub(crate) const STATE: &str = "requestState";

/// Checks the shape of an `input_required` result.
pub(crate) fn check_result(result: &Payload) -> Result<(), String> {
    let (requests, state) = (&result[REQUESTS], &result[STATE]);
    let is_request = |(_, request): (_, &Payload)| {
        request["method"].as_str().is_some_and(|method| core::input_capability(&method).is_some())
    };
    let fits = (requests.is_object() || state.is_string())
        && (requests.is_null() || requests.is_object() && requests.members().all(is_request))
        && (state.is_null() || state.is_string());
    let cause = "`input_required` needs `inputRequests` for elicitation, sampling or roots, or a `requestState`";
    if fits { Ok(()) } else { Err(cause.to_owned()) }
}

/// Checks the members with which a client answers a round.
pub(crate) fn check_params(params: &Payload) -> Result<(), Error> {
    let Some(responses) = params.get(RESPONSES) else { return Ok(()) };
    let mut fits = responses.is_object();
    responses.visit_members(|_, answer| fits &= answer.is_object());
    match fits {
        true => Ok(()),
        false => Err(Error::invalid_params("`inputResponses` must map each key to a result")),
    }
}

/// Refuses a result that asks a client for something it did not declare.
pub(crate) fn check_declared(result: &Payload, capabilities: &Payload) -> Result<(), Error> {
    result[REQUESTS].members().try_for_each(|(_, request)| {
        require_capability(
            &request["method"].as_str().unwrap_or_default(),
            &request["params"],
            capabilities,
        )
    })
}

pub(crate) fn require_capability(
    method: &str,
    params: &Payload,
    capabilities: &Payload,
) -> Result<(), Error> {
    let Some(name) = core::input_capability(method) else { return Ok(()) };
    let declared = &capabilities[name];
    let feature = match name {
        "elicitation" if params["mode"] == "url" => Some("url"),
        // A client that names no mode at all supports forms.
        "elicitation" if declared.get("url").is_some() => Some("form"),
        "sampling" if !(params["tools"].is_null() && params["toolChoice"].is_null()) => {
            Some("tools")
        }
        _ => None,
    };
    if declared.is_object() && feature.is_none_or(|feature| declared.get(feature).is_some()) {
        return Ok(());
    }
    let needed = feature
        .into_iter()
        .fold(Payload::object(), |needed, feature| needed.with(feature, Payload::object()));
    Err(Error::missing_capability(Payload::object().with(name, needed)))
}
