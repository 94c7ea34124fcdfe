use crate::rig::{User, assert_conflict};

#[tokio::test]
#[ignore = "needs git"]
async fn an_update_merges_the_base_and_keeps_the_agents_commits_branches_and_stashes() {
    let user = User::new();
    let mut task = user.task().await;
    task.sh("echo idea > b; git stash -q; echo 10 >> a; git mv dir/c dir/d; git commit -qam mine; git branch spare");
    task.sh("echo uncommitted > new; echo kept > build.log");
    let agents_commit = task.sh("git rev-parse HEAD");
    user.commit("(echo 0; seq 1 9) > a; echo 41 >> dir/c");

    let state = "git for-each-ref; git status -s; cat a";
    let before = task.sh(state);
    task.plan().await;
    assert_eq!(task.sh(state), before);

    let update = task.update().await;
    assert!(update.conflicts.is_empty());
    assert_eq!(task.sh("echo $(cat a new build.log; tail -1 dir/d)"), "0 1 2 3 4 5 6 7 8 9 10 uncommitted kept 41");
    assert_eq!(task.sh("git fsck --no-dangling; git status -sb"), "## towline/fix");
    assert_eq!(task.sh("git rev-parse HEAD^1 spare"), format!("{agents_commit}\n{agents_commit}"));
    assert_eq!(task.sh("git rev-parse HEAD^2 main"), format!("{0}\n{0}", update.tip));
    assert_eq!(task.sh("git stash pop -q; cat b"), "idea");
    assert_eq!(user.sh("git rev-parse refs/towline/t1"), update.tip.as_str());

    task.checkout.apply_update(&update).await.unwrap();
    assert_eq!(task.sh("cat b"), "idea");
    task.land().await;
    assert_eq!(user.sh("git log -1 --format=%B"), "mine\n\nTask: t1");
}

#[tokio::test]
#[ignore = "needs git"]
async fn conflicts_are_listed_and_stay_unresolved_until_our_markers_are_gone() {
    let user = User::new();
    user.commit("printf '<<<<<<< HEAD\\n=======\\n>>>>>>> example\\n1\\n2\\n3\\n4\\n' > guide");
    let mut task = user.task().await;
    task.sh("echo mine >> guide; echo mine > b; echo mine >> a");
    user.commit("echo theirs >> guide; echo theirs > b; rm a");
    let update = task.update().await;
    assert_eq!(update.conflicts, ["a", "b", "guide"]);
    assert_eq!(task.sh("cut -c1-7 b"), "<<<<<<<\nmine\n=======\ntheirs\n>>>>>>>");
    assert_eq!(task.checkout.unresolved(&update.tree, &update.conflicts).await.unwrap(), ["b", "guide"]);

    task.sh("git show main:guide > guide; grep -v '^>' b > half; mv half b");
    assert_eq!(task.checkout.unresolved(&task.snapshot().await, &update.conflicts).await.unwrap(), ["b"]);
    task.sh("rm b");
    assert!(task.checkout.unresolved(&task.snapshot().await, &update.conflicts).await.unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_file_against_a_folder_is_a_conflict_that_loses_neither() {
    let user = User::new();
    let mut task = user.task().await;
    task.sh("echo mine > x");
    user.commit("mkdir x; echo theirs > x/y");
    assert_eq!(task.update().await.conflicts, ["x~HEAD"]);
    assert_eq!(task.sh("cat x~HEAD x/y"), "mine\ntheirs");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_rewritten_base_is_merged_from_the_old_one_and_both_stay_alive() {
    let user = User::new();
    user.commit("echo secret > leak");
    let mut task = user.task().await;
    task.sh("echo 2 > b; git commit -qam mine");
    user.sh("git reset -q --hard HEAD~");
    user.commit("echo fine > other");
    task.update().await;
    assert_eq!(task.changes().await, "Modified b");
    user.sh("rm .git/ORIG_HEAD; git reflog expire --expire=now --all; git gc -q --prune=now");
    task.sh("git fsck --no-dangling; git log -p > /dev/null");
    task.land().await;
    assert_eq!(user.sh("git log --format=%s"), "mine\nBy the user\nfirst");
    assert_eq!(user.sh("git log -1 --format=%B"), "mine\n\nTask: t1");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_shallow_clone_can_move_on_to_a_base_with_no_shared_history() {
    let user = User::new();
    user.commit("echo 2 > b");
    user.sh("git clone -q --depth 1 \"file://$PWD\" ../shallow");
    let mut task = user.task_in(&user.top.join("shallow"), None, "t1").await;
    task.sh("echo mine > new; git add new; git commit -qm mine");
    user.commit("echo 3 > b");
    user.commit("echo 4 > b");
    user.sh("cd ../shallow; git fetch -q --depth 1; git reset -q --hard origin/main");
    task.update().await;
    assert_eq!(task.sh("git fsck --no-dangling; cat b new"), "4\nmine");
    task.close().await;
    user.sh("cd ../shallow; git fsck");
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_update_overwrites_neither_a_later_edit_nor_an_ignored_file() {
    let user = User::new();
    let task = user.task().await;
    user.commit("echo theirs > b; echo theirs > x.log; git add -f x.log");
    let update = task.plan().await;
    task.sh("echo person > b");
    assert_conflict(task.checkout.apply_update(&update).await, "changed during the update: b");
    assert_eq!(task.sh("cat b; git checkout -q b; echo person > x.log"), "person");
    assert_conflict(task.checkout.apply_update(&update).await, "in the checkout: x.log");
    assert_eq!(task.sh("cat b x.log; git rev-parse HEAD"), format!("b\nperson\n{}", task.base));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_snapshot_during_an_update_sees_all_of_it_or_none() {
    let user = User::new();
    let task = user.task().await;
    user.commit("for n in $(seq 200); do echo $n > file$n; done");
    let update = task.plan().await;
    let other = task.checkout.clone();
    let applied = update.clone();
    let updating = tokio::spawn(async move { other.apply_update(&applied).await });
    while !updating.is_finished() {
        let tree = task.snapshot().await;
        assert!(tree == update.old_tree || tree == update.tree);
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    updating.await.unwrap().unwrap();
}
