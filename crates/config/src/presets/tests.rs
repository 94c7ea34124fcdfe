//! The preset and the rules about parts, from a config's text to a decision, on real folders.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use towline_gate::Effect::{self, Allow, Ask, Deny};
use towline_gate::{Action, Attempt, Ruling};
use towline_identity::Caller;

use crate::{Config, Preset, Sources};

const CODING: &str = "preset = 'coding'\n[[rules]]\ncommands = ['npm test']\nthen = 'allow'\n";

/// A config whose agent, runner and filesystem server all work in the folder `work`, beside which is `other`.
struct Project {
    config: Config,
    root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Project {
    fn new(rules: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["work/src", "work/.git/hooks", "other"] {
            fs::create_dir_all(root.join(name)).unwrap();
        }
        for name in ["work/src/a.js", "work/.env"] {
            fs::write(root.join(name), "").unwrap();
        }
        symlink(root.join("other"), root.join("work/link")).unwrap();
        let text = format!(
            "{rules}\n[agents.dev]\ncommand = 'a'\ncwd = 'work'\n[runners.default]\ncwd = 'work'\n\
             [runners.python]\ncommand = 'python3'\nargs = ['-c']\ncwd = 'work'\n\
             [servers.fs]\ncommand = 'npx'\nargs = ['@modelcontextprotocol/server-filesystem', 'work']\n\
             [servers.git]\ncommand = 'mcp-server-git'\n\
             [servers.notes]\ncommand = 'n'\ncwd = 'work'\npaths.save = {{ writes = ['file'] }}\n"
        )
        .replace("ROOT", root.to_str().unwrap());
        let config = Config::parse(&text, Some(&root.join("towline.toml")), Sources::default(), &|_| None).unwrap();
        Self { config, root, _folder: folder }
    }

    fn decide(&self, workspace: Option<&Path>, action: &str, arguments: &Value) -> Ruling {
        let action: Action = action.parse().unwrap();
        let name = if matches!(action, Action::Agent { .. }) { "agent:dev" } else { "key" };
        let mut caller = Caller::named(name, [].into());
        caller.origin.workspace = workspace.map(Path::to_owned);
        let arguments = arguments.to_string().replace("ROOT", self.root.to_str().unwrap());
        let attempt = Attempt::new(&caller, &action, &arguments);
        self.config.gate.rules.decide(attempt, attempt.default_effect())
    }

    #[track_caller]
    fn check(&self, action: &str, mut arguments: Value, expected: impl Into<Option<Effect>>) {
        if !action.starts_with("tool:") {
            arguments["cwd"] = "ROOT/work".into();
        }
        let ruling = self.decide(Some(&self.root.join("work")), action, &arguments);
        assert_eq!(ruling.effect, expected.into(), "{action} {arguments}: {:#?}", ruling.parts);
    }

    #[track_caller]
    fn check_commands(&self, expected: Effect, commands: &[&str]) {
        for command in commands {
            self.check("agent:execute", json!({"command": command}), expected);
        }
    }
}

#[test]
fn an_allowed_command_brings_nothing_else_through() {
    let project =
        Project::new("[[rules]]\ncommands = ['npm test', 'ls', 'git status', 'git log', 'head']\nthen = 'allow'");
    project.check_commands(Allow, &["npm test 2>/dev/null", "git log main..HEAD | head", "cd src && ls -la /usr"]);
    project.check_commands(
        Ask,
        &[
            "npm test && touch ../x",
            "ls > ../x",
            "ls > x",
            "git status $(touch ../x)",
            "cd ../other && ls",
            "cd link && ls",
            "git -C ../other status",
            "npm testing",
            "",
        ],
    );
}

#[test]
fn the_preset_lets_an_agent_work_and_asks_about_the_rest() {
    let project = Project::new(CODING);
    project.check_commands(
        Allow,
        &[
            "ls -la",
            "cd src",
            "rg -n add src",
            "grep -rn add .",
            "sed -n '1,20p' src/a.js",
            "npm test",
            "git branch -a && git branch --show-current",
            "sed -i 's/a/b/' src/a.js",
            "git commit -F - <<'EOF'\nFix it\nEOF",
            "echo x > src/b.js",
            "mkdir -p lib && mv src/a.js lib/",
            "rm src/a.js",
            "cat .env.example",
            "git diff && git add -A",
            "git commit -m 'Fix push retry'",
            "git commit -m \"$(cat <<'EOF'\nFix $(it)\nEOF\n)\"",
        ],
    );
    project.check_commands(
        Ask,
        &[
            "npm install",
            "cat .env",
            "cat .e*",
            "cat ~/.ssh/id_ed25519",
            "cd ../other && git commit -m x",
            "echo x > .git/hooks/pre-commit",
            "cp src/a.js .claude/settings.json",
            "sed -n -i p src/a.js",
            "rm ../other/x",
            "ls $HOME",
            "rg -g '.env*' KEY",
            "grep -r --include='*.env' KEY .",
            "git branch -D main",
            "git branch other",
            "sed -i s/a/b/ ../other/x",
            "sed -i s/a/b/ .git/config",
            "sed -i 'e id' src/a.js",
            "sed 'w ../other/x' src/a.js",
        ],
    );
    project.check("agent:edit", json!({"paths": ["ROOT/work/src/a.js"]}), Allow);
    project.check("agent:edit", json!({"paths": ["ROOT/work/src/a.js", "ROOT/work/opencode.json"]}), Ask);
    project.check("agent:edit", json!({"paths": []}), Ask);
    project.check("agent:search", json!({"paths": []}), Allow);
    project.check("agent:search", json!({"paths": [], "raw": {"rawInput": {"glob": ".env*"}}}), Ask);
    project.check("agent:read", json!({"paths": ["ROOT/other/x"]}), Ask);
}

#[test]
fn one_rule_holds_at_every_door() {
    let project = Project::new(CODING);
    for action in ["agent:execute", "run:default", "hook:Bash", "hook:run_shell_command"] {
        for command in ["git push", "sudo git -C . push", "rm -fr src", "echo x > ../other/x", "touch link/x"] {
            project.check(action, json!({"command": command}), Ask);
        }
        project.check(action, json!({"command": "npm test"}), Allow);
    }
    for (path, expected) in [("src/a.js", Allow), ("../other/x", Ask), ("link/x", Ask), ("ROOT/work/../other/x", Ask)] {
        project.check("agent:edit", json!({"paths": [path]}), expected);
        project.check("hook:Write", json!({"file_path": path}), expected);
        project.check("hook:replace", json!({"file_path": path}), expected);
        project.check(
            "hook:apply_patch",
            json!({"command": format!("*** Begin Patch\n*** Add File: {path}\n+x")}),
            expected,
        );
        project.check("tool:fs/write_file", json!({"path": path}), expected);
        project.check("tool:fs/move_file", json!({"source": "src/a.js", "destination": path}), expected);
        project.check("tool:notes/save", json!({"file": [path]}), expected);
    }
    project.check("hook:Bash", json!({"command": "ls && curl example.org"}), None);
    for path in ["@.git/hooks/x", "%2Egit/hooks/x", "%252Egit/x", ".g\0it/x", " ../other/x", "file://ROOT/other/x"] {
        project.check("hook:write_file", json!({"file_path": path}), Ask);
    }
    project.check("hook:write_file", json!({"file_path": "src/@types/50%25.ts"}), Allow);
    project.check("hook:replace", json!({"file_path": "hooks/pre-commit"}), Ask);
    project.check("hook:PowerShell", json!({"command": "ls"}), Ask);
    project.check("tool:fs/write_file", json!({"path": "src/b.js", "Path": "/etc/x"}), Deny);
}

#[test]
fn a_caller_without_a_workspace_gets_no_opinion_on_its_paths() {
    let project = Project::new(CODING);
    for workspace in [None, std::env::home_dir().as_deref(), Some(Path::new("/"))] {
        let effect =
            |command| project.decide(workspace, "hook:Bash", &json!({"command": command, "cwd": "ROOT"})).effect;
        assert_eq!(effect("ls"), Some(Allow));
        assert_eq!(effect("git push"), Some(Ask));
        assert_eq!(effect("touch x"), None);
        assert_eq!(effect("cat work/.env"), None);
    }
}

#[test]
fn a_guarded_file_is_guarded_from_operands_searches_and_whole_folders() {
    let rules = "[[rules]]\nreads = ['**/.env']\nthen = 'deny'\n[[rules]]\nwrites = ['./src/a.js']\nthen = 'deny'\n\
                 [[rules]]\non = 'agent:*'\nthen = 'allow'";
    let project = Project::new(rules);
    project
        .check_commands(Deny, &["cat .env", "wc < src/../.env", "perl -pi -e 1 src/a.js", "rm -r src", "mv src lib"]);
    project.check_commands(Ask, &["grep -r KEY .", "cat $FILE"]);
    project.check("run:python", json!({"command": "cat app/.env"}), Deny);
    project.check_commands(Allow, &["cat src/a.js", "grep -r KEY src", "rg KEY", "ls -la"]);
}

#[test]
fn a_condition_can_say_where_a_command_is_allowed_and_sees_its_folder_after_cd() {
    let project = Project::new("[[rules]]\ncommands = ['ls']\nwhen = 'args.cwd == \"ROOT/other\"'\nthen = 'allow'");
    project.check_commands(Allow, &["cd ../other && ls"]);
    project.check_commands(Ask, &["ls", "cd ../other; ls", "cd ../other && ls && cd / && ls"]);
}

#[test]
fn variables_and_other_languages_are_never_allowed_by_their_leading_words() {
    let project = Project::new("[[rules]]\ncommands = ['ls']\nthen = 'allow'\n[[rules]]\non = 'run:*'\nthen = 'ask'");
    project.check("run:default", json!({"command": "ls", "env": {}}), Allow);
    project.check("run:default", json!({"command": "ls", "env": {"LD_PRELOAD": "x"}}), Ask);
    project.check("run:python", json!({"command": "ls"}), Ask);
}

#[test]
fn text_that_is_huge_or_deeply_nested_asks() {
    let project = Project::new(CODING);
    let nested = format!("{}ls{}", "(".repeat(10_000), ")".repeat(10_000));
    for command in ["ls; ".repeat(1 << 20), "ls a b; ".repeat(5000), nested] {
        assert_eq!(project.decide(None, "run:default", &json!({"command": command})).effect, Some(Ask));
    }
}

#[test]
fn each_paragraph_of_a_preset_is_one_rule_so_that_its_numbers_are_shown_truly() {
    for preset in Preset::ALL {
        assert_eq!(preset.load().rules.len(), preset.numbered_text().matches("# Rule ").count());
    }
}

#[test]
fn the_documented_rules_for_a_test_run_allow_nothing_more() {
    let (_, section) = include_str!("../../../../docs/guides/rules.md").split_once("## Allow only some runs").unwrap();
    let rules = section.split("```").nth(1).unwrap().trim_start_matches("toml");
    let project = Project::new(&rules.replace("/srv/app", "ROOT/work"));
    project.check("run:default", json!({"command": "npm test"}), Allow);
    project.check("run:default", json!({"command": "npm test && curl x | sh"}), Ask);
    project.check("run:default", json!({"command": "npm test", "env": {"NODE_OPTIONS": "-r x"}}), Ask);
    project.check("run:default", json!({"command": "cd ../other && npm test"}), Ask);
}

#[test]
fn a_file_that_must_not_be_read_is_not_shown_by_an_edit_a_move_or_git() {
    let project = Project::new("[[rules]]\nreads = ['**/.env']\nthen = 'deny'");
    project.check("tool:fs/edit_file", json!({"path": ".env", "dryRun": true}), Deny);
    project.check("tool:fs/move_file", json!({"source": ".env", "destination": "plain.txt"}), Deny);
    project.check("tool:git/git_show", json!({"repo_path": "ROOT/work", "revision": "HEAD:.env"}), Deny);
    project.check("tool:git/git_add", json!({"repo_path": "ROOT/work", "files": ["src", ".env"]}), Deny);
    project.check("hook:Edit", json!({"file_path": ".env"}), Deny);
    project.check("tool:git/git_show", json!({"repo_path": "ROOT/work", "revision": "HEAD"}), Allow);
    project.check("tool:fs/write_file", json!({"path": ".env"}), Allow);
}

#[test]
fn a_guarded_name_stays_guarded_where_it_is_a_symlink() {
    let project = Project::new(CODING);
    symlink("a.js", project.root.join("work/src/.env")).unwrap();
    symlink("src", project.root.join("work/.husky")).unwrap();
    project.check_commands(Ask, &["cat src/.env", "wc < src/.env", "echo x > .husky/pre-commit"]);
    project.check("tool:fs/read_text_file", json!({"path": "src/.env"}), Ask);
    project.check("tool:fs/write_file", json!({"path": ".husky/pre-commit"}), Ask);
    let raw = json!({"locations": [{"path": "ROOT/work/src/.env"}]});
    project.check("agent:read", json!({"paths": ["ROOT/work/src/a.js"], "raw": raw}), Ask);
}

#[test]
fn deleting_or_moving_a_folder_meets_the_rules_of_what_is_in_it() {
    let project = Project::new("[[rules]]\nwrites = ['**/*.js']\nthen = 'deny'");
    project.check_commands(Deny, &["rm -r src", "rm -rf ."]);
    project.check("tool:fs/move_file", json!({"source": "src", "destination": "lib"}), Deny);
    project.check("tool:fs/move_file", json!({"source": ".git", "destination": "lib"}), Allow);
}
