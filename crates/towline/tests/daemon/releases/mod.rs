//! The two promises to those who use a release: what they wrote against it keeps working, and what they stored opens.
//!
//! Each folder in `tests/releases` was recorded by that version, and never changes. To record one, run these tests with
//! `TOWLINE_RECORD_RELEASE=1`, the ignored ones too, under `scripts/with-postgres`.

mod compare;
mod interface;
mod postgres;
mod stored;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::postgres::Database;
use crate::fixture::copy_folder;

fn releases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases")
}

fn read(path: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn write(path: PathBuf, value: &Value) {
    fs::write(path, format!("{value:#}\n")).unwrap();
}

fn each_release() -> Vec<PathBuf> {
    let all = Vec::from_iter(fs::read_dir(releases()).unwrap().map(|entry| entry.unwrap().path()));
    assert!(!all.is_empty());
    all
}

#[tokio::test]
async fn a_program_written_against_any_release_still_works() {
    let present = interface::describe().await;
    for release in each_release() {
        interface::check(&release, &present).await;
    }
}

#[tokio::test]
async fn a_data_folder_of_any_release_opens_whole() {
    for release in each_release() {
        stored::check(&release, None).await;
    }
}

#[tokio::test]
async fn this_version_can_be_recorded_and_read_back() {
    let folder = tempfile::tempdir().unwrap();
    stored::record(folder.path(), None).await;
    stored::check(folder.path(), None).await;
    if std::env::var_os("TOWLINE_RECORD_RELEASE").is_some() {
        let release = releases().join(env!("CARGO_PKG_VERSION"));
        assert!(!release.join("data").exists(), "this version has been recorded; raise it first");
        copy_folder(folder.path(), &release);
        interface::record(&release).await;
    }
}

#[tokio::test]
#[ignore = "it needs PostgreSQL; \"scripts/test postgres\" runs it"]
async fn a_postgres_database_of_any_release_opens_whole() {
    for release in each_release() {
        stored::check(&release.join("postgres"), Some(&Database::create())).await;
    }
}

#[tokio::test]
#[ignore = "it needs PostgreSQL; \"scripts/test postgres\" runs it"]
async fn this_version_can_be_recorded_on_postgres_and_read_back() {
    let folder = tempfile::tempdir().unwrap();
    stored::record(folder.path(), Some(&Database::create())).await;
    stored::check(folder.path(), Some(&Database::create())).await;
    if std::env::var_os("TOWLINE_RECORD_RELEASE").is_some() {
        let release = releases().join(env!("CARGO_PKG_VERSION")).join("postgres");
        assert!(!release.exists(), "this version has been recorded; raise it first");
        copy_folder(folder.path(), &release);
    }
}
