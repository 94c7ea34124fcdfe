//! Keeps a secret that a command was given out of its logged output, wherever the reads end.

/// One stream's filter.
pub(super) struct Mask {
    secret: Vec<u8>,
    /// The end of the output so far is held back while it may be the start of the secret.
    held: Vec<u8>,
}

impl Mask {
    /// Returns `None` for an empty secret.
    pub(super) fn new(secret: &str) -> Option<Self> {
        if secret.is_empty() {
            return None;
        }
        Some(Self { secret: secret.into(), held: Vec::new() })
    }

    /// Returns what may be logged now, with a `*` for each byte of the secret.
    pub(super) fn pass(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = [&self.held, bytes].concat();
        let matches: Vec<usize> = memchr::memmem::find_iter(&bytes, &self.secret).collect();
        for start in matches {
            bytes[start..start + self.secret.len()].fill(b'*');
        }
        let partial = self.partial_match(&bytes);
        self.held = bytes.split_off(bytes.len() - partial);
        bytes
    }

    /// Returns the length of the longest start of the secret that `bytes` end with.
    fn partial_match(&self, bytes: &[u8]) -> usize {
        (1..self.secret.len()).rev().find(|length| bytes.ends_with(&self.secret[..*length])).unwrap_or(0)
    }

    /// Returns what was held back when the stream ended.
    pub(super) fn rest(self) -> Vec<u8> {
        self.held
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_output_does_not_depend_on_where_reads_end(text in "(a|b|c|aba|abac){0,12}", size in 1..6_usize) {
            let mut mask = Mask::new("abac").unwrap();
            let passed: Vec<_> = text.as_bytes().chunks(size).flat_map(|chunk| mask.pass(chunk)).collect();
            prop_assert_eq!([passed, mask.rest()].concat(), text.replace("abac", "****").into_bytes());
        }
    }
}
