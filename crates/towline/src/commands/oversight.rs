//! `towline grants`, `notifications` and `audit`.

use std::process::ExitCode;

use reqwest::Method;
use towline_app::{OwnKey, Page};
use towline_gate::{AuditCheck, AuditRecord, Grant, Notification};

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum GrantCommand {
    /// Take a grant back
    Revoke { id: String },
}

#[derive(clap::Subcommand)]
pub(crate) enum NotificationCommand {
    /// Try a notification again
    Retry { id: String },
    /// Give a notification up
    Discard { id: String },
}

#[derive(clap::Args)]
pub(crate) struct AuditArgs {
    #[command(subcommand)]
    command: Option<AuditCommand>,
    /// How many of the newest entries to show
    #[arg(long, default_value = "50")]
    limit: usize,
}

#[derive(clap::Subcommand)]
enum AuditCommand {
    /// Check the whole chain of hashes
    Verify,
}

pub(super) async fn grants(common: &Common, command: Option<GrantCommand>) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    if let Some(GrantCommand::Revoke { id }) = command {
        let grant: Grant = client.fetch(client.api(Method::DELETE, &["grants", &id])?).await?;
        return client.say(format_args!("{} is asked again for {}.", grant.caller, grant.action));
    }
    let grants: Page<Grant> = client.fetch(client.api(Method::GET, &["grants"])?).await?;
    let row = |grant: Grant| {
        let covers = output::brief(&grant.covers(), 100);
        [grant.id, grant.caller, grant.action, covers, grant.granted_by, format!("{:.0}", grant.expires_at)]
    };
    if client.for_people() {
        output::table(["ID", "CALLER", "ACTION", "COVERS", "BY", "UNTIL"], grants.items.into_iter().map(row))
    } else {
        Ok(())
    }
}

pub(super) async fn notifications(common: &Common, command: Option<NotificationCommand>) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    let (id, action, done) = match command {
        Some(NotificationCommand::Retry { id }) => (id, "retry", "is being tried again"),
        Some(NotificationCommand::Discard { id }) => (id, "discard", "is discarded"),
        None => {
            let list: Page<Notification> = client.fetch(client.api(Method::GET, &["notifications"])?).await?;
            let row = |it: Notification| {
                let state = if it.dead { "dead" } else { "trying" }.into();
                [
                    it.id,
                    state,
                    it.target.unwrap_or("(removed)".into()),
                    it.attempts.to_string(),
                    output::age(it.created_at),
                    it.error.unwrap_or_default(),
                ]
            };
            let heading = ["ID", "STATE", "TARGET", "ATTEMPTS", "AGE", "ERROR"];
            return if client.for_people() { output::table(heading, list.items.into_iter().map(row)) } else { Ok(()) };
        }
    };
    let notification: Notification = client.fetch(client.api(Method::POST, &["notifications", &id, action])?).await?;
    client.say(format_args!("The notification {} {done}.", notification.id))
}

/// Fails when the chain does not hold.
pub(super) async fn audit(common: &Common, args: AuditArgs) -> anyhow::Result<ExitCode> {
    let client = Client::new(common, OwnKey::Admin)?;
    if let Some(AuditCommand::Verify) = args.command {
        let AuditCheck { valid, entries, hash, problem } =
            client.fetch(client.api(Method::GET, &["audit", "verify"])?).await?;
        client.say(
            problem.map_or(format!("The audit log is sound: {entries} entries, ending in {hash}."), |problem| {
                format!("The audit log is broken: {problem}.")
            }),
        )?;
        return Ok(if valid { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let log: Page<AuditRecord> =
        client.fetch(client.api(Method::GET, &["audit"])?.query(&[("limit", args.limit)])).await?;
    let row = |it: AuditRecord| {
        [
            it.seq.to_string(),
            format!("{:.0}", it.at),
            it.actor,
            it.action,
            it.subject,
            output::brief(&it.detail.to_string(), 100),
        ]
    };
    if client.for_people() {
        output::table(["SEQ", "TIME", "ACTOR", "ACTION", "SUBJECT", "DETAIL"], log.items.into_iter().rev().map(row))?;
    }
    Ok(ExitCode::SUCCESS)
}
