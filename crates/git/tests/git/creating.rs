use std::process::Command;

use towline_git::{Checkout, inspect};

use crate::daemon::{self, Operation};
use crate::rig::{IDENTITY, User, assert_conflict, assert_invalid, sh};

#[tokio::test]
#[ignore = "needs git"]
async fn the_agent_gets_a_repository_of_its_own_and_the_user_only_one_ref() {
    let user = User::new();
    user.sh("git tag v1; git remote add origin ../none; echo dirty > a; echo staged > b; git add b");
    let listing = "find .git -type f -exec cksum {} + | grep -v refs/towline/t1 | sort";
    let before = user.sh(listing);
    let task = user.task().await;
    assert_eq!(user.sh(listing), before);
    assert_eq!(user.sh("git rev-parse refs/towline/t1"), task.base.as_str());

    assert_eq!(task.checkout.path(), task.folder.join("work/project"));
    assert_eq!(task.sh("git status -sb; git remote; git describe --tags; cat b"), "## towline/fix\nv1\nb");
    task.sh("echo new > b; git commit -qam mine; git fsck");
    assert_eq!(task.sh("git log -1 --format='%an %ae'; git diff --name-only main"), "Ada L ada@example.org\nb");

    task.checkout.create().await.unwrap();
    assert_eq!(task.changes().await, "Modified b");
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_users_global_identity_and_excludes_are_copied_and_inherited_variables_are_not_used() {
    let user = User::new();
    user.sh("git config --remove-section user; mkdir -p .git/info; printf '*.local\n!keep.tmp' > .git/info/exclude");
    sh(&user.top, "mkdir -p home/.config/git; printf '*.tmp' > home/.config/git/ignore");
    sh(&user.top, "git config -f home/.gitconfig user.name Global; git config -f home/.gitconfig core.autocrlf true");
    let task = user.uncreated_task(inspect(&user.repo, None).await.unwrap(), "t1");
    let mut create = daemon::command(&task, Operation::Create);
    create.env("HOME", user.top.join("home")).env_remove("XDG_CONFIG_HOME").env_remove("GIT_CONFIG_GLOBAL");
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
        create.env(name, user.top.join("elsewhere"));
    }
    assert_eq!(daemon::outcome(create.env("GIT_CONFIG_NOSYSTEM", "1")), "Ok(())");
    assert!(!user.top.join("elsewhere").exists());

    assert_eq!(task.sh("git config user.name; git config user.email; wc -c < b"), "Global\ntowline@localhost\n2");
    assert_eq!(task.sh("touch x.tmp x.local keep.tmp; git status -s"), "?? keep.tmp");
    assert_eq!(task.changes().await, "Added keep.tmp");
}

#[tokio::test]
#[ignore = "needs git"]
async fn every_kind_of_repository_goes_from_checkout_to_landing() {
    let clone = "git clone -q \"file://$PWD\" ../other";
    let kinds = [
        ("", format!("{clone} --depth 1")),
        ("", format!("{clone} --bare")),
        ("", format!("{clone} --separate-git-dir ../elsewhere.git")),
        ("", format!("{clone}; git -C ../other sparse-checkout init --cone --sparse-index")),
        ("", "git clone -q --shared . ../other".into()),
        ("", "git checkout -q --detach; git worktree add -q ../other main".into()),
        ("--object-format=sha256", clone.into()),
    ];
    for (init_options, setup) in kinds {
        let user = User::with_options(init_options);
        user.commit("echo 2 > b");
        user.sh(&setup);
        let other = user.top.join("other");
        sh(&other, IDENTITY);
        let mut task = user.task_in(&other, None, "t1").await;
        assert_eq!(task.source.root, other, "{setup}");
        task.sh("git log > /dev/null; echo more >> dir/c; echo 3 > b; git commit -qam change");
        sh(&other, "git update-ref refs/heads/main $(git commit-tree -p main -m moved 'main^{tree}')");
        task.update().await;
        task.land().await;
        task.close().await;
        assert_eq!(sh(&other, "git fsck --no-dangling; git show main:dir/c | tail -1"), "more", "{setup}");
        if task.source.root != task.source.git_dir {
            assert_eq!(sh(&other, "git status -s; cat b"), "3", "{setup}");
            assert_eq!(other.join("dir").exists(), !setup.contains("sparse"));
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn borrowed_objects_are_named_and_a_repository_cannot_pass_for_another() {
    let user = User::new();
    user.sh("git clone -q --shared . ../mïddle; git clone -q --shared ../mïddle ../last");
    let source = towline_git::inspect(&user.top.join("last"), None).await.unwrap();
    let expected = ["mïddle", "project"].map(|name| user.top.join(name).join(".git/objects"));
    assert_eq!(source.borrowed_objects().await.unwrap(), expected);

    user.sh("git clone -q . inner; git -C inner config core.worktree $PWD");
    let refusal = towline_git::inspect(&user.top.join("project/inner"), None).await.unwrap_err();
    assert!(refusal.to_string().contains("core.worktree"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_base_survives_the_users_gc() {
    let user = User::new();
    let task = user.task().await;
    user.sh(
        "echo other > a; git commit -qa --amend -m other; git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    assert_eq!(task.sh("git fsck --no-dangling; git show HEAD:a | wc -l"), "9");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_bad_id_or_branch_is_refused_and_a_task_without_a_checkout_says_so() {
    let user = User::new();
    let source = inspect(&user.repo, None).await.unwrap();
    let folder = user.top.join("task");
    assert_invalid(Checkout::new(folder.clone(), source.clone(), "../heads/main", "ok").create().await, "task's id");
    let checkout = Checkout::new(folder, source, "t1", "two words");
    assert_conflict(checkout.snapshot().await, "no checkout");
    assert_invalid(checkout.create().await, "two words");
    assert_conflict(checkout.snapshot().await, "no checkout");
}

/// The task's folder is a small file system that only the process under test can see.
#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs git"]
async fn a_full_disk_is_named_and_a_failed_checkout_leaves_nothing() {
    let user = User::new();
    user.commit("head -c 600000 /dev/urandom > big");
    let task = user.uncreated_task(inspect(&user.repo, None).await.unwrap(), "t1");
    std::fs::create_dir_all(&task.folder).unwrap();
    let on_small_disk = |size: &str, script: &str| {
        let create = daemon::command(&task, Operation::Create);
        let snapshot = daemon::command(&task, Operation::Snapshot);
        let (variable, create_job) = create.get_envs().next().unwrap();
        let mut command = Command::new("unshare");
        let script = format!("mount -t tmpfs -o size={size} none \"$FOLDER\"; cd \"$FOLDER\"; {script}");
        command.args(["-rm", "sh", "-ec", &script, "sh"]).arg(create.get_program()).args(create.get_args());
        command.env("FOLDER", &task.folder).env(variable, create_job.unwrap());
        daemon::outcome(command.env("SNAPSHOT", snapshot.get_envs().next().unwrap().1.unwrap()))
    };

    let said = on_small_disk("300k", "\"$@\"; ls >&2");
    assert!(said.starts_with("Err(Failed(\"the disk is full") && said.ends_with("))\nlock"), "{said}");
    assert_eq!(user.sh("git for-each-ref refs/towline"), "");

    let fill = "head -c 300000 /dev/urandom > work/project/more";
    let said = on_small_disk("1100k", &format!("\"$@\"; {fill}; TOWLINE_GIT_TEST_JOB=$SNAPSHOT \"$@\""));
    assert!(said.starts_with("Ok(())\nErr(Failed(\"the disk is full"), "{said}");
}
