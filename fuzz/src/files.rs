//! Files that people, agents and other programs write.

use std::fs;

use towline_config::{self as config, Config, ConfigError, Sources};
use towline_proposals::{Outbox, Queue, Request};
use towline_prp::edit::{Author, add_answer, add_progress};
use towline_prp::{Catalogue, parse};

/// Any bytes are a plan, and an edit only inserts.
pub(crate) fn prp(input: &[u8]) {
    let catalogue = Catalogue::default();
    let author = Author { role: "dev", time: "2026-01-01T00:00:00Z" };
    let plan = parse("plan.md".as_ref(), input, &catalogue);
    let first_mark = plan.marked().next().map(|(mark, _)| mark);
    let noted = add_progress(input, &catalogue, "dp".parse().unwrap(), "noted", &author).ok();
    let answered = add_answer(input, &catalogue, first_mark.as_deref().as_slice(), "so", &author).ok().flatten();
    for edited in [noted, answered].into_iter().flatten() {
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
        assert_eq!(proposal.id, ID);
        let request = proposal.request;
        let called = Request::from_call(request.tool.name(), &request.arguments()).unwrap();
        assert_eq!(called.file, request.file);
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
    let theirs = folder.path().join("servers");
    let own = folder.path().join("towline.toml");
    fs::write(&theirs, input).unwrap();
    fs::write(&own, "").unwrap();
    let load = |mcp_configs| -> Result<Vec<_>, ConfigError> {
        let config = Config::load(Sources { file: Some(own.clone()), mcp_configs, ..Sources::default() })?;
        let servers = config.gateway.servers.into_iter();
        Ok(servers.map(|(name, (settings, _))| (name, settings.transport)).collect())
    };
    match load(vec![theirs.clone()]) {
        Ok(served) => {
            config::import(&theirs, None, Some(&own), None).unwrap();
            assert!(load(Vec::new()).unwrap() == served);
        }
        Err(error) => assert!(error.to_string().starts_with(&*folder.path().to_string_lossy()), "{error}"),
    }
}
