//! Whether the sandbox may connect to a destination. The daemon decides that, and this remembers what it must.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::BufReader;
use tokio::net::UnixStream;
use towline_base::ApprovalId;

use crate::protocol::{self, Answer, Question, Request, SocketPath, Standing, Unrecorded};
use crate::{Destination, Network, Owner};

/// A program's retries get a person's "no" for so long, and make no new card.
const REJECTION_LASTS: Duration = Duration::from_secs(60);
/// How long a connection waits for a daemon that is away.
pub(crate) const DAEMON_PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const DAEMON_POLL: Duration = Duration::from_millis(100);
/// At this many destinations, those that no person has approved are forgotten.
const MAX_REMEMBERED: usize = 4096;
/// So many destinations are counted while the daemon is away. A connection to one more waits for the daemon.
const MAX_UNRECORDED: usize = 1000;

/// What is known of one destination.
#[derive(Default)]
struct Memory {
    is_approved: bool,
    awaited: Option<ApprovalId>,
    /// The daemon's last answer allowed it, under this config.
    allowed_under: Option<String>,
    rejection: Option<(Instant, String)>,
}

/// A destination, and whether it is listed. What was allowed as listed, or for a credential, says nothing about the other case.
type Key = (Destination, bool);

pub(crate) struct Permissions {
    owner: Owner,
    data_folder: Option<PathBuf>,
    /// The connections to one destination ask in turn, so only the first waits for a person.
    memories: Mutex<HashMap<Key, Arc<tokio::sync::Mutex<Memory>>>>,
    unrecorded: Mutex<Vec<Unrecorded>>,
}

impl Permissions {
    pub(crate) fn new(network: &Network) -> Self {
        Self {
            owner: network.owner.clone(),
            data_folder: network.daemon.as_ref().map(|daemon| daemon.data_folder.clone()),
            memories: Mutex::default(),
            unrecorded: Mutex::default(),
        }
    }

    /// Waits for the decision, however long a person takes. The error is a sentence for the program.
    pub(crate) async fn require(&self, destination: &Destination, is_listed: bool) -> Result<(), String> {
        let Some(folder) = &self.data_folder else { return Err("this sandbox has no daemon to ask.".into()) };
        let memory = self.memory_of((destination.clone(), is_listed));
        let memory = &mut *memory.lock().await;
        if let Some((at, reason)) = &memory.rejection
            && at.elapsed() < REJECTION_LASTS
        {
            return Err(reason.clone());
        }

        let mut away_since = Instant::now();
        loop {
            if let Ok(socket) = connect(folder).await {
                let asked_at = Instant::now();
                if let Ok(decision) = self.ask(socket, destination, is_listed, memory).await {
                    return decision;
                }
                away_since += asked_at.elapsed();
            }
            if stands_without_daemon(folder, destination, is_listed, memory) && self.count(destination, is_listed) {
                return Ok(());
            }
            if away_since.elapsed() > DAEMON_PATIENCE {
                return Err("Towline's daemon is not running, so nobody can be asked. Try again once it is.".into());
            }
            tokio::time::sleep(DAEMON_POLL).await;
        }
    }

    fn memory_of(&self, key: Key) -> Arc<tokio::sync::Mutex<Memory>> {
        let mut memories = self.memories.lock();
        if memories.len() >= MAX_REMEMBERED {
            memories
                .retain(|_, memory| Arc::strong_count(memory) > 1 || memory.try_lock().is_ok_and(|it| it.is_approved));
        }
        memories.entry(key).or_default().clone()
    }

    /// The outer error means that the daemon has gone.
    async fn ask(
        &self,
        socket: UnixStream,
        destination: &Destination,
        is_listed: bool,
        memory: &mut Memory,
    ) -> io::Result<Result<(), String>> {
        let question = Question {
            destination: destination.clone(),
            is_listed,
            is_approved: memory.is_approved,
            awaited: memory.awaited.clone(),
        };
        let unrecorded = std::mem::take(&mut *self.unrecorded.lock());
        let request = Request { version: protocol::VERSION, owner: self.owner.clone(), unrecorded, question };
        let mut socket = BufReader::new(socket);
        if let Err(error) = protocol::send(&mut socket, &request).await {
            self.unrecorded.lock().extend(request.unrecorded);
            return Err(error);
        }
        loop {
            match protocol::receive(&mut socket).await? {
                Answer::Waiting(id) => {
                    memory.awaited = Some(id);
                    memory.allowed_under = None;
                }
                Answer::Allowed { by_person, lasts_under } => {
                    let is_approved = memory.is_approved || by_person;
                    *memory = Memory { is_approved, allowed_under: lasts_under, ..Memory::default() };
                    return Ok(Ok(()));
                }
                Answer::Refused { by_person, reason } => {
                    let rejection = by_person.then(|| (Instant::now(), reason.clone()));
                    *memory = Memory { is_approved: memory.is_approved, rejection, ..Memory::default() };
                    return Ok(Err(reason));
                }
            }
        }
    }

    /// Notes a connection that the daemon has not seen, for its record. Returns false if there is no room for that.
    fn count(&self, destination: &Destination, is_listed: bool) -> bool {
        let mut unrecorded = self.unrecorded.lock();
        let is_same = |known: &&mut Unrecorded| known.destination == *destination && known.is_listed == is_listed;
        if let Some(known) = unrecorded.iter_mut().find(is_same) {
            known.count += 1;
            return true;
        }
        if unrecorded.len() >= MAX_UNRECORDED {
            return false;
        }
        unrecorded.push(Unrecorded { destination: destination.clone(), is_listed, count: 1 });
        true
    }
}

/// This succeeds only while the daemon runs.
pub(crate) async fn connect(data_folder: &Path) -> io::Result<UnixStream> {
    let path = SocketPath::in_folder(data_folder)?;
    UnixStream::connect(path.get()).await
}

/// Whether the last daemon would have allowed this at once: it did so before, or it is listed and no rule is about it.
fn stands_without_daemon(data_folder: &Path, destination: &Destination, is_listed: bool, memory: &Memory) -> bool {
    let Ok(text) = std::fs::read_to_string(data_folder.join(protocol::STANDING_FILE)) else { return false };
    let Ok(standing) = serde_json::from_str::<Standing>(&text) else { return false };
    if standing.version != protocol::VERSION {
        return false;
    }
    if memory.allowed_under.as_ref() == Some(&standing.config) {
        return true;
    }
    let action = format!("net:{destination}");
    let may_be_about_it = |on: &String| match globset::GlobBuilder::new(on).backslash_escape(true).build() {
        Ok(glob) => glob.compile_matcher().is_match(&action),
        Err(_) => true,
    };
    is_listed && !standing.guarded.iter().any(may_be_about_it)
}
