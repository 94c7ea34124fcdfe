//! Starts a program's sandbox with a shell in its place, to find out what would fail.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use towline_proxy::Network;

use crate::{Guard, Program};

const PATIENCE: Duration = Duration::from_secs(10);
/// It prints each argument that it can't open, and each library of one that it can't load.
const SCRIPT: &str = r#"for file; do
    (: <"$file") 2>/dev/null || echo "$file"
    ldd "$file" 2>/dev/null | while read -r library _ place; do [ "$place" != "not found" ] || echo "$library"; done
done"#;
/// Linux reads no more of a script's first line.
const MAX_FIRST_LINE: u64 = 256;

impl Program {
    /// Returns what is wrong with its sandbox, in words that follow its name. The program itself does not run.
    pub async fn try_sandbox(&self) -> Vec<String> {
        let mut trial = self.clone();
        let Some(sandbox) = &mut trial.sandbox else { return Vec::new() };
        sandbox.create.clear();
        sandbox.read.extend(self.executable());
        let needs_only_mounts = sandbox.network.is_none() && !sandbox.read_only.is_empty();
        trial.command = "/bin/sh".into();
        trial.args = vec!["-c".into(), SCRIPT.into(), "sh".into()];
        trial.args.extend(self.needed_files().iter().map(|path| path.to_string_lossy().into_owned()));

        let unreadable = match output_of(&trial).await {
            Ok(output) => output,
            Err(cause) => return vec![format!("won't start: {cause}")],
        };
        let mut problems: Vec<_> = unreadable
            .lines()
            .map(|path| {
                format!("won't start: its sandbox can't read {path}; add that, or a folder around it, to sandbox.read")
            })
            .collect();
        if needs_only_mounts && let Some(sandbox) = &mut trial.sandbox {
            sandbox.network = Some(Network::default());
            if output_of(&trial).await.is_err() {
                problems.push("can change its own settings, since this system refuses Towline a namespace".into());
            }
        }
        problems
    }

    /// Lists its command, and its interpreter and its npm package where it has them.
    fn needed_files(&self) -> Vec<PathBuf> {
        let Some(real) = self.executable().and_then(|path| path.canonicalize().ok()) else { return Vec::new() };
        let mut files = vec![real.clone()];
        files.extend(self.interpreter());
        if real.iter().any(|name| name == "node_modules") {
            files.extend(real.ancestors().map(|folder| folder.join("package.json")).find(|path| path.is_file()));
        }
        files
    }

    /// Returns the real path of the program that runs it, if it is a script.
    fn interpreter(&self) -> Option<PathBuf> {
        let mut line = String::new();
        let file = std::fs::File::open(self.executable()?).ok()?;
        BufReader::new(file.take(MAX_FIRST_LINE)).read_line(&mut line).ok()?;
        let mut words = line.strip_prefix("#!")?.split_whitespace();
        let mut command = words.next()?;
        if Path::new(command).ends_with("env") {
            command = words.find(|word| !word.starts_with('-') && !word.contains('='))?;
        }
        self.find_command(command)?.canonicalize().ok()
    }
}

async fn output_of(program: &Program) -> Result<String, String> {
    let (guard, mut pipes) = Guard::spawn(&format!("trial-{}", std::process::id()), program, Duration::ZERO).await?;
    let mut output = String::new();
    let read = tokio::time::timeout(PATIENCE, pipes.stdout.read_to_string(&mut output)).await;
    guard.stop().await.map_err(|error| format!("its trial could not be ended: {error}"))?;
    match read {
        Ok(Ok(_)) => Ok(output),
        Ok(Err(error)) => Err(format!("its trial could not be read: {error}")),
        Err(_) => Err("a shell in its sandbox did not finish".into()),
    }
}
