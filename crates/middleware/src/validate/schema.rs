//! One JSON Schema, compiled when it is first used.

use std::sync::{Arc, OnceLock};

use jsonschema::{Draft, PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use mcp_extend::{Context, Payload};
use serde_json::Value;

use super::{
    budget::Exhausted,
    document::Document,
    graph::{Graph, MAX_COMBINED},
    instance::{InPlace, Instance},
    patterns,
    spelling::Names,
    value,
};
use crate::common::{heavy::Payer, observe::clip, redaction::Redaction};

const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 128;
const MAX_BACKTRACKS: usize = 100_000;

/// Listing all faults takes memory for each, so a larger value is told only its first.
const LARGEST_FULLY_DESCRIBED: usize = 256 << 10;

/// The budget of a larger value is so large that other calls would wait for it.
const LARGEST_QUICK_VALUE: usize = 128 << 10;

pub(super) struct Schema {
    source: Payload,
    compiled: OnceLock<Result<Box<Compiled>, String>>,
}

struct Compiled {
    validator: Validator<InPlace>,
    names: Names,
    /// A pattern may look around or refer back, which no engine matches in linear time.
    may_backtrack: bool,
}

impl Schema {
    pub(super) fn new(source: &Payload) -> Self {
        Self { source: source.clone(), compiled: OnceLock::new() }
    }

    fn compiled(&self) -> Result<&Compiled, String> {
        let compiled = self.compiled.get_or_init(|| compile(&self.source).map(Box::new));
        compiled
            .as_deref()
            .map_err(|why| format!("The tool's schema cannot be used: {}", clip(why)))
    }

    pub(super) fn check_usable(&self) -> Result<(), String> {
        self.compiled().map(drop)
    }

    /// Runs `check` here if it is sure to be quick, and otherwise beside the runtime.
    async fn apply(
        self: &Arc<Self>,
        check: fn(&Self, &str, &Redaction) -> Result<(), String>,
        value: &Payload,
        cx: &Context,
    ) -> Result<(), String> {
        let (size, redaction) = (value.json_len(), Redaction::of(cx));
        if size <= LARGEST_QUICK_VALUE && !self.compiled()?.may_backtrack {
            return check(self, &value.to_json(), &redaction);
        }
        let (schema, value) = (self.clone(), value.clone());
        let checked =
            Box::pin(Payer::of(cx).run(size, move || check(&schema, &value.to_json(), &redaction)));
        checked.await.map_err(|error| error.message().into_owned())?
    }

    /// Checks the structured content of a tool's result, unless that is an error or `null`.
    pub(super) async fn check_result(
        self: &Arc<Self>,
        result: &Payload,
        cx: &Context,
    ) -> Result<(), String> {
        if result.is_null() || result["isError"].as_bool() == Some(true) {
            return Ok(());
        }
        let check = |schema: &Self, json: &str, redaction: &Redaction| {
            schema.compiled()?.check(&Document::new(json, |_| {}), redaction)
        };
        let checked = match result.get("structuredContent") {
            Some(content) => self.apply(check, content, cx).await,
            None => Err("it has no `structuredContent`".to_owned()),
        };
        checked.map_err(|faults| {
            format!("The tool ran, but its result does not fit its output schema: {faults}")
        })
    }

    /// Checks the arguments of the tool call `cx`.
    pub(super) async fn check_arguments(self: &Arc<Self>, cx: &Context) -> Result<(), String> {
        let (given, none) = (&cx.params()["arguments"], Payload::object());
        self.apply(Self::check_with_spelling, if given.is_null() { &none } else { given }, cx).await
    }

    /// Also refuses a key that the tool could take for one that the schema names.
    fn check_with_spelling(&self, json: &str, redaction: &Redaction) -> Result<(), String> {
        let (compiled, mut has_suspect) = (self.compiled()?, false);
        let document = Document::new(json, |key| has_suspect |= compiled.names.is_suspect(key));
        compiled.check(&document, redaction)?;
        if !has_suspect {
            return Ok(());
        }
        let schema = read(&self.source)?;
        let find = || compiled.names.find(&Graph::new(&schema), vec![&schema], document.root());
        match compiled.run(&document, find).map_err(too_costly)? {
            None => Ok(()),
            Some((key, name)) => {
                let fault = format!("the key must be spelled {}", Payload::from(name));
                Err(placed(&document.pointer(key.start), &fault, redaction))
            }
        }
    }
}

impl Compiled {
    fn run<T>(&self, document: &Document<'_>, check: impl FnOnce() -> T) -> Result<T, Exhausted> {
        document.budget.run(document.root().json().len(), self.may_backtrack, check)
    }

    fn check(&self, document: &Document<'_>, redaction: &Redaction) -> Result<(), String> {
        let root = Instance::Element(document.root());
        if self.run(document, || self.validator.is_valid(root)).map_err(too_costly)? {
            return Ok(());
        }
        document.budget.is_describing.set(true);
        let describe = |fault: ValidationError<'_>| describe(&fault, redaction);
        // To say why no branch of an `anyOf` fits, the validator tries all ways through them, which
        // may be billions. So each way to describe the fault has a cheaper one behind it.
        let five = || self.validator.iter_errors(root).take(5).map(describe).collect::<Vec<_>>();
        if document.root().json().len() <= LARGEST_FULLY_DESCRIBED
            && let Ok(faults) = self.run(document, five)
        {
            return Err(faults.join("; "));
        }
        document.first_fault.set(None);
        let first = self.run(document, || self.validator.validate(root).err().map(describe));
        Err(first.ok().flatten().unwrap_or_else(|| {
            let place = document.pointer(document.first_fault.get().unwrap_or(0));
            placed(&place, "value does not fit the schema", redaction)
        }))
    }
}

fn too_costly(_: Exhausted) -> String {
    "checking this value against the schema would take too long".to_owned()
}

fn describe(fault: &ValidationError<'_>, redaction: &Redaction) -> String {
    let text = match fault.kind() {
        // The validator's own text would count the items of a value that it was not given.
        ValidationErrorKind::AdditionalItems { limit } => format!("value has over {limit} items"),
        _ => fault.masked().to_string(),
    };
    placed(fault.instance_path().as_str(), &text, redaction)
}

/// Both texts may quote keys of the value.
fn placed(pointer: &str, fault: &str, redaction: &Redaction) -> String {
    match pointer {
        "" => redaction.text(fault),
        place => format!("at {}, {}", redaction.text(place), redaction.text(fault)),
    }
}

fn read(source: &Payload) -> Result<Value, String> {
    let json = source.to_json();
    let document = Document::new(&json, |_| {});
    let tree =
        document.budget.run(json.len(), false, || value::to_tree(document.root(), MAX_DEPTH));
    tree.ok().flatten().ok_or_else(|| format!("it is nested more than {MAX_DEPTH} levels deep"))
}

fn compile(source: &Payload) -> Result<Compiled, String> {
    if source.json_len() > MAX_BYTES {
        return Err(format!("it has more than {MAX_BYTES} bytes"));
    }
    let mut schema = read(source)?;
    build(&schema, None).or_else(|fault| {
        patterns::make_strict(&mut schema);
        // A schema that was converted from OpenAPI often has an older dialect, and does not say so.
        let older =
            [Draft::Draft7, Draft::Draft4].into_iter().filter(|_| schema.get("$schema").is_none());
        let mut dialects = [None].into_iter().chain(older.map(Some));
        dialects.find_map(|dialect| build(&schema, dialect).ok()).ok_or(fault)
    })
}

fn build(schema: &Value, dialect: Option<Draft>) -> Result<Compiled, String> {
    let graph = Graph::new(schema);
    if !graph.is_bounded() {
        return Err(format!("it combines more than {MAX_COMBINED} subschemas for one value"));
    }
    let validator = (dialect.into_iter())
        .fold(jsonschema::options_for::<InPlace>(), |options, it| options.with_draft(it))
        .offline()
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS))
        .build(schema)
        .map_err(|cause| cause.to_string())?;
    let may_backtrack = graph.parts.iter().flat_map(|part| patterns_of(part)).any(may_backtrack);
    Ok(Compiled { validator, names: Names::of(&graph), may_backtrack })
}

fn patterns_of(schema: &Value) -> impl Iterator<Item = &str> {
    let of_keys = schema["patternProperties"].as_object().into_iter().flat_map(|it| it.keys());
    of_keys.map(String::as_str).chain(schema["pattern"].as_str())
}

fn may_backtrack(pattern: &str) -> bool {
    let refers_back = |pair: &[u8]| matches!(pair, [b'\\', b'1'..=b'9' | b'k']);
    ["(?=", "(?!", "(?<"].iter().any(|look| pattern.contains(look))
        || pattern.as_bytes().windows(2).any(refers_back)
}
