use towline_git::{ObjectId, inspect};

use crate::daemon::{self, Operation};
use crate::rig::{User, assert_conflict, assert_invalid, sh};

#[tokio::test]
#[ignore = "needs git"]
async fn a_base_is_named_as_people_say_it() {
    let user = User::new();
    user.sh("git tag -am one v1.0; git branch both; git update-ref refs/remotes/origin/main HEAD");
    user.commit("echo 2 > b");
    user.sh("git tag both");
    let first = user.sh("git rev-parse main~");
    let second = user.sh("git rev-parse main");
    let cases = [
        (None, "main", true, &second),
        (Some("HEAD"), "main", true, &second),
        (Some("refs/heads/main"), "main", true, &second),
        (Some("both"), "both", true, &first),
        (Some("v1.0"), "v1.0", false, &first),
        (Some("origin/main"), "origin/main", false, &first),
        (Some("main~1"), &first[..12], false, &first),
    ];
    for (number, (given, base, is_branch, commit)) in cases.into_iter().enumerate() {
        let task = user.task_in(&user.repo.join("dir"), given, &format!("t{number}")).await;
        assert_eq!(task.source.root, user.repo);
        assert_eq!(task.source.git_dir, user.repo.join(".git"));
        assert_eq!(task.source.base, base);
        assert_eq!(task.source.base_branch.as_deref(), is_branch.then_some(base));
        assert_eq!(task.checkout.base_tip().await.unwrap().as_str(), commit);
        assert_eq!(
            &task.sh(&format!("git rev-parse --verify 'refs/heads/{base}' || git rev-parse '{base}^0'")),
            commit
        );
    }
    user.sh("git checkout -q --detach");
    let detached = inspect(&user.repo, None).await.unwrap();
    assert_eq!(detached.base, second[..12]);
    assert_eq!(detached.base_branch, None);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_bad_folder_or_base_is_refused_with_the_cause() {
    let user = User::new();
    sh(&user.top, "mkdir plain; git init -q empty");
    assert_invalid(inspect(&user.top.join("nowhere"), None).await, "does not exist");
    assert_invalid(inspect(&user.repo.join("a"), None).await, "is not a folder");
    assert_invalid(inspect(&user.top.join("plain"), None).await, "is not in a git repository");
    assert_invalid(inspect(&user.repo.join(".git"), None).await, "git's own folder");
    assert_invalid(inspect(&user.top.join("empty"), None).await, "no commit yet");
    assert_invalid(inspect(&user.top.join("empty"), Some("main")).await, "no commit yet");
    for base in ["nope", "", "--all", "-h", "^main", "main..main", "main:a", "@{upstream}", "a\0b", "main^{tree}"] {
        assert_invalid(inspect(&user.repo, Some(base)).await, "has no branch, tag or commit");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn filtered_files_and_partial_clones_are_refused_by_name() {
    let user = User::new();
    user.commit("echo '*.psd filter=lfs' > .gitattributes");
    inspect(&user.repo, None).await.unwrap();
    user.commit("for n in $(seq 10 21); do echo x > $n.psd; done");
    assert_invalid(inspect(&user.repo, None).await, "Git LFS: 10.psd, 11.psd");
    assert_invalid(inspect(&user.repo, None).await, "19.psd and 2 more");
    user.sh("mkdir -p .git/info; echo 'b filter=crypt' > .git/info/attributes");
    assert_invalid(inspect(&user.repo, Some("main~")).await, "the git filter crypt: b");

    user.sh("git config uploadpack.allowFilter true; git clone -qn --filter=blob:none \"file://$PWD\" ../partial");
    assert_invalid(inspect(&user.top.join("partial"), None).await, "partial clone");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_missing_or_old_git_is_named_with_the_least_version() {
    let user = User::new();
    let task = user.uncreated_task(inspect(&user.repo, None).await.unwrap(), "t1");
    let missing = daemon::outcome(daemon::command(&task, Operation::Inspect).env("PATH", &user.top));
    assert_eq!(missing, r#"Err(Failed("git is not on the daemon's PATH: install git 2.34 or later"))"#);
    let path = daemon::path_with_wrapper(&user.top, "echo git version 2.9.5; exit");
    let old = daemon::outcome(daemon::command(&task, Operation::Inspect).env("PATH", path));
    assert_eq!(old, r#"Err(Failed("git version 2.9.5 is too old for tasks: install git 2.34 or later"))"#);
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_base_that_is_gone_is_a_conflict() {
    let user = User::new();
    let task = user.task().await;
    user.sh("git branch -m main trunk");
    assert_conflict(task.checkout.base_tip().await, "main is no longer in");
}

#[test]
#[ignore = "needs git"]
fn an_object_id_is_only_ever_full_hex() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 0..70 {
        let mut text: String = (0..length).map(|_| random.digit(16)).collect();
        assert_eq!(text.parse::<ObjectId>().is_ok(), length == 40 || length == 64);
        if let Ok(id) = text.parse::<ObjectId>() {
            assert_eq!(serde_json::to_value(&id).unwrap(), text.as_str());
        }
        text.insert(random.usize(..=length), random.choice(['-', 'g', ' ', '^', 'é']).unwrap());
        assert!(serde_json::from_value::<ObjectId>(text.into()).is_err());
    }
}
