//! A rule's `when`: a CEL expression over `args`, `caller` and `annotations`.

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, Program, Value};
use serde_json::json;
use towline_identity::Caller;

use super::json::CelJson;
use crate::{Action, Attempt};

const VARIABLES: [&str; 3] = ["args", "caller", "annotations"];
const TYPES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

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
        if let Some(unknown) = references.variables().into_iter().find(|name| !is_variable(name, &source)) {
            return Err(format!(
                "there is no variable \"{unknown}\"; a condition has args, caller and annotations, and a text needs quotes"
            ));
        }
        if let Some(unknown) = references.functions().into_iter().find(|name| !is_function(name)) {
            return Err(format!(
                "there is no function \"{unknown}\"; texts have contains, startsWith, endsWith, matches and size"
            ));
        }
        super::lint::check_patterns(&program.expression().expr)?;
        Ok(Self {
            reads_arguments: references.has_variable("args"),
            reads_annotations: references.has_variable("annotations"),
            reads_caller: references.has_variable("caller"),
            source,
            program,
        })
    }
}

impl Condition {
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Names an argument that is a path, and that it compares as text.
    pub fn path_compared_as_text(&self) -> Option<String> {
        super::lint::path_compared_as_text(&self.program.expression().expr)
    }
}

fn is_variable(name: &str, source: &str) -> bool {
    // A macro such as `all(x, …)` names a variable of its own, and the library adds some with odd names.
    let is_of_macro =
        name.starts_with(['@', '_']) || source.replace(char::is_whitespace, "").contains(&format!("({name},"));
    VARIABLES.contains(&name) || TYPES.contains(&name) || is_of_macro
}

/// The library does not list its functions, but it says when it has none of a name.
fn is_function(name: &str) -> bool {
    let is_operator = !name.starts_with(char::is_alphabetic);
    is_operator || !is_undeclared(&format!("{name}()")) || !is_undeclared(&format!("''.{name}()"))
}

fn is_undeclared(call: &str) -> bool {
    let Ok(program) = Program::compile(call) else { return false };
    matches!(program.execute(&Context::with_env(STANDARD.clone())), Err(ExecutionError::UndeclaredReference(_)))
}

/// What conditions are evaluated on. Arguments can be megabytes, so each variable is built only when the first condition
/// reads it, and its field here is then emptied.
pub(super) struct Facts<'a> {
    action: &'a Action,
    caller: Option<&'a Caller>,
    arguments: Option<&'a str>,
    annotations: Option<&'a str>,
    context: Option<Context<'static, 'static>>,
}

impl<'a> Facts<'a> {
    pub(super) fn of(attempt: Attempt<'a>) -> Self {
        let facts = Self::without_arguments(attempt.action, attempt.caller, attempt.annotations);
        Self { arguments: Some(attempt.arguments), ..facts }
    }

    /// On these, a condition that depends on the arguments fails.
    pub(super) fn without_arguments(action: &'a Action, caller: &'a Caller, annotations: Option<&'a str>) -> Self {
        let annotations = Some(annotations.unwrap_or("{}"));
        Self { action, caller: Some(caller), arguments: None, annotations, context: None }
    }

    pub(super) fn evaluate(&mut self, condition: &Condition) -> Result<bool, String> {
        let context = self.context.get_or_insert_with(|| Context::with_env(STANDARD.clone()));
        if condition.reads_arguments
            && let Some(json) = self.arguments.take()
        {
            context.add_variable_from_value("args", read("args", json, self.action.environment_path())?);
        }
        if condition.reads_caller
            && let Some(caller) = self.caller.take()
        {
            let json = json!({"name": caller.name, "scopes": caller.scopes, "task": caller.task_id()}).to_string();
            context.add_variable_from_value("caller", read("caller", &json, None)?);
        }
        if condition.reads_annotations
            && let Some(json) = self.annotations.take()
        {
            context.add_variable_from_value("annotations", read("annotations", json, None)?);
        }
        // An error could quote the arguments at any length.
        match condition.program.execute(context) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("it is neither true nor false".into()),
            Err(error @ ExecutionError::NoSuchKey(_)) => {
                Err(format!("{:.200}; test for what may be missing with has()", error.to_string()))
            }
            Err(error) => Err(format!("{:.200}", error.to_string())),
        }
    }
}

/// `environment` is where the JSON holds a process's variables, if it does.
fn read(name: &str, json: &str, environment: Option<&[&str]>) -> Result<Value, String> {
    let unreadable = |error| format!("{name} can't be read: {error}");
    towline_wire::check_unambiguous(json, environment).map_err(unreadable)?;
    let CelJson(value) = towline_wire::content::parse(json).map_err(unreadable)?;
    Ok(value)
}
