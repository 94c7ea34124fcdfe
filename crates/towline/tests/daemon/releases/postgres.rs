//! A database of its own on the PostgreSQL server that `scripts/with-postgres` provides.

use std::path::Path;
use std::process::Command;

pub(super) struct Database {
    pub(super) url: String,
}

impl Database {
    pub(super) fn create() -> Self {
        let server = std::env::var("TOWLINE_TEST_DATABASE").expect("run this under scripts/with-postgres");
        let name = format!("test_{}", fastrand::u64(..));
        run("psql", &server, &["--no-psqlrc", "--command", &format!("CREATE DATABASE {name}")]);
        Self { url: format!("{}/{name}", server.rsplit_once('/').unwrap().0) }
    }

    /// The whole database as SQL, less the lines that only the present version of PostgreSQL might understand.
    pub(super) fn dump(&self) -> String {
        let dump = run("pg_dump", &self.url, &["--no-owner", "--no-privileges"]);
        let left_out = ["--", "SET ", "\\restrict", "\\unrestrict"];
        let is_kept = |line: &&str| !line.is_empty() && !left_out.iter().any(|start| line.starts_with(start));
        dump.lines().filter(is_kept).map(|line| format!("{line}\n")).collect()
    }

    pub(super) fn restore(&self, dump: &Path) {
        run("psql", &self.url, &["--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--file", dump.to_str().unwrap()]);
    }
}

/// Runs one of PostgreSQL's programs on the database at `url`, and returns what it printed.
fn run(program: &str, url: &str, args: &[&str]) -> String {
    let folder = std::env::var("POSTGRES_BIN").expect("run this under scripts/with-postgres");
    let mut command = Command::new(Path::new(&folder).join(program));
    let output = command.env("PGCLIENTENCODING", "UTF8").args(["--dbname", url]).args(args).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
