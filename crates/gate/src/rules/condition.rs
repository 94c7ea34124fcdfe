//! A rule's `when`: a CEL expression over `args`, `caller` and `annotations`.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, Program, Value};
use towline_wire::content::parse_borrowed;

use super::json::Json;
use super::shortcut::Shortcut;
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
    shortcut: Option<Shortcut>,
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
        let shortcut = Shortcut::compile(program.expression(), &VARIABLES);
        Ok(Self { source, reads_arguments, reads_annotations, reads_caller, program, shortcut })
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
    action: &'a str,
    caller: Option<&'a Caller>,
    arguments: Option<&'a str>,
    annotations: Option<&'a str>,
    /// In the order of `VARIABLES`.
    values: [Option<Json<'a>>; 3],
    /// The library's copy of those values.
    context: Option<Context<'static, 'static>>,
}

impl<'a> Facts<'a> {
    /// With no `arguments`, a condition that depends on them fails.
    pub(super) fn new(
        action: &'a str,
        caller: &'a Caller,
        arguments: Option<&'a str>,
        annotations: Option<&'a str>,
    ) -> Self {
        let annotations = Some(annotations.unwrap_or("{}"));
        Self { action, caller: Some(caller), arguments, annotations, values: Default::default(), context: None }
    }

    pub(super) fn evaluate(&mut self, condition: &Condition) -> Result<bool, String> {
        self.build(condition)?;
        self.by_shortcut(condition).map_or_else(|| self.by_library(condition), Ok)
    }

    pub(super) fn build(&mut self, condition: &Condition) -> Result<(), String> {
        if let Some(json) = self.arguments.take_if(|_| condition.reads_arguments) {
            self.set(0, read("args", json, crate::action::environment_in(self.action))?);
        }
        if let Some(caller) = self.caller.take_if(|_| condition.reads_caller) {
            let scopes = Json::List(caller.scopes.iter().map(|scope| Json::Text(scope.to_string().into())).collect());
            self.set(
                1,
                Json::Map(vec![("name".into(), Json::Text(caller.name.as_str().into())), ("scopes".into(), scopes)]),
            );
        }
        if let Some(json) = self.annotations.take_if(|_| condition.reads_annotations) {
            self.set(2, read("annotations", json, None)?);
        }
        Ok(())
    }

    fn set(&mut self, variable: usize, value: Json<'a>) {
        (self.values[variable], self.context) = (Some(value), None);
    }

    pub(super) fn by_shortcut(&self, condition: &Condition) -> Option<bool> {
        condition.shortcut.as_ref()?.holds(&self.values)
    }

    pub(super) fn by_library(&mut self, condition: &Condition) -> Result<bool, String> {
        let context = self.context.get_or_insert_with(|| {
            let mut context = Context::with_env(STANDARD.clone());
            for (name, json) in VARIABLES.into_iter().zip(&self.values) {
                json.iter().for_each(|json| context.add_variable_from_value(name, Value::from(json)));
            }
            context
        });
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

/// `environment` is where the JSON holds a process's variables, if it does.
fn read<'a>(name: &str, json: &'a str, environment: Option<&[&str]>) -> Result<Json<'a>, String> {
    let unreadable = |error| format!("{name} can't be read: {error}");
    towline_wire::check_unambiguous(json, environment).map_err(unreadable)?;
    match towline_wire::json::well_formed(json) {
        Cow::Borrowed(json) => parse_borrowed(json).map_err(unreadable),
        Cow::Owned(mended) => parse_borrowed(&mended).map(Json::into_owned).map_err(unreadable),
    }
}
