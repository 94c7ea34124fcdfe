//! A JSON scanner that returns raw slices. It finds values; it does not validate or unescape them.

/// Splits `json` into its first value and what follows, less any separator.
fn split_value(json: &str) -> Option<(&str, &str)> {
    let bytes = json.as_bytes();
    let (mut at, mut depth) = (0, 0usize);
    while at < bytes.len() {
        match bytes[at] {
            b'"' => loop {
                at += 1 + json[at + 1..].find('"')?;
                let backslashes = bytes[..at].iter().rev().take_while(|&&b| b == b'\\').count();
                if backslashes % 2 == 0 {
                    break;
                }
            },
            b'{' | b'[' => depth += 1,
            b',' | b':' | b'}' | b']' if depth == 0 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    let value = json[..at].trim();
    (!value.is_empty() && depth == 0).then(|| (value, json.get(at + 1..).unwrap_or("")))
}

/// The elements of an array, or the alternating keys and values of an object.
pub fn items(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json.trim().strip_prefix(['{', '[']).unwrap_or("");
    std::iter::from_fn(move || {
        let (value, tail) = split_value(rest)?;
        rest = tail;
        Some(value)
    })
}

/// The raw values of the named members of an object, found in one pass.
pub fn fields<'a, const N: usize>(object: &'a str, names: [&str; N]) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    let mut items = items(object);
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        if let Some(index) = names.iter().position(|name| Some(*name) == unquote(key)) {
            found[index] = Some(value);
        }
    }
    found
}

/// The raw value of one member of an object.
pub fn field<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    fields(object, [name])[0]
}

/// The still-escaped contents of a string.
pub fn unquote(json: &str) -> Option<&str> {
    json.strip_prefix('"')?.strip_suffix('"')
}
