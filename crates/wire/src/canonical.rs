//! One spelling for JSON that means the same, so that two requests can be compared or hashed.

use crate::content::{self, Error};
use crate::json;
use crate::tokens::Tokens;

/// `text` without white space, with sorted keys and with one way to escape a string. Numbers keep their digits,
/// since parsing them would make different large numbers equal.
pub fn canonical(text: &str) -> Result<String, Error> {
    content::parse_borrowed::<serde::de::IgnoredAny>(text)?;
    let mut out = String::with_capacity(text.len());
    Tokens(text).value(&mut out)?;
    Ok(out)
}

impl Tokens<'_> {
    /// Writes the next value. False at the end of the enclosing array or object.
    fn value(&mut self, out: &mut String) -> Result<bool, Error> {
        match self.next() {
            "}" | "]" | "" => return Ok(false),

            "[" => {
                out.push('[');
                while self.value(out)? {
                    out.push(',');
                }
                close(out, ']');
            }
            "{" => {
                let mut members = Vec::new();
                let (mut key, mut value) = (String::new(), String::new());
                while self.value(&mut key)? && self.value(&mut value)? {
                    members.push((std::mem::take(&mut key), std::mem::take(&mut value)));
                }
                members.sort_unstable();
                if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                    return Err(Error::RepeatedKey(pair[0].0.clone()));
                }
                out.push('{');
                for (key, value) in &members {
                    out.extend([key, ":", value, ","]);
                }
                close(out, '}');
            }
            token if token.contains('\\') => match serde_json::from_str::<String>(token) {
                Ok(unescaped) => out.push_str(&json::quote(&unescaped)),
                // It holds a lone surrogate. Those all read as U+FFFD, but a server can tell them apart.
                Err(_) => out.push_str(token),
            },
            token => out.push_str(token),
        }
        Ok(true)
    }
}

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
