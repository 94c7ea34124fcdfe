use std::io::ErrorKind;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::edit::{Author, add_answer, add_progress, new_plan};
use crate::*;

const PLAN: &str = "# PRP-007: Café menu

> Serve the menu [bb] in
two languages.

## files
- `src/menu.rs` | reads it – twice [tr]

## dod
- [x] parse [cf]
- [ ] render [no]

## progress
[tr] 3 red | developer | 2026-01-02T10:00:00Z
[bb] a | b is broken | 2026-01-02 11:00 | qa
[tg] all green | developer | 2026-01-02T12:00:00Z

## notes
";
const AUTHOR: Author = Author { role: "admin", time: "2026-01-03T00:00:00Z" };

fn read(bytes: impl AsRef<[u8]>) -> Plan {
    parse(Path::new("PRP-x1-name.md"), bytes.as_ref(), &Catalogue::default())
}

fn code(letters: &str) -> Code {
    letters.parse().unwrap()
}

/// `expected` has each signal's code, with a `-` before one that is resolved.
#[track_caller]
fn check(text: &str, expected: &str) {
    let mut found = Vec::new();
    for signal in read(text).signals {
        let sign = if signal.resolved { "-" } else { "" };
        found.push(format!("{sign}{}", signal.code));
    }
    assert_eq!(found.join(" "), expected, "{text}");
}

/// Returns the same text in each way that people save it.
fn savings(text: &str) -> [Vec<u8>; 6] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        text.replace('\n', "\r").into(),
        text.chars().map(|it| if it == '–' { 0x96 } else { it as u8 }).collect(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into(),
    ]
}

#[test]
fn every_part_of_a_plan_is_read() {
    let plan = read(PLAN);
    assert_eq!([plan.id, plan.title, plan.goal], ["PRP-007", "Café menu", "Serve the menu [bb] in\ntwo languages."]);
    assert_eq!(
        Vec::from_iter(plan.sections.iter().map(|it| (&*it.title, it.checklist.total))),
        [("files", 0), ("dod", 2), ("progress", 0), ("notes", 0)]
    );
    assert_eq!(plan.files, [FileLine { path: "src/menu.rs".into(), comment: "reads it – twice [tr]".into(), line: 7 }]);
    let role = Some("qa".into());
    let time = Some("2026-01-02 11:00".into());
    assert_eq!(
        plan.progress[1],
        ProgressEntry { code: code("bb"), comment: "a | b is broken".into(), role, time, line: 15 }
    );
    assert_eq!(plan.progress[0].role.as_deref(), Some("developer"));
    let signal = &plan.signals[2];
    assert_eq!(signal.meaning, "not obvious");
    assert_eq!(signal.priority, 6);
    assert_eq!(signal.line, 11);
    assert_eq!(signal.text, "render [no]");
    assert_eq!(plan.checklist, Checklist { done: 1, total: 2 });
    assert_eq!(plan.status, Status::Blocked);
    assert_eq!(plan.urgency, 8);
    assert!(plan.warnings.is_empty());
    check(PLAN, "tr -cf no -tr bb tg");
}

#[test]
fn code_comments_links_and_indexes_hold_no_signals() {
    for text in [
        "`[bb]` and ``a ` [bb]`` and <code>[bb]</code>",
        "```\n[bb] a\n```\n~~~~\n```\n[bb]\n~~~~\n\n    [bb] indented",
        "- item\n  ```\n  [bb]\n  ```",
        "a <!-- [bb]\n[bb] -->\n\n<!--\n\n[bb]\n\n-->\n<pre>\n[bb]\n</pre>",
        "[bb](url) ![bb](x) [see [bb] here](url) [text][bb] [[bb]] \\[bb]",
        "[bb]: https://example.net\n[bb]: https://example.net/again\n\nsee [bb]",
        "rows[id] rows[id][bb] get()[id] a_[id] [b] [bbb] [b1] [éa]",
        "---\ntags: [bb]\n---\n# T\n\n> [bb]",
    ] {
        check(text, "");
    }
    check("**[bb]** _[tr]_ ([cf]) [aa][AA] 完了[dp] [bb]", "bb tr cf aa AA dp");
    check("<details><!-- [tr] -->\n[bb] a\n</details>\n\n[tr]: it is red\n\n## s\n> [cf] quoted", "bb tr cf");
    check("[dp] it`s\n[tr] red\n[dp] isn`t\n\n---\n[bb] between\n---", "dp tr dp bb");
}

#[test]
fn a_signal_is_resolved_by_a_tick_a_later_line_or_an_answer() {
    check("- [X] a [bb]\n  more [tr]\n  - [ ] open [cf]\n  - note [no]\n[AA] appended", "-bb -tr cf -no AA");
    check("# T\n> goal\n[tr] appended", "tr");
    check("[br] early\n[bb] a\n- [ ] item [bb]\n[ic] b\n[br] c\n[bb] d\n[ir] e", "br -bb bb -ic br bb ir");
    check("a [bb] [aa] [tr]\n  Answer to bb: yes\n  Answer to aa: no\nb\n  Answer to tr: too far", "-bb -aa tr");
}

#[test]
fn a_plan_with_no_title_or_an_unknown_signal_is_read_with_warnings() {
    let plan = read("- [x] a\n[zz] b");
    assert_eq!(plan.id, "PRP-x1");
    assert_eq!(plan.status, Status::Done);
    assert_eq!(plan.urgency, 0);
    assert_eq!(plan.warnings.len(), 2);
    assert_eq!(read("# PRP-agents-2 — Title #").id, "PRP-agents-2");
    assert!(read("[dp] a\n".repeat(10_001)).warnings.iter().any(|warning| warning.contains("10,000")));
    for (text, warnings) in
        [("```\n[bb]\n", 1), ("<!--\n[bb]\n", 1), ("```\na\n```", 0), ("<!-- a -->", 0), ("    a", 0)]
    {
        assert_eq!(read(format!("# T\n\n{text}")).warnings.len(), warnings, "{text}");
    }
    assert_eq!(Catalogue::default().iter().count(), 77);
}

#[test]
fn a_plan_gives_the_same_signals_however_it_was_saved() {
    let clean = read(PLAN);
    for bytes in savings(PLAN).into_iter().chain([PLAN.replace("- ", "* ").replace("[x]", "[X]").into()]) {
        assert_eq!(Plan { warnings: Vec::new(), ..read(bytes) }, clean);
    }
    let marks = |plan: Plan| plan.marked().map(|(mark, _)| mark).collect::<Vec<_>>();
    assert_eq!(marks(read(format!("---\nowner: qa\n---\n{PLAN}"))), marks(clean));
    assert_eq!(
        marks(read("a [tr]\n- [x]  a [bb] [tr]"))[..].iter().step_by(2).collect::<Vec<_>>(),
        ["51b7e05eb0d6b6f7", "51b7e05eb0d6b6f7.2"]
    );
}

#[test]
fn an_edit_keeps_every_other_byte_and_the_file_s_way_of_saving() {
    let catalogue = Catalogue::default();
    let noted = PLAN.replace("12:00:00Z\n", "12:00:00Z\n[br] é (tr) # a[id] | admin | 2026-01-03T00:00:00Z\n");
    let answered = PLAN.replace("[no]\n", "[no]\n  Answer to no: so | admin | 2026-01-03T00:00:00Z\n");
    let mark = read(PLAN).marked().nth(2).unwrap().0;
    for ((bytes, noted), answered) in savings(PLAN).into_iter().zip(savings(&noted)).zip(savings(&answered)) {
        assert_eq!(add_progress(&bytes, &catalogue, code("br"), "é [tr]\n# a[id]", &AUTHOR).unwrap(), noted);
        assert_eq!(add_answer(&bytes, &catalogue, &[&mark], "so", &AUTHOR).unwrap().unwrap(), answered);
        assert_eq!(add_answer(&answered, &catalogue, &[&mark], "so", &AUTHOR).unwrap(), None);
    }
}

#[test]
fn a_character_that_windows_1252_lacks_is_written_as_a_reference() {
    let edited = add_progress(b"[dp] \x81\x80", &Catalogue::default(), code("dp"), "€ ✓", &AUTHOR).unwrap();
    assert_eq!(edited, b"[dp] \x81\x80\n[dp] \x80 &#10003; | admin | 2026-01-03T00:00:00Z\n");
}

#[test]
fn utf_16_without_a_byte_order_mark_is_neither_read_nor_edited() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = PLAN.encode_utf16().flat_map(to_bytes).collect();
        let plan = read(&bytes);
        assert_eq!(plan.status, Status::Unreadable);
        assert!(plan.warnings[0].contains("without a byte-order mark; save it as UTF-8"), "{:?}", plan.warnings);
        let refusal = add_progress(&bytes, &Catalogue::default(), code("dp"), "x", &AUTHOR).unwrap_err();
        assert!(refusal.to_string().contains("byte-order mark"), "{refusal}");
    }
}

#[test]
fn a_stray_byte_loses_no_signal_and_gives_a_warning() {
    for bytes in [&b"# T\n[bb] \xc3\xa9 \xe9"[..], b"\xef\xbb\xbf# T\n[bb] \xe9", b"# T\n[bb] \0"] {
        let plan = read(bytes);
        assert_eq!(plan.status, Status::Blocked);
        assert_eq!(plan.warnings.len(), 1, "{:?}", plan.warnings);
    }
}

#[test]
fn a_progress_line_finds_its_place_or_is_refused() {
    let noted = |text: &str| {
        let bytes = add_progress(text.as_bytes(), &Catalogue::default(), code("dp"), "x", &AUTHOR);
        bytes.map(|bytes| String::from_utf8(bytes).unwrap().replace("[dp] x | admin | 2026-01-03T00:00:00Z", "@"))
    };
    assert_eq!(noted("# T").unwrap(), "# T\n\n## progress\n@\n");
    assert_eq!(noted("## Progress log\n\n## next\n").unwrap(), "## Progress log\n@\n\n## next\n");
    assert_eq!(
        noted("## progress\n[dp] a\n## end\n[tr] b\n  more").unwrap(),
        "## progress\n[dp] a\n## end\n[tr] b\n  more\n@\n"
    );
    assert!(noted("```\nopen").unwrap_err().to_string().contains("left open"));
}

#[test]
fn no_link_is_followed_and_a_write_keeps_the_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("plans");
    let outside = folder.path().join("outside.md");
    std::fs::create_dir_all(root.join(".git")).unwrap();
    for file in [&outside, &root.join("a.MD"), &root.join(".git/b.md")] {
        std::fs::write(file, "[bb] a").unwrap();
    }
    symlink(&outside, root.join("link.md")).unwrap();
    symlink(folder.path(), root.join("up")).unwrap();
    let mut statuses = Vec::from_iter(
        find(&root).plans.iter().map(|(path, _)| crate::read(&root, path, &Catalogue::default()).unwrap().plan.status),
    );
    statuses.sort();
    assert_eq!(statuses, [Status::Unreadable, Status::Blocked]);

    let write = |name: &str| PlanFile::open(&root, &root.join(name))?.update(|_| Ok(Some("new".into())));
    assert!(["link.md", "up/outside.md", "../outside.md"].into_iter().all(|name| write(name).is_err()));
    std::fs::set_permissions(root.join("a.MD"), PermissionsExt::from_mode(0o640)).unwrap();
    write("a.MD").unwrap();
    assert_eq!(root.join("a.MD").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(PlanFile::open(&root, &root.join("a.MD")).unwrap().create(b"").is_err());
    assert_eq!(std::fs::read_dir(&root).unwrap().count(), 4);
    assert_eq!(std::fs::read(outside).unwrap(), b"[bb] a");
}

#[test]
fn the_scanned_folder_may_be_hidden_or_a_link_but_must_be_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    let hidden = folder.path().join(".plans");
    let link = folder.path().join("link");
    for name in ["deep.md", "node_modules"] {
        std::fs::create_dir_all(hidden.join(name)).unwrap();
        std::fs::write(hidden.join(name).join("a.md"), "").unwrap();
    }
    std::os::unix::fs::symlink(&hidden, &link).unwrap();
    for root in [&hidden, &link] {
        let paths: Vec<_> = find(root).plans.into_iter().map(|(path, _)| path).collect();
        assert_eq!(paths, [root.join("deep.md/a.md")]);
    }
    for (name, kind) in [("missing", ErrorKind::NotFound), ("deep.md/a.md", ErrorKind::NotADirectory)] {
        let root = hidden.join(name);
        let problems: Vec<_> = find(&root).problems.into_iter().map(|(path, error)| (path, error.kind())).collect();
        assert_eq!(problems, [(root, kind)]);
    }
}

const PIECES: &str =
    r"(\[bb\]|\[|\]|bb|\n|\r|# |> |- \[x\] |`|```|<!--|-->|<code>|\\|\||\(|\)|:|---|é|PRP-| |Answer to bb:){0,24}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_caller_s_text_adds_no_signal_section_or_answer(text in PIECES, role in PIECES) {
        let text = format!("{text}.");
        let before = read(PLAN);
        let bytes = add_progress(PLAN.as_bytes(), &Catalogue::default(), code("dp"), &text, &Author { role: &role, ..AUTHOR }).unwrap();
        let after = read(bytes);
        prop_assert_eq!(&after.signals[..6], &before.signals[..]);
        prop_assert!(after.signals.len() == 7 && after.sections.len() == 4 && after.checklist == before.checklist);
        let title = &text[text.ceil_char_boundary(text.len().saturating_sub(200))..];
        let (_, new_text) = new_plan(1, title, &role).unwrap();
        let new = read(new_text);
        prop_assert!(new.signals.is_empty() && new.sections.len() == 1 && new.id == "PRP-001");
    }

    #[test]
    fn any_bytes_are_read_and_an_edit_only_inserts(text in PIECES, noise: Vec<u8>, is_text: bool) {
        let bytes = if is_text { text.into_bytes() } else { noise };
        let catalogue = Catalogue::default();
        let first_mark = read(&bytes).marked().next().map(|(mark, _)| mark);
        let noted = add_progress(&bytes, &catalogue, code("dp"), "x", &AUTHOR).ok();
        let answered = add_answer(&bytes, &catalogue, first_mark.as_deref().as_slice(), "x", &AUTHOR).ok().flatten();
        for edited in [noted, answered].into_iter().flatten() {
            let same = bytes.iter().zip(&edited).take_while(|(old, new)| old == new).count();
            prop_assert!(edited.ends_with(&bytes[same..]));
        }
    }
}
