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
/// This stands for the folder itself among the skipped names.
const WHOLE_FOLDER: &str = ".";

#[derive(Debug, Default)]
pub struct Scan {
    /// These are in the order of their ids.
    pub proposals: Vec<Proposal>,
    /// This has the name of each file that was skipped, and why. Both can hold the agent's text. The name `.` says that
    /// the scan stopped at a limit.
    pub skipped: Vec<(String, String)>,
}

impl Scan {
    fn stop_at(&mut self, limit: &str) {
        let why = format!("it holds over {limit}; remove some to have the rest read");
        self.skipped.push((WHOLE_FOLDER.to_owned(), why));
    }

    pub(crate) fn stopped_at_limit(&self) -> bool {
        self.skipped.iter().any(|(name, _)| name == WHOLE_FOLDER)
    }
}

#[derive(Debug)]
pub struct Queue {
    pub(crate) folder: Folder,
}

impl Queue {
    /// Refuses a path whose last part is a symbolic link.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { folder: Folder::open(path)? })
    }

    /// Finds every valid proposal, with a response or without: the agent may have forged one.
    pub fn scan(&self) -> io::Result<Scan> {
        let mut scan = Scan::default();
        let mut names = self.folder.names(MAX_ENTRIES + 1)?;
        if names.len() > MAX_ENTRIES {
            names.pop();
            scan.stop_at(&format!("{MAX_ENTRIES} entries"));
        }
        names.sort_unstable();

        let mut bytes_read = 0;
        for name in names {
            let Some(id) = name.strip_suffix(PROPOSAL) else { continue };
            if bytes_read > MAX_BYTES {
                scan.stop_at(&format!("{MAX_BYTES} bytes of proposals"));
                break;
            }
            match self.read(id, &mut bytes_read) {
                Ok(Some(proposal)) => scan.proposals.push(proposal),
                // The sidecar has just put it away.
                Ok(None) => {}
                Err(why) => scan.skipped.push((name, why.to_string())),
            }
        }
        Ok(scan)
    }

    /// Adds the file's size to `bytes_read`, whether it is valid or not.
    fn read(&self, id: &str, bytes_read: &mut usize) -> io::Result<Option<Proposal>> {
        let Some(bytes) = self.folder.read(&file_name(id, PROPOSAL)?)? else { return Ok(None) };
        *bytes_read += bytes.len();
        Proposal::decode(id, &bytes).map(Some)
    }

    /// Writes the response, in place of whatever has its name.
    pub fn respond(&self, id: &str, decision: &Decision) -> io::Result<()> {
        let proposal_file = file_name(id, PROPOSAL)?;
        let response_file = file_name(id, RESPONSE)?;
        let mut owner = None;
        // A private file of root's would be closed to the sidecar.
        if rustix::process::geteuid().is_root() {
            owner = Some(self.folder.owner(&proposal_file)?);
        }
        self.folder.write(&response_file, &decision.encode(id)?, owner)
    }
}
