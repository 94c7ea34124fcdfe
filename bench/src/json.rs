//! A JSON scanner that returns raw slices. It finds values; it does not validate or unescape them.

/// Iterates over the elements of an array, or the alternating keys and values of an object.
pub fn items(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json.trim().strip_prefix(['{', '[']).unwrap_or("");
    std::iter::from_fn(move || {
        let (value, tail) = split_value(rest)?;
        rest = tail;
        Some(value)
    })
}

/// Finds the raw values of the named members of an object. It takes one pass, since an object may hold a megabyte.
pub fn fields<'a, const N: usize>(object: &'a str, names: [&str; N]) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    let mut items = items(object);
    while let Some(key) = items.next()
        && let Some(value) = items.next()
    {
        if let Some(index) = names.iter().position(|name| Some(*name) == unquote(key)) {
            found[index] = Some(value);
        }
    }
    found
}

/// Finds the raw value of one member of an object.
pub fn field<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    let [value] = fields(object, [name]);
    value
}

/// Finds a member that is a string, and returns its contents, still escaped.
pub fn string_field<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    unquote(field(object, name)?)
}

/// Returns the contents of a string, still escaped.
pub fn unquote(json: &str) -> Option<&str> {
    json.strip_prefix('"')?.strip_suffix('"')
}

/// Splits `json` into its first value and what follows, less any separator.
fn split_value(json: &str) -> Option<(&str, &str)> {
    let bytes = json.as_bytes();
    let mut at = 0;
    let mut depth = 0usize;
    while at < bytes.len() {
        match bytes[at] {
            b'"' => at = closing_quote(json, at)?,
            b'{' | b'[' => depth += 1,
            b',' | b':' | b'}' | b']' if depth == 0 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    let value = json[..at].trim();
    if value.is_empty() || depth > 0 {
        return None;
    }
    let rest = json.get(at + 1..).unwrap_or("");
    Some((value, rest))
}

/// Finds the end of the string that starts at `opening_quote`.
fn closing_quote(json: &str, opening_quote: usize) -> Option<usize> {
    let mut at = opening_quote;
    loop {
        at += 1 + json[at + 1..].find('"')?;
        let backslashes = json[..at].bytes().rev().take_while(|&byte| byte == b'\\').count();
        if backslashes % 2 == 0 {
            return Some(at);
        }
    }
}
