//! A bound on a program's life, whatever its server does.

use std::time::Duration;
use std::{process, thread};

pub fn exit_after(program: &'static str, limit: Duration) {
    thread::spawn(move || {
        thread::sleep(limit);
        eprintln!("{program}: still running after {limit:?}");
        process::exit(1)
    });
}
