//! One spelling for JSON that means the same, so that two requests can be compared or hashed.

use crate::content::{self, Error};
use crate::json;
use crate::tokens::Tokens;

/// Returns `text` without white space, with sorted keys and with one way to escape a string. Numbers keep their digits,
/// since parsing them would make different large numbers equal.
pub fn canonical(text: &str) -> Result<String, Error> {
    content::parse_borrowed::<serde::de::IgnoredAny>(text)?;
    let mut out = String::with_capacity(text.len());
    let mut tokens = Tokens(text);
    write_value(tokens.next(), &mut tokens, &mut out)?;
    Ok(out)
}

/// Writes the value that begins with the token `first`.
fn write_value(first: &str, tokens: &mut Tokens, out: &mut String) -> Result<(), Error> {
    match first {
        "[" => write_array(tokens, out)?,
        "{" => write_object(tokens, out)?,
        scalar => write_scalar(scalar, out),
    }
    Ok(())
}

fn write_array(tokens: &mut Tokens, out: &mut String) -> Result<(), Error> {
    out.push('[');
    while let Some(first) = tokens.next_inside() {
        write_value(first, tokens, out)?;
        out.push(',');
    }
    close(out, ']');
    Ok(())
}

/// A key and its value, both in canonical form.
#[derive(Default)]
struct Member {
    key: String,
    value: String,
}

fn write_object(tokens: &mut Tokens, out: &mut String) -> Result<(), Error> {
    let mut members = Vec::new();
    while let Some(key) = tokens.next_inside() {
        let mut member = Member::default();
        write_scalar(key, &mut member.key);
        write_value(tokens.next(), tokens, &mut member.value)?;
        members.push(member);
    }
    members.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    if let Some(pair) = members.windows(2).find(|pair| pair[0].key == pair[1].key) {
        return Err(Error::RepeatedKey(pair[0].key.clone()));
    }
    out.push('{');
    for Member { key, value } in &members {
        out.extend([key, ":", value, ","]);
    }
    close(out, '}');
    Ok(())
}

fn write_scalar(token: &str, out: &mut String) {
    if !token.contains('\\') {
        out.push_str(token);
        return;
    }
    match serde_json::from_str::<String>(token) {
        Ok(unescaped) => json::push_quoted(out, &unescaped),
        // It holds a lone surrogate. Those all read as U+FFFD, but a server can tell them apart.
        Err(_) => out.push_str(token),
    }
}

/// Writes a closing bracket, in place of the comma after the last element.
fn close(out: &mut String, bracket: char) {
    if out.ends_with(',') {
        out.pop();
    }
    out.push(bracket);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_space_and_escapes_do_not_matter_but_digits_do() {
        let text = r#" {"b": [1.0, {}, []], "\u0061": "\u00e9\"", "c": 18446744073709551617} "#;
        assert_eq!(canonical(text).unwrap(), r#"{"a":"é\"","b":[1.0,{},[]],"c":18446744073709551617}"#);
    }

    #[test]
    fn lone_surrogates_stay_apart() {
        let text = r#"["\ud83d","\ud83e"]"#;
        assert_eq!(canonical(text).unwrap(), text);
    }

    #[test]
    fn ambiguous_and_deep_content_is_refused() {
        assert_eq!(canonical(r#"[{"a":1,"\u0061":2}]"#), Err(Error::RepeatedKey("\"a\"".into())));
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(canonical(&nested(128)).is_ok());
        assert_eq!(canonical(&nested(100_000)), Err(Error::TooDeep));
    }
}
