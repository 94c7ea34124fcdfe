use towline_git::inspect;

use crate::daemon::{self, Operation};
use crate::rig::{IDENTITY, User, assert_conflict, assert_invalid, sh};
use crate::untrusted::traps;

const SUBMODULE: &str = "git -c protocol.file.allow=always submodule -q";

/// The repository has the submodule `lib`, which ignores `*.o` and has the submodule `in/deep`. The submodule `unused`
/// is not initialised.
fn user_with_submodules() -> User {
    let user = User::new();
    let start = |name: &str| format!("git init -q -b main {name}; cd {name}; {IDENTITY}; echo {name} > file");
    let commit = "git add -A; git commit -qm files; git commit -q --allow-empty -m more";
    sh(&user.top, &format!("{}; {commit}", start("deep")));
    sh(&user.top, &format!("{}; echo '*.o' > .gitignore; {SUBMODULE} add ../deep in/deep; {commit}", start("lib")));
    user.commit(&format!("{SUBMODULE} add --depth 1 file://$PWD/../lib lib; {SUBMODULE} add ../deep unused"));
    user.sh(&format!("{SUBMODULE} update --init --recursive; {SUBMODULE} deinit unused"));
    user.sh(&format!("cd lib; {IDENTITY}; cd in/deep; {IDENTITY}"));
    user
}

const MOVE_BOTH: &str = "(cd lib/in/deep; echo newer > file; git commit -qam newer; cd ../..; git commit -qam newer)";

#[tokio::test]
#[ignore = "needs git"]
async fn initialised_submodules_have_the_files_of_the_base_and_the_agents_git_works() {
    let user = user_with_submodules();
    user.sh(&format!("{MOVE_BOTH}; echo dirty > lib/file; rm -rf ../lib ../deep"));
    let task = user.task().await;
    assert_eq!(task.sh("cat lib/file lib/in/deep/file; ls -A unused; git status -s"), "lib\ndeep");

    task.sh("echo 2 > b; touch lib/out.o; git add -A; git commit -qm mine; git submodule update --init --recursive");
    assert_eq!(task.sh("git status -s; git diff --name-only main; git ls-files lib"), "b\nlib");
    assert_eq!(task.changes().await, "Modified b");
    let shared = task.checkout.shared_objects();
    for line in task.sh("find .git -name alternates -exec cat {} +").lines() {
        assert!(shared.contains(&line.into()), "{line}");
    }
    task.land().await;
    assert_eq!(user.sh("git status -s; cat b lib/file"), " M lib\n2\ndirty");

    user.sh("rm -rf lib .git/modules");
    task.sh("git submodule foreach --recursive 'git fsck && git log'");
    task.close().await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_change_to_a_submodule_is_named_and_can_be_undone_as_the_error_says() {
    let user = user_with_submodules();
    let task = user.task().await;
    let commit_inside = format!("(cd lib; {IDENTITY}; echo x > file; git commit -qam x)");
    let cases = [
        ("echo x > lib/file", "lib/file"),
        ("chmod +x lib/in/deep/file", "lib/in/deep/file"),
        ("rm lib/file", "lib/file"),
        ("touch lib/only-ignored-outside.log", "lib/only-ignored-outside.log"),
        ("echo new >> lib/.gitignore; touch lib/new", "lib/.gitignore"),
        ("echo '*' > lib/in/deep/.gitignore", "lib/in/deep/.gitignore"),
        ("rm -r lib", "lib"),
        ("mv lib ../moved; ln -s ../moved lib", "lib"),
        (&commit_inside, "lib/file"),
        ("git update-index --cacheinfo 160000,$(git rev-parse HEAD),unused; git commit -qm move", "unused"),
    ];
    for (change, name) in cases {
        task.sh(change);
        assert_conflict(task.checkout.snapshot().await, &format!("can't change a submodule: {name};"));
        assert_conflict(task.checkout.close(&task.base).await, name);
        task.sh(&format!("git checkout -q {} -- lib unused; git submodule update -q --force --recursive", task.base));
        task.sh("rm -f lib/*.log lib/new lib/in/deep/.gitignore; git commit -q --allow-empty -m undo");
        assert_eq!(task.changes().await, "", "{change}");
    }
    task.sh("touch unused/new");
    assert_conflict(task.checkout.snapshot().await, "must stay empty: unused/new;");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_submodule_that_can_not_be_filled_is_refused_by_name() {
    let user = user_with_submodules();
    let task = user.task().await;
    user.commit("(cd lib; echo 'file filter=lfs' > .gitattributes; git add -A; git commit -qm lfs)");
    assert_invalid(inspect(&user.repo, None).await, "submodule lib, tasks can't handle files that use Git LFS: file");

    user.sh(&format!("git update-index --cacheinfo 160000,{},lib; git commit -qm unknown", "1".repeat(40)));
    assert_invalid(inspect(&user.repo, None).await, "submodule lib lacks the commit 1111");
    assert_conflict(task.checkout.apply_update(&task.plan().await).await, "run `git submodule update --recursive`");
    assert_eq!(task.changes().await, "");
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_files_follow_an_update() {
    let user = user_with_submodules();
    let mut task = user.task().await;
    task.sh("echo 2 > b; touch lib/out.o");
    user.commit(&format!("{SUBMODULE} add ../deep added/here; {SUBMODULE} update --init unused"));
    task.update().await;
    assert_eq!(task.sh("cat added/here/file unused/file lib/out.o; git status -s"), "deep\ndeep");

    user.commit(&format!("{MOVE_BOTH}; git rm -q added/here; {SUBMODULE} deinit unused"));
    task.update().await;
    assert_eq!(task.sh("cat lib/in/deep/file; test ! -e added; ls -A unused; git status -s"), "newer");
    assert_eq!(sh(&task.folder, "find set-aside -name out.o | wc -l"), "1");

    user.commit("git rm -qf lib; mkdir lib; echo copied > lib/file");
    task.update().await;
    assert_eq!(task.sh("ls -A lib; cat lib/file; git status -s"), "file\ncopied");
    assert_eq!(task.changes().await, "Modified b");

    task.sh("mkdir clash; echo mine > clash/own");
    user.commit(&format!("{SUBMODULE} add ../deep clash"));
    assert_conflict(task.checkout.apply_update(&task.plan().await).await, "clash with a submodule of the base: clash");
    assert_eq!(task.sh("cat clash/own"), "mine");
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_update_of_submodules_can_be_repeated_after_a_crash_between_any_two_of_them() {
    let user = user_with_submodules();
    user.commit(&format!("{MOVE_BOTH}; git rm -qr dir; {SUBMODULE} add ../deep dir"));
    user.sh("git branch later; git update-ref refs/heads/main HEAD~; git symbolic-ref HEAD refs/heads/later");
    let later = inspect(&user.repo, None).await.unwrap().commit;
    for number in 1.. {
        let task = user.task_in(&user.repo, Some("main"), "t1").await;
        let update = task.checkout.plan_update(&task.base, &later, &task.base).await.unwrap();
        let count = user.top.join(format!("count{number}"));
        let kill = format!("echo >> {0}; [ $(wc -l < {0}) -ne {number} ] || kill -9 $PPID", count.display());
        let path = daemon::path_with_wrapper(&user.top, &format!("case \"$*\" in *--reset*) {kill}; esac"));
        let outcome = daemon::outcome(daemon::command(&task, Operation::Update(update.clone())).env("PATH", path));
        task.checkout.apply_update(&update).await.unwrap();
        assert_eq!(task.snapshot().await, update.tree, "{number}");
        assert_eq!(task.sh("cat lib/in/deep/file dir/*; git status -s"), "newer\ndeep", "{number}");
        task.checkout.remove().await.unwrap();
        if !outcome.is_empty() {
            assert_eq!(outcome, "Ok(())");
            assert!(number > 4);
            break;
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn nothing_that_a_submodule_names_is_run_or_waited_for() {
    let user = user_with_submodules();
    let traps = traps(&user).replace(".git/hooks", "\"$(git rev-parse --git-path hooks)\"");
    user.sh(&format!("cd lib; {traps}"));
    let mut task = user.task().await;
    task.sh(&format!("cd lib; {traps}; cd ../.git/modules/lib/modules/in/deep; rm HEAD; mkfifo HEAD"));
    assert_eq!(task.changes().await, "");
    task.sh("cd .git/modules/lib; rm HEAD config; mkfifo HEAD config");
    user.sh("echo 2 > b; git add b; git -c diff.ignoreSubmodules=all commit -qm b; rm -f ../marker");
    task.update().await;
    task.close().await;
    assert!(!user.top.join("marker").exists());
}
