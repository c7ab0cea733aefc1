use std::{any::TypeId, borrow::Cow, fmt, sync::Arc};

use rmcp::{
    handler::server::common::{schema_for_empty_input, schema_for_input, schema_for_output},
    model::{CallToolResult, CompleteRequestParams, CompletionInfo, ContentBlock},
};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    PromptOutput, ResourceOutput, ToolOutput,
    output::{prompt_result, tool_result},
    template::Template,
};
use crate::{
    base::{Error, Payload},
    call::{
        Context, Handler, Reply,
        handler::{self, Erased, Handled, fail, typed_reply},
        invalid_params,
    },
    config::{Owner, Problem},
    protocol::{Kind, Revisions, headers::Mirror, input},
};

/// The arguments of a tool or prompt: a struct with a schema, `()` for none, or [`Payload`] for any.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the arguments of a tool or prompt",
    note = "a handler takes its arguments first, and its `Context` second",
    note = "a type of your own needs `#[derive(serde::Deserialize, schemars::JsonSchema)]`"
)]
pub trait Arguments: DeserializeOwned + JsonSchema + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Arguments for T {}

impl JsonSchema for Payload {
    fn schema_name() -> Cow<'static, str> {
        "Payload".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object"})
    }
}

/// Gets the entry itself beside the call, for its definition and its template.
type Run = Box<dyn Fn(&CheckedEntry, Context) -> Handled + Send + Sync>;

/// A tool, prompt, resource or resource template, with its handler.
///
/// ```
/// use mcp_extend::{Context, Entry, Error, Server};
///
/// #[derive(serde::Deserialize)]
/// struct Note { id: String }
///
/// async fn note(note: Note, _: Context) -> Result<String, Error> {
///     Ok(format!("# Note {}", note.id))
/// }
///
/// Server::builder("notes", "1.0")
///     .entry(Entry::text("notes://about", "about", "Notes, by id."))
///     .entry(Entry::template("notes://note/{id}", "note", note).mime_type("text/markdown"))
///     .build()?;
/// # Ok::<(), mcp_extend::BuildError>(())
/// ```
#[must_use]
pub struct Entry {
    pub(super) kind: Kind,
    definition: Payload,
    run: Run,
    complete: Option<Erased>,
    fault: Option<String>,
}

impl Entry {
    fn new(kind: Kind, id: &str, run: Run) -> Self {
        Self {
            kind,
            definition: Payload::object().with(kind.id_key(), id),
            run,
            complete: None,
            fault: None,
        }
    }

    /// A tool, whose input schema comes from `A`.
    ///
    /// Arguments that do not fit give a result with `isError`, which a model can act on. The
    /// handler's `Err` is a protocol error; for a failure that the model should read, return
    /// `Ok(CallToolResult::error(…))`.
    pub fn tool<A: Arguments, T: ToolOutput<K>, K: 'static>(
        name: &str,
        handler: impl Handler<A, T>,
    ) -> Self {
        let run: Run = Box::new(move |_, cx| match arguments(&cx) {
            Ok(arguments) => run_handler(cx, |cx| handler(arguments, cx), tool_result),
            Err(cause) => {
                let result = CallToolResult::error(vec![ContentBlock::text(format!(
                    "Invalid arguments: {cause}"
                ))]);
                Box::pin(std::future::ready(Payload::encode(&result).map(Reply::trusted)))
            }
        });
        let tool = Self::new(Kind::Tool, name, run).try_set("inputSchema", input_schema::<A>());
        match T::schema() {
            Some(schema) => tool.set("outputSchema", &*schema),
            None => tool,
        }
    }

    /// A prompt, whose arguments are the fields of `A`. They arrive as strings.
    pub fn prompt<A: Arguments, T: PromptOutput>(name: &str, handler: impl Handler<A, T>) -> Self {
        let run: Run = Box::new(move |_, cx| match arguments(&cx) {
            Ok(arguments) => run_handler(cx, |cx| handler(arguments, cx), prompt_result),
            Err(cause) => fail(invalid_params(cause)),
        });
        Self::new(Kind::Prompt, name, run)
            .try_set("arguments", input_schema::<A>().map(|schema| prompt_arguments(&schema)))
    }

    /// A resource at one URI.
    pub fn resource<T: ResourceOutput>(
        uri: &str,
        name: &str,
        handler: impl Handler<(), T>,
    ) -> Self {
        Self::readable(Kind::Resource, uri, handler).set("name", name)
    }

    /// A resource with a fixed text.
    pub fn text(uri: &str, name: &str, text: impl Into<String>) -> Self {
        let text = Payload::from(text.into());
        let run: Run = Box::new(move |entry, cx| {
            let result = Payload::object()
                .with("contents", vec![entry.contents(&cx).with("text", text.clone())]);
            Box::pin(std::future::ready(Ok(Reply::trusted(result))))
        });
        Self::new(Kind::Resource, uri, run).set("name", name).mime_type("text/plain")
    }

    /// The resources at a URI template. `{name}` matches within one path segment, and `{+name}`
    /// across them. `V` gets the variables as percent-decoded strings, so they may hold any text.
    pub fn template<V, T>(uri_template: &str, name: &str, handler: impl Handler<V, T>) -> Self
    where
        V: DeserializeOwned + 'static,
        T: ResourceOutput,
    {
        Self::readable(Kind::Template, uri_template, handler).set("name", name)
    }

    fn readable<V: DeserializeOwned + 'static, T: ResourceOutput>(
        kind: Kind,
        id: &str,
        handler: impl Handler<V, T>,
    ) -> Self {
        let run: Run = Box::new(move |entry, cx| {
            let uri = cx.params()["uri"].as_str().unwrap_or_default();
            let variables = entry
                .template
                .as_ref()
                .map_or(Ok(Payload::object()), |template| template.variables(&uri));
            let contents = entry.contents(&cx);
            match variables.and_then(|variables| variables.to_body().map_err(invalid_params)) {
                Ok(variables) => run_handler(
                    cx,
                    |cx| handler(variables, cx),
                    |output: T| output.into_result(contents),
                ),
                Err(error) => fail(error),
            }
        });
        Self::new(kind, id, run)
    }

    /// Sets any member of the definition, such as `annotations`, `icons` or `inputSchema`.
    pub fn set(self, key: &str, value: impl Serialize) -> Self {
        self.try_set(key, Payload::encode(&value))
    }

    fn try_set(mut self, key: &str, value: Result<Payload, Error>) -> Self {
        match value {
            Ok(value) => self.definition.set(key, value),
            Err(cause) => self.fault = Some(format!("`{key}`: {cause}")),
        }
        self
    }

    /// Sets the name that people read.
    pub fn title(self, title: &str) -> Self {
        self.set("title", title)
    }

    /// Sets the description.
    pub fn description(self, description: &str) -> Self {
        self.set("description", description)
    }

    /// Sets a resource's MIME type, in its definition and in its contents.
    pub fn mime_type(self, mime_type: &str) -> Self {
        self.set("mimeType", mime_type)
    }

    /// Sets a tool's output schema to that of `T`.
    pub fn output<T: JsonSchema + 'static>(self) -> Self {
        self.set("outputSchema", &*schema_for_output::<T>())
    }

    /// Adds a `_meta` entry to the definition.
    pub fn meta(mut self, key: &str, value: impl Serialize) -> Self {
        let fault = self.definition.meta_mut().insert(key, value).err();
        self.fault = self.fault.or(fault.map(|cause| cause.to_string()));
        self
    }

    /// Suggests values for an argument of a prompt or template. The first hundred are sent.
    pub fn complete(mut self, handler: impl Handler<CompleteRequestParams, Vec<String>>) -> Self {
        self.complete = Some(handler::erase(move |params, cx| {
            let values = handler(params, cx);
            async { values.await.map(completion) }
        }));
        self
    }

    pub(crate) fn tool_name(&self) -> Option<String> {
        self.definition["name"].as_str().filter(|_| self.kind == Kind::Tool).map(String::from)
    }

    pub(super) fn finish(
        self,
        owner: Owner,
        revisions: Revisions,
    ) -> Result<CheckedEntry, Box<Problem>> {
        let Self { kind, definition, run, complete, fault } = self;
        let id = definition[kind.id_key()].as_str().unwrap_or_default().into_owned();
        // One text for the lists, indexed for the calls.
        let (definition, fault) = match Payload::parse(&definition.to_json()) {
            Ok(indexed) => (indexed, fault),
            Err(cause) => (definition, Some(cause.to_string())),
        };
        let compiled = fault.map_or_else(|| check_id(kind, &id), Err).and_then(|()| match kind {
            Kind::Tool if !definition["inputSchema"].is_object() => {
                Err("`inputSchema` must be an object".to_owned())
            }
            Kind::Tool => Ok((Mirror::all(&definition["inputSchema"])?, None)),
            Kind::Template => Ok((Vec::new(), Some(Template::new(&id)?))),
            _ => Ok((Vec::new(), None)),
        });
        match compiled {
            Ok((mirrors, template)) => Ok(CheckedEntry {
                kind,
                id,
                owner,
                revisions,
                definition,
                mirrors,
                run,
                complete,
                template,
            }),
            Err(cause) => Err(Box::new(Problem::InvalidEntry { kind, id, owner, cause })),
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("kind", &self.kind)
            .field("definition", &self.definition)
            .finish_non_exhaustive()
    }
}

/// Checks a name or URI by the specification's rules.
fn check_id(kind: Kind, id: &str) -> Result<(), String> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    let has_scheme = id.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.'))
    });
    let cause = match kind {
        _ if id.is_empty() => return Err(format!("`{}` is empty", kind.id_key())),
        Kind::Tool if id.len() > 128 || !id.chars().all(is_name) => {
            "a tool's name has at most 128 ASCII letters, digits, `_`, `-` and `.`"
        }
        Kind::Tool | Kind::Prompt => return Ok(()),
        _ if id.contains(|c: char| c.is_whitespace() || c.is_control()) => {
            "a URI has no spaces or control characters; percent-encode them"
        }
        Kind::Template if id.starts_with('{') => return Ok(()),
        _ if !has_scheme => "a URI starts with a scheme, as in `notes://about`",
        _ => return Ok(()),
    };
    Err(cause.to_owned())
}

fn arguments<A: Arguments>(cx: &Context) -> Result<A, Error> {
    match &cx.params()["arguments"] {
        arguments if arguments.is_null() => Payload::object().to_arguments(),
        arguments => arguments.to_arguments(),
    }
}

fn input_schema<A: Arguments>() -> Result<Payload, Error> {
    let is_unit = TypeId::of::<A>() == TypeId::of::<()>();
    let schema = if is_unit {
        schema_for_empty_input()
    } else {
        schema_for_input::<A>().map_err(Error::invalid)?
    };
    Payload::encode(&*schema)
}

fn prompt_arguments(schema: &Payload) -> Payload {
    let argument = |(name, property): (Cow<'_, str>, &Payload)| {
        let required = schema["required"].items().iter().any(|required| *required == *name);
        let mut argument = Payload::object().with("name", &*name).with("required", required);
        property
            .get("description")
            .into_iter()
            .for_each(|text| argument.set("description", text.clone()));
        argument
    };
    schema["properties"].members().map(argument).collect()
}

fn completion(mut values: Vec<String>) -> Payload {
    let total = values.len();
    values.truncate(CompletionInfo::MAX_VALUES);
    let completion = Payload::object().with("total", total).with("hasMore", total > values.len());
    Payload::object()
        .with("completion", completion.with("values", values.into_iter().collect::<Payload>()))
}

fn run_handler<T, F>(
    cx: Context,
    handler: impl FnOnce(Context) -> F,
    convert: impl FnOnce(T) -> Result<Payload, Error> + Send + 'static,
) -> Handled
where
    F: Future<Output = Result<T, Error>> + Send + 'static,
{
    let earlier = cx.earlier_rounds();
    let output = handler(cx);
    Box::pin(async move {
        let mut reply = typed_reply(convert(output.await?)?);
        if reply.is_input_required() {
            // The handler made `rmcp`'s result itself, with its state in the clear.
            let state = reply.payload_mut().remove(input::STATE);
            earlier.seal(reply.payload_mut(), state)?;
        }
        Ok(reply)
    })
}

/// An entry that has been checked.
pub(crate) struct CheckedEntry {
    pub(super) kind: Kind,
    pub(super) id: String,
    pub(super) owner: Owner,
    pub(super) revisions: Revisions,
    pub(super) definition: Payload,
    pub(super) mirrors: Vec<Mirror>,
    run: Run,
    complete: Option<Erased>,
    template: Option<Template>,
}

impl CheckedEntry {
    pub(super) fn call(self: Arc<Self>, cx: Context) -> Handled {
        // State that was tampered with is refused even where the handler would not read it.
        match cx.unsealed_state() {
            Ok(_) => (self.run)(&self, cx),
            Err(error) => fail(error),
        }
    }

    pub(super) fn matches(&self, uri: &str) -> bool {
        self.template.as_ref().is_some_and(|template| template.matches(uri))
    }

    pub(super) fn completes(&self) -> bool {
        self.complete.is_some()
    }

    pub(super) async fn complete(&self, cx: Context) -> Result<Reply, Error> {
        match &self.complete {
            Some(complete) => complete(cx).await,
            None => Ok(completion(Vec::new()).into()),
        }
    }

    /// What the contents of a resource start from.
    fn contents(&self, cx: &Context) -> Payload {
        let mut contents = Payload::object().with("uri", cx.params()["uri"].clone());
        self.definition
            .get("mimeType")
            .into_iter()
            .for_each(|mime_type| contents.set("mimeType", mime_type.clone()));
        contents
    }
}
