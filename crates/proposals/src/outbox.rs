//! The sidecar's side of a queue folder. The folder is all the state there is, so a restart loses nothing.

use std::io;
use std::path::{Path, PathBuf};

use crate::folder::Folder;
use crate::record::{PROPOSAL, RESPONSE, check_slug, file_name, new_id};
use crate::{Decision, Proposal, Queue, Request};

const PROCESSED: &str = "processed";
/// How many proposals may be in the folder at once.
pub(crate) const MAX_WAITING: usize = 256;

/// Its calls take `&mut self` because each is several steps that must not interleave with another's.
#[derive(Debug)]
pub struct Outbox {
    path: PathBuf,
    bottle_slug: String,
}

impl Outbox {
    /// Makes the folder if it is missing.
    pub fn create(path: &Path, bottle_slug: &str) -> io::Result<Self> {
        check_slug(bottle_slug)?;
        std::fs::create_dir_all(path)?;
        rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
        Ok(Self { path: path.canonicalize()?, bottle_slug: bottle_slug.to_owned() })
    }

    /// Returns the id of a new proposal, or of the one for the same tool and file whose decision has not been collected.
    /// The justification is not compared: an agent rarely words it the same way twice.
    pub fn propose(&mut self, request: Request) -> io::Result<String> {
        let queue = Queue::open(&self.path)?;
        let scan = queue.scan()?;
        for earlier in &scan.proposals {
            if earlier.bottle_slug == self.bottle_slug
                && earlier.request.tool == request.tool
                && earlier.request.file == request.file
            {
                return Ok(earlier.id.clone());
            }
        }
        if scan.proposals.len() >= MAX_WAITING || scan.stopped_at_limit() {
            return Err(io::Error::other("the queue is full; repeat earlier calls to collect their decisions"));
        }
        let id = new_id()?;
        let proposal = Proposal { id: id.clone(), bottle_slug: self.bottle_slug.clone(), request };
        queue.folder.write(&file_name(&id, PROPOSAL)?, &proposal.encode()?, None)?;
        Ok(id)
    }

    /// Returns the decision, once there is one. Both files then move to `processed/`, where other waiters still find it.
    /// A response that is not valid is the error `InvalidData`, and stays where it is.
    pub fn collect(&mut self, id: &str) -> io::Result<Option<Decision>> {
        let proposal = file_name(id, PROPOSAL)?;
        let response = file_name(id, RESPONSE)?;
        let folder = Folder::open(&self.path)?;
        if let Some(bytes) = folder.read(&response)? {
            let decision = Decision::decode(id, &bytes)?;
            let processed = folder.child(PROCESSED)?;
            // The proposal goes first: left alone, it would look undecided.
            folder.move_to(&processed, &proposal)?;
            folder.move_to(&processed, &response)?;
            return Ok(Some(decision));
        }
        if folder.stat(&proposal)?.is_some() {
            return Ok(None);
        }
        // Another waiter may have collected the decision.
        let Some(bytes) = folder.child(PROCESSED)?.read(&response)? else {
            return Err(io::Error::new(io::ErrorKind::NotFound, "the proposal was removed undecided; make it again"));
        };
        Decision::decode(id, &bytes).map(Some)
    }
}
