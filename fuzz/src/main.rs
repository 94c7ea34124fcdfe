//! Usage: `FUZZ_TARGET=NAME towline-fuzz FILE...`
//!
//! Gives each file to that target. With the feature `libfuzzer` it is libFuzzer, and takes libFuzzer's arguments.
#![cfg_attr(feature = "libfuzzer", no_main)]

use std::sync::LazyLock;

use towline_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    for (known, target) in TARGETS {
        if known == name {
            return target;
        }
    }
    panic!("set FUZZ_TARGET to one of {:?}", TARGETS.map(|(name, _)| name))
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    for file in std::env::args_os().skip(1) {
        TARGET(&std::fs::read(file)?);
    }
    Ok(())
}
