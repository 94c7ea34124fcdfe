//! Generates the config's JSON Schema and its reference page, and tests both. None of this is in the binary.
//!
//! The schema is derived from the structs that read the file, and the page is rendered from the schema. A key's doc
//! comment is its meaning, and its default is the value that serde gives it. Where the default is no fixed value, the
//! comment's last paragraph describes it, after "Default: ".

mod page;
mod schema;
mod tests;
mod types;

pub(crate) use self::types::{OneOf, Route, Rule, Scopes, default_word, names_of};
