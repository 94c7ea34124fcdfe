//! Creating a plan and adding a progress line, through the gate.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_gate::{Action, Approval, Ask, Caller, Outcome, Permit, Scope, Use, UseTicket, agent_of, redact};
use towline_prp::edit::{self, Author};
use towline_prp::{Catalogue, Code, Place, Plan};
use utoipa::ToSchema;

use crate::jobs::Job;
use crate::{App, Door, Error};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPrp {
    pub title: String,
    #[serde(default)]
    pub goal: String,
    /// One of `prps.dirs`, or the end of its path; the first by default.
    pub dir: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ProgressLine)]
pub struct Note {
    /// A signal of the catalogue.
    #[schema(value_type = String)]
    pub code: Code,
    pub text: String,
    /// Who it is from; by default the name of the key or the agent.
    pub role: Option<String>,
}

/// The arguments of `prp:write`, which say all that is to be done.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Write {
    Create { path: String, title: String, goal: String },
    Note { path: String, code: Code, text: String, role: String },
}

impl Write {
    pub(crate) fn read(arguments: &str) -> Result<Self, Error> {
        towline_wire::json::read(arguments)
            .map_err(|error| Error::Invalid(format!("these are not the arguments of prp:write: {error}")))
    }
}

pub enum Written {
    Done(Box<Plan>),
    /// It is written when this is approved.
    Held(Box<Approval>),
}

fn at(path: &std::path::Path, error: towline_prp::Error) -> Error {
    match error {
        towline_prp::Error::Invalid(problem) => Error::Invalid(problem),
        other => Error::Conflict(format!("{} can't be written: {other}", path.display())),
    }
}

impl App {
    pub async fn create_prp(
        self: &Arc<Self>,
        caller: &Caller,
        NewPrp { title, goal, dir }: NewPrp,
        door: Door,
    ) -> Result<Written, Error> {
        caller.require(Scope::Prps)?;
        let settings = self.prps.settings.load_full();
        let folder = settings.dirs.iter().find(|folder| dir.as_ref().is_none_or(|dir| folder.ends_with(dir)));
        let folder = folder.ok_or_else(|| match &dir {
            Some(dir) => Error::Invalid(format!("\"{dir:.200}\" is not one of prps.dirs")),
            None => super::no_folders(),
        })?;

        self.write_prp(caller, Write::Create { path: folder.to_string_lossy().into(), title, goal }, door).await
    }

    pub async fn add_progress(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        Note { code, text, role }: Note,
        door: Door,
    ) -> Result<Written, Error> {
        caller.require(Scope::Prps)?;
        let (path, role) =
            (self.prps.find(name)?, role.unwrap_or_else(|| agent_of(&caller.name).unwrap_or(&caller.name).into()));
        self.write_prp(caller, Write::Note { path: path.to_string_lossy().into(), code, text, role }, door).await
    }

    /// So that nobody is asked about, or approves, what could never be written.
    pub(crate) fn try_write(&self, write: &Write) -> Result<(), Error> {
        let catalogue = &self.prps.settings.load().catalogue;
        let (path, trial) = match write {
            Write::Create { path, title, goal } => (path, edit::new_plan(0, title, goal).map(drop)),
            Write::Note { path, code, text, role } => {
                (path, edit::add_progress(b"", catalogue, *code, text, &Author { role, time: "" }).map(drop))
            }
        };
        trial.map_err(|error| at(path.as_ref(), error))
    }

    async fn write_prp(self: &Arc<Self>, caller: &Caller, write: Write, door: Door) -> Result<Written, Error> {
        self.try_write(&write)?;
        let (app, caller, arguments) =
            (self.clone(), caller.clone(), redact(&serde_json::json!(write).to_string()).into_owned());
        crate::finish(async move {
            let (action, job) = (Action::Prp { arguments: &arguments }, Some(Job::Prp.to_text()));
            let ask = Ask { by_agent: door == Door::Agent, job, ..Ask::new(&caller, action, None) };
            match app.gate.pass(app.gate.judge(&caller, &action, None)?, ask).await? {
                Outcome::Granted(permit) => app
                    .read_plan(app.carry_out_write(permit, &arguments).await?)
                    .await
                    .map(|plan| Written::Done(plan.into())),
                Outcome::Held(approval) => {
                    app.run_job(approval.id.clone());
                    Ok(Written::Held(approval))
                }
            }
        })
        .await
    }

    pub(crate) async fn apply_write(self: &Arc<Self>, ticket: UseTicket) {
        let written = self.carry_out_write(ticket.permit(), ticket.approval.effective_arguments()).await;
        self.gate.end_use(ticket, Use::Finished, None, written.err().map(|error| error.to_string())).await;
    }

    /// Returns the plan's path.
    async fn carry_out_write(self: &Arc<Self>, _: Permit, arguments: &str) -> Result<PathBuf, Error> {
        match Write::read(arguments)? {
            Write::Note { path, code, text, role } => {
                let (path, time) = (self.prps.find(&path)?, format!("{:.3}", Timestamp::now()));
                let edit = move |bytes: &[u8], catalogue: &_| {
                    edit::add_progress(bytes, catalogue, code, &text, &Author { role: &role, time: &time }).map(Some)
                };
                self.edit_plan(path.clone(), edit).await.map(|()| path)
            }
            Write::Create { path, title, goal } => {
                let (settings, folder, _alone) =
                    (self.prps.settings.load_full(), PathBuf::from(path), self.prps.writing.lock().await);
                if !settings.dirs.contains(&folder) {
                    return Err(Error::Invalid(format!("{} is not one of prps.dirs", folder.display())));
                }
                self.refresh(settings.dirs.clone()).await?;
                let number = |id: &str| id.strip_prefix("PRP-")?.split('-').next()?.parse::<u32>().ok();
                let last = self.prps.index.lock().values().filter_map(|summary| number(&summary.id)).max();
                let (name, text) = edit::new_plan(u64::from(last.unwrap_or(0)) + 1, &title, &goal)
                    .map_err(|error| at(&folder, error))?;
                let path = folder.join(name);
                let own = path.clone();
                let creating = move || {
                    std::fs::create_dir_all(&folder)?;
                    Place::open(&folder, &own)?.create(text.as_bytes())
                };
                crate::blocking(creating).await?.map_err(|error| at(&path, error))?;
                self.announce_write(&path).await;
                Ok(path)
            }
        }
    }

    /// Replaces a plan's bytes by what `edit` makes of them, if that is anything.
    pub(super) async fn edit_plan(
        self: &Arc<Self>,
        path: PathBuf,
        edit: impl Fn(&[u8], &Catalogue) -> Result<Option<Vec<u8>>, towline_prp::Error> + Send + 'static,
    ) -> Result<(), Error> {
        let (settings, own, _alone) = (self.prps.settings.load_full(), path.clone(), self.prps.writing.lock().await);
        let editing = move || {
            let root = settings.root_of(&own).ok_or_else(|| std::io::Error::other("it is not in prps.dirs"))?;
            Place::open(root, &own)?.update(|bytes| edit(bytes, &settings.catalogue))
        };
        crate::blocking(editing).await?.map_err(|error| at(&path, error))?;
        self.announce_write(&path).await;
        Ok(())
    }

    /// It is written, so its caller must not be told of a failure.
    async fn announce_write(self: &Arc<Self>, path: &std::path::Path) {
        if let Err(error) = self.refresh(vec![path.to_owned()]).await {
            tracing::error!(%error, "could not announce a change to a plan");
        }
    }
}
