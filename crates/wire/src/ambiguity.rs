//! Finds keys that two programs could read differently. Some parsers, such as Go's, take `Force` for `force`. So with
//! both in one object, a rule or a person could go by one value, and the server by the other.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::content::{self, Error};
use crate::json;
use crate::tokens::Tokens;

/// Fails if an object in `text`, at any depth, has two keys that differ only in case.
///
/// Two kinds of pair pass below the top level, since they leave no doubt. One has the same string under both keys, as
/// `http_proxy` and `HTTP_PROXY` usually do. The other is in the object that the keys in `case_sensitive` lead to,
/// whose reader is known to tell cases apart.
pub fn check_unambiguous(text: &str, case_sensitive: Option<&[&str]>) -> Result<(), Error> {
    content::parse_borrowed::<serde::de::IgnoredAny>(text)?;
    let mut tokens = Tokens(text);
    let first = tokens.next();
    check_value(first, &mut tokens, case_sensitive, true)
}

/// Checks the value that begins with the token `first`.
fn check_value(first: &str, tokens: &mut Tokens, case_sensitive: Option<&[&str]>, is_top: bool) -> Result<(), Error> {
    match first {
        "{" => check_object(tokens, case_sensitive, is_top),
        "[" => {
            while let Some(element) = tokens.next_inside() {
                check_value(element, tokens, None, false)?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

fn check_object(tokens: &mut Tokens, case_sensitive: Option<&[&str]>, is_top: bool) -> Result<(), Error> {
    let is_case_sensitive = case_sensitive.is_some_and(<[_]>::is_empty);
    let mut seen = HashMap::new();
    while let Some(key) = json::string(tokens.next()) {
        let value = tokens.next();
        let below = case_sensitive.and_then(|path| path.strip_prefix(&[&*key]));
        check_value(value, tokens, below, false)?;
        let name = if is_case_sensitive { key.clone() } else { fold_case(&key) };
        if let Some(earlier) = seen.insert(name, value) {
            let is_same_string = value.starts_with('"') && value == earlier;
            if is_top || !is_same_string {
                return Err(Error::RepeatedKey(format!("\"{key:.100}\"")));
            }
        }
    }
    Ok(())
}

/// Gives the same text for keys that differ only in case, also outside ASCII: Go takes `ſ` for `s`.
fn fold_case<'a>(key: &Cow<'a, str>) -> Cow<'a, str> {
    if key.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return key.clone();
    }
    key.to_lowercase().to_uppercase().to_lowercase().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_only_in_case_are_found_at_any_depth() {
        for (text, passes) in [
            (r#"{"a":{"force":false,"Force":true}}"#, false),
            (r#"{"a":[1,[{"b":{"force":{},"\u0046ORCE":{}}}]]}"#, false),
            (r#"{"a":{"args":"x","argſ":"y"}}"#, false),
            (r#"{"a":{"\ud83d":1,"\ufffd":2}}"#, false),
            (r#"{"a":"x","A":"x"}"#, false),
            (r#"{"a":{"b":"x","B":"x"}}"#, true),
            (r#"{"a":{"b":1},"b":{"A":[{"c":"}"},{"C":2}]}}"#, true),
            (r#"{"env":{"b":"x","B":"y"}}"#, true),
            (r#"{"env":{"b":"x","b":"y"}}"#, false),
            (r#"{"env":{"b":{"c":1,"C":2}}}"#, false),
            (r#"{"a":{"env":{"b":"x","B":"y"}}}"#, false),
        ] {
            assert_eq!(check_unambiguous(text, Some(&["env"])).is_ok(), passes, "{text}");
        }
    }
}
