//! Applies a changed config to the running daemon: all of it that can be, or none.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use towline_gate::{Caller, Scope};
use towline_store::AuditEntry;
use utoipa::ToSchema;

use crate::{App, Config, Error};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Reloaded {
    /// The names of servers.
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
    /// Also what has changed but applies only after a restart.
    pub warnings: Vec<String>,
}

impl App {
    pub async fn reload(self: &Arc<Self>, caller: &Caller) -> Result<Reloaded, Error> {
        caller.require(Scope::Admin)?;
        crate::finish(self.clone().reload_as(caller.name.clone())).await
    }

    /// For SIGHUP, which has nobody to answer: a failure is in the log and in the status.
    pub async fn reload_on_signal(self: Arc<Self>) {
        self.reload_as("SIGHUP".into()).await.ok();
    }

    async fn reload_as(self: Arc<Self>, actor: String) -> Result<Reloaded, Error> {
        let _alone = self.reloading.lock().await;
        let outcome = self.apply_next_config(&actor).await;
        // The lines after the first quote the file, which may hold secrets.
        let failure = outcome.as_ref().err().map(|error| error.to_string().lines().take(1).collect::<String>());
        self.warn("reload", failure.iter().map(|cause| format!("the last reload changed nothing: {cause}")).collect());
        if let Some(cause) = failure {
            self.audit_reload_failure(&actor, "config.reload_failed", &cause).await;
        }
        outcome
    }

    async fn audit_reload(&self, actor: &str, action: &str, config: &Config, detail: Value) -> Result<(), Error> {
        let subject = config.path.as_ref().map(|path| path.to_string_lossy()).unwrap_or_default();
        Ok(self.store.audit(vec![AuditEntry { actor, action, subject: &subject, detail }]).await?)
    }

    /// The caller is told of the failure itself, so one to record it only goes to the log.
    async fn audit_reload_failure(&self, actor: &str, action: &str, cause: &str) {
        if let Err(error) = self.audit_reload(actor, action, &self.config(), json!({"error": cause})).await {
            tracing::error!(%error, "could not record that a reload failed");
        }
    }

    async fn apply_next_config(self: &Arc<Self>, actor: &str) -> Result<Reloaded, Error> {
        let old = self.config();
        let sources = old.sources.clone();
        let loading = crate::blocking(move || Config::load(sources).map(|config| (config.warnings(), config)));
        let (mut warnings, mut new) = loading.await?.map_err(|error| {
            let cause = error.to_string();
            let hint = "\nThe daemon has the variables that it was started with; restart it to give it another.";
            Error::Invalid(if cause.contains(" is not set;") { cause + hint } else { cause })
        })?;
        warnings.extend(new.keep_fixed(&old));

        let (before, after) = (&old.gateway.servers, &new.gateway.servers);
        let only_in = |a: &towline_gateway::Servers, b: &towline_gateway::Servers| {
            a.keys().filter(|name| !b.contains_key(*name)).cloned().collect::<Vec<_>>()
        };
        let changed = after.iter().filter(|(name, new)| before.get(*name).is_some_and(|old| old.0 != new.0));
        let changed = changed.map(|(name, _)| name.clone()).collect();
        let mut reloaded =
            Reloaded { added: only_in(after, before), changed, removed: only_in(before, after), warnings };
        let Reloaded { added, changed, removed, .. } = &reloaded;
        let detail = json!({"added": added, "changed": changed, "removed": removed, "sha256": new.digest});

        let prps = new.prps.clone();
        let baseline = self.take_baseline(&prps).await?;
        let claims = self.agents.claim(&new.agents).await?;
        self.data.note_rule_source(&new.rule_source)?;
        // This is the last step that can stop the reload, so none is recorded that did not happen, and none goes unrecorded.
        self.audit_reload(actor, "config.reload", &new, detail).await?;

        // Nothing here waits, so no request sees half of it.
        towline_keeper::reserve_variables(&new.reserved_variables);
        self.gate.configure(&new.gate, crate::base_url(&new, &self.url));
        self.runs.set_runners(new.runs.runners.clone());
        self.agents.configure(&new.agents, claims);
        self.gateway.configure(new.gateway.servers.clone());
        self.config.store(Arc::new(new));
        self.serve_queues();
        self.forget_tools();
        self.warn("config", reloaded.warnings.iter().cloned().collect());
        tracing::info!(by = actor, ?added, ?changed, ?removed, "reloaded the config");
        baseline.iter().for_each(|baseline| tracing::info!("{baseline}"));
        let failure =
            self.configure_prps(prps).await.err().map(|error| format!("the plans could not be read again: {error}"));
        if let Some(cause) = &failure {
            self.audit_reload_failure(actor, "config.reload_incomplete", cause).await;
        }
        reloaded.warnings.extend(baseline.into_iter().chain(failure));
        Ok(reloaded)
    }
}
