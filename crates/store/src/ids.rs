//! Random ids, which nodes can make without asking each other.

/// Bytes from the system's secure generator.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random number generator");
    bytes
}

/// Sixteen characters (80 bits) that are easy to type, and random from the first, so that a short prefix is unique.
pub fn new_id() -> String {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    random_bytes::<16>().into_iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}

/// The last of the ids that start with `prefix`, which makes them a range of a primary key; `None` when none can. Ids
/// hold digits and lower-case letters, which every collation puts in this order.
pub(crate) fn last_with(prefix: &str) -> Option<String> {
    let is_id = !prefix.is_empty() && prefix.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_lowercase());
    is_id.then(|| format!("{prefix:z<32}"))
}
