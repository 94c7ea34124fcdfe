use towline_git::Landing;

use crate::rig::{Task, User, assert_conflict, assert_invalid, sh};

#[tokio::test]
#[ignore = "needs git"]
async fn one_commit_lands_with_the_reviewed_tree_and_the_users_other_changes_stay() {
    let user = User::new();
    let task = user.task().await;
    task.sh("echo password > secret; git add secret; git commit -qm 'Fix it' -m Because.; git rm -q secret");
    task.sh("echo 2 > b; git commit -qam Tidy; echo new > new");
    let secret = task.sh("git rev-parse HEAD~:secret");
    user.sh("echo staged > a; git add a; echo unstaged >> a; rm dir/c; echo mine > notes");
    user.sh("git config merge.autoStash true; git config branch.main.mergeOptions --squash; git config merge.ff false");
    let before = user.state();
    task.check().await.unwrap();
    let commit = task.commit().await;
    assert_eq!(user.state(), before);

    assert_eq!(task.checkout.land(&task.base, &commit).await, Ok(Landing::Landed));
    let expected = format!("{commit} {} {} Ada L Ada L", task.base, task.snapshot().await);
    assert_eq!(user.sh("git log -1 --format='%H %P %T %an %cn'"), expected);
    assert_eq!(user.sh("git log -1 --format=%B"), "Fix it\n\nBecause.\n\nTidy\n\nTask: t1");
    assert_eq!(user.sh("git status -s; cat b new"), "MM a\n D dir/c\n?? notes\n2\nnew");
    user.sh(&format!("if git cat-file -e {secret}; then exit 1; fi"));

    user.commit("true");
    assert_eq!(task.checkout.land(&task.base, &commit).await, Ok(Landing::Landed));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_message_falls_back_and_is_bounded() {
    let user = User::new();
    let task = user.task().await;
    assert_eq!(user.sh(&format!("git log -1 --format=%B {}", task.commit().await)), "Do the task\n\nTask: t1");
    task.sh("(printf 'a\\033b\\n\\n'; seq 50000) | git commit -q --allow-empty -F -");
    let message = user.sh(&format!("git log -1 --format=%B {}", task.commit().await));
    assert!(message.starts_with("ab\n\n1\n") && message.ends_with(" ...\n\nTask: t1") && message.len() < 17_000);
}

async fn assert_refused(user: &User, task: &Task, cause: &str) {
    let before = user.state();
    assert_conflict(task.check().await, cause);
    assert_conflict(task.checkout.land(&task.base, &task.commit().await).await, cause);
    assert_eq!(user.state(), before);
}

#[tokio::test]
#[ignore = "needs git"]
async fn uncommitted_work_in_the_way_is_named_and_nothing_changes() {
    let user = User::new();
    let task = user.task().await;
    task.sh("echo 2 > b; rm -r a dir; echo file > dir; mkdir deep; echo 1 > deep/new; echo 1 > new; echo 1 > x.log");
    task.sh("git add -f x.log; git commit -qm log");
    let cases = [
        ("echo mine > b", "b"),
        ("echo mine > b; git add b; echo b > b", "b"),
        ("rm b", "b"),
        ("echo mine > a", "a"),
        ("echo mine > new", "new"),
        ("echo mine > x.log", "x.log"),
        ("echo mine > dir/own.log", "dir/own.log"),
        ("ln -s .. deep", "deep"),
        ("git update-index --assume-unchanged b; echo mine > b", "b"),
        ("echo mine > deep; git add deep; rm deep; echo 2 > b", "deep"),
        ("mkdir new; echo mine > new/own; git add new; rm -r new; echo 2 > b", "new/own"),
        ("git rm -q --cached dir/c; echo mine > dir/c; echo dir >> .gitignore", "dir/c"),
    ];
    for (work, name) in cases {
        user.sh(work);
        assert_refused(&user, &task, &format!("uncommitted work in {}: {name};", user.repo.display())).await;
        user.sh("git update-index --no-assume-unchanged b; git reset -q --hard; git clean -qfdx");
    }
    task.land().await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_change_that_the_user_has_made_too_is_not_in_the_way() {
    let user = User::new();
    let task = user.task().await;
    task.sh("echo 2 > b; echo new > new; rm a; echo 2 > dir/c");
    user.sh("echo 2 > b; echo new > new; git rm -q --cached a; echo '*.tmp' >> .gitignore");
    task.land().await;
    assert_eq!(user.sh("git status -s; cat dir/c"), " M .gitignore\n?? a\n2");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_branch_that_git_is_busy_with_is_left_alone() {
    let user = User::new();
    user.sh("git checkout -qb side; echo side > a; git commit -qam side; git checkout -q main");
    user.commit("echo main > a");
    let task = user.task().await;
    task.sh("echo 2 > b");
    for operation in ["merge", "rebase", "cherry-pick"] {
        user.sh(&format!("git {operation} side || true"));
        assert_refused(&user, &task, &format!("a {operation} is in progress")).await;
        user.sh(&format!("git {operation} --abort"));
    }
    user.sh("touch .git/index.lock");
    assert_conflict(task.check().await, &format!("delete {}/.git/index.lock", user.repo.display()));
    user.sh("rm .git/index.lock");
    task.land().await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_work_tree_that_has_the_branch_follows_and_no_other() {
    let user = User::new();
    user.sh("git branch linked; git branch idle; git worktree add -q '../the\nother' linked");
    let other = user.top.join("the\nother");
    for (folder, branch) in [(&user.repo, "idle"), (&user.repo, "linked"), (&other, "main")] {
        let task = user.task_in(folder, Some(branch), branch).await;
        task.sh(&format!("echo {branch} > {branch}.txt"));
        task.land().await;
    }
    assert_eq!(user.sh("git status -s; cat *.txt; git show idle:idle.txt"), "main\nidle");
    assert_eq!(sh(&other, "git status -s; cat *.txt"), "linked");

    let task = user.task_in(&user.repo, Some("linked"), "t1").await;
    std::fs::remove_dir_all(&other).unwrap();
    assert_refused(&user, &task, "git worktree prune").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn only_a_local_branch_takes_a_landing_and_only_from_its_base() {
    let user = User::new();
    user.commit("git tag v1; echo 2 > b");
    let tagged = user.task_in(&user.repo, Some("v1"), "t2").await;
    tagged.sh("echo 3 > b");
    assert_refused(&user, &tagged, "not a local branch").await;
    let task = user.task().await;
    assert_invalid(task.checkout.land(&task.base, &tagged.commit().await).await, "is not based on");

    task.sh("echo 2 > a");
    let commit = task.commit().await;
    user.sh("git reset -q --hard v1");
    task.check().await.unwrap();
    assert_eq!(task.checkout.land(&task.base, &commit).await, Ok(Landing::BaseMoved));
    assert_eq!(user.sh("git status -s; git describe --tags"), "v1");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_new_lfs_file_is_refused_by_name() {
    let user = User::new();
    user.commit("echo '*.psd filter=lfs' > .gitattributes");
    let task = user.task().await;
    task.sh("echo picture > new.psd");
    assert_refused(&user, &task, "Git LFS: new.psd").await;
}

#[tokio::test]
#[ignore = "needs git"]
async fn of_tasks_that_land_at_once_one_lands_and_the_others_see_the_base_moved() {
    let user = User::new();
    let mut landings = Vec::new();
    for id in ["t1", "t2", "t3"] {
        let task = user.task_in(&user.repo, None, id).await;
        task.sh(&format!("echo {id} > {id}"));
        let commit = task.commit().await;
        landings.push(async move { task.checkout.land(&task.base, &commit).await.unwrap() });
    }
    let outcomes = landings.into_iter().collect::<tokio::task::JoinSet<_>>().join_all().await;
    assert_eq!(outcomes.iter().filter(|&&outcome| outcome == Landing::Landed).count(), 1);
    assert_eq!(user.sh("git status -s; ls t? | wc -l"), "1");
}
