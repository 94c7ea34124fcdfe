//! The schemas of the types that can't derive one: those that check themselves, and those of other crates.

use std::borrow::Cow;
use std::fmt::Debug;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::agents::AgentName;
use crate::bridge::{Arguments, MessageType};
use crate::sandbox;
use crate::values::*;

/// Gives each of some types the same schema. A schema's `title` is what the page shows as the type.
macro_rules! schema {
    ($($type:ty),+ => $schema:tt) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

schema!(Name, AgentName, MessageType, EnvName, HeaderName, Prefix, Network, Host, Listen => { "type": "string" });
schema!(HttpUrl, Origin, Database => { "title": "URL", "type": "string" });
schema!(EnvValue, HeaderValue => { "title": "string", "type": ["string", "integer", "boolean"] });
schema!(Time => { "title": "duration", "type": "string" });
schema!(Lifetime => { "title": "duration, or `\"never\"`", "type": "string" });
schema!(Size => { "title": "size", "type": ["string", "integer"], "minimum": 1 });
schema!(Globs => { "title": "list of globs", "type": "array", "items": { "type": "string" } });
schema!(Paths => { "title": "path, or list of paths", "type": ["string", "array"], "items": { "type": "string" } });
schema!(Texts => { "title": "string, or list of strings", "type": ["string", "array"], "items": { "type": "string" } });
schema!(InheritEnv => { "title": "boolean, or list of names", "type": ["boolean", "array"], "items": { "type": "string" } });
schema!(Arguments => { "title": "table, or string", "type": ["object", "string"] });
schema!(LogLevel => { "anyOf": word_choices::<LogLevel>() });
schema!(LogFormat => { "anyOf": word_choices::<LogFormat>() });

impl JsonSchema for sandbox::Setting {
    fn schema_name() -> Cow<'static, str> {
        "Sandbox".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = sandbox::Keys::json_schema(generator);
        schema.insert("type".into(), json!(["boolean", "object"]));
        schema
    }
}

// A default is shown as a person would write it in the file.
impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        in_largest_unit(self.0.as_millis(), &units).serialize(serializer)
    }
}

impl Serialize for Lifetime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(time) => time.serialize(serializer),
            None => "never".serialize(serializer),
        }
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")];
        in_largest_unit(self.0.into(), &units).serialize(serializer)
    }
}

fn in_largest_unit(amount: u128, units: &[(u128, &str)]) -> String {
    let (size, name) = units.iter().find(|(size, _)| amount.is_multiple_of(*size)).unwrap();
    format!("{}{name}", amount / size)
}

/// Stands for an enum `T` of another crate, whose variants are written as words.
pub(crate) struct OneOf<T>(PhantomData<T>);

pub(crate) type Scopes = Vec<OneOf<towline_identity::Scope>>;

impl<T: DeserializeOwned> JsonSchema for OneOf<T> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": word_choices::<T>() })
    }
}

/// A value may be one of the words of `T`, or hold a `${VAR}` that expands to one.
fn word_choices<T: DeserializeOwned>() -> Value {
    json!([names_of::<T>(), { "type": "string", "pattern": r"\$\{" }])
}

/// Returns the schema that allows exactly the words of the enum `T`.
pub(crate) fn names_of<T: DeserializeOwned>() -> Value {
    json!({ "enum": words::<T>() })
}

/// Returns the word for the default variant of the enum `T`.
pub(crate) fn default_word<T: DeserializeOwned + Default + PartialEq + Debug>() -> &'static str {
    words::<T>().iter().find(|word| read_word::<T>(word).unwrap() == T::default()).unwrap()
}

/// Learns the words of the enum `T` from serde, which lists them when it is given one that it does not know.
fn words<T: DeserializeOwned>() -> &'static [&'static str] {
    read_word::<T>("").err().unwrap().expected
}

fn read_word<T: DeserializeOwned>(word: &str) -> Result<T, UnknownWord> {
    T::deserialize(StrDeserializer::new(word))
}

#[derive(Debug, thiserror::Error)]
#[error("expected one of {expected:?}")]
struct UnknownWord {
    expected: &'static [&'static str],
}

impl de::Error for UnknownWord {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        panic!("this is not an enum of words: {message}")
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self { expected }
    }
}

// This stands for `towline_gate::Rule`. Rendering the page fails if their keys differ.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct Rule {
    /// The actions that the rule is about, as a glob with `*`, `?` and `{a,b}`. An action is `tool:SERVER/TOOL`,
    /// `mcp:SERVER/METHOD`, `run:RUNNER`, `agent:KIND`, `message:AGENT`, `task:start`, `task:merge`, `task:push`,
    /// `net:HOST:PORT`, `prp:write` or `hook:TOOL`.
    ///
    /// Default: all, for a rule that has `commands`, `reads` or `writes`
    on: Option<String>,
    /// The commands that the rule is about, each by its leading words, such as `["git push", "rm -r"]`.
    commands: Option<Vec<String>>,
    /// The rule is about reading the files that match one of these globs. A glob starts with `./` for the caller's
    /// workspace, `~/` for the home folder, `**/` for any folder, or `/`. Symlinks and `..` are followed first.
    reads: Option<Vec<String>>,
    /// The same for writing, moving and deleting files.
    writes: Option<Vec<String>>,
    /// A condition that must hold too, written in CEL (the Common Expression Language). It can read the action's
    /// `args`, the `caller` and the tool's `annotations`. A condition that can't be evaluated denies the action.
    ///
    /// Default: always
    when: Option<String>,
    /// What happens to the action. `"ask"` holds it until a person decides.
    then: OneOf<towline_gate::Effect>,
}

// This stands for `towline_prp::Route`. Rendering the page fails if their keys differ.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
pub(crate) struct Route {
    /// The codes of the signals, such as `["bb", "cf"]`.
    signals: Vec<String>,
    /// Where they go: to an agent by its name or its role, to `"orchestrator"` (the least busy agent), or to `"human"`.
    to: String,
}
