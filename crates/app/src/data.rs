//! The data folder. One daemon at a time writes it; client commands read its address and a token from it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use towline_base::NodeId;
use towline_config::{Config, RuleSource};
use towline_proxy::protocol::{self, SocketPath, Standing};

/// The version of the folder's layout. The database has its own.
const FORMAT: u32 = 1;
/// The bit of a folder's mode that marks it as shared by all users, as `/tmp` is.
const STICKY: u32 = 0o1000;
/// The bits of a mode that give access to anybody but the owner.
const GROUP_AND_OTHERS: u32 = 0o077;

#[derive(Debug, thiserror::Error)]
pub enum DataError {
    #[error("{path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("there is no home folder to keep data in; give --data-dir or set TOWLINE_DATA_DIR")]
    NoHome,
    #[error("another daemon is using {0}; stop it, or give this one its own --data-dir")]
    InUse(PathBuf),
    #[error("{0} is shared by all users; give --data-dir a folder inside it")]
    Shared(PathBuf),
    #[error(
        "{path} has format {found}, and this version of Towline reads up to {FORMAT}; upgrade Towline, or use another folder"
    )]
    Newer { path: PathBuf, found: u32 },
}

impl From<DataError> for towline_base::Error {
    fn from(error: DataError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

fn at<T>(path: &Path, result: io::Result<T>) -> Result<T, DataError> {
    result.map_err(|cause| DataError::Io { path: path.to_owned(), cause })
}

/// The keys that the daemon makes for itself and keeps in the folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OwnKey {
    Admin,
    Agent,
}

impl OwnKey {
    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Agent => "agent",
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u32,
    #[serde(default)]
    node: NodeId,
}

#[derive(Debug, Clone)]
pub struct DataDir(PathBuf);

impl DataDir {
    /// The folder that was asked for, or else the user's.
    pub fn locate(given: Option<&Path>) -> Result<Self, DataError> {
        match given {
            Some(path) => at(path, std::path::absolute(path)).map(Self),
            None => towline_config::xdg_folder("XDG_STATE_HOME", ".local/state").map(Self).ok_or(DataError::NoHome),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn token_path(&self, key: OwnKey) -> PathBuf {
        self.0.join(format!("{}.token", key.name()))
    }

    pub fn token(&self, key: OwnKey) -> Result<Option<String>, DataError> {
        read(&self.token_path(key))
    }

    pub(crate) fn write_token(&self, key: OwnKey, token: &str) -> Result<(), DataError> {
        write(&self.token_path(key), token, true)
    }

    /// Where this machine reaches the daemon that started last, unless it stopped in order. That is without TLS, since
    /// no certificate names the address.
    pub fn url(&self) -> Result<Option<String>, DataError> {
        Ok(read(&self.0.join("url"))?.map(|url| url.replacen("https:", "http:", 1)))
    }

    /// The id of the node that the folder belongs to, if a daemon has used it.
    pub(crate) fn node(&self) -> Result<Option<NodeId>, DataError> {
        let file = self.0.join("folder.json");
        let Some(text) = read(&file)? else { return Ok(None) };
        let identity: Identity = at(&file, serde_json::from_str(&text).map_err(io::Error::from))?;
        if identity.format > FORMAT {
            return Err(DataError::Newer { path: self.0.clone(), found: identity.format });
        }
        Ok(Some(identity.node))
    }

    fn runs(&self) -> Result<PathBuf, DataError> {
        let path = self.0.join("runs");
        create_private_folder(&path)?;
        Ok(path)
    }

    /// Where the rules of the daemon that started last are.
    pub fn rule_source(&self) -> Result<RuleSource, DataError> {
        let file = self.0.join("rules.json");
        let Some(text) = read(&file)? else { return Ok(RuleSource::default()) };
        at(&file, serde_json::from_str(&text).map_err(io::Error::from))
    }

    /// Leaves what hooks and sandboxes' proxies need to go by this config while there is no daemon.
    pub(crate) fn note_config(&self, config: &Config) -> Result<(), DataError> {
        self.note_rule_source(&config.rule_source)?;
        let guarded = config.gate.rules.guarding_listed_hosts();
        let standing = Standing { version: protocol::VERSION, config: config.digest.clone(), guarded };
        let file = self.0.join(protocol::STANDING_FILE);
        let text = serde_json::json!(standing).to_string();
        if fs::read_to_string(&file).is_ok_and(|known| known.trim_end() == text) {
            return Ok(());
        }
        // No proxy outlives the machine, so this need not reach the disk.
        write(&file, &text, false)
    }

    fn note_rule_source(&self, source: &RuleSource) -> Result<(), DataError> {
        if self.rule_source().is_ok_and(|known| known == *source) {
            return Ok(());
        }
        let file = self.0.join("rules.json");
        let text = at(&file, serde_json::to_string(source).map_err(io::Error::from))?;
        write(&file, &text, true)
    }

    /// Creates the folder if need be, makes it private, and takes it for this daemon.
    pub fn lock(self) -> Result<LockedDataDir, DataError> {
        let path = &self.0;
        create_private_folder(path)?;
        let mode = at(path, fs::metadata(path))?.permissions().mode();
        if mode & STICKY != 0 {
            return Err(DataError::Shared(self.0));
        }
        if mode & GROUP_AND_OTHERS != 0 {
            at(path, fs::set_permissions(path, fs::Permissions::from_mode(0o700)))?;
        }
        let lock = at(path, private_file().open(path.join("lock")))?;
        take_lock(&lock, path)?;
        let node = match self.node()? {
            Some(node) => node,
            None => {
                let identity = Identity { format: FORMAT, node: NodeId::random() };
                write(&path.join("folder.json"), &serde_json::json!(identity).to_string(), true)?;
                identity.node
            }
        };
        // This may be a link to another disk, which a copy of the data folder would share.
        let runs = self.runs()?;
        let runs_lock = at(&runs, File::open(&runs))?;
        take_lock(&runs_lock, &runs)?;
        let folder = at(path, fs::metadata(path))?;
        let identity = format!("{node}-{}-{}", folder.dev(), folder.ino());
        let locked = LockedDataDir { dir: self, node, identity, _locks: [lock, runs_lock] };
        locked.withdraw_url()?;
        Ok(locked)
    }
}

/// The folder, for as long as this daemon has it.
pub struct LockedDataDir {
    dir: DataDir,
    node: NodeId,
    identity: String,
    _locks: [File; 2],
}

impl LockedDataDir {
    pub fn dir(&self) -> &DataDir {
        &self.dir
    }

    pub(crate) fn node(&self) -> &NodeId {
        &self.node
    }

    /// Names this folder on this machine. It stays the same when the folder is renamed, and a copy has another.
    pub(crate) fn identity(&self) -> &str {
        &self.identity
    }

    /// The SQLite file. It is created here so that it is private, and its journal with it.
    pub(crate) fn database(&self) -> Result<PathBuf, DataError> {
        let path = self.dir.0.join("towline.db");
        at(&path, private_file().open(&path))?;
        Ok(path)
    }

    /// The folder that holds each run's own.
    pub(crate) fn runs(&self) -> Result<PathBuf, DataError> {
        self.dir.runs()
    }

    /// The real path of the folder that holds each task's own.
    pub(crate) fn tasks(&self) -> Result<PathBuf, DataError> {
        let path = self.dir.0.join("tasks");
        create_private_folder(&path)?;
        at(&path, path.canonicalize())
    }

    /// Moves the folder of the runs to a new name, which it returns.
    pub(crate) fn set_runs_aside(&self) -> Result<PathBuf, DataError> {
        let aside = self.dir.0.join(format!("runs-retired-{}", jiff::Timestamp::now().as_second()));
        at(&aside, fs::rename(self.runs()?, &aside))?;
        Ok(aside)
    }

    /// The token for one of the daemon's own keys: the one given, else the one on disk, else a new one. It is on disk
    /// before the database learns of it, so a crash can't leave a key whose token nobody has.
    pub(crate) fn keep_token(&self, key: OwnKey, given: Option<String>) -> Result<String, DataError> {
        let stored = self.dir.token(key)?;
        let token = given.or(stored.clone()).unwrap_or_else(towline_identity::new_token);
        if stored.as_ref() != Some(&token) {
            self.dir.write_token(key, &token)?;
        }
        Ok(token)
    }

    /// Returns the folder's key for sign-ins. If there is none, one is made only where this daemon `is_alone`, since
    /// other nodes would not have it.
    pub(crate) fn secret_key(&self, is_alone: bool) -> Result<Option<String>, DataError> {
        let path = self.dir.0.join("secret.key");
        let stored = read(&path)?;
        if stored.is_some() || !is_alone {
            return Ok(stored);
        }
        let key = hex::encode(towline_base::random_bytes::<32>());
        write(&path, &key, true)?;
        Ok(Some(key))
    }

    /// Binds the socket on which sandboxes' proxies ask, in the place of an earlier daemon's.
    pub(crate) fn listen_for_proxies(&self) -> Result<tokio::net::UnixListener, DataError> {
        let path = self.dir.0.join(protocol::SOCKET_FILE);
        remove_if_there(&path)?;
        let short_path = at(&path, SocketPath::in_folder(&self.dir.0))?;
        at(&path, tokio::net::UnixListener::bind(short_path.get()))
    }

    pub fn publish_url(&self, url: &str) -> Result<(), DataError> {
        write(&self.dir.0.join("url"), url, false)
    }

    /// Keeps client commands from sending a token to whatever has the port next.
    pub fn withdraw_url(&self) -> Result<(), DataError> {
        remove_if_there(&self.dir.0.join("url"))
    }
}

fn remove_if_there(path: &Path) -> Result<(), DataError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => at(path, removed),
    }
}

/// Locks `file`, which stands for `folder`.
fn take_lock(file: &File, folder: &Path) -> Result<(), DataError> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(DataError::InUse(folder.into())),
        locked => at(folder, locked.map_err(io::Error::from)),
    }
}

fn create_private_folder(path: &Path) -> Result<(), DataError> {
    at(path, fs::DirBuilder::new().recursive(true).mode(0o700).create(path))
}

fn private_file() -> fs::OpenOptions {
    File::options().create(true).write(true).truncate(false).mode(0o600).clone()
}

/// Reads a small file's one line. Returns `None` when it is missing or blank.
fn read(path: &Path) -> Result<Option<String>, DataError> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => at(path, text)?,
    };
    let line = text.trim_start_matches('\u{feff}').trim();
    if line.is_empty() { Ok(None) } else { Ok(Some(line.to_owned())) }
}

/// Replaces a file in one step, so that a reader sees the old line or the new one.
fn write(path: &Path, line: &str, durable: bool) -> Result<(), DataError> {
    at(path, replace(path, line, durable))
}

fn replace(path: &Path, line: &str, durable: bool) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = private_file().truncate(true).open(&draft)?;
    writeln!(file, "{line}")?;
    if durable {
        file.sync_all()?;
    }
    fs::rename(&draft, path)?;
    if durable && let Some(folder) = path.parent() {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}
