//! Lays the release binary out so that an idle daemon and its keepers touch few of its pages.
//!
//! A daemon that only bridges runs a sixth of the binary's code, but Linux maps a file in runs of 64 KiB or more, so
//! scattered functions make most of it resident. `layout.txt` names those functions, and the linker puts them together.
//! A name that has gone stale costs only memory.

use std::env::{self, VarError};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=layout.txt");
    let is_native = env::var("HOST")? == env::var("TARGET")?;
    if env::var("PROFILE")? != "release" || env::var("CARGO_CFG_TARGET_OS")? != "linux" || !is_native {
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let script = out.join("layout.ld");
    fs::write(&script, linker_script(&fs::read_to_string("layout.txt")?))?;
    // Unpacked, the relocations are over a megabyte, which every keeper reads as it starts.
    for argument in ["-Wl,-z,pack-relative-relocs".into(), format!("-T{}", script.display())] {
        if works(&mut rustc()?, &argument, &out)? {
            println!("cargo::rustc-link-arg-bins={argument}");
        } else {
            println!("cargo::warning=this linker can't do {argument}, so Towline will idle in more memory");
        }
    }
    Ok(())
}

fn linker_script(layout: &str) -> String {
    let names = layout.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let sections: String = names.map(|name| format!("*(.text.{name} .text.unlikely.{name})\n")).collect();
    format!("SECTIONS {{ .text.warm : {{\n{sections}}} }} INSERT BEFORE .text;\n")
}

/// The compiler, set up as Cargo has it.
fn rustc() -> Result<Command, VarError> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc)
}

/// Whether a program that is linked with `argument` runs. Some linkers refuse these, and so do older C libraries.
fn works(rustc: &mut Command, argument: &str, out: &Path) -> io::Result<bool> {
    let (source, program) = (out.join("probe.rs"), out.join("probe"));
    fs::write(&source, "fn main() { println!(\"{:?}\", std::env::args()) }")?;
    let linked = rustc.arg(&source).arg("-o").arg(&program).arg(format!("-Clink-arg={argument}")).output()?;
    Ok(linked.status.success() && Command::new(&program).output()?.status.success())
}
