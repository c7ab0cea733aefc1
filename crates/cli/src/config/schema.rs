//! The configuration's JSON Schema, from the types that read it.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{Kind, Root, access, audit, extensions, limits, redact, telemetry, validate};

pub(crate) fn schema() -> anyhow::Result<String> {
    // The draft that editors know best.
    let mut generator = SchemaSettings::draft07().into_generator();
    let mut layers = Vec::new();
    let kinds = Kind::json_schema(&mut generator).to_value();
    for name in kinds["enum"].as_array().into_iter().flatten() {
        let mut layer = settings(serde_json::from_value(name.clone())?, &mut generator).to_value();
        layer["properties"]["use"] = json!({"const": name});
        let chosen = json!({"properties": {"use": {"const": name}}, "required": ["use"]});
        layers.push(json!({"if": chosen, "then": layer}));
    }
    let mut root = generator.into_root_schema_for::<Root>().to_value();
    root["title"] = "The configuration of mcp-extend proxy".into();
    root["properties"]["layer"] = json!({
        "description": "The layers and extensions, outermost first.",
        "type": "array",
        "items": {"type": "object", "properties": {"use": kinds}, "required": ["use"], "allOf": layers},
    });
    Ok(serde_json::to_string_pretty::<Value>(&root)? + "\n")
}

fn settings(kind: Kind, generator: &mut SchemaGenerator) -> Schema {
    let schema = match kind {
        Kind::Access => access::Access::json_schema,
        Kind::Audit => audit::Audit::json_schema,
        Kind::Cache => limits::Cache::json_schema,
        Kind::ConcurrencyLimit => limits::ConcurrencyLimit::json_schema,
        Kind::Interceptors => extensions::Interceptors::json_schema,
        Kind::Metrics => telemetry::Metrics::json_schema,
        Kind::Pins => access::Pins::json_schema,
        Kind::RateLimit => limits::RateLimit::json_schema,
        Kind::Redact => redact::Redact::json_schema,
        Kind::Retry => limits::Retry::json_schema,
        Kind::SizeLimit => limits::SizeLimit::json_schema,
        Kind::Skills => mcp_extend_skills::SkillsConfig::json_schema,
        Kind::Tasks => extensions::Tasks::json_schema,
        Kind::Timeout => limits::Timeout::json_schema,
        Kind::Trace => telemetry::Trace::json_schema,
        Kind::Validate => validate::Validate::json_schema,
    };
    schema(generator)
}
