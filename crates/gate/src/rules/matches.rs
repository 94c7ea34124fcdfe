//! CEL's `matches`. The library's own compiles its pattern at every evaluation, which costs several bridged calls.

use std::cell::RefCell;
use std::collections::HashMap;

use cel::common::types::{CelBool, CelString};
use cel::{Env, ExecutionError};
use regex::Regex;

/// How many patterns a thread keeps. A condition may take its pattern from the arguments, so there must be a bound.
const KEPT: usize = 128;

thread_local! {
    static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default();
}

pub(super) fn add_to(env: &mut Env) {
    cel::add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>, id = "matches")
        .expect("the library is built without its own");
    cel::add_member_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>)
        .expect("the library is built without its own");
}

fn matches(text: &CelString<'_>, pattern: &CelString<'_>) -> Result<CelBool, ExecutionError> {
    let text = text.inner();
    let pattern = pattern.inner();
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(pattern) {
            return Ok(regex.is_match(text).into());
        }
        let regex = Regex::new(pattern).map_err(|error| ExecutionError::function_error("matches", error))?;
        if compiled.len() >= KEPT {
            compiled.clear();
        }
        Ok(compiled.entry(pattern.into()).or_insert(regex).is_match(text).into())
    })
}
