//! The names and contents of a queue's files. Other programs read and write them too, so their shape is fixed.

use std::io;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Decision, MAX_FILE, Request, Status, Tool};

pub(crate) const PROPOSAL: &str = ".proposal.json";
pub(crate) const RESPONSE: &str = ".response.json";
/// The most bytes in either file. JSON can spend six on one byte of text.
pub(crate) const MAX_RECORD: u64 = 7 * MAX_FILE as u64;
const MAX_SLUG: usize = 256;

#[derive(Clone, Debug)]
pub struct Proposal {
    pub id: String,
    /// This is what the sandbox calls itself. Nothing vouches for it.
    pub bottle_slug: String,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
struct ProposalRecord {
    id: String,
    bottle_slug: String,
    tool: Tool,
    proposed_file: String,
    justification: String,
    arrival_timestamp: String,
    /// This is the hash of `proposed_file`. Whoever wrote the one wrote the other, so it is not checked.
    current_file_hash: String,
}

#[derive(Serialize, Deserialize)]
struct ResponseRecord {
    proposal_id: String,
    status: Status,
    #[serde(default)]
    notes: String,
    final_file: Option<String>,
}

impl Proposal {
    /// Reads the file that is named for `id`.
    pub(crate) fn decode(id: &str, bytes: &[u8]) -> io::Result<Self> {
        let record: ProposalRecord = parse(bytes)?;
        if record.id != id {
            return Err(invalid("its \"id\" is not the UUID in its name"));
        }
        check_slug(&record.bottle_slug)?;
        let request = Request::new(record.tool, record.proposed_file, record.justification).map_err(invalid)?;
        Ok(Self { id: record.id, bottle_slug: record.bottle_slug, request })
    }

    pub(crate) fn encode(self) -> io::Result<Vec<u8>> {
        let record = ProposalRecord {
            id: self.id,
            bottle_slug: self.bottle_slug,
            tool: self.request.tool,
            current_file_hash: hex::encode(Sha256::digest(&self.request.file)),
            proposed_file: self.request.file,
            justification: self.request.justification,
            arrival_timestamp: format!("{:.6}", jiff::Timestamp::now()).replace('Z', "+00:00"),
        };
        Ok(serde_json::to_vec_pretty(&record)?)
    }
}

impl Decision {
    pub(crate) fn decode(id: &str, bytes: &[u8]) -> io::Result<Self> {
        let ResponseRecord { proposal_id, status, notes, final_file } = parse(bytes)?;
        if proposal_id != id {
            return Err(invalid("its \"proposal_id\" is not the UUID in its name"));
        }
        Ok(Self { status, notes, final_file })
    }

    pub(crate) fn encode(&self, id: &str) -> io::Result<Vec<u8>> {
        let record = ResponseRecord {
            proposal_id: id.to_owned(),
            status: self.status,
            notes: self.notes.clone(),
            final_file: self.modified_file().map(String::from),
        };
        Ok(serde_json::to_vec_pretty(&record)?)
    }
}

fn parse<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    // Serde would also fill a struct from an array.
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(invalid("it is not a JSON object"));
    }
    towline_wire::json::read_bytes(bytes).map_err(|error| {
        let state = if error.is_eof() { "half-written" } else { "not valid" };
        let detail = error.to_string();
        invalid(format!("it is {state}: {detail:.200}"))
    })
}

pub(crate) fn check_slug(slug: &str) -> io::Result<()> {
    if slug.trim().is_empty() || slug.len() > MAX_SLUG || slug.contains(char::is_control) {
        return Err(invalid(format!("the bottle's slug must be 1 to {MAX_SLUG} bytes, with no control characters")));
    }
    Ok(())
}

/// Returns the name of a proposal's file. Only a UUID gets one, so no name leads out of the folder.
pub(crate) fn file_name(id: &str, suffix: &str) -> io::Result<String> {
    if !is_uuid(id) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "a proposal must be named by a UUID"));
    }
    Ok(format!("{id}{suffix}"))
}

fn is_uuid(id: &str) -> bool {
    let has_groups = id.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    has_groups && id.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

/// Makes a random (version 4) UUID.
pub(crate) fn new_id() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    // These bits name the version and the variant.
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group]));
    Ok(groups.join("-"))
}

pub(crate) fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}
