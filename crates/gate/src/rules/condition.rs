//! A rule's `when`: a CEL expression over `args`, `caller` and `annotations`.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use cel::objects::{Key, Map};
use cel::{Context, Env, Program, Value};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};

use crate::Caller;

const VARIABLES: [&str; 3] = ["args", "caller", "annotations"];

static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    super::matches::add_to(&mut env);
    Arc::new(env)
});

#[derive(Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Condition {
    pub(super) source: String,
    pub(super) reads_arguments: bool,
    pub(super) reads_annotations: bool,
    reads_caller: bool,
    program: Program,
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let program = Program::compile(&source).map_err(|errors| {
            format!("this is not valid CEL: {}", errors.to_string().lines().next().unwrap_or_default())
        })?;
        let references = program.references();
        // A macro such as `all(x, …)` names a variable of its own.
        let compact = source.replace(char::is_whitespace, "");
        let is_type = |name: &str| {
            ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"].contains(&name)
        };
        let is_known = |name: &&str| {
            VARIABLES.contains(name)
                || name.starts_with(['@', '_'])
                || is_type(name)
                || compact.contains(&format!("({name},"))
        };
        if let Some(unknown) = references.variables().into_iter().find(|name| !is_known(name)) {
            return Err(format!(
                "there is no variable \"{unknown}\"; a condition has args, caller and annotations, and a text needs quotes"
            ));
        }
        if let Some(unknown) = references.functions().into_iter().find(|name| !is_function(name)) {
            return Err(format!(
                "there is no function \"{unknown}\"; texts have contains, startsWith, endsWith, matches and size"
            ));
        }
        let [reads_arguments, reads_caller, reads_annotations] = VARIABLES.map(|name| references.has_variable(name));
        Ok(Self { source, reads_arguments, reads_annotations, reads_caller, program })
    }
}

/// The library does not list its functions, but it says when it has none of a name. Operators don't parse as calls.
fn is_function(name: &str) -> bool {
    let context = Context::with_env(STANDARD.clone());
    let is_undeclared = |call: String| {
        Program::compile(&call)
            .is_ok_and(|call| matches!(call.execute(&context), Err(cel::ExecutionError::UndeclaredReference(_))))
    };
    !name.starts_with(char::is_alphabetic)
        || ![format!("{name}()"), format!("''.{name}()")].into_iter().all(is_undeclared)
}

/// What conditions are evaluated on. Each variable is built once, when the first condition reads it.
pub(super) struct Facts<'a> {
    caller: Option<&'a Caller>,
    arguments: Option<&'a str>,
    annotations: Option<&'a str>,
    context: Option<Context<'static, 'static>>,
}

impl<'a> Facts<'a> {
    /// With no `arguments`, a condition that depends on them fails.
    pub(super) fn new(caller: &'a Caller, arguments: Option<&'a str>, annotations: Option<&'a str>) -> Self {
        Self { caller: Some(caller), arguments, annotations: Some(annotations.unwrap_or("{}")), context: None }
    }

    pub(super) fn evaluate(&mut self, condition: &Condition) -> Result<bool, String> {
        let context = self.context.get_or_insert_with(|| Context::with_env(STANDARD.clone()));
        let caller = self
            .caller
            .take_if(|_| condition.reads_caller)
            .map(|caller| serde_json::json!({"name": caller.name, "scopes": caller.scopes}).to_string());
        let arguments = self.arguments.take_if(|_| condition.reads_arguments);
        for (name, json) in VARIABLES.into_iter().zip([
            arguments,
            caller.as_deref(),
            self.annotations.take_if(|_| condition.reads_annotations),
        ]) {
            let Some(json) = json else { continue };
            // Some parsers, such as Go's, take "Path" for "path".
            if let Some(key) = towline_wire::Object::or_empty(json).repeated_key() {
                return Err(format!("{name} can't be read: it repeats the key \"{key:.100}\""));
            }
            let Strict(value) = serde_json::from_str(json).map_err(|error| format!("{name} can't be read: {error}"))?;
            context.add_variable_from_value(name, value);
        }
        match condition.program.execute(context) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("it is neither true nor false".into()),
            // The error could quote the arguments at any length.
            Err(error @ cel::ExecutionError::NoSuchKey(_)) => {
                Err(format!("{:.200}; test for what may be missing with has()", error.to_string()))
            }
            Err(error) => Err(format!("{:.200}", error.to_string())),
        }
    }
}

/// JSON as a CEL value. A repeated key is refused, since the rule and the server might each read another value.
struct Strict(Value);

impl<'de> Deserialize<'de> for Strict {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor).map(Self)
    }
}

struct Visitor;

impl<'de> de::Visitor<'de> for Visitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(Value::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(i64::try_from(value).map_or(Value::UInt(value), Value::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Value::Float(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(Value::String(Arc::new(value.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose()).map(|item| item.map(|Strict(value)| value));
        Ok(Value::List(Arc::new(items.collect::<Result<_, _>>()?)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut map = HashMap::new();
        while let Some((name, Strict(value))) = members.next_entry::<String, _>()? {
            let name = Arc::new(name);
            if map.insert(Key::String(name.clone()), value).is_some() {
                return Err(de::Error::custom(format_args!("it repeats the key \"{name:.100}\"")));
            }
        }
        Ok(Value::Map(Map { map: Arc::new(map) }))
    }
}
