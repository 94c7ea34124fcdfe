use towline_git::inspect;

use crate::rig::{User, assert_conflict, sh};

#[tokio::test]
#[ignore = "needs git"]
async fn closing_keeps_all_the_work_in_the_users_repository() {
    let user = User::new();
    let task = user.task().await;
    task.sh("for n in 1 2; do echo stash$n > b; git stash -q; done; git checkout -qb side; echo side > a");
    task.sh("git commit -qam side; git checkout -q -; echo mine > a; git commit -qam mine; echo last > new");
    task.sh("mkdir -p cache.log/deep; touch cache.log/deep/file; chmod -R a-w cache.log .git .");
    let commits = task.sh("git rev-parse HEAD side 'stash@{0}' 'stash@{1}'");
    let before = user.state();
    let tree = task.close().await;
    assert!(!task.checkout.path().exists());
    assert_eq!(user.state(), before);
    assert_eq!(task.close().await, tree);
    assert_eq!(task.checkout.changes(&task.base, &tree).await.unwrap().len(), 2);
    assert!(task.checkout.diff(&task.base, &tree, &[], 1000).await.unwrap().bytes.ends_with(b"+last\n"));

    sh(&user.top, "mv 'the: tasks' away; git -C project gc -q --prune=now; git -C project fsck; mv away 'the: tasks'");
    assert_eq!(user.sh("git rev-parse 'refs/towline/t1^{tree}' refs/towline/t1^"), format!("{tree}\n{}", task.base));
    for commit in commits.lines() {
        user.sh(&format!("git merge-base --is-ancestor {commit} refs/towline/t1"));
    }

    task.checkout.remove().await.unwrap();
    task.checkout.remove().await.unwrap();
    assert!(!task.folder.exists());
    assert_eq!(user.sh("git for-each-ref refs/towline"), "");
}

#[tokio::test]
#[ignore = "needs git"]
async fn work_that_can_not_be_kept_stays_in_the_checkout() {
    let user = User::new();
    let task = user.task().await;
    task.sh("git init -q nested; echo work > nested/file; chmod a-w nested");
    assert_conflict(task.checkout.close(&task.base).await, "inside its checkout: nested");
    std::fs::remove_dir_all(&user.repo).unwrap();
    assert_conflict(task.checkout.close(&task.base).await, "was moved or deleted");
    assert_eq!(task.sh("cat nested/file"), "work");
    task.checkout.remove().await.unwrap();
    assert!(!task.folder.exists());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_checkout_that_was_never_made_closes_as_none_and_a_deleted_one_as_its_last_snapshot() {
    let user = User::new();
    let task = user.uncreated_task(inspect(&user.repo, None).await.unwrap(), "t1");
    assert_eq!(task.checkout.close(&task.base).await, Ok(None));
    task.checkout.create().await.unwrap();
    task.sh("echo 2 > b");
    let tree = task.snapshot().await;
    std::fs::remove_dir_all(task.checkout.path()).unwrap();
    assert_conflict(task.checkout.snapshot().await, "is gone");
    assert_eq!(task.close().await, tree);
}
