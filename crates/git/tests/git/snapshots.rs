use towline_git::{Change, ChangeKind, ObjectId};

use crate::daemon::{self, Operation};
use crate::rig::{User, assert_conflict, assert_invalid};

#[tokio::test]
#[ignore = "needs git"]
async fn a_snapshot_has_the_files_as_they_are_whether_committed_or_not() {
    let user = User::new();
    let task = user.task().await;
    assert_eq!(task.snapshot().await.as_str(), user.sh("git rev-parse 'HEAD^{tree}'"));
    task.sh("echo 10 >> a; git commit -qam one; mv dir/c moved; rm b; printf 'x\\0y' > image; touch out.log");
    let tree = task.snapshot().await;
    let change = |path: &str, kind, added, removed| Change {
        path: path.into(),
        old_path: None,
        kind,
        added,
        removed,
        is_binary: false,
    };
    let expected = [
        change("a", ChangeKind::Modified, 1, 0),
        change("b", ChangeKind::Deleted, 0, 1),
        Change { is_binary: true, ..change("image", ChangeKind::Added, 0, 0) },
        Change { old_path: Some("dir/c".into()), ..change("moved", ChangeKind::Renamed, 0, 0) },
    ];
    assert_eq!(task.checkout.changes(&task.base, &tree).await.unwrap(), expected);
    assert_eq!(task.sh("git add -A; git write-tree"), tree.as_str());

    let renamed = task.checkout.diff(&task.base, &tree, &["moved".into()], 1000).await.unwrap();
    assert!(renamed.bytes.ends_with(b"rename from dir/c\nrename to moved\n"));
    let whole = task.checkout.diff(&task.base, &tree, &[], usize::MAX).await.unwrap();
    assert_eq!(task.checkout.diff(&task.base, &tree, &[], whole.bytes.len()).await.unwrap(), whole);
    let cut = task.checkout.diff(&task.base, &tree, &[], 20).await.unwrap();
    assert!(cut.is_cut && !whole.is_cut);
    assert_eq!(cut.bytes, whole.bytes[..20]);
}

#[tokio::test]
#[ignore = "needs git"]
async fn unknown_ids_and_paths_that_leave_the_tree_are_invalid() {
    let user = User::new();
    let task = user.task().await;
    let unknown: ObjectId = "1".repeat(40).parse().unwrap();
    assert_invalid(task.checkout.changes(&task.base, &unknown).await, "has no tree");
    assert_invalid(task.checkout.land(&task.base, &unknown).await, "has no commit");
    for path in ["", "../a", "/etc/passwd", "a\0"] {
        assert_invalid(task.checkout.diff(&task.base, &task.base, &[path.into()], 10).await, "not a file's path");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn an_ignored_file_counts_only_if_the_base_or_the_agents_commit_has_it() {
    let user = User::new();
    user.commit("echo old > base.log; git add -f base.log");
    let task = user.task().await;
    task.sh("rm base.log; echo 1 > later; echo 2 > forced.log");
    assert_eq!(task.changes().await, "Deleted base.log, Added later");
    task.sh("echo new > base.log; echo later >> .gitignore; git add -f forced.log; git commit -qm force");
    assert_eq!(task.changes().await, "Modified .gitignore, Modified base.log, Added forced.log");
    task.sh("git rm -q --cached forced.log; git commit -qm undo; git gc -q");
    assert_eq!(task.changes().await, "Modified .gitignore, Modified base.log");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_change_that_keeps_size_and_mtime_is_seen() {
    let user = User::new();
    let task = user.task().await;
    task.sh("touch -r b ../time; echo B > b; touch -r ../time b");
    assert_eq!(task.changes().await, "Modified b");
    let mut trees = Vec::new();
    for digit in 0..6 {
        task.sh(&format!("echo {digit} > b; touch -t 200101010000 b"));
        let tree = task.snapshot().await;
        assert!(!trees.contains(&tree));
        trees.push(tree);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn files_folders_and_symlinks_can_take_each_others_place() {
    let user = User::new();
    let task = user.task().await;
    task.sh("rm b; mkdir b; echo in > b/in; mv dir ../outside; ln -s ../outside dir; rm a; mkfifo a");
    assert_eq!(task.changes().await, "Deleted a, Deleted b, Added b/in, Added dir, Deleted dir/c");
    task.land().await;
    assert_eq!(user.sh("git status -s; cat b/in; readlink dir"), "in\n../outside");
}

#[tokio::test]
#[ignore = "needs git"]
async fn odd_names_modes_and_line_endings_reach_the_user_unchanged() {
    let user = User::new();
    user.commit("echo '*.bat text eol=crlf' > .gitattributes; printf 'one\\r\\n' > run.bat");
    let task = user.task().await;
    task.sh(r#"
        n=0
        for name in 'two words' "$(printf 'new\nline')" '"quoted"' -rf '*' '[ab]' ':(top)x' 'back\slash' é \
            "$(printf 'caf\351')"; do n=$((n+1)); echo "content $n" > "./$name"; done
        chmod +x a; ln -s /nowhere link; printf 'two\r\n' >> run.bat"#);
    let tree = task.snapshot().await;
    let changes = task.checkout.changes(&task.base, &tree).await.unwrap();
    assert_eq!(changes.len(), 13);
    for path in ["new\nline", "\"quoted\"", "é", "back\\slash", r#""caf\351""#] {
        assert!(changes.iter().any(|change| change.path == path), "{path}");
    }
    for change in changes {
        let diff = task.checkout.diff(&task.base, &tree, std::slice::from_ref(&change.path), 1000).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&diff.bytes).matches("diff --git").count(), 1, "{change:?}");
        assert!(!diff.bytes.contains(&b'\r'));
    }
    task.land().await;
    let listing = "find . -name .git -prune -o -type f -exec cksum {} + | sort; test -x a; readlink link";
    assert_eq!(user.sh(listing), task.sh(listing));
    assert_eq!(user.sh("git status -s; git rev-parse 'HEAD^{tree}'"), tree.as_str());
}

#[tokio::test]
#[ignore = "needs git"]
async fn attributes_hide_no_change() {
    let user = User::new();
    let task = user.task().await;
    task.sh("printf '* -diff\nb binary\n' > .gitattributes; echo hidden > b; git add -A; git commit -qm hide");
    let tree = task.snapshot().await;
    assert!(task.checkout.changes(&task.base, &tree).await.unwrap().iter().all(|change| change.added > 0));
    assert!(task.checkout.diff(&task.base, &tree, &[], 1000).await.unwrap().bytes.ends_with(b"+hidden\n"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn what_git_would_drop_is_refused_by_name() {
    let user = User::new();
    let task = user.task().await;
    for folder in ["vendor/lib", "dir", "b"] {
        task.sh(&format!("test -d {folder} || rm -f {folder}; git init -q {folder}; echo in {folder} > {folder}/file"));
        assert_conflict(task.checkout.snapshot().await, &format!("inside its checkout: {folder};"));
        task.sh(&format!("rm -rf {folder}/.git"));
        assert!(task.changes().await.contains(&format!("Added {folder}/file")));
    }
    task.sh("git init -q ignored.log; mkdir .GIT; touch .GIT/x");
    assert_conflict(task.checkout.snapshot().await, "names: .GIT/x");
}

#[tokio::test]
#[ignore = "needs git"]
async fn ignore_rules_mean_what_they_mean_to_git() {
    let user = User::new();
    user.commit("printf 'out/\\n!keep.log\\n/:x\\ncache/*\\n!cache/kept/\\n' >> .gitignore; mkdir out; touch out/old");
    user.commit("git add -f out/old");
    let task = user.task().await;
    task.sh("mkdir -p new/deep/out cache/kept cache/other own '*'; touch out/new new/out new/deep/out/x new/deep/y");
    task.sh(
        "touch cache/kept/x cache/other/x own/x own/.gitattributes '*/keep.log' '*/x.log' :x :y; ln -s ../out dir/out",
    );
    task.sh("echo '*' > own/.gitignore; echo changed > out/old");
    assert_eq!(task.snapshot().await.as_str(), task.sh("git add -A; git write-tree"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn attributes_keep_no_content_out_of_the_tree() {
    let user = User::new();
    let task = user.task().await;
    let stored = async |name: &str| task.sh(&format!("git cat-file blob {}:{name} | cksum", task.snapshot().await));
    task.sh("echo 'b ident' > .gitattributes; echo '$Id: hidden code $' > b");
    assert_eq!(stored("b").await, task.sh("cksum < b"));

    // The file is not read again for being recent once the file system's clock has moved on.
    task.sh("printf 'x\\r\\n' > dir/c; echo 'c text' > dir/.gitattributes; echo dir/.gitattributes >> .gitignore");
    task.sh("until touch ../now && [ $(stat -c %Z ../now) -gt $(stat -c %Z dir/c) ]; do sleep 0.05; done");
    assert!(task.changes().await.contains("Added dir/.gitattributes"));
    task.sh("rm dir/.gitattributes");
    assert_eq!(stored("dir/c").await, task.sh("cksum < dir/c"));
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_file_that_was_committed_with_the_wrong_line_endings_is_no_change() {
    let user = User::new();
    user.commit("printf 'x\\r\\n' > dos");
    user.sh("echo 'dos text' > .gitattributes; git add .gitattributes; git commit -qm attributes");
    let task = user.task().await;
    task.sh("touch dos; echo 2 > b");
    assert_eq!(task.changes().await, "Modified b");
}

/// In a user namespace of its own, not even root can pass a folder's permissions.
#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs git"]
async fn a_folder_that_can_not_be_entered_is_refused_by_name() {
    let user = User::new();
    let task = user.task().await;
    task.sh("echo hidden > dir/c; chmod a-x dir");
    let snapshot = daemon::command(&task, Operation::Snapshot);
    let (variable, job) = snapshot.get_envs().next().unwrap();
    let mut command = std::process::Command::new("unshare");
    command.arg("--user").arg(snapshot.get_program()).args(snapshot.get_args()).env(variable, job.unwrap());
    let said = daemon::outcome(&mut command);
    task.sh("chmod u+x dir");
    assert!(said.contains("the folder dir can't be read"), "{said}");
}
