//! Shell text, and what Towline makes of it. No text here is ever run.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use towline_shell::{Command, CommandPattern, Script, Start, read, real_path};

const ALLOWED: &str = "npm test,ls,cat,head,grep,rg,find,tree,file,echo,printf,diff,sort,uniq,sed -n,test,[,date,\
    mkdir,touch,cp,mv,rm,tee,git status,git diff,git log,git grep,git add,git commit,git branch --list,\
    git branch --show-current,./run.sh";

struct Fixture {
    _folder: tempfile::TempDir,
    root: PathBuf,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for file in ["ws/a.txt", "ws/b.txt", "ws/.env", "ws/src/m.rs", "ws/x/.git/hooks/y", "ws/odd/--pre=x", "out/d/f"]
        {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        for (link, target) in [("link", "../out/d"), ("dangling", "../out/new"), ("loop", "loop")] {
            symlink(target, root.join("ws").join(link)).unwrap();
        }
        Self { _folder: folder, root }
    }

    fn read(&self, text: &str) -> Script {
        read(text, Start { folder: Some(&self.root.join("ws")), home: Some(&self.root.join("home")) })
    }

    fn show(&self, paths: impl Iterator<Item = PathBuf>) -> String {
        let names = paths.map(|path| path.strip_prefix(&self.root).unwrap_or(&path).display().to_string());
        names.collect::<Vec<_>>().join(" ")
    }
}

/// Compares what `describe` says about each text with what is expected, and reports all differences at once.
fn check(cases: &[(&str, &str)], describe: impl Fn(&Fixture, &Script) -> String) {
    let fixture = Fixture::new();
    let mut failures = Vec::new();
    for (text, expected) in cases {
        let script = fixture.read(text);
        let found = describe(&fixture, &script);
        if found != *expected {
            failures.push(format!("{text:.200?}: expected {expected:?}, found {found:?} (doubt: {:?})", script.doubt));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn pattern(text: &str) -> CommandPattern {
    text.parse().unwrap()
}

fn check_verdict(verdict: &str, texts: &[&str]) {
    let allowed: Vec<CommandPattern> = ALLOWED.split(',').map(pattern).collect();
    let is_allowed = |command: &Command| command.is_inert() || allowed.iter().any(|rule| rule.surely_matches(command));
    let cases: Vec<_> = texts.iter().map(|text| (*text, verdict)).collect();
    check(&cases, |_, script| match script.doubt {
        Some(_) => "uncertain".into(),
        None if script.commands.iter().all(is_allowed) => "allowed".into(),
        None => "unmatched".into(),
    });
}

fn check_paths(cases: &[(&str, &str)], paths: impl Fn(&Command) -> Vec<PathBuf>) {
    check(cases, |fixture, script| {
        script.doubt.map_or_else(|| fixture.show(paths(script.commands.last().unwrap()).into_iter()), str::to_owned)
    });
}

#[test]
fn everyday_commands_are_allowed() {
    check_verdict(
        "allowed",
        &[
            "",
            "# only a comment",
            "npm test 2>/dev/null",
            "git log main..HEAD | head",
            "ls -la && cat a.txt; ls\nls &",
            "npm test 2>&1 | head -20",
            "npm test &>/dev/null",
            "ls \\\n  -l # why",
            "ls &&\n\n  ls |\n head",
            "l\\s 'a b' \"c\"",
            "(cd src && ls) > list",
            "{ ls; ls; } 2>&1 | head",
            "! ls",
            "set -euo pipefail; ls || true",
            "> new",
            "bash -lc 'ls && git status'",
            "/bin/sh -c \"sh -c 'ls'\"",
            "CI=1 timeout 5 nice -n 3 npm test",
            "time command ls",
            "git -C src --no-pager log -3 --format='%h %s'",
            "git diff HEAD~1 HEAD^ -- '*.rs'",
            "git log HEAD@{1}",
            "git commit -m 'Fix push retry' -m '- the list'",
            "git commit -am \"It's café\"",
            "git add -A .",
            "git branch --list 'f*' -a",
            "git commit -m \"$(cat <<'EOF'\nFix it (again)\n\nIt's $5, `really`.\nEOF\n)\"",
            "git add . && git commit -m \"$(cat <<'EOF'\n1) one\nEOF\n)\" && git status",
            "cat > new <<'EOF'\n$(touch x) `y`\nEOF\nls",
            "cat <<EOF > new\nplain\nEOF",
            "cat <<-'E' | head\n\tx\n\tE\n",
            "cat <<'E'\nE",
            "grep -rn \"foo$\" src --include=*.rs",
            "grep -E \"a\\|b\" a.txt",
            "rg -n -g '*.rs' -ez src",
            "ls *.txt src/*",
            "ls ~ ~/x",
            "find . -name '*.rs' -not -path './x/*' \\( -type f \\)",
            "sed -n '1,20p;/a[bc]/p' a.txt",
            "sed -n 's/e/w/gp' a.txt",
            "sort -k2 -to a.txt | uniq -c",
            "date +%s",
            "date -Iseconds",
            "[ -f a.txt ] && cat a.txt",
            "[ a = b ]",
            "test -d src",
            "printf '%s\\n' a b",
            "printf '%d\\n' 3",
            "./run.sh x",
            "mkdir -p n && cp src/*.rs n/",
            "mv a.txt c.txt && git add .",
            "echo a#b ''",
            "ls >&2",
            "git log --pretty=format:%h -5",
            "git log --format=\"%h %s (%an)\"",
            "git diff @{u}..HEAD",
            "git diff main...HEAD --stat",
            "grep -rn 'a' . | grep -v b | head -n 5",
            "echo \"\"; echo \" \"",
            "echo \"a\n\nb\"",
            "cat app/[id]/page.tsx",
            "ls 2>&1 >/dev/null -l",
            "find . -name \\*.rs",
            "git commit -m \"a \\\"b\\\" #1!\"",
            "rg \"fn \\w+\\(\" -t rust",
            "echo a=b == c",
            "ls \\\n-l \\\n-a",
            "[ ! -d a -o -n \"b\" ]",
            "cat > a << 'EOF' && ls\n  x\\n\nEOF\n",
            "cat >a <<'A'\nx\nA\ncat >b <<'B'\ny\nB\nls",
            "ls | head\nls | head | head\nls -l > f",
            "cat <<< word",
            "echo ---; echo 'a\nb'",
            "git log --oneline -n 5 > log 2>&1",
        ],
    );
}

#[test]
fn a_safe_name_does_not_allow_an_unsafe_command() {
    check_verdict(
        "unmatched",
        &[
            "npm test && curl x",
            "npm testx",
            "npm",
            "ls | wc",
            "ls & whoami",
            "ls\nwhoami",
            "PATH=. ls",
            "'CI=1' ls",
            "LANG=../x ls",
            "./ls",
            "/bin/ls",
            "env ls",
            "sudo ls",
            "xargs ls",
            "time -o f ls",
            "command -p ls",
            "sh run.sh",
            "rg --pre x y",
            "rg --pre=x y",
            "rg -iz y",
            "rg -e -- --pre=x",
            "rg --hostname-bin x y",
            "git -c core.pager=x log",
            "git --git-dir=x status",
            "git -p log",
            "git --exec-path=. status",
            "git diff --output=x",
            "git diff --ext",
            "git log --outp x",
            "git grep -nOx y",
            "git grep --open y",
            "git commit --templ x",
            "git commit -ae",
            "git add -p",
            "git branch --list --no-list x",
            "git branch --list -D x",
            "git branch --show-current x",
            "find . -exec ls {} +",
            "find . -delete",
            "find . -fprint x",
            "sed -n -i p a.txt",
            "sed -n p a.txt --in-pl",
            "sed -n 'w x'",
            "sed -n 1e",
            "sed -n 's/a/b/e'",
            "sed -n 's/a/b/w x'",
            "sed -n -e p -e 'r x'",
            "sed -n -f x",
            "sed -n 's/[/]/p/w x/p'",
            "sed -n 'w x' -e p",
            "sort -ro x",
            "sort --out=x",
            "sort --compress-prog=x",
            "uniq a b",
            "uniq -c - b",
            "tree -o x",
            "date -us 1",
            "date 0101",
            "file -C",
            "cp -s a.txt b",
            "cp -l a.txt b",
        ],
    );
}

#[test]
fn text_that_could_hide_something_is_uncertain() {
    check_verdict(
        "uncertain",
        &[
            "git status $(touch ../x)",
            "ls `x`",
            "ls \"$X\"",
            "ls ${X}",
            "ls $((1))",
            "cat <(ls)",
            "ls $'a'",
            "ls $\"a\"",
            "ls \"$\\\nX\"",
            "eval ls",
            ". x",
            "source x",
            "f() { ls; }",
            "function f { ls; }",
            "alias ls=x",
            "trap x EXIT",
            "exec ls",
            "echo ls | sh",
            "sh -s",
            "bash -c 'ls' x",
            "bash /dev/stdin",
            "cat <<E\n$(x)\nE",
            "cat <<E\nE\\\n\nE",
            "cat <<'E'\nno end",
            "PATH=x; ls",
            "CI=1",
            "export A=1",
            "read x",
            "command export A=1",
            "printf -v PATH x",
            "printf %n PATH",
            "printf %d PATH=1",
            "test -v 'a[$(x)]'",
            "set -a",
            "cd -",
            "cd -P x",
            "cd a b",
            "pushd x",
            "command cd x",
            "ls ~root",
            "ls ~+",
            "ls a=~/x",
            "ls 'a",
            "ls &&",
            "ls )",
            "; ls",
            "ls {a,b}",
            "ls {1..3}",
            "{ls,x}",
            "ls {a}>x",
            "[[ -f x ]]",
            "((x))",
            "=ls",
            "ls =ls",
            "ls *(e:x:)",
            "ls **/x",
            "ls <1-3> x",
            "ls &>x y",
            "ls 12>x",
            "ls >&x",
            "ls >&-#",
            "ls >! x",
            "ls 1<a.txt >/dev/stdout",
            "ls <>x",
            "cat </dev/tcp/a/1",
            "ls\r",
            "ls\0",
            "ls\u{a0}x",
            "if ls; then ls; fi",
            "for a in b; do ls; done",
            "while ls; do ls; done",
            "time { ls; }",
            "coproc ls",
            "l*",
            "cd odd && rg y *",
            "cd s*",
            "ls > *.txt",
            "cp *.txt",
            "sed -n *.txt",
            "uniq *.txt",
            "git s*",
            "touch ./--pre=y; rg x *",
            "rg x * | tee ./--pre=y",
            "ln -s ../out l && echo > l/x",
            "mv x z && echo > z/y",
            "cp -a x z; touch z/y",
            "mv link l; cat l/f",
            "rm link; touch link/../f",
            "touch x/new; cp -r x/. .",
            "cp --parents a.txt x",
            "cp -b a.txt x",
            "cat loop",
            "echo > /proc/self/cwd/x",
            "ls | xargs rm",
            "env -S 'ls'",
            "ls | xargs env",
            "find . -exec {} +",
            "printf *.txt",
            "rg x * &>./--pre=y",
            "cp -r x/. . > x/new",
            "cp -r link src n",
            "env -C .. ls",
            "git -c alias.p=push p",
            "ls \\",
            "echo \"$(cat <<EOF\n$(x)\nEOF\n)\"",
            "echo $(cat <<'EOF'\nx\nEOF\n)",
            "echo \"$(cat <<'EOF'\nx\nEOF\ntouch y\n)\"",
            "echo \"$(cat <<'EOF'\nEOF)\"; touch y; \"\nEOF\n)\"",
            "echo \"$(cat <<'EOF'\n) $(x)\nEOF\n)\"",
            "echo \"$(cat <<'EOF' >y\nx\nEOF\n)\"",
        ],
    );
}

#[test]
fn huge_or_deeply_nested_text_is_uncertain() {
    let mut texts = vec!["ls ".repeat(1 << 20), "ls;".repeat(20_000), "ls && ".repeat(10_000) + "ls"];
    for (open, close) in
        [("( ", " )"), ("{ ", "; }"), ("$(", ")"), ("\"$(", ")\""), ("${a:-", "}"), ("if a; then ", "; fi")]
    {
        texts.push(open.repeat(20) + "ls" + &close.repeat(20));
        texts.push(open.repeat(4_000) + "ls" + &close.repeat(4_000));
    }
    for unit in
        ["(", "`", "<<a ", "cat <<a\n", "[ ", "a=(", "{1", "sudo -a ", "eval ", "cd a; cd b;", "case a in a) ", "*/../"]
    {
        texts.push(unit.repeat(60_000 / unit.len()));
    }
    texts.push("ls ".to_owned() + &"*/../".repeat(100));
    check_verdict("uncertain", &texts.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_long_heredoc_is_only_data() {
    let body = "let x = f(\"$y\", 'z');\n".repeat(1_500) + &"x".repeat(20_000);
    check_verdict("allowed", &[&format!("cat > f <<'EOF'\n{body}\nEOF")]);
}

#[test]
fn writes_are_found_where_they_really_land() {
    let cases = [
        ("ls > ../x 2>>y", "ws/y x"),
        ("ls 2>/dev/null >/dev/stderr 2>&1", ""),
        ("echo > link/../g", "out/g"),
        ("echo > dangling", "out/new"),
        ("ls && cd src && ls > f", "ws/src/f"),
        ("(cd src; ls) > f", "ws/f"),
        ("git -C src log > f", "ws/f"),
        ("> ~/f", "home/f"),
        ("cd src && ls &> f", "ws/f ws/src/f"),
        ("[ a > b ]", "ws/b"),
        ("tee -a f g", "ws/f ws/g"),
        ("rm link", "ws/link"),
        ("rm -r link/", "out/d"),
        ("rm -- -f *.txt", "ws/-f ws/a.txt ws/b.txt"),
        ("cp a.txt src", "ws/src/a.txt"),
        ("cp a.txt link", "out/d/a.txt"),
        ("cp -t src a.txt", "ws/src/a.txt"),
        ("mv link n", "ws/link ws/n"),
        ("mv src n", "ws/n ws/n/m.rs ws/src ws/src/m.rs"),
        ("cp -r x/. .", "ws ws/.git ws/.git/hooks ws/.git/hooks/y"),
        ("mkdir n && cp a.txt n", "ws/n ws/n/a.txt"),
        ("mkdir -p ../n/../ws/m", "n ws/m"),
        ("touch -r a.txt f", "ws/f"),
        ("chmod +x f", "ws/f"),
        ("chmod -x f", "ws/f"),
        ("ln -s a.txt f", "ws/f"),
        ("dd if=a of=f", "ws/f"),
        ("truncate -s 0 f", "ws/f"),
        ("install -m 755 a.txt f", "ws/f"),
        ("sed -i.bak s/a/b/ f", "ws/f ws/f.bak"),
        ("sort -o f a.txt", "ws/f"),
        ("curl -sSo f url", "ws/f"),
        ("wget -O f url", "ws/f"),
        ("sudo tee ../f", "f"),
        ("git -C src diff --output=f", "ws/src/f"),
        ("find src -delete", "ws/src"),
    ];
    check_paths(&cases, |command| command.writes.clone());
}

#[test]
fn cd_is_followed() {
    let cases = [
        ("cd ../out && git commit", "out"),
        ("cd src; ls", "ws ws/src"),
        ("cd src || ls", "ws"),
        ("(cd src); ls", "ws"),
        ("{ cd src; } && ls", "ws/src"),
        ("sh -c 'cd src' && ls", "ws"),
        ("ls | cd src && ls", "ws ws/src"),
        ("! cd src && ls", "ws ws/src"),
        ("cd && ls", "home"),
        ("cd link && ls", "out/d"),
        ("cd link && cd .. && ls", "out ws"),
        ("git -C link -C .. status", "out"),
        ("cd src && sh -c ls", "ws/src"),
    ];
    check_paths(&cases, |command| command.folders.clone());
}

#[test]
fn every_word_that_could_be_a_path_is_an_operand() {
    let texts = [
        "cat .env",
        "cat .e*",
        "cat .en[v]",
        "cat src/../.env",
        "x --file=.env",
        "x -nf.env",
        "git show HEAD:.env",
        "curl -d @.env",
        "mv .env y",
        "cat < .env",
    ];
    check(&texts.map(|text| (text, "true")), |fixture, script| {
        let command = &script.commands[0];
        command.operands.iter().chain(&command.reads).any(|path| *path == fixture.root.join("ws/.env")).to_string()
    });
}

#[test]
fn a_recursive_search_names_its_folders() {
    let cases = [
        ("grep -rn src", "ws+"),
        ("grep -r -A 3 x src", "ws/src+"),
        ("grep x src", ""),
        ("grep -r x a.txt", ""),
        ("rg x", "ws"),
        ("rg -e x link", "out/d"),
        ("rg -uu x", "ws+"),
        ("rg -g .env x", "ws+"),
        ("rg --files", ""),
        ("git grep x", "ws+"),
        ("cp -r src n", "ws/src+"),
        ("tar cf n src", "ws/src+"),
        ("diff -r src x", "ws/src+ ws/x+"),
    ];
    check_paths(&cases, |command| {
        let mark = |hidden| if hidden { "+" } else { "" };
        command
            .searched
            .iter()
            .map(|tree| format!("{}{}", tree.folder.display(), mark(tree.includes_hidden)).into())
            .collect()
    });
}

fn check_may_match(rule: &str, matching: &[&str], others: &[&str]) {
    let cases: Vec<_> =
        matching.iter().map(|text| (*text, "true")).chain(others.iter().map(|text| (*text, "false"))).collect();
    check(&cases, |_, script| script.commands.iter().any(|command| pattern(rule).may_match(command)).to_string());
}

#[test]
fn rules_that_ask_or_deny_see_through_disguises() {
    check_may_match(
        "git push",
        &[
            "git push",
            "g'it' pu\\sh",
            "/usr/bin/git push",
            "A=1 git push",
            "git -C x push",
            "git -c a=b push",
            "env -i A=1 git push",
            "sudo -u me git push",
            "doas git push",
            "timeout --signal KILL 5 git push",
            "sh -c 'git push'",
            "sudo bash -ec 'ls; git push'",
            "eval 'git push'",
            "echo $(git push)",
            "echo \"`git push`\"",
            "f() { git push; }",
            "if ls; then git push; fi",
            "ls | xargs -n 1 git push",
            "echo push | xargs git",
            "find . -exec git push \\;",
            "busybox git push",
            "npx -y git@1 push",
            "cat <<E\n$(git push)\nE",
            "for a in b; do git push; done",
            "time A=1 git push",
        ],
        &[
            "git commit -m 'Fix push retry'",
            "git commit -m push",
            "git stash push",
            "echo git push",
            "sudo echo git push",
            "xargs git add",
            "git -C push log",
        ],
    );
    check_may_match(
        "rm -r",
        &["rm -fr x", "rm -f -R x", "rm x --recursive", "rm --rec x", "xargs rm"],
        &["rm -f x", "rm r", "rmdir -r"],
    );
    check_may_match("rm -rf", &["rm -r --force x"], &["rm -r x"]);
    check_may_match(
        "git push --force",
        &["git push origin -f", "git push -uf", "git push o +main", "git push --force-with-lease"],
        &["git push -u o"],
    );
    check_may_match("npm install", &["npm i x", "npm --prefix x install"], &["npm run install"]);
    check_may_match("sudo", &["sudo ls", "nice sudo ls"], &["echo sudo"]);
}

#[test]
fn a_pattern_that_names_a_risky_option_allows_it() {
    for (rule, text, expected) in [
        ("sed -i", "sed -i s/a/b/ f", true),
        ("sed -i", "sed -i 1e f", false),
        ("git branch -D", "git branch -D x", true),
        ("git branch", "git branch x", false),
        ("git -c a=b log", "git -C src -c a=b log", true),
        ("cat a.txt", "cat a*", false),
    ] {
        assert_eq!(pattern(rule).surely_matches(&Fixture::new().read(text).commands[0]), expected, "{rule}: {text}");
    }
}

#[test]
fn a_grant_covers_the_leading_words() {
    let cases = [
        ("git -C src push origin", "git push"),
        ("git push -f origin", "git push -f"),
        ("npm test -- x", "npm test"),
        ("npm run build", "npm run build"),
        ("CI=1 cargo test x", "cargo test"),
        ("rm -r x", "rm -r"),
        ("rm -f -r x", "rm -f -r"),
        ("curl x", "curl"),
        ("sed -i s/a/b/ f", "sed -i"),
        ("'./my tool' x", "'./my tool'"),
        ("python3.12 x", ""),
        ("node x", ""),
        ("sh x", ""),
        ("sudo ls", ""),
        ("xargs ls", ""),
        ("env ls", ""),
        ("A=1 ls", ""),
        ("rg --pre x", ""),
        ("find . -exec ls {} +", ""),
        ("npm exec x", ""),
        ("git -c a=b push", ""),
        ("git", ""),
        ("ls $X", ""),
    ];
    check(&cases, |_, script| script.commands[0].leading_words().map(|words| words.to_string()).unwrap_or_default());
}

#[test]
fn a_pattern_is_plain_words() {
    for text in ["git push", "[", "git commit -m 'it'\\''s *'", "./x --a=b"] {
        assert_eq!(pattern(text).to_string(), text);
    }
    for (text, advice) in [
        (" ", "empty"),
        ("ls | wc", "operator"),
        ("ls > x", "operator"),
        ("git push *", "leading words"),
        ("A=1 ls", "leave out"),
        ("ls $X", "variable"),
    ] {
        let error = text.parse::<CommandPattern>().unwrap_err();
        assert!(error.contains(advice), "{error}");
    }
}

#[test]
fn in_an_unknown_folder_a_relative_write_is_uncertain() {
    let start = Start { folder: None, home: None };
    let script = read("cat ./.env", start);
    assert_eq!(script.doubt, None);
    assert!(script.commands[0].folders.is_empty());
    assert_eq!(script.commands[0].operands, [Path::new(".env")]);
    for text in ["ls > x", "ls *", "ls ~", "cd; ls"] {
        assert!(read(text, start).doubt.is_some(), "{text}");
    }
}

#[test]
fn a_path_that_cannot_be_followed_does_not_look_harmless() {
    let fixture = Fixture::new();
    let workspace = fixture.root.join("ws");
    for index in 0..100 {
        symlink(format!("chain{}", index + 1), workspace.join(format!("chain{index}"))).unwrap();
    }
    for path in ["loop", "loop/../a.txt", "chain0"] {
        assert!(!real_path(&workspace.join(path)).starts_with(&fixture.root), "{path}");
    }
    assert_eq!(real_path(&workspace.join("missing/../link/new")), fixture.root.join("out/d/new"));
}
