//! Looking up ids by their first characters.

/// The last of the ids that start with `prefix`, which makes them a range of a primary key; `None` when none can. Ids
/// hold digits and lower-case letters, which every collation puts in this order.
pub(crate) fn last_with(prefix: &str) -> Option<String> {
    let is_id_character = |byte: u8| byte.is_ascii_digit() || byte.is_ascii_lowercase();
    if prefix.is_empty() || !prefix.bytes().all(is_id_character) {
        return None;
    }
    // This pads the prefix with `z` to more than the length of any id.
    Some(format!("{prefix:z<32}"))
}
