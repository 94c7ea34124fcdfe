//! The daemon, and sometimes its git too, is killed in the middle of an operation.

use std::time::Duration;

use towline_git::{Landing, inspect};

use crate::daemon::{self, Operation};
use crate::rig::{Task, User, assert_conflict, sh};

/// A crash at one of these commands leaves much the same as a crash at the next other one.
const NOT_COUNTED: &str = "*rev-parse*|*ls-files*|*ls-tree*|*diff-*|*merge-base*|*cat-file*|*check-ref*|*' config '*";

/// Runs the operation in a daemon that is killed as it starts its git command with this number, which then runs on.
/// It says whether the daemon got as far as that.
fn is_killed_at(user: &User, task: &Task, operation: Operation, number: usize) -> bool {
    let count = user.top.join("count");
    let kill = format!("echo >> {0}; [ $(wc -l < {0}) -ne {number} ] || kill -9 $PPID", count.display());
    let path = daemon::path_with_wrapper(&user.top, &format!("case \"$*\" in {NOT_COUNTED}) ;; *) {kill}; esac"));
    let outcome = daemon::outcome(daemon::command(task, operation).env("PATH", path));
    assert!(outcome.is_empty() || outcome == "Ok(())", "{outcome}");
    outcome.is_empty()
}

#[tokio::test]
#[ignore = "needs git"]
async fn creating_can_be_repeated_after_a_crash_at_any_point() {
    for number in 1.. {
        let user = User::new();
        let task = user.uncreated_task(inspect(&user.repo, None).await.unwrap(), "t1");
        let was_killed = is_killed_at(&user, &task, Operation::Create, number);
        task.checkout.create().await.unwrap();
        assert_eq!(task.sh("git status -sb; cat b"), "## towline/fix\nb", "{number}");
        if !was_killed {
            assert!(number > 4);
            break;
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_update_can_be_repeated_after_a_crash_at_any_point() {
    for number in 1.. {
        let user = User::new();
        let task = user.task().await;
        task.sh("echo idea > a; git stash -q; echo mine > b; git commit -qam mine");
        user.commit("echo theirs > b; rm -r dir; echo file > dir");
        let update = task.plan().await;
        let was_killed = is_killed_at(&user, &task, Operation::Update(update.clone()), number);
        task.checkout.apply_update(&update).await.unwrap();
        assert_eq!(task.snapshot().await, update.tree, "{number}");
        let found = task.sh("git status -s; git show stash:a; git log -s --format=%s HEAD^1^! HEAD^2^! | sort");
        assert_eq!(found, "idea\nBy the user\nmine", "{number}");
        if !was_killed {
            assert!(number > 4);
            break;
        }
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn closing_can_be_repeated_after_a_crash_at_any_point() {
    for number in 1.. {
        let user = User::new();
        let task = user.task().await;
        task.sh("echo mine > b; git commit -qam mine; echo last > b");
        let was_killed = is_killed_at(&user, &task, Operation::Close, number);
        task.close().await;
        assert_eq!(user.sh("git show refs/towline/t1:b refs/towline/t1^2:b"), "last\nmine", "{number}");
        if !was_killed {
            assert!(number > 4);
            break;
        }
    }
}

/// Runs the operation in a daemon whose git does `damage` in place of the first command that has these words. Then
/// both are killed.
fn kill_both(user: &User, task: &Task, operation: Operation, words: &str, damage: &str) {
    let lines = format!("case \"$*\" in *'{words}'*) cd \"$GIT_WORK_TREE\"; {damage}; kill -9 $PPID $$; esac");
    let path = daemon::path_with_wrapper(&user.top, &lines);
    assert_eq!(daemon::outcome(daemon::command(task, operation).env("PATH", path)), "");
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_update_finishes_half_written_files_but_not_over_an_edit() {
    let user = User::new();
    let task = user.task().await;
    user.commit("echo changed > a; echo changed > b; echo changed > dir/c");
    let update = task.plan().await;
    kill_both(
        &user,
        &task,
        Operation::Update(update.clone()),
        "--reset -u",
        "echo changed > a; printf cha > b; rm dir/c",
    );
    task.sh("echo person > a; echo person > notes");
    assert_conflict(task.checkout.apply_update(&update).await, "changed during the update: a;");
    task.sh("rm a");
    task.checkout.apply_update(&update).await.unwrap();
    assert_eq!(task.sh("cat a b dir/c; git status -s"), "changed\nchanged\nchanged\n?? notes");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_merge_finishes_without_the_daemon_and_the_next_daemon_waits_for_it() {
    let user = User::new();
    let task = user.task().await;
    let rival = user.task_in(&user.repo, None, "t2").await;
    task.sh("echo 2 > b");
    let commit = task.commit().await;
    let rival_commit = rival.commit().await;
    sh(&user.top, "mkfifo go");
    // The daemon's whole process group is killed. Git then writes to both of its outputs.
    let wait = format!("kill -9 -$PPID; timeout 60 cat {}/go; echo a; echo b >&2", user.top.display());
    let path = daemon::path_with_wrapper(&user.top, &format!("case \"$*\" in *--ff-only*) {wait}; esac"));
    let mut command = daemon::command(&task, Operation::Land(commit.clone()));
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    assert_eq!(daemon::outcome(command.env("PATH", path)), "");

    let moment = Duration::from_millis(200);
    assert!(tokio::time::timeout(moment, task.checkout.snapshot()).await.is_err());
    assert!(tokio::time::timeout(moment, rival.checkout.land(&rival.base, &rival_commit)).await.is_err());
    sh(&user.top, "timeout 60 sh -c 'echo > go'");
    task.snapshot().await;
    assert_eq!(user.sh("git status -s; cat b; git rev-parse main"), format!("2\n{commit}"));
    assert_eq!(task.checkout.land(&task.base, &commit).await, Ok(Landing::Landed));
    assert_eq!(rival.checkout.land(&rival.base, &rival_commit).await, Ok(Landing::BaseMoved));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_merge_whose_git_was_killed_says_what_to_do_and_then_finishes() {
    let user = User::new();
    user.commit("echo d > d; echo e > e");
    let task = user.task().await;
    task.sh("echo changed > a; echo changed > b; rm -r dir; echo changed > dir; echo changed > d; echo changed > e");
    user.sh("echo mine > notes; git add notes");
    let damage = "touch .git/index.lock; rm -r dir d; echo changed > dir; echo changed > a; printf cha > b";
    kill_both(&user, &task, Operation::Land(task.commit().await), "--ff-only", damage);

    let commit = task.commit().await;
    assert_conflict(task.checkout.land(&task.base, &commit).await, "if none is running, delete");
    user.sh("rm .git/index.lock");
    assert_conflict(task.checkout.land(&task.base, &commit).await, "half-written or were edited since: b;");
    user.sh("rm b");
    task.land().await;
    assert_eq!(user.sh("git status -s; cat a b d e dir | uniq"), "A  notes\nchanged");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_merge_that_was_killed_before_it_moved_the_branch_is_finished() {
    let user = User::new();
    let task = user.task().await;
    task.sh("echo 2 > b; rm -r a dir; mkdir a; echo 3 > a/in; echo 4 > dir");
    let commit = task.commit().await;
    kill_both(&user, &task, Operation::Land(commit.clone()), "--ff-only", &format!("\"$git\" read-tree -mu {commit}"));
    task.land().await;
    assert_eq!(user.sh("git status -s; cat b a/in dir"), "2\n3\n4");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_lock_file_that_a_killed_git_left_on_our_own_ref_is_cleared() {
    let user = User::new();
    user.sh("mkdir .git/refs/towline; touch .git/refs/towline/t1.lock");
    let task = user.task().await;
    assert_eq!(user.sh("git rev-parse refs/towline/t1"), task.base.as_str());
}

/// Only the first operation runs. The others show that they are `Send`, which the daemon needs to spawn them.
#[tokio::test]
#[ignore = "needs git"]
async fn an_operation_whose_caller_goes_away_can_be_repeated() {
    let user = User::new();
    let task = user.uncreated_task(inspect(&user.repo, None).await.unwrap(), "t1");
    let checkout = task.checkout.clone();
    let base = task.base.clone();
    let repo = user.repo.clone();
    let work = tokio::spawn(async move {
        checkout.create().await?;
        inspect(&repo, None).await?;
        let message = crate::rig::message();
        checkout.apply_update(&checkout.plan_update(&base, &base, &base).await?).await?;
        checkout.unresolved(&base, &[]).await?;
        checkout.diff(&base, &base, &[], 1).await?;
        checkout.changes(&base, &base).await?;
        checkout.check_landing(&base, &base).await?;
        checkout.land(&base, &checkout.commit(&base, &base, &message).await?).await?;
        checkout.push(&base, &base, &message).await?;
        checkout.close(&base).await?;
        checkout.remove().await
    });
    while !task.folder.join("review.git").exists() {
        tokio::task::yield_now().await;
    }
    work.abort();
    task.checkout.create().await.unwrap();
    assert_eq!(task.changes().await, "");
}
