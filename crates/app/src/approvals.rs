//! What a person does at the gate: the inbox, grants, notifications, the audit log and trying the rules.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use towline_gate::{
    Action, Approval, AuditCheck, AuditRecord, Caller, Decision, Effect, Grant, Notification, Role, Rules, Ruling,
    Scope, State,
};
use towline_wire::{Object, json};
use utoipa::ToSchema;

use crate::{App, Error, Page, Paging};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyRequest {
    /// Such as `tool:git/git_reset`.
    pub action: String,
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Box<RawValue>>,
    /// The name of the key to try it as; `agent` by default.
    pub caller: Option<String>,
    /// The tool's annotations. A daemon reads them from the server when none are given.
    #[schema(value_type = Option<Object>)]
    pub annotations: Option<Box<RawValue>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyAnswer {
    /// Null where Towline has no opinion.
    pub decision: Option<Effect>,
    pub rule: Option<towline_gate::RuleRef>,
    pub why: String,
}

impl PolicyRequest {
    fn caller_name(&self) -> &str {
        self.caller.as_deref().unwrap_or("agent")
    }

    /// What `rules` make of it, with no daemon. The caller is taken to have the role `agent`.
    pub fn try_on(&self, rules: &Rules) -> Result<PolicyAnswer, Error> {
        let name = self.caller_name();
        self.answer(rules, &Caller::named(name, Role::Agent.scopes()), None)
    }

    fn answer(&self, rules: &Rules, caller: &Caller, annotations: Option<&str>) -> Result<PolicyAnswer, Error> {
        let default =
            Action::default_for(&self.action).map_err(|names| Error::Invalid(format!("this is no action; {names}")))?;
        let (arguments, annotations) = (
            self.arguments.as_deref().map_or("{}", RawValue::get),
            self.annotations.as_deref().map(RawValue::get).or(annotations),
        );
        if !arguments.starts_with('{')
            || annotations.is_some_and(|it| self.annotations.is_some() && !it.starts_with('{'))
        {
            return Err(Error::Invalid("arguments and annotations must be JSON objects".into()));
        }
        // A real run always has these, so its rules don't test for them.
        let cwd = json::quote(&std::env::current_dir().unwrap_or_default().to_string_lossy());
        let as_run = self.action.starts_with("run:").then(|| {
            Object::or_empty(arguments)
                .edit()
                .default("cwd", cwd)
                .default("env", "{}")
                .default("stdin", "false")
                .finish()
        });
        let ruling: Ruling = rules.decide(&self.action, caller, as_run.as_deref().unwrap_or(arguments), annotations);
        Ok(PolicyAnswer { why: ruling.to_string(), decision: ruling.decision.or(default), rule: ruling.rule })
    }
}

impl App {
    /// Newest first.
    pub async fn approvals(
        &self,
        caller: &Caller,
        state: Option<State>,
        paging: &Paging,
    ) -> Result<Page<Approval>, Error> {
        caller.require(Scope::Read)?;
        Ok(self.gate.approvals(state, paging.before()?, paging.size()).await?.into())
    }

    pub async fn pending_approvals(&self, caller: &Caller) -> Result<i64, Error> {
        caller.require(Scope::Read)?;
        self.gate.pending_count().await
    }

    pub async fn approval(&self, caller: &Caller, id: &str) -> Result<Approval, Error> {
        caller.require(Scope::Read)?;
        self.gate.approval(id).await
    }

    pub async fn decide(
        self: &Arc<Self>,
        caller: &Caller,
        id: &str,
        mut decision: Decision,
    ) -> Result<Approval, Error> {
        caller.require(Scope::Approve)?;
        let approval = self.gate.approval(id).await?;
        if decision.status != towline_gate::Verdict::Rejected {
            self.check_diff(&approval).await?;
        }
        // The node that took the message may be away.
        if self.cluster.is_shared() && approval.action.starts_with("message:") && approval.state == State::Pending {
            self.recover_messages(Some(&approval.id)).await?;
        }
        // An edit is checked as a request would be, so that what is approved can run, and is what the deny rules saw.
        if let Some(edited) = &mut decision.arguments {
            crate::draft::check_editable(&approval)?;
            match approval.action.split_once(':') {
                Some(("proposal", tool)) => {
                    drop(towline_proposals::Request::from_call(tool, edited.get()).map_err(Error::Invalid)?)
                }
                Some(("prp", _)) => self.try_write(&crate::prps::Write::read(edited.get())?)?,
                Some(("message", _)) => drop(crate::messages::edited_text(&approval, edited.get())?),
                Some(("run", runner)) => {
                    let plan = self.runs.plan(crate::runs::approved_request(runner, edited.get())?)?;
                    *edited =
                        RawValue::from_string(plan.arguments).map_err(|error| Error::Invalid(error.to_string()))?;
                }
                _ => {}
            }
        }
        let (gate, caller) = (self.gate.clone(), caller.clone());
        crate::finish(async move { gate.decide(&caller, &approval.id, &decision).await }).await
    }

    pub async fn grants(&self, caller: &Caller) -> Result<Vec<Grant>, Error> {
        caller.require(Scope::Read)?;
        self.gate.grants().await
    }

    pub async fn grant(&self, caller: &Caller, id: &str) -> Result<Grant, Error> {
        caller.require(Scope::Read)?;
        self.gate.grant(id).await
    }

    pub async fn revoke_grant(&self, caller: &Caller, id: &str) -> Result<Grant, Error> {
        caller.require(Scope::Approve)?;
        self.gate.revoke_grant(caller, id).await
    }

    pub async fn notifications(&self, caller: &Caller) -> Result<Vec<Notification>, Error> {
        caller.require(Scope::Read)?;
        self.gate.notifications().await
    }

    /// Has a notification tried again, or with `discard` gives it up.
    pub async fn settle_notification(&self, caller: &Caller, id: &str, discard: bool) -> Result<Notification, Error> {
        caller.require(Scope::Approve)?;
        self.gate.settle_notification(id, discard).await
    }

    /// Newest first.
    pub async fn audit(&self, caller: &Caller, paging: &Paging) -> Result<Page<AuditRecord>, Error> {
        caller.require(Scope::Admin)?;
        let records = self.gate.audit(paging.before()?, paging.size()).await?;
        let next = records.last().filter(|oldest| oldest.seq > 1).map(|oldest| oldest.seq.to_string());
        Ok(Page { items: records, next })
    }

    pub async fn verify_audit(&self, caller: &Caller) -> Result<AuditCheck, Error> {
        caller.require(Scope::Admin)?;
        self.gate.verify_audit().await
    }

    /// What the rules make of an action. Nothing runs, and nothing is recorded.
    pub async fn test_policy(&self, caller: &Caller, request: &PolicyRequest) -> Result<PolicyAnswer, Error> {
        caller.require(Scope::Read)?;
        let (name, config) = (request.caller_name(), self.config());
        // An agent has its key only while it runs.
        let scopes = match towline_gate::agent_of(name).and_then(|agent| config.agents.get(agent)) {
            Some(agent) => agent.scopes.clone(),
            None if name.starts_with("jwt:") => Role::Agent.scopes(),
            None => self.gate.keys.get(name)?.scopes,
        };
        let subject = Caller::named(name, scopes);
        let tool = request
            .action
            .strip_prefix("tool:")
            .and_then(|tool| tool.split_once('/'))
            .filter(|_| request.annotations.is_none());
        let annotations = match tool.and_then(|(server, tool)| Some((self.gateway.server(server)?, tool))) {
            Some((server, tool)) => self
                .annotations(&server, &crate::tools::client_for(caller), tool)
                .await
                .map_err(|error| Error::Unavailable(error.message))?,
            None => None,
        };
        request.answer(&self.gate.rules(), &subject, annotations.as_deref())
    }
}
