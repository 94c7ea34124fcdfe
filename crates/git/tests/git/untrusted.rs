//! The checkout is the agent's to write, so nothing in it is run or followed.

use crate::rig::{IDENTITY, Task, User, assert_conflict, message, sh, write_script};

/// Lines that have a repository run `trap` wherever git lets its config or hooks run a program.
pub(crate) fn traps(user: &User) -> String {
    let trap = user.top.join("trap");
    write_script(&trap, &format!("echo \"$0 $*\" >> {}/marker", user.top.display()));
    format!(
        "mkdir -p .git/hooks
        for hook in pre-commit post-commit post-checkout post-merge pre-merge-commit post-index-change pre-push \
            reference-transaction pre-auto-gc; do
            ln -s {trap} .git/hooks/$hook; git config hook.trap-$hook.event $hook
            git config hook.trap-$hook.command {trap}
        done
        for key in core.fsmonitor core.pager core.editor core.alternateRefsCommand diff.external gpg.program \
            filter.a=b.clean filter.a=b.smudge filter.a=b.process diff.trap.command diff.trap.textconv \
            merge.trap.driver uploadpack.packObjectsHook; do
            git config $key {trap}
        done
        git config filter.a=b.required true; git config commit.gpgSign true; git config merge.verifySignatures true",
        trap = trap.display()
    )
}

async fn run_every_operation(user: &User, task: &mut Task) {
    let tree = task.snapshot().await;
    task.checkout.diff(&task.base, &tree, &[], 10_000).await.unwrap();
    task.checkout.changes(&task.base, &tree).await.unwrap();
    task.checkout.push(&task.base, &tree, &message()).await.unwrap();
    task.commit().await;
    let update = task.update().await;
    task.checkout.unresolved(&update.tree, &["a".into()]).await.unwrap();
    task.land().await;
    task.close().await;
    task.checkout.remove().await.unwrap();
    assert_eq!(sh(&user.top, "cat marker 2> /dev/null || true"), "");
}

fn user_with_remote() -> User {
    let user = User::new();
    user.sh("git clone -q --bare . ../remote.git; git remote add origin ../remote.git");
    user
}

#[tokio::test]
#[ignore = "needs git"]
async fn nothing_that_the_checkout_names_is_run() {
    let user = user_with_remote();
    let mut task = user.task().await;
    let traps = traps(&user);
    user.commit("(echo 0; seq 1 9) > a");
    task.sh("echo '* filter=a=b diff=trap merge=trap' > .gitattributes; echo 10 >> a; git commit -qam mine");
    task.sh(&format!("git init -q nested; cd nested; {IDENTITY}; touch x; git add x; git commit -qm x; {traps}"));
    task.sh(&traps);
    assert!(task.checkout.snapshot().await.is_err());
    assert!(task.checkout.close(&task.base).await.is_err());
    task.sh("mv nested nested.log");
    assert!(!user.top.join("marker").exists());

    // The traps do go off for an ordinary git.
    task.sh("git status > /dev/null 2>&1 || true");
    std::fs::remove_file(user.top.join("marker")).unwrap();
    run_every_operation(&user, &mut task).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn none_of_the_users_hooks_or_filters_is_run() {
    let user = user_with_remote();
    user.sh("git checkout -qb later");
    user.commit("(echo 0; seq 1 9) > a");
    user.sh("git checkout -q main; git config gc.auto 1; git config --unset maintenance.auto");
    user.sh(&traps(&user));
    let mut task = user.task().await;
    task.sh("echo 10 >> a");
    user.sh("git -c core.fsmonitor= -c core.hooksPath=none reset -q --hard later; rm -f ../marker");
    // These attributes are not committed, and name a filter for every file in the user's work tree.
    user.sh("echo '* filter=a=b diff=trap merge=trap' > .gitattributes; touch b");
    run_every_operation(&user, &mut task).await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_git_folder_that_leads_elsewhere_or_is_broken_is_neither_followed_nor_needed() {
    let replacements = [
        "rm -rf .git; ln -s $OTHER/.git .git",
        "rm -rf .git; echo gitdir: $OTHER/.git > .git",
        "rm -rf .git/objects .git/refs; ln -s $OTHER/.git/objects $OTHER/.git/refs $OTHER/.git/logs .git",
        "echo $OTHER/.git/objects >> .git/objects/info/alternates; git -C $OTHER rev-parse HEAD > .git/HEAD",
        "rm .git/HEAD .git/config; mkfifo .git/HEAD .git/config",
        "git commit -qam lost; for f in .git/objects/??/*; do rm -f $f; echo junk > $f; done",
        "rm -rf .git",
    ];
    for replacement in replacements {
        let user = User::new();
        let other = user.top.join("other");
        sh(&user.top, &format!("git init -q -b {} other; cd other; {IDENTITY}", crate::rig::BRANCH));
        let private = sh(&other, "echo x > private; git add .; git commit -qm private; git rev-parse HEAD");
        let listing = "find . -type f -exec cksum {} + | sort";
        let before = sh(&other, listing);
        let mut task = user.task().await;
        let break_git = format!("OTHER={}; echo more >> b; {replacement}", other.display());
        task.sh(&break_git);
        assert_eq!(task.changes().await, "Modified b", "{replacement}");

        user.commit("echo 10 >> a");
        task.update().await;
        assert_eq!(task.sh("test -d .git; git fsck --no-dangling; git status -sb"), "## towline/fix");
        task.sh(&format!("if git cat-file -e {private}; then exit 1; fi"));
        task.sh(&break_git);
        task.close().await;
        assert_eq!(user.sh("git fsck --no-dangling; git show refs/towline/t1:b"), "b\nmore\nmore");
        task.checkout.remove().await.unwrap();
        assert_eq!(sh(&other, listing), before, "{replacement}");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_named_pipe_where_git_would_read_is_refused_by_name_or_does_no_harm() {
    let user = User::new();
    let mut task = user.task().await;
    task.sh("rm .gitignore; echo 2 > dir/c; mkdir -p new/deep; touch new/deep/file");
    for name in [".gitignore", ".gitattributes", "dir/.gitattributes", "new/deep/.gitignore"] {
        task.sh(&format!("mkfifo {name}"));
        assert_conflict(task.checkout.snapshot().await, &format!("can't read {name}, which is a named pipe"));
        task.sh(&format!("rm {name}"));
    }
    task.sh("git checkout -q .gitignore; rm b");
    for folder in ["new", "b"] {
        task.sh(&format!("git init -q {folder}; rm {folder}/.git/HEAD; mkfifo {folder}/.git/HEAD"));
        assert_conflict(task.checkout.snapshot().await, &format!("inside its checkout: {folder};"));
        task.sh(&format!("mv {folder} {folder}.log"));
    }

    // Only an update has a reason to look into an ignored folder.
    task.sh("mkfifo .gitmodules new.log/.gitignore new.log/.gitattributes; ln -s ../.gitmodules dir/.gitignore");
    user.commit("mkdir new.log; echo x > new.log/x; echo x > b.log; git add -f new.log b.log");
    let update = task.plan().await;
    assert_conflict(task.checkout.apply_update(&update).await, "can't read new.log/.gitattributes");
    task.sh("rm -r new.log");
    assert_conflict(task.checkout.apply_update(&update).await, "in the checkout: b.log/.git/HEAD");
    task.sh("rm -r b.log");
    task.update().await;
    task.close().await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_huge_sparse_file_is_not_read() {
    let user = User::new();
    let task = user.task().await;
    task.sh("git commit -q --allow-empty -m mine; truncate -s 3G .git/objects/pack/huge.pack huge b");
    assert_conflict(task.checkout.snapshot().await, "1 GiB to one file: b, huge;");
    task.sh("mv huge huge.log; echo 2 > b");
    assert_eq!(user.sh(&format!("git log -1 --format=%s {}", task.commit().await)), "mine");
}
