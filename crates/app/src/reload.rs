//! Applies a changed config to the running daemon: all of it that can be, or none.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use towline_agents::Agents;
use towline_base::{Error, Warnings, blocking, finish};
use towline_config::Config;
use towline_gate::Gate;
use towline_identity::{Caller, Scope};
use towline_prp::Plans;
use towline_runs::Runs;
use towline_store::{AuditEntry, Store};
use towline_tasks::Tasks;
use utoipa::ToSchema;

use crate::logins::SignInKeeper;
use crate::proposals::Proposals;
use crate::{DataDir, LiveConfig, Servers};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Reloaded {
    /// The names of servers.
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
    /// Also what has changed but applies only after a restart.
    pub warnings: Vec<String>,
}

impl Reloaded {
    fn between(old: &Config, new: &Config, warnings: Vec<String>) -> Self {
        let mut reloaded = Self { added: Vec::new(), changed: Vec::new(), removed: Vec::new(), warnings };
        for (name, (settings, _)) in &new.gateway.servers {
            match old.gateway.servers.get(name) {
                None => reloaded.added.push(name.clone()),
                Some((before, _)) if before != settings => reloaded.changed.push(name.clone()),
                Some(_) => {}
            }
        }
        reloaded.removed =
            old.gateway.servers.keys().filter(|name| !new.gateway.servers.contains_key(*name)).cloned().collect();
        reloaded
    }
}

pub struct Reloader {
    pub(crate) config: Arc<LiveConfig>,
    pub(crate) data: DataDir,
    pub(crate) store: Store,
    pub(crate) gate: Arc<Gate>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) agents: Arc<Agents>,
    pub(crate) tasks: Arc<Tasks>,
    pub(crate) servers: Arc<Servers>,
    pub(crate) sign_ins: Arc<SignInKeeper>,
    pub(crate) plans: Arc<Plans>,
    pub(crate) proposals: Arc<Proposals>,
    pub(crate) warnings: Warnings,
    pub(crate) reloading: tokio::sync::Mutex<()>,
}

/// Reads the config again from where `old` came from, and returns it with its warnings.
async fn load_again(old: &Config) -> Result<(Config, Vec<String>), Error> {
    let sources = old.sources.clone();
    let loading = blocking(move || Config::load(sources).map(|config| (config.warnings(), config)));
    match loading.await? {
        Ok((mut warnings, mut new)) => {
            warnings.extend(new.keep_fixed(old));
            Ok((new, warnings))
        }
        Err(error) if error.is_unset_variable() => Err(Error::Invalid(format!(
            "{error}\nThe daemon has the variables that it was started with; restart it to give it another."
        ))),
        Err(error) => Err(Error::Invalid(error.to_string())),
    }
}

impl Reloader {
    pub async fn reload(self: &Arc<Self>, caller: &Caller) -> Result<Reloaded, Error> {
        caller.require(Scope::Admin)?;
        finish(self.clone().reload_as(caller.name.clone())).await
    }

    /// Reloads for SIGHUP, which has nobody to answer. A failure is in the log and in the status.
    pub async fn reload_on_signal(self: Arc<Self>) {
        self.reload_as("SIGHUP".into()).await.ok();
    }

    async fn reload_as(self: Arc<Self>, actor: String) -> Result<Reloaded, Error> {
        let _alone = self.reloading.lock().await;
        let outcome = self.apply_next_config(&actor).await;
        match &outcome {
            Ok(_) => self.warnings.clear("reload"),
            Err(error) => {
                // The lines after the first quote the file, which may hold secrets.
                let cause: String = error.to_string().lines().take(1).collect();
                self.warnings.set("reload", [format!("the last reload changed nothing: {cause}")]);
                self.audit_failure(&actor, "config.reload_failed", &cause).await;
            }
        }
        outcome
    }

    async fn audit(&self, actor: &str, action: &str, config: &Config, detail: Value) -> Result<(), Error> {
        let subject = config.path.as_ref().map(|path| path.to_string_lossy()).unwrap_or_default();
        Ok(self.store.audit(vec![AuditEntry { actor, action, subject: &subject, detail }]).await?)
    }

    /// The caller is told of the failure itself, so one to record it only goes to the log.
    async fn audit_failure(&self, actor: &str, action: &str, cause: &str) {
        if let Err(error) = self.audit(actor, action, &self.config.get(), json!({"error": cause})).await {
            tracing::error!(%error, "could not record that a reload failed");
        }
    }

    async fn apply_next_config(&self, actor: &str) -> Result<Reloaded, Error> {
        let old = self.config.get();
        let (new, warnings) = load_again(&old).await?;
        let new = Arc::new(new);
        let mut reloaded = Reloaded::between(&old, &new, warnings);
        let Reloaded { added, changed, removed, .. } = &reloaded;

        let baseline = self.plans.take_baseline(&new.prps).await?;
        let claims = self.agents.claim(&new.agents).await?;
        self.data.note_config(&new)?;
        // This is the last step that can stop the reload, so none is recorded that did not happen, and none goes unrecorded.
        let detail = json!({"added": added, "changed": changed, "removed": removed, "sha256": new.digest});
        self.audit(actor, "config.reload", &new, detail).await?;

        // Nothing here waits, so no request sees half of it.
        towline_keeper::reserve_variables(&new.reserved_variables);
        self.config.replace(new.clone());
        self.gate.configure(&new.gate, self.config.base_url());
        self.runs.set_runners(new.runs.runners.clone());
        self.agents.configure(&new.agents, claims);
        self.tasks.configure(&new.tasks, &new.agents);
        self.sign_ins.configure(&new);
        self.servers.configure(new.gateway.servers.clone());
        self.proposals.serve_queues();
        self.warnings.set("config", reloaded.warnings.clone());
        tracing::info!(by = actor, ?added, ?changed, ?removed, "reloaded the config");

        if let Some(baseline) = baseline {
            tracing::info!("{baseline}");
            reloaded.warnings.push(baseline);
        }
        if let Err(error) = self.plans.configure(new.prps.clone()).await {
            let cause = format!("the plans could not be read again: {error}");
            self.audit_failure(actor, "config.reload_incomplete", &cause).await;
            reloaded.warnings.push(cause);
        }
        Ok(reloaded)
    }
}
