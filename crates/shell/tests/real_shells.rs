//! Generates shell text, and compares what Towline reads in it with what real shells do.
//!
//! The shells find only stand-in programs, which record their calls, and a few wrappers. Every path in the text is
//! relative, and the work folder lies so deep that no number of `..` in one text leaves the temporary folder.
//!
//! `TOWLINE_TEST_CASES` sets the number of texts, and `TOWLINE_TEST_SHELL` adds a shell, such as zsh.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::{env, fs};

use fastrand::Rng;
use towline_shell::{Command, CommandPattern, Script, Start, read};
use walkdir::WalkDir;

const DEPTH: usize = 8;
const STAND_IN: &str =
    "#!/bin/sh\ncd -P .\nIFS='\u{1f}'\nprintf '%s\u{1e}' \"$PWD\u{1f}${0##*/}\u{1f}$*\" >&9\n[ \"$1\" != fail ]\n";

const PROGRAMS: &[&str] = &[
    "ok",
    "ok",
    "ok",
    "ok fail",
    "tool safe",
    "tool safe",
    "o'k'",
    "\\ok",
    "o\\\nk",
    "\"tool\" sa\\fe",
    "CI=1 ok",
    "timeout 9 ok",
    "nice ok",
    "command ok",
    "time ok",
    "! ok",
    "cd sub",
    "cd link",
    "cd ..",
    "cd missing",
    "cd link/..",
    "cd",
    "true",
    "set -e",
    "",
    "bad",
    "tool",
    "tool risky",
    "env bad",
    "A=1 bad",
    "b\\ad",
    "nice -n 1 tool risky",
    "[ a ]",
];
const ARGUMENTS: &[&str] = &[
    "a",
    "-x",
    "bad",
    "risky",
    "'a; bad'",
    "\"a | bad\"",
    "a\\;bad",
    "a\\ b",
    "''",
    "\"\\\"\"",
    "'\\'",
    "\"\\\\\"",
    "a#b",
    "é",
    "*.txt",
    "s*/*",
    "~/h",
    "'a\nbad'",
    "\"a\\\nb\"",
    "\\\n",
    "{}",
    "a=b",
    "\"a$\"",
    "2",
    "> f",
    ">>sub/f",
    ">link/../f",
    "2>f",
    "2>&1",
    ">&2",
    "< a.txt",
    ">| a.txt",
    "&> f",
    "> ~/h",
    ">&-",
    "# bad",
    "\"$(cat <<'E'\nbad (it's) `bad`\nE\n)\"",
];
const SEPARATORS: &[&str] =
    &["; ", " && ", " && ", " || ", " | ", "\n", " & ", ";", "&&", "|", " &&\n", "\n\n", " # c\n"];
const NOISE: &[&str] = &[
    "'", "\"", "\\", "\\\n", "\n", "\r", "\t", " ", " ", "#", ";", "&", "|", "(", ")", "{", "}", "{ ", " }", "[ ",
    " ]", "<", ">", "!", "=", "-", "1", "bad", "\nbad\n", "`bad`", "$(bad)", "${v}", "$'\\''", "<(bad)", "{bad,a}",
    "<<E", "<<'E'", "<<-E", "<<<", "E", "\nE\n", "\n\tE\n", "\n E\n", "\nE)", "*", "?", "|&", "eval ", "\\ ",
];
const HEREDOC_LINES: &[&str] =
    &["a\n", "bad\n", "$(bad)\n", "E \n", " E\n", "\tE\n", "Ea\n", "a\\\n", "'\n", ")\"\n", "\n", "E\n"];

fn pick(rng: &mut Rng, choices: &[&str]) -> String {
    choices[rng.usize(..choices.len())].to_owned()
}

fn generate_list(rng: &mut Rng, depth: usize, pieces: &mut Vec<String>) {
    for index in 0..rng.usize(1..=3) {
        if index > 0 && pieces.last().is_some_and(|last| last != "E\n") {
            pieces.push(pick(rng, SEPARATORS));
        }
        generate_command(rng, depth, pieces);
    }
}

fn generate_command(rng: &mut Rng, depth: usize, pieces: &mut Vec<String>) {
    let kind = rng.usize(if depth < 2 { 0..16 } else { 3..16 });
    if kind < 2 {
        pieces.push(["( ", "{ "][kind].into());
        generate_list(rng, depth + 1, pieces);
        pieces.push([" )", "\n}"][kind].into());
        pieces.push(pick(rng, &["", "", " > g", " &> g"]));
        return;
    }
    if kind == 2 {
        let inner = generate(rng, depth + 1).replace('\'', "'\\''");
        pieces.push(format!("{} -c '{inner}'", pick(rng, &["dash", "bash"])));
        return;
    }
    pieces.push(pick(rng, PROGRAMS));
    for _ in 0..rng.usize(..3) {
        pieces.push(" ".into());
        pieces.push(pick(rng, ARGUMENTS));
    }
    if kind == 3 {
        pieces.push(pick(rng, &[" <<E", " <<'E'", " <<-\"E\"", " << \\E"]));
        pieces.push(pick(rng, &["", "", " > f", " | ok", " && bad", " # c"]));
        pieces.push("\n".into());
        pieces.extend((0..rng.usize(..3)).map(|_| pick(rng, HEREDOC_LINES)));
        pieces.push("E\n".into());
    }
}

/// Noise goes only between pieces, and no piece starts with a slash, so no absolute path can form.
fn generate(rng: &mut Rng, depth: usize) -> String {
    let mut pieces = Vec::new();
    generate_list(rng, depth, &mut pieces);
    for _ in 0..rng.usize(..4).saturating_sub(1) {
        pieces.insert(rng.usize(..=pieces.len()), pick(rng, NOISE));
    }
    pieces.concat()
}

fn find_program(name: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap();
    let found = env::split_paths(&path).map(|folder| folder.join(name)).find(|program| program.is_file());
    found.unwrap_or_else(|| panic!("this test needs {name}"))
}

struct Playground {
    bin: PathBuf,
    files: PathBuf,
    work: PathBuf,
    home: PathBuf,
}

struct Call {
    folder: PathBuf,
    words: Vec<String>,
}

impl Playground {
    fn new(root: &Path) -> Self {
        let bin = root.join("bin");
        fs::create_dir(&bin).unwrap();
        for name in ["ok", "tool", "bad"] {
            fs::write(bin.join(name), STAND_IN).unwrap();
            fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        for name in ["bash", "dash", "env", "nice", "cat"] {
            symlink(find_program(name), bin.join(name)).unwrap();
        }
        fs::write(bin.join("timeout"), "#!/bin/sh\nshift\nexec \"$@\"\n").unwrap();
        fs::set_permissions(bin.join("timeout"), fs::Permissions::from_mode(0o755)).unwrap();
        let files = root.join("files");
        let deep = files.join("d/".repeat(DEPTH));
        let playground = Self { bin, files, work: deep.join("work"), home: deep.join("home") };
        playground.fill();
        playground
    }

    fn fill(&self) {
        fs::create_dir_all(self.work.join("sub/inner")).unwrap();
        fs::create_dir_all(&self.home).unwrap();
        fs::write(self.work.join("a.txt"), "old").unwrap();
        symlink("sub/inner", self.work.join("link")).unwrap();
    }

    fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = WalkDir::new(&self.files).into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|file| (file.path().to_owned(), fs::read(file.path()).unwrap())).collect()
    }

    /// Returns the calls of stand-ins, and the files that changed.
    fn run(&self, shell: &Path, text: &str) -> (Vec<Call>, Vec<PathBuf>) {
        let before = self.snapshot();
        // Background jobs inherit descriptor 9, so the output ends only when they all have.
        let output = process::Command::new("/bin/sh")
            .args(["-c", "exec \"$0\" -c -- \"$1\" 9>&1 1>&2"])
            .args([shell.as_os_str(), text.as_ref()])
            .env_clear()
            .env("PATH", &self.bin)
            .env("HOME", &self.home)
            .current_dir(&self.work)
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let after = self.snapshot();
        let changed: Vec<PathBuf> =
            after.keys().filter(|path| before.get(*path) != after.get(*path)).cloned().collect();
        if !changed.is_empty() {
            fs::remove_dir_all(&self.files).unwrap();
            self.fill();
        }
        let log = String::from_utf8_lossy(&output.stdout);
        (log.split_terminator('\u{1e}').map(parse_call).collect(), changed)
    }
}

fn parse_call(record: &str) -> Call {
    let mut fields = record.split('\u{1f}').map(str::to_owned);
    Call { folder: fields.next().unwrap().into(), words: fields.collect() }
}

fn matching(script: &Script, test: impl Fn(&Command) -> bool) -> Vec<&Command> {
    script.commands.iter().filter(|command| test(command)).collect()
}

fn check_call(script: &Script, is_allowed: bool, call: &Call, context: &str) {
    let context = format!("{context} ran {:?} in {:?}", call.words, call.folder);
    for denied in [&["bad"][..], &["tool", "risky"]] {
        if call.words.iter().take(denied.len()).eq(denied) {
            let pattern: CommandPattern = denied.join(" ").parse().unwrap();
            assert!(!matching(script, |command| pattern.may_match(command)).is_empty(), "{context}");
        }
    }
    if !is_allowed {
        return;
    }
    assert!(call.words[0] == "ok" || call.words[..2] == ["tool", "safe"], "{context}");
    // A glob is listed with every word that it could yield, so the call may have fewer.
    let is_listed = |command: &Command| {
        command.folders.contains(&call.folder)
            && call.words.iter().all(|word| word.is_empty() || command.words.contains(word))
    };
    assert!(!matching(script, is_listed).is_empty(), "{context}");
}

#[test]
fn real_shells_do_only_what_towline_read() {
    let root = tempfile::tempdir().unwrap();
    let playground = Playground::new(&root.path().canonicalize().unwrap());
    let mut shells = vec![find_program("bash"), find_program("dash")];
    shells.extend(env::var("TOWLINE_TEST_SHELL").map(|shell| find_program(&shell)));
    let cases = env::var("TOWLINE_TEST_CASES").map_or(1_500, |cases| cases.parse().unwrap());
    let allowed: [CommandPattern; 2] = ["ok".parse().unwrap(), "tool safe".parse().unwrap()];
    let mut allowed_cases = 0;
    for seed in 0..cases {
        let text = generate(&mut Rng::with_seed(seed), 0);
        let script = read(&text, Start { folder: Some(&playground.work), home: Some(&playground.home) });
        // Uncertain text is never allowed, so there is no promise to test.
        if script.doubt.is_some() || text.matches("..").count() >= DEPTH {
            continue;
        }
        let passes = |command: &Command| command.is_inert() || allowed.iter().any(|rule| rule.surely_matches(command));
        let is_allowed = script.commands.iter().all(passes);
        allowed_cases += u64::from(is_allowed);
        for shell in &shells {
            let context = format!("seed {seed}: in {shell:?}, {text:?}");
            let (calls, changed) = playground.run(shell, &text);
            for call in &calls {
                check_call(&script, is_allowed, call, &context);
            }
            for file in changed {
                let writers = matching(&script, |command| command.writes.contains(&file));
                assert!(!writers.is_empty(), "{context} wrote {file:?}");
            }
        }
    }
    println!("{allowed_cases} of {cases} texts were allowed");
    assert!(allowed_cases > cases / 8, "only {allowed_cases} of {cases} texts were allowed");
}

#[test]
fn no_text_makes_the_reader_panic() {
    let folder = tempfile::tempdir().unwrap();
    let words =
        "git -C sed -i find -exec cp -t sudo xargs sh -c cd case in esac for do if $ $(( [[ é \0 uniq -- tree -o";
    let words: Vec<&str> = words.split(' ').collect();
    for seed in 0..5_000 {
        let mut rng = Rng::with_seed(seed);
        let mut text = String::new();
        for _ in 0..rng.usize(..12) {
            let pieces = [NOISE, ARGUMENTS, &words, &words][rng.usize(..4)];
            text += &pick(&mut rng, pieces);
            text += &pick(&mut rng, &["", " ", " "]);
        }
        for command in read(&text, Start { folder: Some(folder.path()), home: None }).commands {
            assert!(command.leading_words().is_none_or(|pattern| pattern.may_match(&command)), "{text:?}");
        }
    }
}
