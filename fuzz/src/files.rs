//! Files that people, agents and other programs write.

use std::fs;

use towline_app::Config;
use towline_app::config::{self, Sources};
use towline_proposals::{Outbox, Queue, Request};
use towline_prp::edit::{Author, add_answer, add_progress};
use towline_prp::{Catalogue, parse};

/// Any bytes are a plan, and an edit only inserts.
pub(crate) fn prp(input: &[u8]) {
    let (catalogue, author) = (Catalogue::default(), Author { role: "dev", time: "2026-01-01T00:00:00Z" });
    let read = |bytes: &[u8]| parse("plan.md".as_ref(), bytes, &catalogue);
    let plan = read(input);
    let noted = add_progress(input, &catalogue, "dp".to_owned().try_into().unwrap(), "noted", &author);
    let mark = plan.marked().next().map(|(mark, _)| mark);
    let answered = add_answer(input, &catalogue, &Vec::from_iter(mark.as_deref()), "so", &author);
    for edited in noted.into_iter().chain(answered.into_iter().flatten()) {
        let same = input.iter().zip(&edited).take_while(|(old, new)| old == new).count();
        assert!(edited.ends_with(&input[same..]));
    }
}

/// A file is a proposal that a caller could have made too, or is reported.
pub(crate) fn queue_file(input: &[u8]) {
    const ID: &str = "00000000-0000-4000-8000-000000000001";
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(format!("{ID}.proposal.json")), input).unwrap();
    let scan = Queue::open(folder.path()).unwrap().scan().unwrap();
    assert_eq!(scan.proposals.len() + scan.skipped.len(), 1);
    for proposal in scan.proposals {
        let Request { tool, file, .. } = &proposal.request;
        assert_eq!(
            (&*proposal.id, &Request::from_call(tool.name(), &proposal.request.arguments()).unwrap().file),
            (ID, file)
        );
    }
    fs::write(folder.path().join(format!("{ID}.response.json")), input).unwrap();
    if let Err(error) = Outbox::create(folder.path(), "dev").unwrap().collect(ID) {
        assert_eq!(error.kind(), std::io::ErrorKind::InvalidData);
    }
}

/// Importing a file gives the servers that serving it does, and an error names the file.
pub(crate) fn client_config(input: &[u8]) {
    // Such a member names another file to read, which could be any on this machine.
    if input.windows(4).any(|word| word.eq_ignore_ascii_case(b"file")) || input.contains(&0) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let (theirs, own) = (folder.path().join("servers"), folder.path().join("towline.toml"));
    fs::write(&theirs, input).and(fs::write(&own, "")).unwrap();
    let load = |mcp_configs| {
        let config = Config::load(Sources { file: Some(own.clone()), mcp_configs, ..Sources::default() });
        config.map(|config| Vec::from_iter(config.gateway.servers.into_iter().map(|(name, it)| (name, it.0.transport))))
    };
    match load(vec![theirs.clone()]) {
        Ok(served) => {
            config::import(&theirs, None, Some(&own), None).unwrap();
            assert!(load(Vec::new()).unwrap() == served);
        }
        Err(error) => assert!(error.to_string().starts_with(&*folder.path().to_string_lossy()), "{error}"),
    }
}
