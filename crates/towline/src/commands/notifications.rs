//! `towline notifications`.

use reqwest::Method;
use towline_app::OwnKey;
use towline_base::Page;
use towline_notify::Notification;

use crate::cli::Common;
use crate::client::Client;
use crate::output;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Try to deliver a notification again
    Retry {
        /// The notification's id, as "towline notifications" shows it
        id: String,
    },
    /// Drop a notification without delivering it
    Discard {
        /// The notification's id, as "towline notifications" shows it
        id: String,
    },
}

pub(super) async fn run(common: &Common, command: Option<Command>) -> anyhow::Result<()> {
    let client = Client::new(common, OwnKey::Admin)?;
    match command {
        None => {
            let page: Page<Notification> = client.fetch(client.api(Method::GET, &["notifications"])?).await?;
            client.show_table(["ID", "STATE", "TARGET", "ATTEMPTS", "AGE", "ERROR"], page.items.into_iter().map(row))
        }
        Some(Command::Retry { id }) => {
            let notification = change(&client, &id, "retry").await?;
            client.say(format_args!("The notification {} is being tried again.", notification.id))
        }
        Some(Command::Discard { id }) => {
            let notification = change(&client, &id, "discard").await?;
            client.say(format_args!("The notification {} is discarded.", notification.id))
        }
    }
}

/// `verb` is the last part of the route.
async fn change(client: &Client, id: &str, verb: &str) -> anyhow::Result<Notification> {
    client.fetch(client.api(Method::POST, &["notifications", id, verb])?).await
}

fn row(notification: Notification) -> [String; 6] {
    let state = if notification.dead { "dead" } else { "trying" };
    [
        notification.id.to_string(),
        state.to_owned(),
        notification.target.unwrap_or("(removed)".into()),
        notification.attempts.to_string(),
        output::age(notification.created_at),
        notification.error.unwrap_or_default(),
    ]
}
