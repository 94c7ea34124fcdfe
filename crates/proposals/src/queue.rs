//! The host's side of a queue folder. The sandboxed agent can write anything there, so a proposal is checked as a call
//! would be, a scan does bounded work, and a response file is never read.

use std::io;
use std::path::Path;

use crate::folder::Folder;
use crate::record::{PROPOSAL, RESPONSE, file_name};
use crate::{Decision, Proposal};

/// How many entries of any kind one scan looks at.
pub(crate) const MAX_ENTRIES: usize = 4096;
/// A scan opens no more files once it has read this many bytes.
const MAX_BYTES: usize = 32 << 20;
/// Stands for the folder itself among the skipped names.
pub(crate) const WHOLE_FOLDER: &str = ".";

#[derive(Debug, Default)]
pub struct Scan {
    /// In the order of their ids.
    pub proposals: Vec<Proposal>,
    /// Each file's name, and why. Both can hold the agent's text. The name `.` says that the scan stopped at a limit.
    pub skipped: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Queue(pub(crate) Folder);

impl Queue {
    /// Refuses a path whose last part is a symbolic link.
    pub fn open(path: &Path) -> io::Result<Self> {
        Folder::open(path).map(Self)
    }

    /// Every valid proposal, with a response or without: the agent may have forged one.
    pub fn scan(&self) -> io::Result<Scan> {
        let (mut scan, mut spent) = (Scan::default(), 0);
        let stopped =
            |limit| (WHOLE_FOLDER.to_owned(), format!("it holds over {limit}; remove some to have the rest read"));
        let mut names = self.0.names(MAX_ENTRIES + 1)?;
        if names.len() > MAX_ENTRIES {
            names.pop();
            scan.skipped.push(stopped(format!("{MAX_ENTRIES} entries")));
        }
        names.sort_unstable();
        for name in names {
            let Some(id) = name.strip_suffix(PROPOSAL) else { continue };
            if spent > MAX_BYTES {
                scan.skipped.push(stopped(format!("{MAX_BYTES} bytes of proposals")));
                break;
            }
            match self.read(id, &mut spent) {
                Ok(proposal) => scan.proposals.extend(proposal),
                Err(why) => scan.skipped.push((name, why.to_string())),
            }
        }
        Ok(scan)
    }

    /// `None` if the sidecar has just put it away.
    fn read(&self, id: &str, spent: &mut usize) -> io::Result<Option<Proposal>> {
        let Some(bytes) = self.0.read(&file_name(id, PROPOSAL)?)? else { return Ok(None) };
        *spent += bytes.len();
        Proposal::decode(id, &bytes).map(Some)
    }

    /// Writes the response, in place of whatever has its name.
    pub fn respond(&self, id: &str, decision: &Decision) -> io::Result<()> {
        // A private file of root's would be closed to the sidecar.
        let proposal = file_name(id, PROPOSAL)?;
        let owner = rustix::process::geteuid().is_root().then(|| self.0.owner(&proposal)).transpose()?;
        self.0.write(&file_name(id, RESPONSE)?, &decision.encode(id)?, owner)
    }
}
