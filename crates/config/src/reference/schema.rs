//! The JSON Schema of the config file.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use crate::file::File;

/// Generates the schema in draft 7, which is the one that TOML editors know best.
pub(super) fn generate() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    let settings = settings.with_transform(RecursiveTransform(tidy));
    let mut schema = settings.into_generator().into_root_schema_for::<File>();
    schema.insert("title".into(), "Towline's config".into());
    schema.to_value()
}

fn tidy(schema: &mut Schema) {
    remove_null(schema);
    // A format such as "uint32" is Rust's, and validators warn of it.
    schema.remove("format");
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = unwrap_lines(description);
    }
}

/// An `Option` allows null in JSON. TOML has no null, so there the key is just left out.
fn remove_null(schema: &mut Schema) {
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_slice() {
            let only = only.clone();
            schema.insert("type".into(), only);
        }
    }
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = choices.as_slice() {
            let only = only.clone();
            schema.remove("anyOf");
            schema.ensure_object().extend(only);
        }
    }
}

/// Joins the lines of each paragraph of a doc comment, apart from its examples.
fn unwrap_lines(comment: &str) -> String {
    let mut paragraphs = Vec::new();
    for paragraph in comment.split("\n\n") {
        if paragraph.starts_with("```") {
            paragraphs.push(paragraph.to_owned());
        } else {
            paragraphs.push(paragraph.replace('\n', " "));
        }
    }
    paragraphs.join("\n\n")
}
