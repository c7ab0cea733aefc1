//! The JSON file in which a host keeps its servers.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use jsonc_parser::{
    CollectOptions, ParseOptions,
    ast::{Object, Value},
    common::Ranged,
    parse_to_ast,
};

use super::{Definition, DefinitionError, read_text};

/// What is wrong, and at which byte.
type Fault = (usize, String);

/// Reads the servers under `mcpServers`, or under VS Code's `servers` or `mcp.servers`, in the
/// file's order. Comments, trailing commas and unknown keys are fine. Disabled servers are left out.
///
/// A mistake within one server's entry fails only its [`resolve`](Definition::resolve).
pub fn read(path: impl AsRef<Path>) -> Result<Vec<(String, Definition)>, DefinitionError> {
    let path = path.as_ref();
    let text = read_text(path).map_err(DefinitionError)?;
    let file = std::path::absolute(path).map_err(|error| DefinitionError(error.to_string()))?;
    // These folders hold the settings of the workspace around them.
    let is_settings = |folder: &&Path| folder.ends_with(".vscode") || folder.ends_with(".cursor");
    let folder = file.ancestors().skip(1).find(|folder| !is_settings(folder)).unwrap_or(&file);
    parse(&text, folder).map_err(|(offset, message)| {
        DefinitionError(format!("{}:{}: {message}", path.display(), line(&text, offset)))
    })
}

fn line(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

fn parse(text: &str, folder: &Path) -> Result<Vec<(String, Definition)>, Fault> {
    // A Windows path with single backslashes must not be read as something else.
    let options = ParseOptions { allow_extended_string_escapes: false, ..ParseOptions::default() };
    let parsed = parse_to_ast(text, &CollectOptions::default(), &options)
        .map_err(|error| (error.range().start, format!("this is not JSON: {}", error.kind())))?;
    let root = parsed.value.as_ref().and_then(Value::as_object);
    let holders = root.into_iter().chain(root.and_then(|root| root.get_object("mcp")));
    let lists = holders.flat_map(|holder| &holder.properties);
    let lists = lists.filter(|it| matches!(it.name.as_str(), "mcpServers" | "servers"));

    let (mut servers, mut names) = (Vec::new(), HashSet::new());
    for list in lists {
        for server in &object(&list.value, list.name.as_str())?.properties {
            let name = server.name.as_str();
            if !names.insert(name) {
                return Err((
                    server.start(),
                    format!("two servers are named {name:?}; rename one"),
                ));
            }
            let flag = |key| Some(server.value.as_object()?.get_boolean(key)?.value);
            if flag("disabled") == Some(true) || flag("enabled") == Some(false) {
                continue;
            }
            let read = object(&server.value, name).and_then(|entry| definition(entry, folder));
            let definition = read.unwrap_or_else(|(offset, message)| {
                let mistake = Some(format!("line {}: {message}", line(text, offset)));
                Definition { mistake, ..Definition::default() }
            });
            servers.push((name.to_owned(), definition));
        }
    }
    if servers.is_empty() {
        return Err((0, "it has no enabled server under `mcpServers` or `servers`".into()));
    }
    Ok(servers)
}

fn definition(entry: &Object<'_>, folder: &Path) -> Result<Definition, Fault> {
    let mut definition = Definition { folder: folder.to_owned(), ..Definition::default() };
    for property in entry.properties.iter().filter(|it| it.value.as_null_keyword().is_none()) {
        let (key, value) = (property.name.as_str(), &property.value);
        let filled = || text(value, key).map(|text| Some(text).filter(|it| !it.is_empty()));
        match key {
            "command" => definition.command = filled()?,
            "cwd" => definition.cwd = filled()?,
            "envFile" => definition.env_file = filled()?,
            "url" | "serverUrl" | "httpUrl" => definition.url = filled()?,
            "env" => definition.env = texts(value, key)?,
            "headers" => definition.headers = texts(value, key)?,
            "args" => {
                let list = value.as_array().ok_or_else(|| misshapen(value, key, "a list"))?;
                let args = list.elements.iter().map(|arg| text(arg, key));
                definition.args = args.collect::<Result<_, _>>()?;
            }
            _ => {}
        }
    }
    Ok(definition)
}

fn object<'a>(value: &'a Value<'a>, key: &str) -> Result<&'a Object<'a>, Fault> {
    value.as_object().ok_or_else(|| misshapen(value, key, "an object"))
}

/// Hosts take a number or a boolean where text is due.
fn text(value: &Value<'_>, key: &str) -> Result<String, Fault> {
    match value {
        Value::StringLit(text) => Ok(text.value.to_string()),
        Value::NumberLit(number) => Ok(number.value.to_owned()),
        Value::BooleanLit(flag) => Ok(flag.value.to_string()),
        _ => Err(misshapen(value, key, "text")),
    }
}

fn texts(value: &Value<'_>, key: &str) -> Result<BTreeMap<String, String>, Fault> {
    let properties = object(value, key)?.properties.iter();
    let set = properties.filter(|property| property.value.as_null_keyword().is_none());
    set.map(|it| Ok((it.name.as_str().to_owned(), text(&it.value, it.name.as_str())?))).collect()
}

fn misshapen(value: &Value<'_>, key: &str, shape: &str) -> Fault {
    (value.start(), format!("{key:?} must hold {shape}"))
}
