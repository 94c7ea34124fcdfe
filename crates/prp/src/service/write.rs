//! Creating a plan and adding a progress line, through the gate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use towline_base::{Error, redact};
use towline_gate::{Act, Acted, Action, Admission, Approval, Ask, Attempt, Door, Kind, Permit};
use towline_identity::{Caller, Scope, agent_of};
use utoipa::ToSchema;

use super::Plans;
use crate::edit::{self, Author};
use crate::{Catalogue, Code, Plan, PlanFile};

/// Marks an approval as one that is acted on with no caller waiting. Its arguments say all that is to be written.
const JOB: &str = r#""prp""#;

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

/// Returns the number in an id such as `PRP-012-login`.
fn plan_number(id: &str) -> Option<u32> {
    id.strip_prefix("PRP-")?.split('-').next()?.parse().ok()
}

fn write_error(path: &Path, error: crate::Error) -> Error {
    match error {
        crate::Error::Invalid(problem) => Error::Invalid(problem),
        other => Error::Conflict(format!("{} can't be written: {other}", path.display())),
    }
}

impl Plans {
    pub async fn create(
        self: &Arc<Self>,
        caller: &Caller,
        NewPrp { title, goal, dir }: NewPrp,
        door: Door,
    ) -> Result<Written, Error> {
        self.host.gate.require_scope(caller, Scope::Prps, || Action::PlanWrite)?;
        let settings = self.settings.load_full();
        let folder = match dir {
            Some(dir) => {
                let named = settings.dirs.iter().find(|folder| folder.ends_with(&dir));
                named.ok_or_else(|| Error::Invalid(format!("\"{dir:.200}\" is not one of prps.dirs")))?
            }
            None => settings.dirs.first().ok_or_else(super::no_folders)?,
        };

        self.write_prp(caller, Write::Create { path: folder.to_string_lossy().into(), title, goal }, door).await
    }

    pub async fn add_progress(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        Note { code, text, role }: Note,
        door: Door,
    ) -> Result<Written, Error> {
        self.host.gate.require_scope(caller, Scope::Prps, || Action::PlanWrite)?;
        let path = self.find(name)?;
        let role = role.unwrap_or_else(|| agent_of(&caller.name).unwrap_or(&caller.name).into());
        self.write_prp(caller, Write::Note { path: path.to_string_lossy().into(), code, text, role }, door).await
    }

    /// Checks a write without doing it, so that nobody is asked about, or approves, what could never be written.
    pub(crate) fn try_write(&self, write: &Write) -> Result<(), Error> {
        match write {
            Write::Create { path, title, goal } => {
                edit::new_plan(0, title, goal).map_err(|error| write_error(path.as_ref(), error))?;
            }
            Write::Note { path, code, text, role } => {
                let settings = self.settings.load();
                let author = Author { role, time: "" };
                edit::add_progress(b"", &settings.catalogue, *code, text, &author)
                    .map_err(|error| write_error(path.as_ref(), error))?;
            }
        }
        Ok(())
    }

    async fn write_prp(self: &Arc<Self>, caller: &Caller, write: Write, door: Door) -> Result<Written, Error> {
        self.try_write(&write)?;
        let plans = self.clone();
        let caller = caller.clone();
        let arguments = redact(&serde_json::json!(write).to_string()).into_owned();
        towline_base::finish(async move {
            let ask =
                Ask { job: Some(JOB.into()), ..Ask::new(Attempt::new(&caller, &Action::PlanWrite, &arguments), door) };
            match plans.host.gate.admit(ask).await? {
                Admission::Allowed(mut permit) => {
                    let recording = permit.recording();
                    let path = plans.carry_out_write(permit).await;
                    recording.finish_with(&path);
                    Ok(Written::Done(Box::new(plans.read_plan(path?).await?)))
                }
                Admission::Held(approval) => {
                    plans.hold_write(&approval);
                    Ok(Written::Held(approval))
                }
            }
        })
        .await
    }

    fn hold_write(self: &Arc<Self>, approval: &Approval) {
        self.host.gate.hold_in_background(approval.id.clone(), HeldWrite(self.clone()), CancellationToken::new());
    }

    /// Returns the plan's path.
    async fn carry_out_write(self: &Arc<Self>, permit: Permit<'_>) -> Result<PathBuf, Error> {
        match Write::read(permit.arguments())? {
            Write::Note { path, code, text, role } => {
                let path = self.find(&path)?;
                let time = format!("{:.3}", Timestamp::now());
                let edit = move |bytes: &[u8], catalogue: &_| {
                    edit::add_progress(bytes, catalogue, code, &text, &Author { role: &role, time: &time }).map(Some)
                };
                self.edit_plan(path.clone(), edit).await?;
                Ok(path)
            }
            Write::Create { path, title, goal } => self.create_file(PathBuf::from(path), &title, &goal).await,
        }
    }

    /// Creates a plan with the next free number in `folder`, and returns its path.
    async fn create_file(self: &Arc<Self>, folder: PathBuf, title: &str, goal: &str) -> Result<PathBuf, Error> {
        let settings = self.settings.load_full();
        let _writing = self.writing.lock().await;
        if !settings.dirs.contains(&folder) {
            return Err(Error::Invalid(format!("{} is not one of prps.dirs", folder.display())));
        }
        self.refresh(settings.dirs.clone()).await?;
        let last = self.index.lock().values().filter_map(|summary| plan_number(&summary.id)).max();
        let number = u64::from(last.unwrap_or(0)) + 1;
        let (name, text) = edit::new_plan(number, title, goal).map_err(|error| write_error(&folder, error))?;
        let path = folder.join(name);
        let file = path.clone();
        let creating = move || {
            std::fs::create_dir_all(&folder)?;
            PlanFile::open(&folder, &file)?.create(text.as_bytes())
        };
        towline_base::blocking(creating).await?.map_err(|error| write_error(&path, error))?;
        self.announce_write(&path).await;
        Ok(path)
    }

    /// Replaces a plan's bytes by what `edit` makes of them, if that is anything.
    pub(super) async fn edit_plan(
        self: &Arc<Self>,
        path: PathBuf,
        edit: impl Fn(&[u8], &Catalogue) -> Result<Option<Vec<u8>>, crate::Error> + Send + 'static,
    ) -> Result<(), Error> {
        let settings = self.settings.load_full();
        let file = path.clone();
        let _writing = self.writing.lock().await;
        let editing = move || {
            let root = settings.root_of(&file).ok_or_else(|| std::io::Error::other("it is not in prps.dirs"))?;
            PlanFile::open(root, &file)?.update(|bytes| edit(bytes, &settings.catalogue))
        };
        towline_base::blocking(editing).await?.map_err(|error| write_error(&path, error))?;
        self.announce_write(&path).await;
        Ok(())
    }

    /// The plan is written by now, so a failure here is only logged.
    async fn announce_write(self: &Arc<Self>, path: &Path) {
        if let Err(error) = self.refresh(vec![path.to_owned()]).await {
            tracing::error!(%error, "could not announce a change to a plan");
        }
    }
}

struct HeldWrite(Arc<Plans>);

impl Act for HeldWrite {
    async fn act(&mut self, permit: Permit<'_>, _: &Approval) -> Acted {
        Acted::of(self.0.carry_out_write(permit).await)
    }
}

impl Kind for Plans {
    fn check_edit(&self, _: &Approval, edited: Box<RawValue>) -> Result<Box<RawValue>, Error> {
        self.try_write(&Write::read(edited.get())?)?;
        Ok(edited)
    }

    fn resume(self: Arc<Self>, approval: &Approval, _job: &str) -> Result<(), Error> {
        self.hold_write(approval);
        Ok(())
    }
}
