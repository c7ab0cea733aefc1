//! Fits what our own handlers make to a peer on an older revision, whose parser might refuse it.

use crate::{
    base::{Error, Payload},
    protocol::{
        Request, Revision,
        method::{CallTool, CreateMessage, Elicit, GetPrompt},
    },
};

/// Puts content that `revision` lacks into a form that it has.
pub(crate) fn result(method: &str, result: &mut Payload, revision: Revision) {
    let (list, member) = match method {
        _ if revision >= Revision::V2025_06_18 => return,
        CallTool::METHOD => ("content", None),
        GetPrompt::METHOD => ("messages", Some("content")),
        _ => return,
    };
    for item in result.get_mut(list).and_then(Payload::items_mut).into_iter().flatten() {
        let block = match member {
            Some(member) => item.entry(member),
            None => item,
        };
        if block["type"] == "resource_link" {
            let text =
                ["name", "uri"].map(|key| block[key].as_str().unwrap_or_default()).join(": ");
            replace(block, "text", text.into());
        } else if block["type"] == "audio" && revision < Revision::V2025_03_26 {
            let resource = Payload::object()
                .with("uri", "audio:embedded")
                .with("mimeType", block["mimeType"].clone())
                .with("blob", block["data"].clone());
            replace(block, "resource", resource);
        }
    }
}

/// Makes `block` one of the type `name`, whose one member has that name too.
fn replace(block: &mut Payload, name: &str, value: Payload) {
    let mut replacement = Payload::object().with("type", name).with(name, value);
    for kept in ["annotations", "_meta"] {
        if let Some(value) = block.remove(kept) {
            replacement.set(kept, value);
        }
    }
    *block = replacement;
}

/// Fits a request for input to `revision`, or refuses one that has no form there.
pub(crate) fn request(method: &str, params: &mut Payload, revision: Revision) -> Result<(), Error> {
    let lacks = |what| {
        Err(Error::not_allowed(format!("the client speaks {revision}, which has no {what}"))
            .disclosed())
    };
    match method {
        _ if revision >= Revision::V2025_11_25 => Ok(()),
        Elicit::METHOD => {
            let Some(fields) = params.pointer_mut("/requestedSchema/properties") else {
                return Ok(());
            };
            for (_, field) in fields.members_mut() {
                if field["type"] == "array" {
                    return lacks("multi-select fields");
                }
                if let Some(options) = field.remove("oneOf") {
                    let column = |key: &str| {
                        options.items().iter().map(|it| it[key].clone()).collect::<Payload>()
                    };
                    field.set("enum", column("const"));
                    field.set("enumNames", column("title"));
                }
            }
            Ok(())
        }
        CreateMessage::METHOD => {
            for content in params["messages"].items().iter().map(|message| &message["content"]) {
                if content.is_array() {
                    return lacks("sampling message with several blocks");
                } else if content["type"] == "audio" && revision < Revision::V2025_03_26 {
                    return lacks("audio");
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
