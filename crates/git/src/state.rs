//! The small files that say how far a task's steps have got. Each is replaced whole, under the task's lock.
//!
//! They stand in for refs of `review.git`, which needs none since nothing prunes it. So a git that is killed leaves no
//! lock file there.

use std::path::PathBuf;

use crate::checkout::Checkout;
use crate::error::{Error, Result};
use crate::files;
use crate::object_id::ObjectId;

/// The version of the layout of a task's folder.
pub(crate) const VERSION: &str = "1";

#[derive(Clone, Copy)]
pub(crate) enum State {
    /// The layout's version. It is written last, so it also says that the checkout was finished.
    Version,
    /// The commit of the base that the checkout has.
    Base,
    /// A commit that has every base so far in its history.
    AllBases,
    /// The agent's `HEAD` when it could last be read.
    AgentHead,
    /// The paths of the submodules that have their files in the checkout.
    Submodules,
    /// The update that may have changed some files.
    UpdateStarted,
    /// The last update that was finished.
    UpdateDone,
    /// The base and the tree whose landing may have changed some of the user's files.
    LandingStarted,
    /// The commit of the last push, which may or may not have reached the remote.
    PushTried,
    /// The last commit that is known to have reached the remote.
    Pushed,
    /// The commit with the final work.
    Kept,
}

impl Checkout {
    fn state_file(&self, state: State) -> PathBuf {
        self.folder.join("state").join(match state {
            State::Version => "version",
            State::Base => "base",
            State::AllBases => "all-bases",
            State::AgentHead => "agent-head",
            State::Submodules => "submodules",
            State::UpdateStarted => "update-started",
            State::UpdateDone => "update-done",
            State::LandingStarted => "landing-started",
            State::PushTried => "push-tried",
            State::Pushed => "pushed",
            State::Kept => "kept",
        })
    }

    /// What was never written is empty.
    pub(crate) fn read(&self, state: State) -> Result<String> {
        Ok(String::from_utf8_lossy(&files::read(&self.state_file(state))?).into_owned())
    }

    pub(crate) fn read_id(&self, state: State) -> Result<Option<ObjectId>> {
        let text = self.read(state)?;
        if text.is_empty() {
            return Ok(None);
        }
        let damaged = |_| Error::Failed(format!("{} is damaged: delete it", self.state_file(state).display()));
        text.parse().map(Some).map_err(damaged)
    }

    /// For a commit that is the task's first base until something else is written.
    pub(crate) fn read_commit(&self, state: State) -> Result<ObjectId> {
        Ok(self.read_id(state)?.unwrap_or_else(|| self.source.commit.clone()))
    }

    pub(crate) fn write(&self, state: State, text: &str) -> Result<()> {
        files::write(&self.state_file(state), text)
    }

    pub(crate) fn clear(&self, state: State) -> Result<()> {
        files::remove(&self.state_file(state))
    }

    pub(crate) fn was_created(&self) -> Result<bool> {
        match self.read(State::Version)?.as_str() {
            "" => Ok(false),
            VERSION => Ok(true),
            _ => Err(Error::Failed(format!("a newer Towline made {}: upgrade Towline", self.folder.display()))),
        }
    }
}
