//! What a later version has lost of an earlier one. It may add anything, but may not demand more of a caller.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// The places in `old` that `new` lacks or has changed. Prose may change, and so may the order of a list.
pub(super) fn losses(old: &Value, new: &Value, at: &str) -> Vec<String> {
    match (old, new) {
        (Value::Object(members), Value::Object(_)) => {
            let is_prose = |key: &str, value: &Value| matches!(key, "description" | "summary") && value.is_string();
            let members = members.iter().filter(|(key, value)| !is_prose(key, value));
            members.flat_map(|(key, value)| losses(value, &new[key], &format!("{at}/{key}"))).collect()
        }
        (Value::Array(items), Value::Array(candidates)) => {
            let nearest = |item| candidates.iter().map(|it| losses(item, it, at)).min_by_key(Vec::len);
            items.iter().flat_map(|item| nearest(item).unwrap_or_else(|| vec![format!("{at} lacks {item}")])).collect()
        }
        _ if old == new => Vec::new(),
        _ => vec![format!("{at} was {:.200}, and is {:.200}", old.to_string(), new.to_string())],
    }
}

/// What a caller must send to each operation of an OpenAPI document, by the operation.
pub(super) fn demands(document: &Value) -> Value {
    let paths = document["paths"].as_object().unwrap().iter();
    let operations = paths.flat_map(|(path, item)| item.as_object().unwrap().iter().map(move |it| (path, it)));
    Value::from_iter(operations.map(|(path, (method, operation))| {
        let parameters = operation["parameters"].as_array().into_iter().flatten().filter(|it| it["required"] == true);
        let mut names = BTreeSet::from_iter(parameters.map(|parameter| parameter["name"].to_string()));
        required(document, &operation["requestBody"]["content"]["application/json"]["schema"], &mut names);
        names.extend(operation["security"].as_array().into_iter().flatten().map(Value::to_string));
        (format!("{method} {path}"), json!(names))
    }))
}

fn required(document: &Value, schema: &Value, names: &mut BTreeSet<String>) {
    if let Some(target) = schema["$ref"].as_str() {
        return required(document, document.pointer(&target[1..]).unwrap(), names);
    }
    names.extend(schema["required"].as_array().into_iter().flatten().map(Value::to_string));
    schema["allOf"].as_array().into_iter().flatten().for_each(|part| required(document, part, names));
}

#[test]
fn an_addition_is_no_loss_but_a_removal_a_change_and_a_new_demand_are() {
    let old = json!({"a": [1, {"b": "x"}], "description": "so"});
    assert_eq!(losses(&old, &json!({"a": [{"b": "x", "c": 0}, 2, 1], "d": 0}), ""), [""; 0]);
    assert_eq!(losses(&old, &json!({"a": [{"b": "y"}, 1]}), ""), [r#"/a/b was "x", and is "y""#]);
    assert_eq!(losses(&old, &json!({"a": []}), "").len(), 2);
    let document = |required: Value| {
        let body = json!({"content": {"application/json": {"schema": {"$ref": "#/Run"}}}});
        demands(&json!({"paths": {"/runs": {"post": {"requestBody": body}}}, "Run": {"required": required}}))
    };
    assert_eq!(losses(&document(json!(["command", "cwd"])), &document(json!(["command"])), "").len(), 1);
}
