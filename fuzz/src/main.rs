//! Usage: `FUZZ_TARGET=NAME towline-fuzz FILE...`
//!
//! Gives each file to that target. With the feature `libfuzzer` it is libFuzzer, and takes that's arguments.
#![cfg_attr(feature = "libfuzzer", no_main)]

use std::sync::LazyLock;

use towline_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let found = TARGETS.into_iter().find(|(known, _)| *known == name);
    found.unwrap_or_else(|| panic!("set FUZZ_TARGET to one of {:?}", TARGETS.map(|(name, _)| name))).1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    std::env::args_os().skip(1).try_for_each(|file| std::fs::read(file).map(|input| TARGET(&input)))
}
