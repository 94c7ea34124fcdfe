//! What is stored beside a batch, so that a search can tell without unpacking it that nothing in it matches.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::record::Context;
use crate::{Outcome, Verdict};

/// A list of names that has more bytes than this is left out, which keeps every summary small.
const MAX_NAMES: usize = 8 << 10;
/// The trigrams of a batch are hashed into two to the power of this many bits.
const HASH_BITS: u32 = 15;
const TRIGRAM_BYTES: usize = (1 << HASH_BITS) / 8;

/// The values that occur in a batch. A list that is `None` may hold any.
#[derive(Serialize, Deserialize)]
pub(crate) struct Summary<'a> {
    #[serde(borrow)]
    pub(crate) callers: Option<Vec<&'a str>>,
    #[serde(borrow)]
    pub(crate) actions: Option<Vec<&'a str>>,
    pub(crate) endings: Vec<(Verdict, Outcome)>,
}

impl<'a> Summary<'a> {
    pub(crate) fn of<S: AsRef<str>>(contexts: &[&'a Context<S>]) -> Self {
        let mut endings = Vec::new();
        for context in contexts {
            let ending = (context.verdict, context.outcome);
            if !endings.contains(&ending) {
                endings.push(ending);
            }
        }
        Self {
            callers: distinct(contexts.iter().map(|context| context.caller.as_ref())),
            actions: distinct(contexts.iter().map(|context| context.action.as_ref())),
            endings,
        }
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Option<Vec<&'a str>> {
    let names = BTreeSet::from_iter(names);
    if names.iter().map(|name| name.len()).sum::<usize>() > MAX_NAMES {
        return None;
    }
    Some(names.into_iter().collect())
}

/// A bit for each run of three bytes that occurs in some texts, with ASCII letters in lower case. It has the version of the
/// summary that it is stored with.
pub(crate) struct Trigrams([u8; TRIGRAM_BYTES]);

impl Trigrams {
    pub(crate) fn new() -> Self {
        Self([0; TRIGRAM_BYTES])
    }

    pub(crate) fn add(&mut self, text: &str) {
        for trigram in text.as_bytes().array_windows() {
            let (byte, bit) = place(trigram);
            self.0[byte] |= bit;
        }
    }

    pub(crate) fn into_bytes(self) -> Vec<u8> {
        self.0.into()
    }

    /// Returns false only if none of the texts behind the `stored` trigrams contains `text`.
    pub(crate) fn may_contain(stored: &[u8], text: &str) -> bool {
        if stored.len() != TRIGRAM_BYTES {
            return true;
        }
        text.as_bytes().array_windows().map(place).all(|(byte, bit)| stored[byte] & bit != 0)
    }
}

/// Returns the byte and the bit that stand for a trigram.
fn place(&[first, second, third]: &[u8; 3]) -> (usize, u8) {
    // Setting this bit puts a letter in lower case. It also joins some other pairs of bytes, which costs only precision.
    const LOWER_CASE: u32 = 0x0020_2020;
    // This is the multiplier of Fibonacci hashing.
    const GOLDEN: u32 = 0x9e37_79b1;
    let trigram = u32::from_le_bytes([first, second, third, 0]) | LOWER_CASE;
    let hash = trigram.wrapping_mul(GOLDEN) >> (u32::BITS - HASH_BITS);
    (hash as usize / 8, 1 << (hash % 8))
}
