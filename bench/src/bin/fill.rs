//! Fills a SQLite database with made-up activity, through the daemon's own recorder.
//!
//! The oldest record is the only one of the key `rare`, and the only one with the text `needle-in-haystack`.

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use fastrand::Rng;
use towline_activity::{Attempt, Outcome, Recorder, Secrets, Settings, Verdict};
use towline_identity::{Caller, Role};
use towline_store::{Location, Store};

const USAGE: &str = "usage: bench-fill DATABASE RECORDS";
/// About this many records make a full batch.
const BATCH: u64 = 7000;
const CALLERS: usize = 8;

const WORDS: [&str; 32] = [
    "account", "basket", "cache", "client", "config", "cursor", "export", "filter", "format", "header", "import",
    "invoice", "layout", "ledger", "login", "market", "order", "parser", "payment", "price", "query", "report",
    "retry", "router", "schema", "search", "session", "stock", "table", "upload", "widget", "worker",
];

/// Returns an action with its arguments.
fn made_up(random: &mut Rng) -> (String, String) {
    let [folder, file, word] = [(); 3].map(|()| WORDS[random.usize(..WORDS.len())]);
    let path = format!("/home/dev/shop/src/{folder}/{file}.ts");
    let id = random.u32(..);
    match random.u8(..4) {
        0 => ("tool:filesystem/read_text_file".into(), format!(r#"{{"path":"{path}","head":{}}}"#, id % 500)),
        1 => ("hook:Bash".into(), format!(r#"{{"command":"rg -n {word} {path} | head","cwd":"/home/dev/shop"}}"#)),
        2 => ("tool:git/git_show".into(), format!(r#"{{"repo_path":"/home/dev/shop","revision":"{id:08x}"}}"#)),
        _ => (format!("tool:shop/get_{word}"), format!(r#"{{"id":{id},"fields":["{folder}","{file}"]}}"#)),
    }
}

fn attempt<'a>(caller: &'a Caller, action: &'a str, arguments: &'a str) -> Attempt<'a> {
    Attempt {
        caller,
        action,
        arguments,
        annotations: None,
        verdict: Verdict::Allowed,
        rule: None,
        outcome: Outcome::Ok,
    }
}

async fn fill(database: PathBuf, records: u64) -> Result<(), Box<dyn Error>> {
    let store = Store::open(&Location::Sqlite(std::path::absolute(database)?)).await?;
    let keep_for = Duration::from_secs(30 * 86_400);
    let settings =
        Settings { enabled: true, arguments: true, keep_for, keep_bytes: u64::MAX, secrets: Secrets::default() };
    let recorder = Recorder::open(&settings, store.clone()).await?;
    let caller = |name: &str| Caller::named(name, Role::Agent.scopes());
    let callers: Vec<_> = (0..CALLERS).map(|number| caller(&format!("dev-{number}"))).collect();
    let mut random = Rng::with_seed(1);

    recorder.begin(attempt(&caller("rare"), "run:default", r#"{"command":"echo needle-in-haystack"}"#));
    for number in 1..records {
        let (action, arguments) = made_up(&mut random);
        let usual = attempt(&callers[random.usize(..CALLERS)], &action, &arguments);
        match random.u32(..10_000) {
            0 => {
                let denied = Attempt { verdict: Verdict::Denied, rule: Some("rule 3 (on *)"), ..usual };
                recorder.begin(denied).finish(Outcome::Denied, Some("it is denied, because rule 3 says so"));
            }
            1..=200 => recorder.begin(usual).finish(Outcome::Failed, Some("no such file or folder")),
            _ => recorder.begin(usual).finish(Outcome::Ok, None),
        }
        if number % BATCH == 0 {
            recorder.flush().await?;
        }
    }
    recorder.flush().await?;
    recorder.stop().await;
    store.close().await;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [database, records] = args.as_slice() else { return usage() };
    let Ok(records) = records.parse() else { return usage() };
    if let Err(error) = fill(database.into(), records).await {
        eprintln!("bench-fill: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn usage() -> ExitCode {
    eprintln!("{USAGE}");
    ExitCode::from(2)
}
