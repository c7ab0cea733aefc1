//! The claims, and how two of them combine.

use mcp_extend::{
    Payload,
    model::{CallToolResult, ContentBlock, MetaObject},
};
use serde::{Deserialize, Serialize};

use crate::ID;

/// What a server claims about a tool's result, or about one block of it.
///
/// `None` is no claim, and does not mean that the content is safe.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Marks {
    /// The content is confidential.
    pub sensitive: Option<bool>,
    /// The content comes from a source that an attacker can influence.
    pub untrusted: Option<bool>,
    /// A record that backs the claim.
    pub evidence: Option<EvidenceRef>,
}

/// Points to a record that is kept elsewhere. Nothing here fetches it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EvidenceRef {
    /// The class of the record, such as `data-class.v1`. Ignore one that you do not know.
    #[serde(rename = "type")]
    pub kind: String,
    /// The record's hash, such as `sha256:…`.
    pub digest: String,
    /// How the record was encoded for hashing, such as `jcs/rfc8785`. There is no default.
    pub canonicalization: String,
    /// Identifies the record's schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<String>,
    /// Where the record is.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
}

impl EvidenceRef {
    /// A reference with the three members that are required.
    pub fn new(kind: &str, digest: &str, canonicalization: &str) -> Self {
        let [kind, digest, canonicalization] = [kind, digest, canonicalization].map(String::from);
        Self { kind, digest, canonicalization, schema: None, location: None }
    }
}

impl Marks {
    /// No claim.
    pub fn new() -> Self {
        Self::default()
    }

    /// Claims that the content is confidential.
    pub fn sensitive(self) -> Self {
        Self { sensitive: Some(true), ..self }
    }

    /// Claims that an attacker may have written the content.
    pub fn untrusted(self) -> Self {
        Self { untrusted: Some(true), ..self }
    }

    /// Points to a record that backs the claim.
    pub fn evidence(self, evidence: EvidenceRef) -> Self {
        Self { evidence: Some(evidence), ..self }
    }

    /// The marks that stand on a result or a block itself. A malformed member is no claim, and does
    /// not spoil the others.
    pub fn on(object: &Payload) -> Self {
        let marks = &object.meta()[ID];
        Self {
            sensitive: marks["sensitive"].as_bool(),
            untrusted: marks["untrusted"].as_bool(),
            evidence: marks.get("evidenceRef").and_then(|evidence| evidence.decode().ok()),
        }
    }

    /// What holds for each content block of a result, in order: its own marks with the result's.
    pub fn of_blocks(result: &Payload) -> impl Iterator<Item = Self> {
        let shared = Self::on(result);
        result["content"].items().iter().map(move |block| Self::on(block).union(shared.clone()))
    }

    /// What holds for a result that is handled as a whole: `true` if the result or any block says
    /// so. The evidence, and a `false`, are the result's own.
    pub fn of_result(result: &Payload) -> Self {
        let blocks = result["content"].items().iter().map(|block| Self::on(block).warnings());
        blocks.fold(Self::on(result), Self::union)
    }

    /// Both claims at once: `true` wins, then `false`. Of two pieces of evidence, ours stays.
    pub fn union(self, other: Self) -> Self {
        Self {
            sensitive: self.sensitive.max(other.sensitive),
            untrusted: self.untrusted.max(other.untrusted),
            evidence: self.evidence.or(other.evidence),
        }
    }

    /// Only the claims that are `true`.
    pub(crate) fn warnings(&self) -> Self {
        let [sensitive, untrusted] = [self.sensitive, self.untrusted].map(|it| it.filter(|is| *is));
        Self { sensitive, untrusted, evidence: None }
    }

    /// Adds these marks to a raw result or block. What it has already is never weakened or replaced,
    /// and no marks add no `_meta`.
    pub fn add_to(&self, object: &mut Payload) {
        let present = Self::on(object);
        let mut set = |key, value: Payload| object.entry("_meta").entry(ID).set(key, value);
        for (key, ours, theirs) in [
            ("sensitive", self.sensitive, present.sensitive),
            ("untrusted", self.untrusted, present.untrusted),
        ] {
            if let Some(claim) = ours.filter(|_| ours > theirs) {
                set(key, claim.into());
            }
        }
        if let (Some(evidence), None) = (&self.evidence, present.evidence) {
            set("evidenceRef", serde_json::json!(evidence).into());
        }
    }
}

/// Marks on `rmcp`'s typed results and content blocks.
pub trait Marked: Sized {
    /// Adds marks, as [`Marks::add_to`] does.
    #[must_use]
    fn marked(self, marks: &Marks) -> Self;

    /// The marks on this value itself, as [`Marks::on`] reads them.
    fn marks(&self) -> Marks;
}

/// An object that has only this `_meta`.
fn holder(meta: Option<&MetaObject>) -> Payload {
    Payload::object().with("_meta", serde_json::json!(meta))
}

fn add(marks: &Marks, meta: &mut Option<MetaObject>) {
    let mut holder = holder(meta.as_ref());
    marks.add_to(&mut holder);
    if let Some(Ok(marks)) = holder.meta().get(ID).map(Payload::decode) {
        meta.get_or_insert_default().0.insert(ID.to_owned(), marks);
    }
}

impl Marked for CallToolResult {
    fn marked(mut self, marks: &Marks) -> Self {
        add(marks, &mut self.meta);
        self
    }

    fn marks(&self) -> Marks {
        Marks::on(&holder(self.meta.as_ref()))
    }
}

/// By way of JSON, so that it holds for the kinds of block that `rmcp` has yet to add.
impl Marked for ContentBlock {
    fn marked(self, marks: &Marks) -> Self {
        let mut block = Payload::encode(&self).expect("a block serializes");
        marks.add_to(&mut block);
        block.decode().expect("only its `_meta` changed")
    }

    fn marks(&self) -> Marks {
        Marks::on(&Payload::encode(self).expect("a block serializes"))
    }
}
