use std::io::{Read, Write};
use std::net::TcpListener;

use towline_git::{Error, Pushed};

use crate::daemon::{self, Operation};
use crate::rig::{Task, User, assert_conflict, message, write_script};

fn user_with_remote() -> User {
    let user = User::new();
    user.sh("git clone -q --bare . ../remote.git; mkdir -p ../remote.git/hooks; git remote add origin ../remote.git");
    user
}

async fn push(task: &Task) -> Result<Pushed, Error> {
    task.checkout.push(&task.base, &task.snapshot().await, &message()).await
}

#[tokio::test]
#[ignore = "needs git"]
async fn each_push_is_a_fast_forward_of_the_last_and_sends_only_the_branch() {
    let user = user_with_remote();
    write_script(&user.top.join("remote.git/hooks/post-receive"), "echo; echo Open https://me:token@host/pull/1");
    user.sh("git tag -am v1 v1; git config push.followTags true; git config remote.origin.mirror true");
    let mut task = user.task().await;
    task.sh("echo 2 > b");
    let before = user.state();
    let first = push(&task).await.unwrap();
    assert_eq!(first.remote, "origin");
    assert_eq!(first.said, "Open https://host/pull/1");
    assert_eq!(user.state(), before);
    assert_eq!(push(&task).await.unwrap().commit, first.commit);

    user.sh("git gc -q --prune=now");
    task.sh("echo 3 > b");
    let second = push(&task).await.unwrap();
    user.commit("echo 10 >> a");
    task.update().await;
    let third = push(&task).await.unwrap();
    let remote = |script: &str| user.sh(&format!("cd ../remote.git; {script}"));
    assert_eq!(remote("git fsck --no-dangling; git for-each-ref --format='%(refname:short)'"), "main\ntowline/fix");
    let history = [third.commit, second.commit, first.commit, task.base.clone(), task.snapshot().await];
    let found = remote("b=towline/fix; git rev-parse $b $b~ $b~2 $b^2 \"$b^{tree}\"");
    assert_eq!(found, history.map(|id| id.to_string()).join("\n"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_push_never_forces_and_a_refused_commit_is_not_sent_again() {
    let user = user_with_remote();
    let task = user.task().await;
    let hook = user.top.join("remote.git/hooks/pre-receive");
    write_script(&hook, "echo found a secret; exit 1");
    task.sh("echo secret > b");
    assert_conflict(push(&task).await, "found a secret");
    std::fs::remove_file(hook).unwrap();
    task.sh("echo clean > b");
    push(&task).await.unwrap();
    assert_eq!(user.sh("git -C ../remote.git rev-parse towline/fix~"), task.base.as_str());

    user.commit("echo 10 >> a");
    user.sh("git push -qf origin main:towline/fix");
    task.sh("echo later > b");
    assert_conflict(push(&task).await, "never forces");
    assert_eq!(user.sh("git -C ../remote.git rev-parse towline/fix"), user.sh("git rev-parse main"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_push_that_arrived_as_the_daemon_died_is_built_on() {
    let user = user_with_remote();
    let task = user.task().await;
    task.sh("echo 2 > b");
    let path =
        daemon::path_with_wrapper(&user.top, r#"case " $* " in *" push "*) "$git" "$@"; kill -9 $PPID; exit; esac"#);
    assert_eq!(daemon::outcome(daemon::command(&task, Operation::Push).env("PATH", path)), "");
    task.sh("echo 3 > b");
    push(&task).await.unwrap();
    assert_eq!(user.sh("git -C ../remote.git show towline/fix~:b towline/fix:b"), "2\n3");
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_remote_is_the_bases_own_or_origin_or_the_only_one() {
    let user = User::new();
    let task = user.task().await;
    assert_conflict(push(&task).await, "has no remote");
    user.sh("git remote add one ../one");
    assert_eq!(task.checkout.push_remote().await.unwrap(), "one");
    user.sh("git remote add two ../two");
    assert_conflict(task.checkout.push_remote().await, "several remotes (one, two)");
    user.sh("git remote add origin ../origin; git config branch.main.remote .");
    assert_eq!(task.checkout.push_remote().await.unwrap(), "origin");
    user.sh("git config branch.main.remote two");
    assert_eq!(task.checkout.push_remote().await.unwrap(), "two");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_remote_that_wants_a_password_gets_no_prompt() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 401 No\r\nWWW-Authenticate: Basic realm=x\r\nContent-Length: 0\r\n\r\n").unwrap();
    });
    let user = User::new();
    write_script(&user.top.join("ask"), &format!("touch {}/asked", user.top.display()));
    user.sh(&format!("git remote add origin http://{address}/x; git config core.askPass {}/ask", user.top.display()));
    user.sh("git config remote.origin.proxy ''; git config credential.helper ''");
    let task = user.task().await;
    let result = push(&task).await;
    assert!(matches!(&result, Err(Error::Failed(text)) if text.contains("without asking anything")), "{result:?}");
    server.join().unwrap();
    assert!(!user.top.join("asked").exists());
}
