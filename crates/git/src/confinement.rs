//! Keeps git from reading more than a sandboxed agent may.
//!
//! A snapshot is taken while the agent runs. It could swap a folder for a symlink just after we have looked, and git would
//! then put a file from outside the checkout into the snapshot, where the agent can read it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::process::{Child, Command};

use crate::checkout::Checkout;
use crate::error::Result;

/// Lets the calling thread, and each process that it starts, read only what the agent may and these folders.
pub type ConfineThread = Arc<dyn Fn(&[PathBuf]) -> io::Result<()> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Confinement {
    confine_thread: ConfineThread,
    folders: Vec<PathBuf>,
}

impl Checkout {
    /// Has the commands that read the checkout's files for a snapshot start from a thread that `confine_thread` has confined.
    pub fn confined(self, confine_thread: ConfineThread) -> Self {
        Self { confine_thread: Some(confine_thread), ..self }
    }

    pub(crate) async fn confinement(&self) -> Result<Option<Confinement>> {
        let Some(confine_thread) = self.confine_thread.clone() else { return Ok(None) };
        let mut folders = self.shared_objects();
        folders.push(self.folder.clone());
        Ok(Some(Confinement { confine_thread, folders }))
    }
}

impl Confinement {
    /// A thread stays confined for good, so each command gets a new one.
    pub(crate) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let runtime = tokio::runtime::Handle::current();
        let start = || {
            let _entered = runtime.enter();
            (self.confine_thread)(&self.folders)?;
            command.spawn().map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => {
                    io::Error::other("the agent's sandbox can't run it; add its folder to sandbox.read")
                }
                _ => error,
            })
        };
        let started = std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, start).map(|thread| thread.join())
        })?;
        started.map_err(|_| io::Error::other("the thread that starts it has panicked"))?
    }
}
